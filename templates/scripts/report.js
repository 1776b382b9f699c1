// Entry point of the report. It initializes the modules, and renders the current tab whenever it or the marks change.
import { initApplications } from "./applications.js";
import { updateDismissedCompanies } from "./dismissals.js";
import { findElement } from "./dom.js";
import { initIncompleteAlerts } from "./incomplete-alerts.js";
import { renderJobAges } from "./job-elements.js";
import { initJobsTab, renderJobsTab } from "./job-table.js";
import { initJobTable } from "./jobs.js";
import { initMarkActions } from "./mark-actions.js";
import { initMarksSync } from "./marks-sync.js";
import { initMarks, markEvents } from "./marks.js";
import { getCurrentTab, initNavigation, navigationEvents } from "./navigation.js";
import { flagNewJobs } from "./new-jobs.js";
import { initOpenItems } from "./open-items.js";
import { initPage, scheduleUpdates } from "./page.js";
import { initShortcuts } from "./shortcuts.js";
import { makeTableSortable } from "./table-sort.js";
import { renderTodayJobs } from "./today.js";

function renderJobs({ preserveScroll }) {
  updateDismissedCompanies();
  renderTodayJobs();
  if (getCurrentTab() === "jobs") renderJobsTab(preserveScroll);
}

initPage();
initJobTable();
initMarks();
flagNewJobs();
navigationEvents.addEventListener("change", () => renderJobs({ preserveScroll: false }));
markEvents.addEventListener("change", () => renderJobs({ preserveScroll: true }));
initNavigation();
initApplications();
initOpenItems();
initIncompleteAlerts();
document.body.classList.add("ready");

initJobsTab();
makeTableSortable(findElement("#unclassified-mails"));
scheduleUpdates(renderJobAges);
initMarkActions();
initShortcuts();
initMarksSync();
