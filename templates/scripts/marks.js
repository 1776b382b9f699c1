// The user's marks: a last-writer-wins map of the form {id: {field: [timestampMs, value]}}, kept in Web Storage.
// The merge rule must match `Marks` in Python. An "item" is a job, application or mail: an object with `ids`.
import { allJobs, reportData } from "./jobs.js";
import { DAY_MS, generatedAtMs } from "./page.js";
import { readStorage, writeStorage } from "./storage.js";

const UNLISTED_MARK_RETENTION_MS = 180 * DAY_MS; // For ids that are not in `listedIds`.
const UNSCOPED_STORAGE_KEY = "decisions"; // Used by unencrypted pages, which have no mailbox id.
const marksStorageKey = `${UNSCOPED_STORAGE_KEY} ${reportData.mailbox}`.trim();
const listedIds = new Set([...allJobs.flatMap((job) => job.ids), ...reportData.other_ids]);

export const localMarks = {};
// Dispatches "change" when `localMarks` has changed, and also "edit" when the user made the change in this tab.
export const markEvents = new EventTarget();
let didLastSaveSucceed = true;

/** Return false if the last write of the marks to localStorage failed. */
export const areMarksPersisted = () => didLastSaveSucceed;

// Compare by timestamp. The greater value breaks a tie, so that merging is commutative.
function isNewerEntry(entry, otherEntry) {
  if (!otherEntry) return true;
  return entry[0] > otherEntry[0] || (entry[0] === otherEntry[0] && entry[1] > otherEntry[1]);
}

/** Return the entries of `marks` that are missing from `baseline` or newer than its entries. */
export function diffMarks(marks, baseline) {
  const newerMarks = {};
  for (const [id, fields] of Object.entries(marks ?? {})) {
    for (const [field, entry] of Object.entries(fields)) {
      if (isNewerEntry(entry, baseline[id]?.[field])) (newerMarks[id] ??= {})[field] = entry;
    }
  }
  return newerMarks;
}

/** Apply a last-writer-wins merge of `source` into `target`, and return whether `target` changed. */
export function mergeMarks(target, source) {
  const updates = Object.entries(diffMarks(source, target));
  for (const [id, fields] of updates) target[id] = { ...target[id], ...fields };
  return updates.length > 0;
}

function filterMarks(marks, predicate) {
  return Object.fromEntries(Object.entries(marks ?? {}).filter(([id, fields]) => predicate(id, fields)));
}

function isUnexpired(id, fields) {
  if (listedIds.has(id)) return true;
  return Object.values(fields).some(([timestampMs]) => generatedAtMs - timestampMs < UNLISTED_MARK_RETENTION_MS);
}

const mergeUnexpiredMarks = (marks) => mergeMarks(localMarks, filterMarks(marks, isUnexpired));

/** Merge `updates` into `localMarks`, and write it to localStorage, or to sessionStorage if that fails. */
export function storeMarks(...updates) {
  for (const marks of updates) mergeMarks(localMarks, marks);
  mergeUnexpiredMarks(readStorage(marksStorageKey)); // Another tab may have written since the last read.
  didLastSaveSucceed = writeStorage(marksStorageKey, localMarks);
  if (!didLastSaveSucceed) writeStorage(marksStorageKey, localMarks, "sessionStorage");
}

/** Dispatch "change" and "edit", so that the user's stored edits are rendered and synced. */
export function dispatchEdit() {
  markEvents.dispatchEvent(new Event("change"));
  markEvents.dispatchEvent(new Event("edit"));
}

/** Merge the unexpired entries of `marks` into `localMarks`. If any changed, store them and dispatch "change". */
export function importMarks(marks) {
  if (!mergeUnexpiredMarks(marks)) return;
  storeMarks();
  markEvents.dispatchEvent(new Event("change"));
}

/** Return the newest [timestampMs, value] entry for `field` among `ids`, or null. */
export function getLatestEntry(ids, field) {
  const entries = ids.map((id) => localMarks[id]?.[field]).filter(Boolean);
  return entries.reduce((latestEntry, entry) => (isNewerEntry(entry, latestEntry) ? entry : latestEntry), null);
}

/** Return the current value of `field` for `item`, or "" if it is unset. */
export const getMark = (item, field = "mark") => getLatestEntry(item.ids, field)?.[1] ?? "";

/** Return the marks that set `field` of `item` to `value`. They outrank its other entries even under clock skew. */
export function buildMarkUpdate(item, field, value) {
  const entries = item.ids.flatMap((id) => Object.values(localMarks[id] ?? {}));
  const timestampMs = Math.max(Date.now(), ...entries.map(([entryTimestampMs]) => entryTimestampMs + 1));
  return { [item.ids[0]]: { [field]: [timestampMs, value] } };
}

/** Set `field` of `item` to `value`, store the marks, and dispatch "edit". */
export function setMark(item, field, value) {
  mergeUnexpiredMarks(readStorage(marksStorageKey));
  storeMarks(buildMarkUpdate(item, field, value));
  dispatchEdit();
}

// Format 1 stores {starred, dismissed} flags by advert hash. Timestamp 0 lets any other entry override them.
function readLegacyMarks() {
  const flagsById = readStorage("marks") ?? {};
  const marks = {};
  for (const job of allJobs) {
    const flags = [...job.ids, ...job.legacy_ids].map((id) => flagsById[id]).filter(Boolean);
    if (flags.some(({ starred }) => starred)) marks[job.ids[0]] = { mark: [0, "star"] };
    else if (flags.some(({ dismissed }) => dismissed)) marks[job.ids[0]] = { mark: [0, "dismiss"] };
  }
  return marks;
}

/** Load the marks from the page's data and Web Storage, and listen for writes by other tabs. */
export function initMarks() {
  mergeUnexpiredMarks(reportData.marks);
  mergeUnexpiredMarks(readStorage(marksStorageKey));
  mergeUnexpiredMarks(readStorage(marksStorageKey, "sessionStorage"));
  importMarks(filterMarks(readStorage(UNSCOPED_STORAGE_KEY), (id) => listedIds.has(id)));
  importMarks(readLegacyMarks());
  window.addEventListener("storage", () => importMarks(readStorage(marksStorageKey)));
}
