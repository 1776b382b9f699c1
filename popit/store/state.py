"""Typed access to the state, whose records are declared in `popit.store.schema`.

The user's input is in two files: the state store, and its partial replica, the input store (`popit.store.replica`).
A read merges the two. A write repairs the state store from the replica, commits, and then updates the replica while
it still holds the state store's lock. Either file can therefore be lost, damaged or out of date at any time.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from datetime import UTC, datetime
from pathlib import Path

from gdata import GDataDamagedError, gdata_raw
from popit.errors import convert_exception
from popit.settings import StorePaths
from popit.store import database, replica
from popit.store.database import DamageHandler
from popit.store.replica import StateRecord
from popit.store.schema import (
    ArchivedJob,
    ClusterIndex,
    ExpiringRecord,
    Health,
    IncompleteAlerts,
    Marks,
    OpenItemState,
    SingletonRecord,
    Stage,
    StageDiagnostic,
    StoreOwnership,
)
from popit.store.state_file import StateFile

# The records that the API reads, and whose defaults cause no request and no push.
_DEFAULTABLE_TYPES = (IncompleteAlerts, OpenItemState, StoreOwnership)

logger = logging.getLogger(__name__)


class StateStore:
    """The only reader and writer of the state store at `path`, and of the input store beside it.

    A value that can't be decoded is treated as absent, and is passed to `on_damage`.
    """

    def __init__(
        self, path: Path, lock_timeout: float = database.DEFAULT_LOCK_TIMEOUT, on_damage: DamageHandler | None = None
    ) -> None:
        """Set up access to the state store at `path`, and the input store beside it, without opening either.

        `lock_timeout` is in seconds. `on_damage` is called with a file's path and its undecodable values by key.
        """
        self.path = path
        self._primary = StateFile(path, lock_timeout)
        self._replica = StateFile(StorePaths.from_directory(path.parent).user_input, lock_timeout)
        self._on_damage = on_damage
        self._reported_values: set[tuple[Path, str, bytes]] = set()

    def load[R: SingletonRecord](self, record_type: type[R]) -> R:
        """Return the stored record of `record_type`, or a default one.

        If the state store's file is damaged, `Marks` and `ClusterIndex` come from the input store if it exists,
        `Health` has a diagnostic for the damage, and each of `_DEFAULTABLE_TYPES` is the default. Otherwise
        GDataDamagedError is raised, since a default could repeat a paid request.
        """
        try:
            records = self._load_records(record_type, record_type.key, [record_type.key])
        except GDataDamagedError as error:
            record = record_type()
            if isinstance(record, Health):
                failure = convert_exception(error)
                diagnostic = StageDiagnostic(failure.public_message, failure.detail, datetime.now(UTC))
                record.diagnostics[Stage.STORES] = [diagnostic]
            elif not isinstance(record, _DEFAULTABLE_TYPES):
                raise
            return record
        return records.get(record_type.key) or record_type()

    def load_named[R: ExpiringRecord](self, record_type: type[R], names: Iterable[str] | None = None) -> dict[str, R]:
        """Return, by name, the stored records of `record_type` that have any of `names`, or all if `names` is None.

        Missing and undecodable records are omitted. Raise GDataDamagedError if the state store's file is damaged,
        unless the input store exists and replicates `record_type`.
        """
        prefix = record_type.prefix
        records = self._load_records(record_type, prefix, None if names is None else [prefix + name for name in names])
        return {key.removeprefix(prefix): record for key, record in records.items()}

    def verify_records(self, *, include_named: bool) -> set[str]:
        """Return the keys of the state store's undecodable singleton records and, with `include_named`, named ones.

        Their values are passed to `on_damage`, once each. Raise GDataDamagedError if the state store's file is damaged.
        """
        singleton_types = SingletonRecord.__subclasses__()
        values = self._primary.read_values(None if include_named else [item.key for item in singleton_types])
        for singleton_type in singleton_types:
            if (key := singleton_type.key) in values:
                self._primary.decode_values({key: values[key]}, singleton_type)
        for named_type in ExpiringRecord.__subclasses__():
            self._primary.decode_values(_filter_by_prefix(values, named_type.prefix), named_type)
        self._report_damage()
        return set(self._primary.undecodable_values)

    def verify_replica(self) -> bool:
        """Return True if the input store exists and its marks can be decoded. Undecodable values go to `on_damage`."""
        has_marks = Marks.key in _decode_replicated(self._replica, self._read_replica([Marks.key]))
        self._report_damage()
        return has_marks

    def save(self, *records: SingletonRecord, named: Mapping[str, ExpiringRecord] | None = None) -> None:
        """Commit the singleton `records` and the `named` records in one transaction, replacing any stored versions.

        `named` is keyed by name, without the type's prefix. If any record's type is replicated, the input store is
        updated too.
        """
        changes: dict[str, object] = {record.key: record for record in records}
        changes |= {record.prefix + name: record for name, record in (named or {}).items()}
        self._write_changes(changes)

    def delete_named(self, record_type: type[ExpiringRecord], names: Iterable[str]) -> None:
        """Delete the records of `record_type` that have any of `names`."""
        self._write_changes(dict.fromkeys(record_type.prefix + name for name in names))

    def update[R: SingletonRecord](self, record_type: type[R], edit: Callable[[R], object]) -> R:
        """Apply `edit`, which mutates its argument, to the stored record atomically, and return the edited record.

        `edit` is first called on a copy, and again for the write only if it changed that. If the state store's file is
        damaged, marks are written to the input store alone, from which the next run restores them.
        """
        record = self.load(record_type)
        trial = deepcopy(record)
        edit(trial)
        if trial == record:
            return record
        try:
            with self._open_transaction([record_type.key]) as db:
                return _edit_singleton(self._primary, db, record_type, edit)
        except GDataDamagedError:
            if record_type is not Marks:
                raise
        with self._replica.open_transaction() as db:
            return _edit_singleton(self._replica, db, record_type, edit)

    def synchronize_replica(self) -> None:
        """Restore what the state store lacks from the input store, then make that match the state's replicated part."""
        with self._open_transaction([Marks.key]):
            pass

    # Reading

    def _load_records[R: StateRecord](self, record_type: type[R], prefix: str, keys: list[str] | None) -> dict[str, R]:
        """Return, by key, the records under `keys` or, if that is None, under every key that starts with `prefix`.

        If `record_type` is replicated, each is merged with its version in the input store, which also stands in for a
        damaged state store. Otherwise a damaged state store raises GDataDamagedError.
        """
        is_replicated = replica.get_replicated_type(prefix) is record_type
        try:
            values = _filter_by_prefix(self._primary.read_values(keys), prefix)
        except GDataDamagedError:
            if not (is_replicated and self._replica.path.exists()):
                raise
            values = {}
        records = self._primary.decode_values(values, record_type)
        if is_replicated:
            replica_values = _filter_by_prefix(self._read_replica(keys), prefix)
            differing_values = {key: value for key, value in replica_values.items() if value != values.get(key)}
            for key, replica_record in self._replica.decode_values(differing_values, record_type).items():
                records[key] = replica.merge_records(records.get(key), replica_record)
        self._report_damage()
        return records

    def _read_replica(self, keys: list[str] | None) -> dict[str, bytes]:
        """Return the input store's values under `keys`, or all if `keys` is None. A damaged file has none."""
        with suppress(GDataDamagedError):
            return self._replica.read_values(keys)
        return {}

    def _report_damage(self) -> None:
        """Pass each undecodable value to `on_damage`, once. No file may be open, because the handler may write."""
        for file in (self._primary, self._replica):
            new_values = {
                key: value
                for key, value in file.undecodable_values.items()
                if (file.path, key, value) not in self._reported_values
            }
            self._reported_values.update((file.path, key, value) for key, value in new_values.items())
            if new_values and self._on_damage:
                self._on_damage(file.path, new_values)

    # Writing

    def _write_changes(self, changes: Mapping[str, object]) -> None:
        """Commit `changes`, if there are any. A value of None deletes its key."""
        if changes:
            with self._open_transaction(changes) as db:
                self._primary.write_changes(db, changes)

    @contextmanager
    def _open_transaction(self, keys: Collection[str]) -> Iterator[gdata_raw]:
        """Open the state store for a block that writes `keys`, and commit unless it raises.

        If any key is replicated, the state is restored from the input store first, and that is updated afterwards.
        """
        replicated_keys = set(filter(replica.get_replicated_type, keys))
        with self._primary.open_transaction() as db:
            if replicated_keys:
                replica_records = self._prepare_replica_for_write()
                self._restore_from_replica(db, replica_records)
            yield db
            if replicated_keys:
                db.sync()
                self._update_replica(db, replica_records, replicated_keys)
        self._report_damage()

    def _prepare_replica_for_write(self) -> dict[str, StateRecord]:
        """Return every record in the input store. A damaged file is quarantined, and gives none."""
        try:
            return _decode_replicated(self._replica, self._replica.read_values(None))
        except GDataDamagedError:
            logger.debug("The damaged input store is kept as %s", database.quarantine_store(self._replica.path))
            return {}

    def _restore_from_replica(self, db: gdata_raw, replica_records: Mapping[str, StateRecord]) -> None:
        """Write to the open state store `db` whatever it lacks of `replica_records`."""
        values = database.get_values(db, replica_records)
        records = _decode_replicated(self._primary, values)
        merged_records = {
            key: merged_record
            for key, replica_record in replica_records.items()
            if (merged_record := replica.merge_records(records.get(key), replica_record)) is not records.get(key)
        }
        if merged_records:
            logger.debug("Restoring %d records from the input store", len(merged_records))
            self._primary.write_changes(db, merged_records)

    def _update_replica(
        self, db: gdata_raw, replica_records: Mapping[str, StateRecord], changed_keys: set[str]
    ) -> None:
        """Make the input store, which has `replica_records`, match the open state store `db` after `changed_keys`."""
        records = self._select_replicated_records(db, replica_records.keys(), changed_keys)
        changes: dict[str, object] = dict.fromkeys(replica_records.keys() - records.keys())
        changes |= {
            key: record
            for key, record in records.items()
            if not replica.is_up_to_date(replica_records.get(key), record)
        }
        if changes:
            logger.debug("Writing %d changes to the input store", len(changes))
            with self._replica.open_transaction() as replica_db:
                self._replica.write_changes(replica_db, changes)

    def _select_replicated_records(
        self, db: gdata_raw, replica_keys: Collection[str], changed_keys: set[str]
    ) -> dict[str, StateRecord]:
        """Return, by key, the records of the open state store `db`, or the parts of them, that the input store needs.

        Those are the marks, the records of marked jobs, and the archived jobs that were applied for. `replica_keys` are
        the input store's current keys, and `changed_keys` are those just written to `db`. They usually avoid a full
        scan of `db`, which is needed only if the input store is new or an expired job has just been marked.
        """
        marks, index = _get_singleton(self._primary, db, Marks), _get_singleton(self._primary, db, ClusterIndex)
        marked_ids = marks.by_id.keys()
        keys = {*replica_keys, *changed_keys, *(ArchivedJob.prefix + item_id for item_id in marked_ids)}
        values = database.get_values(db, keys - {Marks.key, ClusterIndex.key})
        unlisted_keys = {ArchivedJob.prefix + item_id for item_id in marked_ids - index.collect_job_ids()}
        if Marks.key not in replica_keys or (unlisted_keys & values.keys()).difference(replica_keys):
            values = database.read_all_values(db)
        records = _decode_replicated(self._primary, values) | {Marks.key: marks, ClusterIndex.key: index}
        return replica.select_records(records, marked_ids)


