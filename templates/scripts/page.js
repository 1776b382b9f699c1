// Behaviour common to the report and the timetable: periodic updates, the staleness warning and the tab bar.
import { findElement, findElements } from "./dom.js";

export const MINUTE_MS = 60e3;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;
export const VISIT_TIMEOUT_MS = 30 * MINUTE_MS; // Loading the page again within this time continues the visit.
export const generatedAtMs = Date.parse(findElement("#made").dateTime);
const STALE_AGE_MS = 2.25 * HOUR_MS;

/** Call `update` immediately, every minute, and whenever the page's visibility changes. */
export function scheduleUpdates(update) {
  update();
  setInterval(update, MINUTE_MS);
  document.addEventListener("visibilitychange", update);
}

// A static page can detect that the cron job has stopped only from its own age.
function warnIfStale() {
  const ageMs = Date.now() - generatedAtMs;
  if (ageMs < STALE_AGE_MS) return;
  const ageText = ageMs < 2 * DAY_MS ? `${Math.floor(ageMs / HOUR_MS)} hours` : `${Math.floor(ageMs / DAY_MS)} days`;
  const advice = "Reload it; if it stays old, the hourly run has stopped or can’t upload: run popit3 status.";
  Object.assign(findElement("#stale"), { textContent: `This page is ${ageText} old. ${advice}`, hidden: false });
  Object.assign(findElement("#health b"), { className: "bad", textContent: "Out of date" });
}

/** Start the periodic staleness check, and add any encryption key to the tab bar's links. */
export function initPage() {
  scheduleUpdates(warnIfStale);
  for (const link of findElements("#tabs a")) link.hash = window.decryptedPage?.encodedKey ?? "";
}
