"""Saving parsed records to their stores in one batch, with key collisions resolved.

A record's primary key comes from its mail's Message-ID, which a sender may reuse for different mails.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import Any

import msgspec

from popit.gym import reconciliation
from popit.store.booking_models import BookingUpdate
from popit.store.models import COMPUTED_FIELDS, Advert, ApplicationRecord, EventRecord, JobRecord, Record
from popit.store.repository import RecordStore, Stores

_COLLISION_DIGEST_BYTES = 4


class RecordBatch:
    """Collects records, and then commits each store once.

    In a rebuild, every stored record of a mail in the batch is replaced or deleted. Other records, such as those that
    another program wrote, are preserved. So is a job that is dated before `job_cutoff`: the expiry stage archives it
    before deleting it.
    """

    def __init__(self, stores: Stores, job_cutoff: datetime, *, is_rebuild: bool) -> None:
        """Start an empty batch for `stores`.

        With `is_rebuild`, `commit` replaces or deletes every stored record of the batch's mails, but doesn't delete a
        job that is dated before `job_cutoff`.
        """
        self._stores, self._job_cutoff, self._is_rebuild = stores, job_cutoff, is_rebuild
        # For each store, the records that have each primary key.
        self._pending_records: defaultdict[RecordStore[Any], defaultdict[str, list[Record]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._booking_updates: list[BookingUpdate] = []
        self._mail_ids: set[str] = set()

    def add_records(self, mail_id: str, records: dict[str, Record]) -> None:
        """Add the mail `mail_id` to the batch, with its `records` by primary key. It may have none."""
        self._mail_ids.add(mail_id)
        for key, record in records.items():
            if isinstance(record, BookingUpdate):
                self._booking_updates.append(record)
            else:
                self._pending_records[self._select_store(record)][key].append(record)

    def commit(self) -> None:
        """Merge the batch into the jobs, applications, events and bookings stores.

        A rebuild also deletes the records that its mails no longer give, except jobs dated before the job cutoff.
        """
        for store in (self._stores.jobs, self._stores.applications, self._stores.events):
            if self._is_rebuild or self._pending_records[store]:
                self._commit_store(store)
        reconciliation.save_updates(
            self._stores.bookings, self._booking_updates, self._mail_ids, is_rebuild=self._is_rebuild
        )

    def _select_store(self, record: Record) -> RecordStore[Any]:
        """Return the events store for an event, the applications store for an application, or else the jobs store."""
        if isinstance(record, EventRecord):
            return self._stores.events
        return self._stores.applications if isinstance(record, ApplicationRecord) else self._stores.jobs

    def _is_superseded(self, stored_record: Record) -> bool:
        """Return True if `stored_record` is from a mail in the batch, and is not a job dated before the job cutoff.

        A rebuild replaces or deletes such a record.
        """
        is_job = isinstance(stored_record, JobRecord) and bool(stored_record.job_type)
        return stored_record.mail_id in self._mail_ids and not (is_job and stored_record.timestamp < self._job_cutoff)

    def _commit_store(self, store: RecordStore[Any]) -> None:
        """Merge the pending records of `store` with its stored ones, and write those that differ.

        In a rebuild, also delete each superseded record that no pending record replaces.
        """
        pending_records = self._pending_records[store]
        if self._is_rebuild:
            stored_records = store.begin_rebuild()
            reparsed_keys = {key for key, record in stored_records.items() if self._is_superseded(record)}
        else:
            collision_keys = (
                _build_collision_key(key, record) for key, records in pending_records.items() for record in records
            )
            stored_records = store.load([*pending_records, *collision_keys])
            reparsed_keys = set()

        new_records: dict[str, Record] = {}
        for key, records in pending_records.items():
            new_records |= _assign_keys(key, records, stored_records, is_rebuild=self._is_rebuild)
        changes: dict[str, Record | None] = dict.fromkeys(reparsed_keys)  # None deletes a record.
        for key, record in new_records.items():
            is_obsolete = key in reparsed_keys and stored_records[key].mail_id != record.mail_id
            should_merge = key in stored_records and not is_obsolete
            changes[key] = _merge_records(record, stored_records[key]) if should_merge else record
        store.save_parsed({key: record for key, record in changes.items() if record != stored_records.get(key)})


def _assign_keys(
    primary_key: str, records: Sequence[Record], stored_records: Mapping[str, Record], *, is_rebuild: bool
) -> dict[str, Record]:
    """Return `records`, which all have `primary_key`, by the key under which each is to be stored.

    Of duplicates, which share a collision key, only the latest is kept. At most one record gets `primary_key`, and the
    rest get their collision keys. A record in `stored_records` keeps its key. With `is_rebuild`, a record may take
    `primary_key` from a stored one whose content differs.
    """
    distinct_records = {
        _build_collision_key(primary_key, record): record
        for record in sorted(records, key=lambda record: record.precedence)
    }
    candidates = {key: record for key, record in distinct_records.items() if key not in stored_records}
    selected_key = _select_primary_record(
        primary_key, candidates, stored_records.get(primary_key), is_rebuild=is_rebuild
    )
    return {primary_key if key == selected_key else key: record for key, record in distinct_records.items()}


def _select_primary_record(
    primary_key: str, candidates: Mapping[str, Record], stored_record: Record | None, *, is_rebuild: bool
) -> str | None:
    """Return the collision key of the candidate that is to be stored under `primary_key`, or None if none is.

    `candidates` maps collision keys to records, and `stored_record` is the record now under `primary_key`. A duplicate
    of `stored_record` wins. Failing that, a `stored_record` that came from a mail keeps the key, unless `is_rebuild`.
    Otherwise the earliest candidate wins, preferring those from the same mail as `stored_record`.
    """
    if stored_record and (stored_key := _build_collision_key(primary_key, stored_record)) in candidates:
        return stored_key
    if stored_record and stored_record.mail_id and not is_rebuild:
        return None
    same_mail_keys = [
        key for key, record in candidates.items() if stored_record and record.mail_id == stored_record.mail_id
    ]
    return min(same_mail_keys or candidates, key=lambda key: candidates[key].precedence, default=None)


def _build_collision_key(primary_key: str, record: Record) -> str:
    """Return "`primary_key`~digest", the key for `record` if a different record has `primary_key`.

    Duplicates share the digest. It is of the start of the mail's text for an event, or else of the advert's title, URL,
    reference, location and salary, or else of the subject.
    """
    content: object = record.subject
    if isinstance(record, EventRecord) and record.opening:
        content = record.opening
    elif advert := _get_advert(record):
        content = (advert.job_title, advert.job_url, advert.ref, advert.location, advert.salary)
    digest = blake2b(repr(content).encode(errors="replace"), digest_size=_COLLISION_DIGEST_BYTES)
    return f"{primary_key}~{digest.hexdigest()}"


def _get_advert(record: Record) -> Advert | None:
    """Return the advert in `record`, or None if it has none."""
    if isinstance(record, ApplicationRecord):
        return record.parsed_application
    if isinstance(record, EventRecord):
        return record.advert
    return record.parsed_job if isinstance(record, JobRecord) else None


def _merge_records(new_record: Record, stored_record: Record) -> Record:
    """Return the record to store of two with one key.

    If `stored_record` is from the same mail or from none, that is `new_record` with the stored COMPUTED_FIELDS.
    Otherwise it is the one with the higher `precedence`, or `stored_record` in a tie.
    """
    if stored_record.mail_id in (None, new_record.mail_id):
        return _copy_computed_fields(new_record, stored_record)
    return new_record if new_record.precedence > stored_record.precedence else stored_record


def _copy_computed_fields(new_record: Record, stored_record: Record) -> Record:
    """Return a copy of `new_record` with the COMPUTED_FIELDS of `stored_record`, which parsing must not change.

    The exception is `fit_input_digest`, which is cleared if the job's advert differs.
    """
    field_names = [name for name in COMPUTED_FIELDS if hasattr(new_record, name) and hasattr(stored_record, name)]
    record = msgspec.structs.replace(new_record, **{name: getattr(stored_record, name) for name in field_names})
    if (
        isinstance(record, JobRecord)
        and isinstance(stored_record, JobRecord)
        and record.parsed_job != stored_record.parsed_job
    ):
        record.fit_input_digest = None  # The fit was computed from a different advert.
    return record
