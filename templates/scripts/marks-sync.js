// Synchronizes the marks with the marks file.
// A sync is an unlocked read-merge-write. A second sync follows each write, to repair a lost update.
import { importKey } from "./encryption.js";
import { reportData } from "./jobs.js";
import { decryptMarks, encryptMarks, MarksFileClient, SyncError } from "./marks-file.js";
import { diffMarks, importMarks, localMarks, markEvents, mergeMarks } from "./marks.js";
import { initStatusBar, renderStatusBar } from "./sync-status.js";

const POLL_INTERVAL_MS = 30e3;
const VERIFY_WRITE_DELAY_MS = 3e3;
const SLOW_SYNC_MS = 1500; // After this, the status bar shows the pending marks.
const STALLED_SYNC_MS = 15e3; // After this, an edit restarts the sync.
const PENDING_UPLOAD_POLL_INTERVAL_MS = 3e3;
const encodedKey = window.decryptedPage?.encodedKey || document.body.dataset.key;

const syncedMarks = structuredClone(reportData.marks ?? {}); // The entries known to be stored outside this browser.
const syncState = {
  key: null,
  client: null, // That of the sync in progress.
  startedAtMs: 0,
  error: null,
  isRequested: false,
  isLoginDeclined: false, // While it is true, polling doesn't reopen the login dialog.
  wasFileCorrupt: false,
};

// An upload that waits for a login overwrites what other devices write meanwhile. Import that, for the next sync.
async function uploadWhilePolling(client, marks) {
  const anonymousClient = new MarksFileClient(client.key, true);
  const importRemoteMarks = async () => importMarks((await anonymousClient.downloadMarks().catch(() => ({}))).marks);
  const timerId = setInterval(importRemoteMarks, PENDING_UPLOAD_POLL_INTERVAL_MS);
  await client.uploadMarks(marks).finally(() => clearInterval(timerId));
}

// Merge the remote and local marks, and upload the result if the remote file lacks an entry or is corrupt.
async function syncMarks(client) {
  const { marks: remoteMarks, corruptPayload } = await client.downloadMarks();
  const isCorrupt = corruptPayload !== undefined;
  if (isCorrupt) {
    syncState.wasFileCorrupt = true;
    await client.uploadFile(`marks-unreadable-${Date.now()}.txt`, corruptPayload);
  }
  mergeMarks(syncedMarks, remoteMarks);
  importMarks(remoteMarks);
  const mergedMarks = { ...remoteMarks };
  if (mergeMarks(mergedMarks, localMarks) || isCorrupt) {
    await uploadWhilePolling(client, mergedMarks);
    mergeMarks(syncedMarks, mergedMarks);
    if (mergeMarks(mergedMarks, localMarks)) requestSync(); // The upload lacks marks that arrived during it.
    setTimeout(requestSync, VERIFY_WRITE_DELAY_MS);
  }
}

function setSyncError(error) {
  syncState.error = error;
  if (error?.remedy === "login") syncState.isLoginDeclined = true;
  renderSyncStatus();
}

// Run one sync at a time. Requests that arrive during a sync are coalesced into one more.
async function requestSync() {
  syncState.isRequested = true;
  if (syncState.client) return;
  while (syncState.isRequested) {
    const client = new MarksFileClient(syncState.key, syncState.isLoginDeclined);
    Object.assign(syncState, { client, isRequested: false, startedAtMs: performance.now() });
    const slowError = new SyncError("the server hasn’t answered yet, or is asking for your login");
    const timerId = setTimeout(() => setSyncError(syncState.error ?? slowError), SLOW_SYNC_MS);
    try {
      await syncMarks(client);
      syncState.isLoginDeclined = false;
      setSyncError(null);
    } catch (error) {
      if (!client.abortController.signal.aborted) {
        setSyncError(error instanceof SyncError ? error : new SyncError("the server can’t be reached"));
      }
    }
    clearTimeout(timerId);
  }
  syncState.client = null;
}

// Call this only after input from the user, which shows that the modal login dialog isn't open.
function restartSync() {
  syncState.client?.abortController.abort();
  requestSync();
}

function syncAfterEdit() {
  if (performance.now() - syncState.startedAtMs > STALLED_SYNC_MS) restartSync();
  else requestSync();
}

function handleStatusButtonClick() {
  if (syncState.error?.remedy === "reload") return location.reload();
  Object.assign(syncState, { isLoginDeclined: false, wasFileCorrupt: false });
  restartSync();
}

// Return a link to this page at its upload URL, with `pendingMarks` encrypted in the fragment, if that could save them.
async function buildTransferUrl(pendingMarks) {
  const uploadUrl = reportData.upload_url;
  const isKeyUsable = syncState.key && ["retry", "login"].includes(syncState.error?.remedy);
  if (!uploadUrl || !isKeyUsable || location.href.startsWith(uploadUrl)) return null;
  return `${uploadUrl}#${encodedKey}&marks=${await encryptMarks(pendingMarks, syncState.key)}`;
}

let latestRenderId = 0;

async function renderSyncStatus() {
  const renderId = ++latestRenderId;
  const pendingMarks = diffMarks(localMarks, syncedMarks);
  const pendingCount = Object.keys(pendingMarks).length;
  const transferUrl = pendingCount ? await buildTransferUrl(pendingMarks) : null;
  const { error, wasFileCorrupt, key } = syncState;
  if (renderId !== latestRenderId) return;
  renderStatusBar({ pendingCount, error, wasFileCorrupt, transferUrl, canSync: Boolean(key) });
}

// Import the marks that a transfer link put in the URL fragment, and remove them from the URL.
async function importMarksFromUrl() {
  const [pageUrl, payload] = location.href.split("&marks=");
  const marks = payload && (await decryptMarks(decodeURIComponent(payload), syncState.key));
  if (!marks) return; // They may be for a newer key, with which the loader reloads this page.
  history.replaceState(null, "", pageUrl);
  importMarks(marks);
}

/** Sync the marks on load, after each edit and by polling, if the page has a key and is served over HTTP. */
export async function initMarksSync() {
  initStatusBar(handleStatusButtonClick);
  markEvents.addEventListener("change", renderSyncStatus);
  if (!encodedKey || !crypto.subtle || location.protocol === "file:") {
    const message = "a local file can’t sync. Use the uploaded page, or popit3 serve";
    return setSyncError(reportData.marks ? { message } : null);
  }
  syncState.key = await importKey(encodedKey);
  const importFromUrlAndSync = () => importMarksFromUrl().then(requestSync);
  const syncIfVisible = () => document.hidden || requestSync();
  markEvents.addEventListener("edit", syncAfterEdit);
  window.addEventListener("online", requestSync);
  window.addEventListener("hashchange", importFromUrlAndSync);
  document.addEventListener("visibilitychange", syncIfVisible);
  setInterval(syncIfVisible, POLL_INTERVAL_MS);
  importFromUrlAndSync();
}
