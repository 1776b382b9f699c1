// The open items and the questions on Today. Each is hidden as soon as a mark closes it, or its interview has passed.
import { createElement, findElement, findElements, formatCount } from "./dom.js";
import { getItemForElement } from "./mark-actions.js";
import { getLatestEntry, getMark, localMarks, markEvents } from "./marks.js";
import { renderTabCount } from "./navigation.js";
import { DAY_MS, scheduleUpdates, VISIT_TIMEOUT_MS } from "./page.js";
import { readStorage, writeStorage } from "./storage.js";

const SEEN_REJECTIONS_KEY = "seen rejections";
const CLOSED_STAGES = ["rejected", "withdrawn"];
const DECISION_KINDS = ["interview", "offer", "rejected"];
const INTERVIEW_PREFIX = "interview:";
const INTERVIEW_TIME_FORMAT = { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };

function isInterviewOver(application, { end, removal }) {
  if (!end) return false;
  const [field, value] = JSON.parse(removal);
  return Date.now() > end * 1000 || getLatestEntry(application.ids, field)?.[1] === value;
}

// A later manual stage supersedes a decision of another kind, as in `popit.jobs.open_items`.
function isSuperseded(application, { date, eventKind, end }) {
  const [stageTimestampMs, stage] = getLatestEntry(application.ids, "stage") ?? [];
  const isOtherDecision = !end && DECISION_KINDS.includes(eventKind) && stage !== eventKind;
  return stage && stageTimestampMs >= date * 1000 && (CLOSED_STAGES.includes(stage) || isOtherDecision);
}

function isItemClosed(element) {
  const application = getItemForElement(element);
  const { eventId, doneField } = element.dataset;
  return Boolean(
    getMark({ ids: [eventId] }, doneField) ||
      getMark(application) === "ignore" ||
      isSuperseded(application, element.dataset) ||
      isInterviewOver(application, element.dataset),
  );
}

// An item that asks about a change gives the interview's time, so the interview's own item waits for the answer.
function hideChangedInterviews() {
  const getInterviewKey = ({ dataset }) => dataset.ids + dataset.removal;
  const changedKeys = findElements(".open-item.change:not([hidden])").map(getInterviewKey);
  for (const element of findElements(".open-item.interview")) {
    element.hidden ||= changedKeys.includes(getInterviewKey(element));
  }
}

// Return an item for each coming interview that the user has entered for the application in `row`, and the page lacks.
function createPendingInterviews(row, listedFields) {
  const { ids, title } = getItemForElement(row);
  const fields = new Set(ids.flatMap((id) => Object.keys(localMarks[id] ?? {})));
  return [...fields].flatMap((field) => {
    const start = field.startsWith(INTERVIEW_PREFIX) && new Date(field.slice(INTERVIEW_PREFIX.length));
    if (!(start > Date.now() && getMark({ ids }, field)) || listedFields.includes(field)) return [];
    const heading = `Interview ${start.toLocaleString("en-GB", INTERVIEW_TIME_FORMAT)}`;
    const link = createElement("a", { href: "?tab=applications" }, title);
    link.dataset.applicationId = row.id.replace("application-", "");
    const kindElement = createElement("b", { className: "item-kind" }, heading);
    const titleElement = createElement("p", { className: "item-title" }, kindElement, link);
    return createElement("li", { className: "pending" }, titleElement, ...createReplyReminder(ids, field));
  });
}

// Return a reminder with the draft that accepts the interview `field`, or nothing if no mail proposed it.
function createReplyReminder(ids, field) {
  const replyLink = findElements("[data-accepts]").find(
    (link) => link.dataset.accepts === field && ids.includes(link.closest(".open-item")?.dataset.ids.split(" ")[0]),
  );
  if (!replyLink) return [];
  const reminder = createElement("span", { className: "muted" }, "Saved. Nothing has been sent.");
  return [
    createElement("p", { className: "choices" }, Object.assign(replyLink.cloneNode(true), { hidden: false }), reminder),
  ];
}

function renderPendingInterviews(list) {
  const listedFields = findElements(".interview[data-removal]", list).map(
    (item) => JSON.parse(item.dataset.removal)[0],
  );
  const rows = findElements("#applied tr[data-ids]").filter(
    (row) => !row.hidden && !CLOSED_STAGES.includes(row.dataset.stage),
  );
  findElements(".pending", list).forEach((element) => element.remove());
  list.prepend(...rows.flatMap((row) => createPendingInterviews(row, listedFields)));
}

// An application needs no follow-up once it is hidden, closed, has an offer, or has recently had one.
function renderInactiveApplications(listItem) {
  const elements = findElements(".follow-up", listItem);
  for (const element of elements) {
    const application = getItemForElement(element);
    const [followedUpAtMs, isSet] = getLatestEntry(application.ids, element.dataset.doneField) ?? [];
    element.hidden =
      Boolean(isSet && Date.now() - followedUpAtMs < listItem.dataset.days * DAY_MS) ||
      getMark(application) === "ignore" ||
      [...CLOSED_STAGES, "offer"].includes(getMark(application, "stage"));
    const rowSelector = `#application-${findElement("[data-application-id]", element).dataset.applicationId}`;
    for (const link of findElements(`${rowSelector} .follow-up-link`)) link.hidden = element.hidden;
  }
  const visibleCount = elements.filter((element) => !element.hidden).length;
  findElement("summary span", listItem).textContent = formatCount(visibleCount, "application");
  listItem.hidden = !visibleCount;
}

function expandExcerpt(event) {
  event.target.closest(".excerpt")?.classList.add("expanded");
}

function renderOpenItems() {
  for (const element of findElements(".open-item")) element.hidden = isItemClosed(element);
  hideChangedInterviews();
  for (const element of findElements(".doubt")) element.hidden = Boolean(getMark(getItemForElement(element), "place"));
  for (const element of findElements(".unconfirmed")) {
    element.hidden = Boolean(getMark(getItemForElement(element), "confirmed"));
  }
  const list = findElement("#needs > ul");
  if (!list) return;
  renderPendingInterviews(list);
  findElements("#inactive").forEach(renderInactiveApplications);
  const visibleItems = [...list.children].filter((element) => !element.hidden);
  list.parentNode.hidden = !visibleItems.length;
  renderTabCount("today", visibleItems.filter((element) => !element.matches("#inactive, .rejection")).length);
}

// A rejection is shown on one visit in each browser. The storage has the time at which each was first shown, by id.
function removeSeenRejections() {
  const storedTimesMs = readStorage(SEEN_REJECTIONS_KEY) ?? {};
  const timesMs = {};
  for (const element of findElements(".open-item.rejection")) {
    const { eventId } = element.dataset;
    timesMs[eventId] = storedTimesMs[eventId] ?? Date.now();
    if (Date.now() - timesMs[eventId] > VISIT_TIMEOUT_MS) element.remove();
  }
  if (Object.keys(timesMs).length) writeStorage(SEEN_REJECTIONS_KEY, timesMs);
}

/** Render the open items now, every minute, and whenever the marks change. */
export function initOpenItems() {
  removeSeenRejections();
  scheduleUpdates(renderOpenItems);
  document.addEventListener("click", expandExcerpt);
  markEvents.addEventListener("change", renderOpenItems);
}