def _filter_by_prefix(values: Mapping[str, bytes], prefix: str) -> dict[str, bytes]:
    """Return those of `values` whose keys start with `prefix`."""
    return {key: value for key, value in values.items() if key.startswith(prefix)}


def _decode_replicated(file: StateFile, values: Mapping[str, bytes]) -> dict[str, StateRecord]:
    """Return, by key, the decoded records for those `values` whose type is replicated to the input store.

    `values` were read from `file`. An invalid one is omitted, and is added to `file.undecodable_values`.
    """
    values_by_type: dict[type[StateRecord], dict[str, bytes]] = defaultdict(dict)
    for key, value in values.items():
        if record_type := replica.get_replicated_type(key):
            values_by_type[record_type][key] = value
    records: dict[str, StateRecord] = {}
    for record_type, typed_values in values_by_type.items():
        records |= file.decode_values(typed_values, record_type)
    return records


def _get_singleton[R: SingletonRecord](file: StateFile, db: gdata_raw, record_type: type[R]) -> R:
    """Return the record of `record_type` in `db`, which is the open `file`, or a default if it is missing or invalid.

    An invalid value is added to `file.undecodable_values`.
    """
    records = file.decode_values(database.get_values(db, [record_type.key]), record_type)
    return records.get(record_type.key) or record_type()


def _edit_singleton[R: SingletonRecord](
    file: StateFile, db: gdata_raw, record_type: type[R], edit: Callable[[R], object]
) -> R:
    """Apply `edit` to the record of `record_type` (or a default) in `db`, the open `file`. Write and return it."""
    record = _get_singleton(file, db, record_type)
    edit(record)
    file.write_changes(db, {record_type.key: record})
    return record
