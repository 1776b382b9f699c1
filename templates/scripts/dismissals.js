// The reasons for dismissing a job, and the companies that are dismissed. `Marks.get_dismissal` has the same rules.
import { createElement } from "./dom.js";
import { allJobs } from "./jobs.js";
import { getLatestEntry, getMark, localMarks, setMark } from "./marks.js";

const REASON_LABELS = {
  role: "Role",
  pay: "Pay",
  location: "Location",
  seniority: "Seniority",
  terms: "Terms",
  company: "Company",
};
const jobsByAnyId = new Map(allJobs.flatMap((job) => job.ids.map((id) => [id, job])));
let dismissedItemsByCompany = new Map();

/** Return the reason and company key of the dismissal of `item`, or [] if it has none since it was last dismissed. */
export function getDismissalReason(item) {
  const [markTimestampMs, mark] = getLatestEntry(item.ids, "mark") ?? [];
  const [reasonTimestampMs, reason] = getLatestEntry(item.ids, "reason") ?? [];
  const isCurrent = mark === "dismiss" && reasonTimestampMs >= markTimestampMs && reason !== "unmet";
  return isCurrent ? reason.split(" ") : [];
}

/** Find the dismissed companies in the current marks, for `isCompanyDismissed`. */
export function updateDismissedCompanies() {
  dismissedItemsByCompany = new Map();
  for (const id of Object.keys(localMarks)) {
    const item = jobsByAnyId.get(id) ?? { ids: [id] };
    const [, companyKey] = getDismissalReason(item);
    if (companyKey) dismissedItemsByCompany.set(companyKey, [...(dismissedItemsByCompany.get(companyKey) ?? []), item]);
  }
}

/** Return true if another job was dismissed for the company of `job`, which the user has not marked. */
export const isCompanyDismissed = (job) => dismissedItemsByCompany.has(job.company_key) && !getMark(job);

/** Return true if `job` breaks a requirement or its company is dismissed. */
export const isRuledOut = (job) => job.has_unmet_requirement || isCompanyDismissed(job);

/** Return a select that sets the reason for dismissing `job`. */
export function createReasonSelect(job) {
  const reasons = Object.entries(REASON_LABELS).filter(([reason]) => reason !== "company" || job.company_key);
  const options = [["", "Why?"], ...reasons].map(([value, label]) => createElement("option", { value }, label));
  const select = createElement("select", { ariaLabel: `Reason for dismissing: ${job.title}` }, ...options);
  select.value = getDismissalReason(job)[0] ?? "";
  select.addEventListener("change", () => {
    setMark(job, "reason", select.value === "company" ? `company ${job.company_key}` : select.value);
  });
  return select;
}

/** Return a notice that the company of `job` is dismissed, with a button that restores its other jobs. */
export function createCompanyNotice(job) {
  function onclick() {
    for (const item of dismissedItemsByCompany.get(job.company_key)) setMark(item, "reason", "company");
  }
  const button = createElement("button", { type: "button", onclick }, "Restore its jobs");
  return ["You dismissed this company. ", button];
}
