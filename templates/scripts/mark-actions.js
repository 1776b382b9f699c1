// Undoable edits of marks: the star and dismiss buttons, the undo stack and the undo bar.
import { createReasonSelect } from "./dismissals.js";
import { createElement, findElement } from "./dom.js";
import { getJobForElement, reportData } from "./jobs.js";
import { buildMarkUpdate, dispatchEdit, getMark, setMark, storeMarks } from "./marks.js";

const DOUBLE_TAP_INTERVAL_MS = 450;
const UNDO_BAR_TIMEOUT_MS = 15e3;
const ACTION_LABELS_BY_MARK = { star: "Starred", dismiss: "Dismissed", ignore: "Hidden", "": "Cleared" };
const undoStack = [];
let undoBarTimerId = 0;

function renderUndoBar() {
  const undoBar = findElement("#undo");
  const lastEdit = undoStack.at(-1);
  undoBar.hidden = !lastEdit;
  if (!lastEdit) return;
  const { item, reverts, description } = lastEdit;
  findElement("span", undoBar).textContent = description;
  findElement("button", undoBar).ariaLabel = `Undo. ${description}`;
  findElement("select", undoBar)?.remove();
  // Only a private page's reasons reach the ranking.
  const isDismissal =
    reportData.marks && item.posting_attributes && reverts[0][1] === "mark" && getMark(item) === "dismiss";
  if (isDismissal) findElement("button", undoBar).before(createReasonSelect(item));
  clearTimeout(undoBarTimerId);
  undoBarTimerId = setTimeout(() => (undoBar.hidden = !undoBar.matches(":focus-within")), UNDO_BAR_TIMEOUT_MS);
}

/** Push an edit of `item` that the [id, field, value] updates `reverts` undo, and show `actionLabel` in the undo bar. */
export function pushUndoableEdit(item, reverts, actionLabel) {
  undoStack.push({ item, reverts, description: `${actionLabel}: ${item.title}` });
  renderUndoBar();
}

// Apply `updates` of [id, field, value], so that each outranks the entries under every id of `item`.
function setMarks(item, updates) {
  storeMarks(); // Reads what other tabs have stored.
  for (const [id, field, value] of updates) storeMarks(buildMarkUpdate({ ids: [id, ...item.ids] }, field, value));
  dispatchEdit();
}

/** Apply `updates` of [id, field, value] to `item` as one undoable edit, and show `actionLabel` in the undo bar. */
export function setMarksWithUndo(item, updates, actionLabel) {
  const getPreviousValue = (id, field) => getMark(id === item.ids[0] ? item : { ids: [id] }, field);
  const reverts = updates.map(([id, field]) => [id, field, getPreviousValue(id, field)]);
  setMarks(item, updates);
  pushUndoableEdit(item, reverts, actionLabel);
}

/** Return the ids and title of the application or mail whose element is or contains `element`. */
export function getItemForElement(element) {
  const { ids, title } = element.closest("[data-ids]").dataset;
  return { ids: ids.split(" "), title };
}

/** Revert the edit on top of the undo stack, and focus its job's card or row. */
export function undoLastEdit() {
  const lastEdit = undoStack.pop();
  if (!lastEdit) return;
  const { item, reverts } = lastEdit;
  setMarks(item, reverts);
  renderUndoBar();
  [item.cardElement, item.rowElement].find((element) => element?.offsetParent)?.focus({ preventScroll: true });
}

/** Toggle `mark` on the job that contains `element`. If that removes the job from its list, focus its successor. */
export function toggleMark(element, mark) {
  const job = getJobForElement(element);
  const jobElement = element.closest("[data-job]");
  const listElement = jobElement.parentNode;
  const index = [...listElement.children].indexOf(jobElement);
  const value = getMark(job) === mark ? "" : mark;
  setMarksWithUndo(job, [[job.ids[0], "mark", value]], ACTION_LABELS_BY_MARK[value]);
  if (value === "dismiss" && job.has_unmet_requirement) setMark(job, "reason", "unmet");
  if (jobElement.parentNode === listElement) return;
  const nextJobElement = listElement.children[index] ?? listElement.lastElementChild;
  const nextButton = element.dataset.mark && nextJobElement && findElement(`[data-mark=${mark}]`, nextJobElement);
  (nextButton || nextJobElement || findElement("#undo button")).focus({ preventScroll: true });
}

// Put a temporary overlay at the pointer's position, so that a double tap doesn't mark the job that moves there.
function blockDoubleTap({ clientX, clientY }) {
  const overlay = createElement("div", { className: "double-tap-overlay" });
  Object.assign(overlay.style, { left: `${clientX}px`, top: `${clientY}px` });
  document.body.append(overlay);
  setTimeout(() => overlay.remove(), DOUBLE_TAP_INTERVAL_MS);
}

/** Add the click listeners for the buttons that set marks, and for Undo. */
export function initMarkActions() {
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-mark], [data-updates]");
    if (!button) return;
    const { mark, updates } = button.dataset;
    if (mark) toggleMark(button, mark);
    else
      setMarksWithUndo(
        getItemForElement(button),
        JSON.parse(updates),
        button.textContent.replace(/^Confirm /, "Saved "),
      );
    if (event.detail) blockDoubleTap(event); // `detail` is 0 for a click from the keyboard.
  });
  findElement("#undo button").addEventListener("click", undoLastEdit);
}
