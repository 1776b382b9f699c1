// The keys that this browser has stored, and the key of the page that the server has.
import { getPayloadHeader } from "./encryption.js";
import { readStorage, writeStorage } from "./storage.js";

const EMBEDDED_PAYLOAD_PATTERN = /id="encrypted-page">([\w+/]+)/;

/** Return the base64url key that is stored for the payload `header`, or null. */
export const readStoredKey = (header) => readStorage(`key ${header}`);

/** Store `encodedKey` as the key for the payload `header`. */
export const storeKey = (header, encodedKey) => writeStorage(`key ${header}`, encodedKey);

/** Revalidate this page in the HTTP cache, and return its payload's header, or null if the request gives none. */
export async function fetchCurrentPageHeader() {
  try {
    const response = await fetch(location.href, { cache: "no-cache" });
    return getPayloadHeader((await response.text()).match(EMBEDDED_PAYLOAD_PATTERN)?.[1] ?? "");
  } catch {
    return null;
  }
}
