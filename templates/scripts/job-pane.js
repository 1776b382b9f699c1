// The pane beside the job table on a wide screen, which shows the selected job in full.
import { findElement, reconcileChildren } from "./dom.js";
import { createCard, renderJobMarks } from "./job-elements.js";
import { getJobForElement } from "./jobs.js";

const wideScreenQuery = matchMedia("(min-width: 56em)"); // As in the stylesheets.
const jobPane = findElement("#job-pane");
const paneState = { jobs: [], selectedJob: undefined };

function selectJob(job) {
  const hasChanged = job !== paneState.selectedJob;
  if (paneState.selectedJob?.rowElement) paneState.selectedJob.rowElement.ariaCurrent = null;
  paneState.selectedJob = job;
  if (!job) return jobPane.replaceChildren();
  if (job.rowElement) job.rowElement.ariaCurrent = true;
  job.paneElement ??= createCard(job, { isExpanded: true });
  renderJobMarks(job, job.paneElement);
  reconcileChildren(jobPane, [job.paneElement]);
  if (hasChanged) jobPane.scrollTop = 0;
}

/** Show the selected job if it is among `jobs`. Otherwise show its successor with `keepIndex`, or else the first. */
export function renderJobPane(jobs, keepIndex) {
  const index = keepIndex ? Math.max(0, paneState.jobs.indexOf(paneState.selectedJob)) : 0;
  const job = jobs.includes(paneState.selectedJob) ? paneState.selectedJob : (jobs[index] ?? jobs.at(-1));
  paneState.jobs = jobs;
  selectJob(wideScreenQuery.matches ? job : undefined);
}

// A plain click on a row's title or summary selects it, and doesn't open the link or the details.
function handleRowEvent(event) {
  const job = getJobForElement(event.target);
  if (!job || !wideScreenQuery.matches || event.target.closest("button, select")) return;
  const isModified = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!isModified && event.target.closest(".job, summary")) event.preventDefault();
  selectJob(job);
}

/** Select a job when its row is clicked or focused. */
export function initJobPane() {
  for (const type of ["click", "focusin"]) findElement("#jobs").addEventListener(type, handleRowEvent);
  wideScreenQuery.addEventListener("change", () => renderJobPane(paneState.jobs, true));
}
