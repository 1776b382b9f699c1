// The jobs on the Today tab: the best matches, recruiters' jobs, starred jobs, and the counts of new ones.
import { isRuledOut } from "./dismissals.js";
import { findElement, formatCount, reconcileChildren } from "./dom.js";
import { isListedAsNew } from "./filters.js";
import { createCard, renderJobMarks } from "./job-elements.js";
import { allJobs } from "./jobs.js";
import { getMark } from "./marks.js";
import { renderTabCount } from "./navigation.js";

const MAX_CARDS_PER_LIST = 3;
const MIN_MATCH_SCORE = 4.5; // A score of 5 still matches after it is lowered for an unknown requirement.

const isApplied = (job) => job.has_application || getMark(job, "stage");
const isUndecided = (job) =>
  !(isApplied(job) || job.is_excluded || (job.is_expired && !job.is_from_recruiter) || getMark(job));
// An unscored job may be a match.
const isMatch = (job) => (job.posting_attributes[0].score ?? MIN_MATCH_SCORE) >= MIN_MATCH_SCORE;

function renderCards(listElement, jobs) {
  const topJobs = jobs.slice(0, MAX_CARDS_PER_LIST);
  reconcileChildren(
    listElement,
    topJobs.map((job) => (job.cardElement ??= createCard(job))),
  );
  topJobs.forEach((job) => renderJobMarks(job, job.cardElement));
}

// Render the first of `jobs` in `section`, with a link to the rest. Hide `section` if there are none.
function renderSection(section, jobs) {
  section.hidden = !jobs.length;
  renderCards(findElement(".cards", section), jobs);
  const hidden = jobs.length <= MAX_CARDS_PER_LIST;
  Object.assign(findElement(".section-heading a", section), { hidden, textContent: `See all ${jobs.length}` });
}

function renderCountLink(link, count, suffix) {
  Object.assign(link, { hidden: !count, textContent: `${formatCount(count, "new job")} ${suffix}` });
}

/** Render the cards and counts of the Today tab, and the count of new jobs in the tab bar. */
export function renderTodayJobs() {
  const undecidedJobs = allJobs.filter(isUndecided);
  const eligibleJobs = undecidedJobs.filter((job) => !isRuledOut(job));
  const matches = eligibleJobs.filter((job) => !job.is_from_recruiter && isMatch(job));
  renderCards(findElement("#picks"), matches);
  findElement("#all-decided").hidden = matches.length > 0;
  renderSection(
    findElement("#from-recruiters"),
    eligibleJobs.filter((job) => job.is_from_recruiter),
  );
  renderSection(
    findElement("#starred"),
    allJobs.filter((job) => getMark(job) === "star" && !isApplied(job)),
  );
  const newCount = allJobs.filter((job) => isListedAsNew(job) && getMark(job) !== "ignore").length;
  renderTabCount("jobs", newCount);
  renderCountLink(findElement("#new-jobs"), newCount, "");
  const ruledOutCount = undecidedJobs.filter((job) => job.isNew && isRuledOut(job)).length;
  renderCountLink(findElement("#ruled-out"), ruledOutCount, "ruled out by your requirements");
}
