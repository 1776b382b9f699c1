// The bar at the bottom of the viewport that says which marks haven't reached the server, and why.
import { findElement, formatCount } from "./dom.js";
import { areMarksPersisted } from "./marks.js";

const BUTTON_LABELS_BY_REMEDY = { retry: "Try again", login: "Log in", reload: "Reload" };
const REMEDIES_NEEDING_USER = ["login", "reload", "link"]; // These errors are shown even with no pending mark.
const statusBar = findElement("#sync-status");

function describeSyncError(error, pendingCount) {
  // A tab with an outdated key can't tell whether another tab has sent its marks.
  if (pendingCount && error.remedy !== "reload") {
    return `${formatCount(pendingCount, "mark")} waiting in this browser, because ${error.message}.`;
  }
  return REMEDIES_NEEDING_USER.includes(error.remedy) ? `This page isn’t syncing, because ${error.message}.` : "";
}

function describeSyncStatus({ pendingCount, error, wasFileCorrupt, canSync }) {
  const sentences = [];
  if (wasFileCorrupt) sentences.push("The marks file was damaged or forged. It is replaced, and no mark is lost.");
  if (!areMarksPersisted()) {
    const consequence = canSync && !error ? ", so marks are saved only on the server" : ": keep this tab open";
    sentences.push(`This browser’s storage is full or blocked${consequence}.`);
  }
  if (error) sentences.push(describeSyncError(error, pendingCount));
  return sentences.join(" ").trim();
}

/** Show `status` in the bar, or hide the bar if there is nothing to say. `status.transferUrl` is optional. */
export function renderStatusBar(status) {
  const text = describeSyncStatus(status);
  const textElement = findElement("span", statusBar);
  if (textElement.textContent !== text) textElement.textContent = text; // A screen reader announces each assignment.
  const remedyLabel = BUTTON_LABELS_BY_REMEDY[status.error?.remedy];
  const buttonLabel = status.transferUrl ? "" : (remedyLabel ?? (status.wasFileCorrupt ? "OK" : ""));
  Object.assign(findElement("button", statusBar), { textContent: buttonLabel, hidden: !buttonLabel });
  Object.assign(findElement("a", statusBar), { href: status.transferUrl ?? "", hidden: !status.transferUrl });
  statusBar.hidden = !text;
}

// Reserve the bar's height below the page and the undo bar, and scroll the focused control out from behind it.
function reserveStatusBarHeight() {
  document.documentElement.style.setProperty("--status-height", `${statusBar.offsetHeight}px`);
  const focusedElement = document.activeElement;
  if (statusBar.hidden || !focusedElement.matches("main :not(#undo *, #sync-status *)")) return;
  const { top } = focusedElement.getBoundingClientRect();
  if (top > 0 && top < innerHeight) focusedElement.scrollIntoView({ block: "nearest" });
}

/** Keep the bar clear of the page's controls, and call `onButtonClick` when its button is pressed. */
export function initStatusBar(onButtonClick) {
  new ResizeObserver(reserveStatusBarHeight).observe(statusBar);
  findElement("button", statusBar).addEventListener("click", onButtonClick);
}
