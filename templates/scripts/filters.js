// Selects the jobs that match the view's filters and search query.
// Each element of `job.posting_attributes` describes one posting at one pay rate. Unstated attributes are absent.
import { isRuledOut } from "./dismissals.js";
import { getAdvertText, reportData } from "./jobs.js";
import { getMark } from "./marks.js";

const DAY_RATE_TOLERANCE = 0.001; // The day rates are rounded.
// For each value of the clearance filter, the required levels that it satisfies.
const ACCEPTED_CLEARANCES = { none: ["none"], bpss: ["none", "BPSS"], sc: ["none", "BPSS", "CTC", "SC", "Security"] };
// For each form field, the attribute that it tests, and a predicate of the attribute's value and the field's value.
const ATTRIBUTE_FILTERS = {
  score: { attribute: "score", matches: (score, minScore) => score >= +minScore },
  pay: { attribute: "max_day_rate", matches: (dayRate, minDayRate) => dayRate >= minDayRate - DAY_RATE_TOLERANCE },
  type: { attribute: "engagement", matches: (engagement, selected) => engagement === selected },
  ir35: { attribute: "ir35", matches: (status, selectedStatus) => status === selectedStatus },
  where: { attribute: "workplace", matches: (workplace, selected) => workplace === "remote" || workplace === selected },
  clearance: { attribute: "clearance", matches: (level, maxLevel) => ACCEPTED_CLEARANCES[maxLevel].includes(level) },
  board: { attribute: "board", matches: (board, selectedBoard) => board === selectedBoard },
};

/** Return true if `job` is new, and neither dismissed nor ruled out. */
export const isListedAsNew = (job) => job.isNew && getMark(job) !== "dismiss" && !isRuledOut(job);

// For each value of the "show" field, a predicate of a job.
const STATUS_FILTERS = {
  "": (job) => getMark(job) !== "dismiss",
  new: isListedAsNew,
  starred: (job) => getMark(job) === "star",
  dismissed: (job) => getMark(job) === "dismiss",
  "ruled-out": (job) => isRuledOut(job) && getMark(job) !== "dismiss",
};

// A quoted phrase or a word. Mobile keyboards insert typographic quotes.
const QUERY_TOKEN_PATTERN = /["“”„]([^"“”„]*)["“”„]?|([^\s"“”„]+)/g;
const ALPHANUMERIC_CLASS = "[\\p{L}\\p{N}]";
const MIN_PREFIX_LENGTH = 3;
const EQUIVALENT_CHARACTER_GROUPS = ["aàáâãäå", "cç", "eèéêë", "iìíîï", "nñ", "oòóôõöø", "uùúûü", "'’"];

// Ignore diacritics and thousands separators: "cafe" matches "café", and "2800" matches "2,800".
function buildCharacterPattern(character) {
  const equivalents = EQUIVALENT_CHARACTER_GROUPS.find((group) => group.includes(character));
  if (equivalents) return `[${equivalents}]`;
  return /\d/.test(character) ? `,?${character}` : character.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&");
}

const buildWordPattern = (word) => [...word.toLowerCase()].map(buildCharacterPattern).join("");

// A word matches as a prefix. A phrase, or a word shorter than MIN_PREFIX_LENGTH, must end at a word boundary.
function compileQueryToken(token, isPhrase) {
  const words = token.split(/[\s-]+/).filter(Boolean);
  const pattern = words.map(buildWordPattern).join("[\\s-]+");
  const startsWithAlphanumeric = new RegExp(`^${ALPHANUMERIC_CLASS}`, "u").test(words[0] ?? "");
  const lookbehind = startsWithAlphanumeric ? `(?<!${ALPHANUMERIC_CLASS})` : "";
  const lookahead = pattern && (isPhrase || token.length < MIN_PREFIX_LENGTH) ? "(?![\\p{L}#+])" : "";
  return new RegExp(lookbehind + pattern + lookahead, "iu");
}

// Return a predicate that is true if every token of `query` occurs in a job's title, posting fields or advert text.
function compileSearchQuery(query) {
  const regexes = [...query.matchAll(QUERY_TOKEN_PATTERN)].map(([, phrase, word]) =>
    compileQueryToken(phrase ?? word, phrase !== undefined),
  );
  return (job) =>
    regexes.every((regex) => regex.test(job.title) || regex.test(job.search_text) || regex.test(getAdvertText(job)));
}

/** Return `amount`, which is pay for the period that `view` selects, as a day rate. */
export const toDayRate = (amount, view) => amount / reportData.working_days_per_period[view.per];

/** Return the names of the attribute filters that have a value in `view`. */
export const getActiveFilterNames = (view) => Object.keys(ATTRIBUTE_FILTERS).filter((name) => view[name]);

/** Return the `matches` and `partialMatches` of `view` among `jobs`, as Maps from job to matching attributes. */
export function filterJobs(jobs, view) {
  const values = { ...view, pay: toDayRate(view.pay, view) };
  const filters = getActiveFilterNames(view).map((name) => ({ ...ATTRIBUTE_FILTERS[name], value: values[name] }));
  const isCompatible = (posting) =>
    filters.every(({ attribute, matches, value }) => !(attribute in posting) || matches(posting[attribute], value));
  const hasAllAttributes = (posting) => filters.every(({ attribute }) => attribute in posting);
  const matchesQuery = compileSearchQuery(view.q);
  const matches = new Map();
  const partialMatches = new Map(); // Jobs whose compatible postings all lack a filtered attribute.
  for (const job of jobs) {
    const compatiblePostings = job.posting_attributes.filter(isCompatible);
    if (getMark(job) === "ignore") continue;
    if (!compatiblePostings.length || !STATUS_FILTERS[view.show](job) || !matchesQuery(job)) continue;
    const completePostings = compatiblePostings.filter(hasAllAttributes);
    if (completePostings.length) matches.set(job, completePostings);
    else partialMatches.set(job, compatiblePostings);
  }
  return { matches, partialMatches };
}
