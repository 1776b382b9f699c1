"""Low-level access to a GDBM store of JSON values, whatever their type."""

import errno
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec

from gdata import GDataDamagedError, GDataLockedError, gdata_raw, quarantine_file
from popit.errors import JSON_DECODE_ERRORS

# Receives the path of a store, and the values that a read of it skipped because they can't be decoded, by key.
type DamageHandler = Callable[[Path, Mapping[str, bytes]], None]

DEFAULT_LOCK_TIMEOUT = 15.0  # Seconds. A reader holds the lock for milliseconds.

_LOCK_POLL_SECONDS = 0.005
_MIN_COMPACTION_BYTES = 1 << 20
_OVERHEAD_BYTES_PER_KEY = 64  # Approximately what GDBM adds to a key and its value.


def open_store(path: Path, mode: str, lock_timeout: float = DEFAULT_LOCK_TIMEOUT) -> gdata_raw:
    """Open the store at `path`. Raise GDataLockedError if it stays locked for `lock_timeout` seconds.

    `mode` is "r" (read), "w" (write), "c" (write, creating the file if necessary) or "n" (write, starting empty).
    """
    deadline = time.monotonic() + lock_timeout
    while True:
        try:
            return gdata_raw(path, mode)
        except GDataLockedError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_LOCK_POLL_SECONDS)


def read_all_values(db: gdata_raw) -> dict[str, bytes]:
    """Return every value in the open store `db`, by key."""
    return {key.decode(errors="replace"): value for key, value in db.scan()}


def get_values(db: gdata_raw, keys: Iterable[str]) -> dict[str, bytes]:
    """Return the values that the open store `db` has under `keys`, by key. Absent keys are omitted."""
    return {key: value for key in keys if (value := db.get(key)) is not None}


def read_values(
    path: Path, keys: Iterable[str] | None = None, lock_timeout: float = DEFAULT_LOCK_TIMEOUT
) -> dict[str, bytes]:
    """Return the values under `keys`, or all values if it is None. An absent key or store gives no value."""
    if not path.exists():
        return {}
    with open_store(path, "r", lock_timeout) as db:
        return read_all_values(db) if keys is None else get_values(db, keys)


def decode_values[T](values: Mapping[str, bytes], value_type: type[T]) -> tuple[dict[str, T], dict[str, bytes]]:
    """Return those of `values` that are valid, decoded as `value_type`, and then those that are not."""
    decoder = msgspec.json.Decoder(value_type, strict=False)
    decoded, undecodable = {}, {}
    for key, value in values.items():
        try:
            decoded[key] = decoder.decode(value)
        except JSON_DECODE_ERRORS:
            undecodable[key] = value
    return decoded, undecodable


def load_records[T](path: Path, record_type: type[T], keys: Iterable[str] | None = None) -> dict[str, T]:
    """Return the values under `keys`, or all values, as `record_type`. Raise GDataDamagedError if one is invalid."""
    records, undecodable = decode_values(read_values(path, keys), record_type)
    if undecodable:
        raise GDataDamagedError(errno.EIO, f"record {min(undecodable)} can't be decoded", str(path))
    return records


def apply_changes(db: gdata_raw, changes: Mapping[str, object]) -> None:
    """Write `changes` to the open store `db` as JSON. A value of None deletes its key."""
    for key, value in changes.items():
        if value is None:
            db.pop(key, None)
        else:
            db[key] = msgspec.json.encode(value)


def write_changes(path: Path, changes: Mapping[str, object]) -> None:
    """Commit `changes` in one transaction, creating the store if necessary. A value of None deletes its key."""
    with open_store(path, "c") as db, db.transaction():
        apply_changes(db, changes)


def compact_store(path: Path) -> None:
    """Rewrite the store at `path` if it exceeds 1 MiB and over half is free space, which GDBM never releases."""
    file_size = path.stat().st_size if path.exists() else 0
    if file_size <= _MIN_COMPACTION_BYTES:
        return
    with open_store(path, "w") as db, db.transaction():
        values = dict(db.scan())
        used_bytes = sum(len(key) + len(value) + _OVERHEAD_BYTES_PER_KEY for key, value in values.items())
        if file_size > 2 * used_bytes:
            db.clear()
            db.update(values)


def quarantine_store(path: Path) -> Path:
    """Rename a damaged store (a symlink's target) to `PATH.damaged-TIMESTAMP`, and return the new path."""
    return quarantine_file(path.resolve(), "damaged")


def get_quarantine_path(path: Path) -> Path:
    """Return the path of the store that keeps the undecodable values of the store at `path`."""
    return path.with_name(f"{path.name}.undecodable")


def quarantine_values(db: gdata_raw, path: Path, values: Mapping[str, bytes]) -> None:
    """Move those of `values` that `db`, the open store at `path`, still has to the quarantine store of `path`."""
    # A key that is not UTF-8 was decoded lossily, so it is found by its value.
    stored_values = {key: value for key, value in db.scan() if values.get(key.decode(errors="replace")) == value}
    if stored_values:
        with open_store(get_quarantine_path(path), "c") as quarantine_db:
            quarantine_db.update(stored_values)
    for key in stored_values:
        del db[key]


def get_file_stamp(path: Path) -> str:
    """Return the size and mtime of `path` as one string, or "" if the file does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"
