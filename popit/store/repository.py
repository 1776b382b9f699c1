"""Typed access to the stores of parsed records: jobs, applications, events and bookings."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

import gdata
from popit.errors import PopitError
from popit.settings import StorePaths
from popit.store import database
from popit.store.booking_models import Booking
from popit.store.coercion import coerce_record
from popit.store.database import DamageHandler
from popit.store.integrity import log_undecodable_values
from popit.store.mail_index import MailIndex
from popit.store.models import AdvertRecord, ApplicationRecord, EventRecord, JobRecord, Record
from popit.store.state import StateStore


class RecordStore[R: Record]:
    """The only reader and writer of one store of parsed records.

    Each write updates the store's stamp in `mail_index`, so that only a change by another program causes a
    rebuild. Without a `mail_index` the store is read-only.
    """

    def __init__(
        self,
        path: Path,
        record_type: type[R],
        mail_index: MailIndex | None,
        lock_timeout: float,
        on_damage: DamageHandler,
    ) -> None:
        """Set up access to the store at `path`, without opening it. It is read-only if `mail_index` is None.

        `lock_timeout` is in seconds. `on_damage` receives the path and the undecodable values that a read skips.
        """
        self.path, self._record_type = path, record_type
        self._mail_index, self._lock_timeout, self._on_damage = mail_index, lock_timeout, on_damage

    def load(self, keys: Iterable[str] | None = None) -> dict[str, R]:
        """Return the records under `keys`, or all records if `keys` is None.

        A value that another program wrote with other types is coerced, or is skipped if it is not a record. A value
        that is not JSON is skipped, and passed to `on_damage`.

        Raises:
            PopitError: The store has a mail index, and has been deleted since the last run.
        """
        self._require_file()
        return self._decode(database.read_values(self.path, keys, self._lock_timeout))

    def load_older(self, cutoff: datetime) -> dict[str, R]:
        """Return the records that are dated before `cutoff`, as `load` does. The others are not decoded in full."""
        self._require_file()
        values = database.read_values(self.path, None, self._lock_timeout)
        headers, _ = database.decode_values(values, Record)
        records = self._decode(
            {key: value for key, value in values.items() if key not in headers or headers[key].timestamp < cutoff}
        )
        return {key: record for key, record in records.items() if record.timestamp < cutoff}

    def load_strictly(self) -> dict[str, R]:
        """Return all records, as `load` does, but skip any value that needs coercion, and pass it to `on_damage`."""
        self._require_file()
        records, undecodable = database.decode_values(database.read_values(self.path), self._record_type)
        if undecodable:
            self._on_damage(self.path, undecodable)
        return records

    def begin_rebuild(self) -> dict[str, R]:
        """Delete the store's shadow copy, and return all its records. A damaged file is quarantined, and gives none."""
        gdata.delete_shadow_copy(self.path)
        try:
            values = database.read_values(self.path)
        except gdata.GDataDamagedError:
            database.quarantine_store(self.path)
            return {}
        return self._decode(values)

    def save_parsed(self, records: Mapping[str, R | None]) -> None:
        """Commit the parsers' `records`, and mark the store as consistent with the raw store. None deletes a key.

        The mark is the file's new size and mtime in the mail index, which the caller must save.
        """
        assert self._mail_index, "the store is read-only"
        database.write_changes(self.path, records)
        self._mail_index.record_store_stamp(self.path)

    def delete(self, keys: Iterable[str]) -> None:
        """Delete the records under `keys`."""
        self._write_changes(dict.fromkeys(keys))

    @contextmanager
    def edit(self, records: Mapping[str, R]) -> Iterator[None]:
        """Commit the attributes of `records` to which the block assigns a different value, unless it raises.

        In-place changes to nested values are not detected. Other stored fields are kept, and unstored keys are skipped.
        """
        originals = {key: copy(record) for key, record in records.items()}
        yield
        fields = msgspec.structs.fields(self._record_type)
        patches = {
            key: {
                item.encode_name: getattr(record, item.name)
                for item in fields
                if getattr(record, item.name) != getattr(originals[key], item.name)
            }
            for key, record in records.items()
            if record != originals[key]
        }
        self._patch_values(patches, keep_original=False)

    def save_completed(self, records: Mapping[str, AdvertRecord]) -> None:
        """Commit `records`, which another program wrote and whose missing fields have since been filled in.

        Each is merged into its stored value, and the old value is kept under `original`. Of a record with no
        `job_type`, only `source` is written. Keys that are not in the store are skipped.
        """
        patches = {
            key: msgspec.to_builtins(record) if record.job_type else {"source": record.source}
            for key, record in records.items()
        }
        self._patch_values(patches, keep_original=True)

    def _require_file(self) -> None:
        """Raise PopitError if the mail index shows that the store existed at the last commit, and it is now missing.

        A read-only store has no mail index, and never raises.
        """
        if self._mail_index and self._mail_index.is_store_missing(self.path):
            raise PopitError("A store is missing", "Run `popit3-process`, which rebuilds it", self.path)

    def _decode(self, values: Mapping[str, bytes]) -> dict[str, R]:
        """Return the records in the JSON `values` by key, coercing any that do not match the record type.

        A value that is not a record is skipped. One that is not JSON is also passed to `on_damage`.
        """
        records, mismatched = database.decode_values(values, self._record_type)
        undecodable = {}
        for key, value in mismatched.items():
            try:
                if record := coerce_record(value, self._record_type):
                    records[key] = record
            except (ValueError, RecursionError):
                undecodable[key] = value
        if undecodable:
            self._on_damage(self.path, undecodable)
        return records

    def _patch_values(self, patches: Mapping[str, dict[str, Any]], *, keep_original: bool) -> None:
        """Merge each patch into the stored JSON object under its key, if any, and commit. Other fields are preserved.

        With `keep_original`, the previous object is stored in the field `original`.
        """
        changes = {}
        for key, value in database.read_values(self.path, patches).items() if patches else ():
            stored = json.loads(value)
            patched = stored | msgspec.to_builtins(patches[key]) | ({"original": stored} if keep_original else {})
            changes[key] = msgspec.Raw(json.dumps(patched).encode())  # `json` escapes lone surrogates.
        self._write_changes(changes)

    def _write_changes(self, changes: Mapping[str, object]) -> None:
        """Commit `changes`, in which None deletes a key, and save the mail index. Do nothing if there are none.

        The mail index gets the file's new size and mtime, unless another program had changed the file.
        """
        assert self._mail_index, "the store is read-only"
        if changes:
            with self._mail_index.track_store_write(self.path):
                database.write_changes(self.path, changes)
            self._mail_index.save()


class Stores:
    """The record stores and the state store of one mailbox. Without `mail_index`, the record stores are read-only.

    `on_damage` receives the undecodable values that any read skips.
    """

    def __init__(
        self,
        paths: StorePaths,
        mail_index: MailIndex | None = None,
        lock_timeout: float = database.DEFAULT_LOCK_TIMEOUT,
        on_damage: DamageHandler = log_undecodable_values,
    ) -> None:
        """Set up access to each store in `paths`, without opening any. `lock_timeout` is in seconds.

        If `mail_index` is None, the record stores are read-only. `on_damage` receives the values that a read skips.
        """
        self.jobs = RecordStore(paths.jobs, JobRecord, mail_index, lock_timeout, on_damage)
        self.applications = RecordStore(paths.applications, ApplicationRecord, mail_index, lock_timeout, on_damage)
        self.events = RecordStore(paths.events, EventRecord, mail_index, lock_timeout, on_damage)
        self.bookings = RecordStore(paths.bookings, Booking, mail_index, lock_timeout, on_damage)
        self.state = StateStore(paths.state, lock_timeout, on_damage)
