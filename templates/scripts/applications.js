// The Applications tab: the rows, grouped by stage, with their stages and notes. Also the "I applied" button of a job.
import { initAddApplicationForm, initApplicationEditor, initQuestionSelects } from "./application-editors.js";
import { createElement, findElement, findElements, reconcileChildren } from "./dom.js";
import { getJobForElement, reportData } from "./jobs.js";
import { getItemForElement, setMarksWithUndo } from "./mark-actions.js";
import { getLatestEntry, getMark, markEvents } from "./marks.js";
import { NoteList } from "./note-editors.js";
import { createPendingRows } from "./pending-applications.js";
import { makeTableSortable, sortRowsByIndicator } from "./table-sort.js";

const STAGES_BY_COLUMN = {
  Offer: ["offer"],
  Interview: ["interview"],
  Applied: ["applied"],
  Closed: ["rejected", "withdrawn"],
};
const applicationTable = findElement("#applied");
const applicationRows = findElements("tr[data-ids]", applicationTable);

const capitalize = (word) => word[0].toUpperCase() + word.slice(1);

// The manual stage applies unless a later mail sets a stage, or it only says that the user applied for a job.
// `ApplicationHistory` applies the same rule.
function getApplicationStage(row) {
  const { manualIds, mailStage, mailStageSeconds } = row.dataset;
  const isAppliedJob = (id) => manualIds.includes(id) && getMark({ ids: [id] }, "stage") === "applied";
  const ids = getItemForElement(row).ids.filter((id) => !isAppliedJob(id));
  const [timestampMs, manualStage] = getLatestEntry(ids, "stage") ?? [];
  return manualStage && timestampMs >= mailStageSeconds * 1000 ? manualStage : mailStage;
}

function renderApplicationRow(row) {
  const stage = getApplicationStage(row);
  findElement("select.stage", row).value = stage;
  row.dataset.stage = stage;
  const application = getItemForElement(row);
  const isManual = application.ids.every((id) => row.dataset.manualIds.includes(id));
  const entries = ["stage", "added"].map((field) => getLatestEntry(application.ids, field)).filter(Boolean);
  const isRetracted = isManual && entries.length > 0 && entries.every(([, value]) => !value);
  row.hidden = getMark(application) === "ignore" || isRetracted;
  for (const element of findElements("[data-field]", row)) {
    const textElement = element.firstElementChild ?? element;
    textElement.dataset.original ??= textElement.textContent;
    textElement.textContent = getMark(application, element.dataset.field) || textElement.dataset.original;
  }
}

// Moving a row blurs it, so the focus is restored, and follows the row to its new column.
function renderColumns() {
  const focusedElement = document.activeElement;
  const rows = sortRowsByIndicator(applicationTable, applicationRows);
  Object.entries(STAGES_BY_COLUMN).forEach(([label, stages], index) => {
    const column = applicationTable.tBodies[index] ?? applicationTable.createTBody();
    const columnRows = rows.filter((row) => stages.includes(row.dataset.stage));
    const visibleCount = columnRows.filter((row) => !row.hidden).length;
    reconcileChildren(column, columnRows);
    column.ariaLabel = `${label} (${visibleCount})`;
    column.className = visibleCount ? "" : "empty";
  });
  if (focusedElement !== document.activeElement) focusedElement.focus();
  applicationTable.hidden = rows.every((row) => row.hidden);
  findElement("#no-applications").hidden = !applicationTable.hidden;
}

function renderApplications() {
  const pendingRows = createPendingRows(new Set(applicationRows.flatMap((row) => getItemForElement(row).ids)));
  pendingRows.forEach(addRowControls);
  applicationRows.unshift(...pendingRows);
  applicationRows.forEach(renderApplicationRow);
  renderColumns();
  for (const total of findElements("#so-far [data-count]")) {
    total.textContent = +total.dataset.unlistedCount + applicationRows.filter((row) => !row.hidden).length;
    findElement("#so-far .by-board").hidden = total.textContent !== total.dataset.count; // It would not add up.
  }
  for (const element of findElements("#hidden li")) {
    element.hidden = !getMark(getItemForElement(element), element.dataset.field);
  }
}

const setStage = (item, stage) => setMarksWithUndo(item, [[item.ids[0], "stage", stage]], capitalize(stage));

function addRowControls(row) {
  const application = getItemForElement(row);
  const stages = applicationTable.dataset.stages.split(" ");
  const options = stages.map((stage) => createElement("option", { value: stage }, capitalize(stage)));
  const select = createElement("select", { className: "stage", ariaLabel: `Stage: ${application.title}` }, ...options);
  findElement(".stage", row).replaceWith(select);
  select.addEventListener("change", () => setStage(application, select.value));
  const noteList = new NoteList(row, application);
  noteList.render();
  markEvents.addEventListener("change", () => noteList.render());
  if (findElement("form", row)) initApplicationEditor(row);
}

function expandApplication(applicationId) {
  const row = document.getElementById(`application-${applicationId}`);
  if (!row) return;
  findElement("details", row).open = true;
  row.scrollIntoView();
  findElement("summary", row).focus({ preventScroll: true });
}

function toggleApplied(job) {
  if (getMark(job, "stage")) setMarksWithUndo(job, [[job.ids[0], "stage", ""]], "Not applied");
  else setStage(job, "applied");
}

function handleApplicationClick(event) {
  const control = event.target.closest("[data-application-id], [data-applied]");
  if (!control) return;
  if (control.dataset.applicationId) expandApplication(control.dataset.applicationId);
  else toggleApplied(getJobForElement(control));
}

/** Add the controls to the application rows, and render them whenever the marks change. A plain page has neither. */
export function initApplications() {
  document.addEventListener("click", handleApplicationClick);
  makeTableSortable(applicationTable, reportData.marks && renderColumns);
  if (!reportData.marks) return;
  applicationRows.forEach(addRowControls);
  initAddApplicationForm();
  initQuestionSelects();
  renderApplications();
  markEvents.addEventListener("change", renderApplications);
}
