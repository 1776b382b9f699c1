// Authenticated encryption: gzip, then AES-256-GCM, in the format that the Python package reads and writes.
// A payload is the base64 of MAGIC, the key's fingerprint, a nonce, and the ciphertext with its authentication tag.

const MAGIC = "PS1";
const FINGERPRINT_BYTES = 9; // A prefix of the key's SHA-256 digest.
const NONCE_BYTES = 12;
const HEADER_BYTES = MAGIC.length + FINGERPRINT_BYTES;
const HEADER_BASE64_LENGTH = (HEADER_BYTES / 3) * 4;

const encodeUtf8 = (text) => new TextEncoder().encode(text);
const encodeBase64 = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));

function decodeBase64(text) {
  const binaryString = atob(text);
  const bytes = new Uint8Array(binaryString.length);
  for (let index = 0; index < binaryString.length; index++) bytes[index] = binaryString.charCodeAt(index);
  return bytes;
}

async function transformBytes(transformStream, bytes) {
  const outputStream = new Response(bytes).body.pipeThrough(transformStream);
  return new Uint8Array(await new Response(outputStream).arrayBuffer());
}

/** Return the base64 header of `payload`, which identifies its key, or null if it doesn't start with MAGIC. */
export function getPayloadHeader(payload) {
  return payload.startsWith(btoa(MAGIC)) ? payload.slice(0, HEADER_BASE64_LENGTH) : null;
}

/** Return the AES-GCM `cryptoKey` for the base64url `encodedKey`, and the `header` of the payloads it encrypts. */
export async function importKey(encodedKey) {
  const keyBytes = decodeBase64(encodedKey.replaceAll("-", "+").replaceAll("_", "/"));
  const fingerprint = new Uint8Array(await crypto.subtle.digest("SHA-256", keyBytes), 0, FINGERPRINT_BYTES);
  const cryptoKey = await crypto.subtle.importKey("raw", keyBytes, "AES-GCM", false, ["encrypt", "decrypt"]);
  return { cryptoKey, header: btoa(MAGIC) + encodeBase64(fingerprint) };
}

/** Compress and encrypt `plaintext` with `purpose` as the associated data, and return the base64 payload. */
export async function encryptText(plaintext, key, purpose) {
  const nonce = crypto.getRandomValues(new Uint8Array(NONCE_BYTES));
  const compressed = await transformBytes(new CompressionStream("gzip"), encodeUtf8(plaintext));
  const algorithm = { name: "AES-GCM", iv: nonce, additionalData: encodeUtf8(purpose) };
  const ciphertext = await crypto.subtle.encrypt(algorithm, key.cryptoKey, compressed);
  return key.header + encodeBase64(nonce) + encodeBase64(new Uint8Array(ciphertext));
}

/** Decrypt and decompress `payload` to bytes. Reject if it fails authentication with `key` and `purpose`. */
export async function decryptPayload(payload, key, purpose) {
  const body = decodeBase64(payload).subarray(HEADER_BYTES);
  const algorithm = { name: "AES-GCM", iv: body.subarray(0, NONCE_BYTES), additionalData: encodeUtf8(purpose) };
  const compressed = await crypto.subtle.decrypt(algorithm, key.cryptoKey, body.subarray(NONCE_BYTES));
  return transformBytes(new DecompressionStream("gzip"), compressed);
}
