// The rows of applications that the user has entered since the page was made. The next run replaces them with full rows.
import { createElement, findElement } from "./dom.js";
import { allJobs, parseJobRow } from "./jobs.js";
import { getLatestEntry, getMark, localMarks } from "./marks.js";
import { DAY_MS, generatedAtMs } from "./page.js";

const MAX_PENDING_AGE_MS = 7 * DAY_MS;
const ROW_DATE_FORMAT = { day: "numeric", month: "short" };

const getByline = (job) => findElement(".place", parseJobRow(job)).firstChild.textContent.trim();

// The row has the data attributes and the cells of one from applications.html.
function createPendingRow(ids, title, byline, timestampMs) {
  const createCell = (className, ...children) => createElement("td", { className }, ...children);
  const row = createElement(
    "tr",
    { id: `application-${ids[0]}`, className: "application" },
    createCell("score"),
    createCell(
      "job",
      title,
      createElement("p", { className: "byline" }, byline),
      createElement("p", { className: "muted note" }),
    ),
    createCell("date", new Date(timestampMs).toLocaleDateString("en-GB", ROW_DATE_FORMAT)),
    createCell(
      "details-cell",
      createElement("p", { className: "choices" }, createElement("span", { className: "stage" })),
      createElement(
        "details",
        {},
        createElement("summary", {}, "Notes"),
        createElement("div", { className: "note-editors" }),
      ),
    ),
  );
  const idList = ids.join(" ");
  Object.assign(row.dataset, { ids: idList, manualIds: idList, title });
  Object.assign(row.dataset, { score: -1, date: timestampMs / 1000, mailStage: "applied", mailStageSeconds: 0 });
  return row;
}

/** Return a new row for each job that the user has applied for, or application added, with no id in `listedIds`. */
export function createPendingRows(listedIds) {
  const isListed = (item) => item.ids.some((id) => listedIds.has(id));
  const appliedJobs = allJobs.filter((job) => !job.has_application && getMark(job, "stage") && !isListed(job));
  // An older one that isn't listed is past the retention period.
  const isRecent = ([timestampMs, value]) => value && timestampMs > generatedAtMs - MAX_PENDING_AGE_MS;
  const addedItems = Object.entries(localMarks)
    .filter(([id, fields]) => fields.added && isRecent(fields.added) && !listedIds.has(id))
    .map(([id]) => ({ ids: [id] }));
  return [
    ...appliedJobs.map((job) =>
      createPendingRow(job.ids, job.title, getByline(job), getLatestEntry(job.ids, "stage")[0]),
    ),
    ...addedItems.map((item) =>
      createPendingRow(
        item.ids,
        getMark(item, "title"),
        getMark(item, "company"),
        getLatestEntry(item.ids, "added")[0],
      ),
    ),
  ];
}
