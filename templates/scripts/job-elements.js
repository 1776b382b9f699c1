// Builds and updates a job's elements: its row in the job table, and its cards on Today and in the pane.
import { createPasteButton } from "./advert-paste.js";
import { createCompanyNotice, createReasonSelect, getDismissalReason, isCompanyDismissed } from "./dismissals.js";
import { createElement, findElement, findElements } from "./dom.js";
import { getJobForElement, parseJobRow, reportData } from "./jobs.js";
import { getMark } from "./marks.js";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "./page.js";

const BUTTON_LABELS_BY_MARK = { star: "Star", dismiss: "Dismiss" };

function formatJobAge(job) {
  const ageMs = Math.max(MINUTE_MS, Date.now() - job.epoch_seconds * 1000);
  if (ageMs < HOUR_MS) return `${Math.floor(ageMs / MINUTE_MS)} min`;
  return ageMs < DAY_MS ? `${Math.floor(ageMs / HOUR_MS)} h` : `${Math.floor(ageMs / DAY_MS)} d`;
}

/** Update the age in every job row and card in the document. */
export function renderJobAges() {
  for (const ageElement of findElements("[data-job] .age")) {
    ageElement.textContent = formatJobAge(getJobForElement(ageElement));
  }
}

/** Update the buttons and the "Applied" tag in `jobElement` from the marks of `job`. */
export function renderJobMarks(job, jobElement) {
  for (const button of findElements("[data-mark]", jobElement)) {
    button.ariaPressed = getMark(job) === button.dataset.mark;
  }
  if (job.has_application) return;
  const isApplied = Boolean(getMark(job, "stage"));
  findElement("[data-applied]", jobElement).ariaPressed = isApplied;
  findElement(".applied", jobElement)?.remove();
  const tagProperties = { className: "tag good applied" };
  if (isApplied) findElement(".job", jobElement).append(createElement("span", tagProperties, " ✓ Applied"));
}

/** Show in the row of `job` the reason for its dismissal, or that its company is dismissed, or neither. */
export function renderDismissal(job) {
  const hasReason = reportData.marks && getMark(job) === "dismiss";
  const select = job.dismissalElement && findElement("select", job.dismissalElement);
  if (hasReason && select) return void (select.value = getDismissalReason(job)[0] ?? "");
  job.dismissalElement?.remove();
  job.dismissalElement = null;
  if (!hasReason && !isCompanyDismissed(job)) return;
  const children = hasReason ? [createReasonSelect(job)] : createCompanyNotice(job);
  job.dismissalElement = createElement("p", { className: "muted" }, ...children);
  findElement(".details-cell", job.rowElement).prepend(job.dismissalElement);
}

function createJobButton(job, label, dataset, properties = { textContent: label }) {
  const button = createElement("button", { type: "button", ariaLabel: `${label}: ${job.title}`, ...properties });
  Object.assign(button.dataset, dataset);
  return button;
}

// Add the job id, age, buttons and "New" tag to `jobElement`, and return it. "I applied" goes in `actionsElement`.
function initJobElement(job, jobElement, actionsElement) {
  jobElement.tabIndex = -1;
  jobElement.dataset.job = job.ids[0];
  findElement(".age", jobElement).textContent = formatJobAge(job);
  if (!job.has_application) actionsElement.append(createJobButton(job, "I applied", { applied: "" }));
  for (const [mark, label] of Object.entries(BUTTON_LABELS_BY_MARK)) {
    findElement(".marks", jobElement).append(createJobButton(job, label, { mark }, { className: mark }));
  }
  if (reportData.marks) {
    const buttons = [
      ...(job.is_snippet ? [createPasteButton(job)] : []),
      createJobButton(job, "Not a job", { mark: "ignore" }),
    ];
    findElement("details", jobElement).append(createElement("p", { className: "choices" }, ...buttons));
  }
  if (job.isNew) findElement(".job", jobElement).prepend(createElement("span", { className: "tag new" }, "New "));
  return jobElement;
}

/** Return a new table row for `job`. */
export function createRow(job) {
  const row = parseJobRow(job);
  const actionsElement = createElement("p", { className: "choices" });
  const titleLink = findElement(".job > a", row);
  if (titleLink) actionsElement.append(createViewLink(job, titleLink));
  findElement("summary", row).after(actionsElement);
  return initJobElement(job, row, actionsElement);
}

function createViewLink(job, { href }) {
  const properties = { href, target: "_blank", className: "button primary", ariaLabel: `View job: ${job.title}` };
  return createElement("a", properties, "View job");
}

/** Return a new card for `job`. It has the row's cells as div elements, and one primary action: Reply or View job. */
export function createCard(job, { isExpanded = false } = {}) {
  const cells = [...parseJobRow(job).cells];
  const sections = cells.map((cell) => createElement("div", { className: cell.className }, ...cell.childNodes));
  const card = createElement("article", { className: "listing", ariaLabel: job.title }, ...sections);
  const [actionsElement, titleElement, replyLink] = [".marks", ".job", ".reply"].map((name) => findElement(name, card));
  const titleNode = titleElement.firstChild;
  if (replyLink) actionsElement.append(Object.assign(replyLink, { className: "button primary" }));
  else if (titleNode.href) actionsElement.append(createViewLink(job, titleNode));
  titleNode.replaceWith(createElement("h3", {}, replyLink ? titleNode.cloneNode(true) : titleNode.textContent));
  findElement("details", card).open = isExpanded;
  return initJobElement(job, card, actionsElement);
}

/** Show in the row of `job` which posting matches the filters, unless it is the primary posting (index 0). */
export function renderMatchingPosting(job) {
  const postingIndex = job.matchingAttributes?.posting_index ?? 0;
  if (postingIndex === (job.renderedPostingIndex ?? 0)) return;
  job.renderedPostingIndex = postingIndex;
  findElement(".matching-posting", job.rowElement)?.remove();
  if (!postingIndex) return;
  const postingNodes = findElements(".offers li", job.rowElement)[postingIndex].cloneNode(true).childNodes;
  findElement(".details-cell", job.rowElement).prepend(
    createElement("p", { className: "matching-posting" }, "Also from ", ...postingNodes),
  );
}
