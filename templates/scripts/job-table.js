// The Jobs tab: the filtered, sorted and paginated job table, with its counts, its pane and the pay chart.
import { isCompanyDismissed } from "./dismissals.js";
import { findElement, findElements, formatCount, reconcileChildren } from "./dom.js";
import { filterJobs, getActiveFilterNames } from "./filters.js";
import { createRow, renderDismissal, renderJobMarks, renderMatchingPosting } from "./job-elements.js";
import { initJobPane, renderJobPane } from "./job-pane.js";
import { allJobs } from "./jobs.js";
import { getView, updateView, viewForm } from "./navigation.js";
import { renderPayChart } from "./pay-chart.js";
import { addSortListener, renderSortIndicator, sortItems } from "./table-sort.js";

const ROWS_PER_BATCH = 50; // Rows are rendered in batches, so that layout doesn't delay the first paint.
const BATCH_DELAY_MS = 30;
const ROWS_PER_PAGE = 1000;
const SORT_VALUE_GETTERS = {
  score: (job) => -job.rankIndex,
  title: (job) => job.title,
  pay: (job) => (job.is_excluded ? undefined : job.matchingAttributes.midpoint_day_rate),
  date: (job) => job.epoch_seconds,
};
// `jobs` holds `matchCount` matches, followed by the partial matches if the view includes them.
const tableState = { jobs: [], matchCount: 0, rowLimit: ROWS_PER_PAGE, batchTimerId: 0 };

// The default order is by rank. A company that was dismissed since the page was made goes to the end at once.
function sortJobs(jobs, view) {
  if (Object.hasOwn(SORT_VALUE_GETTERS, view.sort)) {
    return sortItems(jobs, SORT_VALUE_GETTERS[view.sort], view.order || "descending");
  }
  return [...jobs.filter((job) => !isCompanyDismissed(job)), ...jobs.filter(isCompanyDismissed)];
}

function renderJobRow(job, index) {
  const row = (job.rowElement ??= createRow(job));
  renderJobMarks(job, row);
  renderMatchingPosting(job);
  renderDismissal(job);
  row.classList.toggle("partial-match", index >= tableState.matchCount);
  return row;
}

// Render the rows from `startIndex` up to `maxEndIndex`, and schedule the next batch until the row limit is reached.
function renderRowBatch(startIndex, maxEndIndex) {
  const targetRowCount = Math.min(tableState.jobs.length, tableState.rowLimit);
  const endIndex = Math.min(maxEndIndex, targetRowCount);
  const rows = tableState.jobs.slice(startIndex, endIndex).map((job, offset) => renderJobRow(job, startIndex + offset));
  if (startIndex) findElement("#jobs tbody").append(...rows);
  else reconcileChildren(findElement("#jobs tbody"), rows);
  clearTimeout(tableState.batchTimerId);
  const isLastBatch = endIndex === targetRowCount;
  if (!isLastBatch) {
    tableState.batchTimerId = setTimeout(renderRowBatch, BATCH_DELAY_MS, endIndex, endIndex + ROWS_PER_BATCH);
  }
  const remainingCount = tableState.jobs.length - endIndex;
  Object.assign(findElement("#show-more"), {
    hidden: !isLastBatch || !remainingCount,
    textContent: `Show more (${formatCount(remainingCount, "job")} left)`,
  });
}

function renderCounts(matchingJobs, partialMatchCount, view) {
  const prefix = matchingJobs.length < allJobs.length ? `${matchingJobs.length.toLocaleString("en-GB")} of ` : "";
  findElement("#count").textContent = prefix + formatCount(allJobs.length, "job");
  Object.assign(findElement("#partial-match-toggle"), {
    hidden: !partialMatchCount,
    textContent: `${partialMatchCount} more ${partialMatchCount === 1 ? "doesn’t" : "don’t"} say`,
    ariaExpanded: Boolean(view.unsaid),
  });
  findElement("#no-jobs").hidden = tableState.jobs.length > 0;
  findElement("#jobs").hidden = !tableState.jobs.length;
  const filterCount = getActiveFilterNames(view).length;
  findElement("[aria-controls=filters]").textContent = filterCount ? `Filters (${filterCount})` : "Filters";
}

/** Render the Jobs tab for the current view. With `preserveScroll`, keep as many rows as are rendered. */
export function renderJobsTab(preserveScroll) {
  const view = getView();
  const { matches, partialMatches } = filterJobs(allJobs, view);
  for (const [job, [attributes]] of [...matches, ...partialMatches]) job.matchingAttributes = attributes;
  const matchingJobs = sortJobs([...matches.keys()], view);
  const partiallyMatchingJobs = sortJobs([...partialMatches.keys()], view);
  tableState.jobs = view.unsaid ? [...matchingJobs, ...partiallyMatchingJobs] : matchingJobs;
  tableState.matchCount = matchingJobs.length;
  if (!preserveScroll) tableState.rowLimit = ROWS_PER_PAGE;
  const minRowCount = preserveScroll ? findElement("#jobs tbody").rows.length + 1 : 0;
  renderRowBatch(0, Math.max(ROWS_PER_BATCH, minRowCount));
  renderSortIndicator(findElement("#jobs"), view.sort, view.order || "descending");
  renderCounts(matchingJobs, partiallyMatchingJobs.length, view);
  renderJobPane(tableState.jobs, preserveScroll);
  if (!findElement("#chart").hidden) renderPayChart(view);
}

// Raise the job table's row limit by ROWS_PER_PAGE, and append the additional rows.
function renderMoreRows() {
  const rowCount = findElement("#jobs tbody").rows.length;
  tableState.rowLimit += ROWS_PER_PAGE;
  renderRowBatch(rowCount, rowCount + ROWS_PER_BATCH);
}

function togglePanel({ currentTarget: button }) {
  const panel = document.getElementById(button.getAttribute("aria-controls"));
  button.ariaExpanded = panel.hidden;
  panel.hidden = !panel.hidden;
  renderJobsTab(true);
}

/** Add the listeners of the Jobs tab's buttons, sort headers and rows. */
export function initJobsTab() {
  for (const button of findElements("[aria-controls]", viewForm)) button.addEventListener("click", togglePanel);
  findElement("#partial-match-toggle").addEventListener("click", () =>
    updateView({ unsaid: getView().unsaid ? "" : "shown" }),
  );
  findElement("#show-more").addEventListener("click", renderMoreRows);
  addSortListener(findElement("#jobs"), (sort, order) => updateView({ sort, order }));
  initJobPane();
}
