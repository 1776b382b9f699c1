// Entry point of the loader page, which finds the key, decrypts the embedded page and replaces the document with it.
import { findElement } from "./dom.js";
import { decryptPayload, getPayloadHeader, importKey } from "./encryption.js";
import { fetchCurrentPageHeader, readStoredKey, storeKey } from "./page-key.js";

const KEY_PATTERN = /(?:^|#|%23)([\w-]{43})(?![\w-])/; // A base64url key, alone or as a URL's fragment.
const REVALIDATION_TIMEOUT_MS = 3e3;
const encryptedPage = findElement("#encrypted-page").textContent;
const pageHeader = getPayloadHeader(encryptedPage);

const parseKey = (keyOrUrl) => keyOrUrl.replace(/\s/g, "").match(KEY_PATTERN)?.[1];

function showKeyForm(errorMessage) {
  findElement("#error-message").textContent = errorMessage;
  findElement("#locked").hidden = false;
  findElement("#loading-message").hidden = true;
}

// Return the first of `encodedKey` and the stored key whose fingerprint matches `header`, or null.
async function findMatchingKey(header, encodedKey) {
  for (const candidate of [encodedKey, readStoredKey(header)].filter(Boolean)) {
    const key = await importKey(candidate).catch(() => null);
    if (key?.header === header) return { key, encodedKey: candidate };
  }
  return null;
}

// After a key rotation, this page may be a cached or open copy. Reload it if `encodedKey` or a stored key decrypts the
// server's page. Return "reloading", "unreachable", or "unchanged" if a reload wouldn't help.
async function reloadIfKeyRotated(encodedKey) {
  const currentHeader = await fetchCurrentPageHeader();
  if (!currentHeader) return "unreachable";
  const match = currentHeader !== pageHeader && (await findMatchingKey(currentHeader, encodedKey));
  if (!match) return "unchanged";
  if (history.state?.reloadedFrom === pageHeader) return "unreachable"; // A proxy gave the old page again.
  const fragment = location.hash.includes(match.encodedKey) ? location.hash : `#${match.encodedKey}`;
  history.replaceState({ reloadedFrom: pageHeader }, "", fragment);
  location.reload();
  return "reloading";
}

// `plaintext` is the page's markup, a NUL byte, and the job rows' markup.
// The decrypted page's script gets the key and the rows from `window.decryptedPage`.
function replaceDocument(plaintext, encodedKey) {
  const separatorIndex = plaintext.indexOf(0);
  window.decryptedPage = { encodedKey, rowBytes: plaintext.subarray(separatorIndex + 1) };
  document.open(); // Also removes the window's listeners.
  document.write(new TextDecoder().decode(plaintext.subarray(0, separatorIndex)));
  document.close();
  // Opening a new link in this tab changes only the fragment.
  window.addEventListener("hashchange", () => {
    const linkKey = parseKey(location.hash);
    if (linkKey && linkKey !== encodedKey) reloadIfKeyRotated(linkKey);
  });
}

function describeKeyError(keyOrUrl, revalidationResult) {
  if (!keyOrUrl.trim()) return "This browser doesn’t have its key.";
  if (revalidationResult === "unreachable" && parseKey(keyOrUrl)) {
    return "That key doesn’t open this copy, and the server’s copy can’t be fetched. Reload it when you are online.";
  }
  return "That key is wrong, or has been replaced.";
}

// Decrypt and show the page with the key in `keyOrUrl`, or else with the stored key. Store the key on success.
async function openEncryptedPage(keyOrUrl) {
  if (!crypto.subtle || !window.DecompressionStream) {
    return showKeyForm("It can be decrypted only over https, and in a browser from 2023 or later.");
  }
  const givenKey = parseKey(keyOrUrl);
  const match = await findMatchingKey(pageHeader, givenKey);
  if (!match || (givenKey && givenKey !== match.encodedKey)) {
    const timeout = new Promise((resolve) => setTimeout(resolve, REVALIDATION_TIMEOUT_MS, "unreachable"));
    const result = await Promise.race([reloadIfKeyRotated(givenKey), timeout]);
    if (result === "reloading") return;
    if (!match) return showKeyForm(describeKeyError(keyOrUrl, result));
  }
  const plaintext = await decryptPayload(encryptedPage, match.key, "page").catch(() => null);
  if (!plaintext) {
    return showKeyForm("It was damaged on the server or on the way. Reload it, or wait for the next run.");
  }
  storeKey(pageHeader, match.encodedKey);
  replaceDocument(plaintext, match.encodedKey);
}

findElement("form").addEventListener("submit", (event) => {
  event.preventDefault();
  openEncryptedPage(findElement("input").value);
});
window.addEventListener("hashchange", () => openEncryptedPage(location.hash));
document.addEventListener("DOMContentLoaded", () => openEncryptedPage(location.hash));
