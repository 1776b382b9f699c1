// JSON values in Web Storage, which may be blocked or over quota. Every key has the prefix "popit3 ".

/** Return the value stored under `key`, or null if it is missing or invalid, or if storage is blocked. */
export function readStorage(key, storageArea = "localStorage") {
  try {
    return JSON.parse(window[storageArea].getItem(`popit3 ${key}`));
  } catch {
    return null;
  }
}

/** Store `value` under `key`, and return whether the write succeeded. */
export function writeStorage(key, value, storageArea = "localStorage") {
  try {
    window[storageArea].setItem(`popit3 ${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
