// The report's keyboard shortcuts.
import { findElement, findElements } from "./dom.js";
import { toggleMark, undoLastEdit } from "./mark-actions.js";
import { getCurrentTab, navigateTo } from "./navigation.js";

const getFocusedJobElement = () => document.activeElement.closest(`[data-tab=${getCurrentTab()}] [data-job]`);

// Move the focus by `offset` jobs of the current tab. If no job has the focus, focus the first in the viewport.
function moveFocus(offset) {
  const jobElements = findElements(`[data-tab=${getCurrentTab()}] [data-job]:not(#job-pane *)`);
  const focusedElement = getFocusedJobElement()?.closest("#job-pane")
    ? findElement("#jobs [aria-current]")
    : getFocusedJobElement();
  const targetElement = focusedElement
    ? jobElements[jobElements.indexOf(focusedElement) + offset]
    : jobElements.find((jobElement) => jobElement.getBoundingClientRect().top >= 0);
  targetElement?.focus();
}

// If no job has the focus, only focus one, so that `action` never applies to a job that the user hasn't selected.
function applyToFocusedJob(action) {
  const jobElement = getFocusedJobElement();
  if (jobElement) action(jobElement);
  else moveFocus(1);
}

function focusSearchField() {
  if (getCurrentTab() !== "jobs") navigateTo(findElement("#jobs-tab").search);
  findElement("[name=q]").focus();
}

const SHORTCUT_HANDLERS = {
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  o: () => applyToFocusedJob((jobElement) => findElement(".primary", jobElement)?.click()),
  e: () => applyToFocusedJob((jobElement) => findElement("summary", jobElement).click()),
  s: () => applyToFocusedJob((jobElement) => toggleMark(jobElement, "star")),
  x: () => applyToFocusedJob((jobElement) => toggleMark(jobElement, "dismiss")),
  u: undoLastEdit,
  z: undoLastEdit,
  "/": focusSearchField,
};
const AUTO_REPEAT_KEYS = ["j", "k"];

/** Add the keydown listener that runs the shortcuts, except while a form field has the focus. */
export function initShortcuts() {
  document.addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase();
    const isInFormField = event.target.matches("input:not([type=radio]), select, textarea");
    const isBrowserShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    if (isInFormField || isBrowserShortcut || !Object.hasOwn(SHORTCUT_HANDLERS, key)) return;
    event.preventDefault();
    if (!event.repeat || AUTO_REPEAT_KEYS.includes(key)) SHORTCUT_HANDLERS[key]();
  });
}
