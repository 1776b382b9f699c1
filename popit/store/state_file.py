"""One GDBM file of state records, which is read in the current schema whatever version it was written with."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gdata import gdata_raw
from popit.errors import PopitError
from popit.store import database
from popit.store.migrations import SCHEMA_VERSION, migrate_values
from popit.store.schema import SchemaVersion

logger = logging.getLogger(__name__)


class StateFile:
    """The state store or the input store. Each method holds the file's lock only while it runs.

    A file with an earlier schema is migrated by its first write, in the same transaction. Until then each read
    migrates the values in memory, so read-only commands work before the first run of a new release.
    """

    def __init__(self, path: Path, lock_timeout: float) -> None:
        """Store `path` without opening it. Each later access waits up to `lock_timeout` seconds for the lock."""
        self.path = path
        self.undecodable_values: dict[str, bytes] = {}  # Those that `decode_values` has skipped, by key.
        self._lock_timeout = lock_timeout
        self._migrated: tuple[str, dict[str, bytes]] = ("", {})  # A file stamp, and the values that it had.

    def read_values(self, keys: Iterable[str] | None) -> dict[str, bytes]:
        """Return, by key, the encoded values of those of `keys` that exist, or all values if `keys` is None.

        A missing file gives {}. Values of an earlier schema are migrated in memory. Raise PopitError if the schema is
        newer than this release, and GDataLockedError if the lock times out.
        """
        if not self.path.exists():
            return {}
        with database.open_store(self.path, "r", self._lock_timeout) as db:
            version = self._read_version(db)
            if version == SCHEMA_VERSION:
                return database.read_all_values(db) if keys is None else database.get_values(db, keys)
            if (stamp := database.get_file_stamp(self.path)) != self._migrated[0]:
                self._migrated = stamp, migrate_values(database.read_all_values(db), version)
        _, values = self._migrated
        return values if keys is None else {key: values[key] for key in keys if key in values}

    def decode_values[R](self, values: Mapping[str, bytes], record_type: type[R]) -> dict[str, R]:
        """Return the file's `values` as `record_type`. Each invalid one is added to `undecodable_values` instead."""
        records, undecodable = database.decode_values(values, record_type)
        self.undecodable_values |= undecodable
        return records

    @contextmanager
    def open_transaction(self) -> Iterator[gdata_raw]:
        """Yield the file, open for writing, created or migrated if necessary. Commit unless the block raises."""
        with database.open_store(self.path, "c", self._lock_timeout) as db, db.transaction():
            if (version := self._read_version(db)) != SCHEMA_VERSION:
                self.write_changes(db, {})  # Quarantines an undecodable version.
                values = database.read_all_values(db)
                logger.debug("Migrating %d state records from version %d to %d", len(values), version, SCHEMA_VERSION)
                migrated = migrate_values(values, version)
                db.update({key: value for key, value in migrated.items() if value != values.get(key)})
                database.apply_changes(db, dict.fromkeys(values.keys() - migrated))
                database.apply_changes(db, {SchemaVersion.key: SchemaVersion(SCHEMA_VERSION)})
                self._migrated = "", {}
            yield db

    def write_changes(self, db: gdata_raw, changes: Mapping[str, object]) -> None:
        """Write each record of `changes` as JSON under its key in the open file `db`. A value of None deletes the key.

        Any `undecodable_values` that `db` still has are first moved to its quarantine store, which is a separate file.
        """
        if self.undecodable_values:
            database.quarantine_values(db, self.path, self.undecodable_values)
        database.apply_changes(db, changes)

    def _read_version(self, db: gdata_raw) -> int:
        """Return the schema version of the open file `db`, or 1 if it has no valid one.

        An undecodable version is added to `undecodable_values`. Raise PopitError for one later than `SCHEMA_VERSION`.
        """
        records = self.decode_values(database.get_values(db, [SchemaVersion.key]), SchemaVersion)
        version = max(records.get(SchemaVersion.key, SchemaVersion()).version, SchemaVersion().version)
        if version > SCHEMA_VERSION:
            cause = f"The state store has schema version {version}, and this release supports up to {SCHEMA_VERSION}"
            raise PopitError(cause, "Upgrade PopIt3", self.path)
        return version
