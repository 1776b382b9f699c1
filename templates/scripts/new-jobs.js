// Tracks which jobs are new. A job is new if it was not on the page at this browser's previous visit.
import { allJobs } from "./jobs.js";
import { getMark } from "./marks.js";
import { DAY_MS, generatedAtMs, VISIT_TIMEOUT_MS } from "./page.js";
import { readStorage, writeStorage } from "./storage.js";

const SEEN_RETENTION_DAYS = 120; // Equal to the period in which a repost keeps its job's id.
const generatedEpochDay = Math.floor(generatedAtMs / DAY_MS);

// Add every job to the stored {id: epochDay} map `seenDaysById`, and drop its expired entries.
function saveSeenJobs(seenDaysById) {
  const entries = Object.entries(seenDaysById).filter(([, day]) => generatedEpochDay - day < SEEN_RETENTION_DAYS);
  writeStorage("seen", Object.fromEntries([...entries, ...allJobs.map((job) => [job.ids[0], generatedEpochDay])]));
}

function readCurrentVisit() {
  const visit = readStorage("last visit");
  return visit?.newIds.length && Date.now() - visit.startedMs < VISIT_TIMEOUT_MS ? visit : { startedMs: Date.now() };
}

/** Set `isNew` on every job, and record this visit. At the first visit, the jobs of the last day are new. */
export function flagNewJobs() {
  const storedSeenDays = readStorage("seen");
  const seenDaysById = storedSeenDays ?? {};
  const legacyFlagsById = readStorage("marks") ?? {};
  const visit = readCurrentVisit();
  const idsNewThisVisit = new Set(visit.newIds);
  for (const job of allJobs) {
    const wasSeen = [...job.ids, ...job.legacy_ids].some((id) => id in seenDaysById || id in legacyFlagsById);
    const isOld = job.is_expired || (!storedSeenDays && generatedAtMs - job.epoch_seconds * 1000 > DAY_MS);
    job.isNew = !getMark(job) && (idsNewThisVisit.has(job.ids[0]) || !(wasSeen || isOld || job.is_excluded));
  }
  const newIds = allJobs.filter((job) => job.isNew).map((job) => job.ids[0]);
  writeStorage("last visit", { ...visit, newIds });
  setTimeout(saveSeenJobs, 0, seenDaysById);
}
