// Downloads and uploads the encrypted marks file in the page's directory.
// A request that may show the browser's login dialog has no timeout, because aborting it closes the dialog.
import { decryptPayload, encryptText, getPayloadHeader } from "./encryption.js";
import { fetchCurrentPageHeader, readStoredKey } from "./page-key.js";

const MARKS_FILE_NAME = "marks.txt";
const ANONYMOUS_REQUEST_TIMEOUT_MS = 15e3;

/** A failed sync. `message` is shown after the word "because". `remedy` is "retry", "login", "reload" or "link". */
export class SyncError extends Error {
  constructor(message, remedy = "retry") {
    super(message);
    this.remedy = remedy;
  }
}

/** Return the payload of a marks file that holds `marks`, encrypted with `key`. */
export const encryptMarks = (marks, key) => encryptText(JSON.stringify({ by_id: marks }), key, "marks");

/** Return the marks in `payload`, or null if it can't be decrypted with `key`. */
export async function decryptMarks(payload, key) {
  try {
    return JSON.parse(new TextDecoder().decode(await decryptPayload(payload, key, "marks"))).by_id;
  } catch {
    return null;
  }
}

// Return the error for a marks file that `key` didn't encrypt. The server's page shows which of the two is outdated.
async function diagnoseKeyMismatch(key) {
  const currentHeader = await fetchCurrentPageHeader();
  if (currentHeader === key.header) {
    return new SyncError("the marks file is encrypted with another key. The next run rewrites it");
  }
  if (!currentHeader) return new SyncError("the marks file is encrypted with another key", "reload");
  if (readStoredKey(currentHeader)) return new SyncError("this page’s key has been replaced", "reload");
  return new SyncError("this page’s key has been replaced. Open the new link, which popit3 link prints", "link");
}

/** A client for the marks file. If `isAnonymous`, its requests have no credentials and show no login dialog. */
export class MarksFileClient {
  abortController = new AbortController();

  constructor(key, isAnonymous) {
    Object.assign(this, { key, isAnonymous });
  }

  async sendRequest(fileName, options) {
    const loginOptions = this.isAnonymous
      ? { credentials: "omit", signal: AbortSignal.timeout(ANONYMOUS_REQUEST_TIMEOUT_MS) }
      : { signal: this.abortController.signal };
    const response = await fetch(fileName, { cache: "no-store", ...loginOptions, ...options });
    if (response.status === 401) throw new SyncError("the server needs your login", "login");
    return response;
  }

  async uploadFile(fileName, body) {
    const { status } = await this.sendRequest(fileName, { method: "PUT", body, redirect: "manual" });
    if ([201, 204].includes(status)) return;
    // A server that ignores PUT may also respond with 200, so read the file back.
    if (status === 200 && (await (await this.sendRequest(fileName)).text()) === body) return;
    throw new SyncError(`this address refused to save them (HTTP ${status})`);
  }

  async uploadMarks(marks) {
    await this.uploadFile(MARKS_FILE_NAME, await encryptMarks(marks, this.key));
  }

  /** Return the file's `marks`, or its `corruptPayload` if it can't be decrypted, or neither if only it is missing. */
  async downloadMarks() {
    const response = await this.sendRequest(MARKS_FILE_NAME);
    if (response.status === 404) {
      // After `popit3 uninstall`, a tab that is still open must not upload the file again.
      const { status } = await this.sendRequest(location.pathname, { method: "HEAD" });
      if (status === 404) throw new SyncError("this page has been removed from the server");
      return {};
    }
    if (!response.ok) throw new SyncError(`the marks file can’t be fetched (HTTP ${response.status})`);
    const payload = (await response.text()).trim();
    const marks = await decryptMarks(payload, this.key);
    if (marks) return { marks };
    const header = getPayloadHeader(payload);
    if (header && header !== this.key.header) throw await diagnoseKeyMismatch(this.key);
    return { corruptPayload: payload };
  }
}
