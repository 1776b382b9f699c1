// The report's data, with the jobs in rank order. Row markup is parsed lazily, so that thousands of jobs load quickly.
import { createElement, findElement } from "./dom.js";

export const reportData = JSON.parse(findElement("#job-table-container").dataset.page);
export const allJobs = reportData.jobs;
allJobs.forEach((job, index) => (job.rankIndex = index));
const jobsById = new Map(allJobs.map((job) => [job.ids[0], job]));

const ROW_PREFIX = '<tr id="job-';
const ADVERT_PATTERN = /<p class="advert">([^<]*)/;
const HTML_ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&#39;": "'", "&#34;": '"' };

// `markup` must come from the templates, which escape all text.
function parseElement(markup) {
  return createElement("template", { innerHTML: markup }).content.firstElementChild;
}

/** Replace the noscript element with an empty job table, and store each row's markup in `job.rowMarkup`. */
export function initJobTable() {
  const noscript = findElement("#job-table-container noscript");
  const [tableMarkup, ...inlineRows] = noscript.textContent.split(ROW_PREFIX);
  const { decryptedPage } = window;
  const decryptedRows = decryptedPage
    ? new TextDecoder().decode(decryptedPage.rowBytes).split(ROW_PREFIX).slice(1)
    : [];
  for (const row of [...inlineRows, ...decryptedRows]) {
    const jobId = row.slice(0, row.indexOf('"'));
    jobsById.get(jobId).rowMarkup = ROW_PREFIX + row.slice(0, row.lastIndexOf("</tr>"));
  }
  if (decryptedPage) decryptedPage.rowBytes = null; // Release the buffer.
  noscript.parentNode.replaceChildren(parseElement(tableMarkup));
}

/** Return a new table row element parsed from the markup of `job`. */
export const parseJobRow = (job) => parseElement(job.rowMarkup);

/** Return the job whose row or card contains `element`, or undefined. */
export const getJobForElement = (element) => jobsById.get(element?.closest("[data-job]")?.dataset.job);

/** Return the unescaped advert text in the row markup of `job`, or "" if there is none. The result is memoized. */
export function getAdvertText(job) {
  job.advertText ??= unescapeHtml(ADVERT_PATTERN.exec(job.rowMarkup)?.[1] ?? "");
  return job.advertText;
}

function unescapeHtml(text) {
  return text.replace(/&[#\w]+;/g, (entity) => HTML_ENTITIES[entity]);
}
