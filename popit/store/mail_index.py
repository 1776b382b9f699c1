"""The mail index: metadata for each mail in the raw store, so that an hourly run never has to scan that store."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self

from msgspec import Struct, field

from popit.mail import fingerprint
from popit.settings import Handler, Retention, StorePaths
from popit.store import database, raw_mail
from popit.store.clock import ClockHistory
from popit.store.models import MailKind, RetentionClass
from popit.store.sync_state import ImapCursor, SyncState

_METADATA_KEY = " summary"  # No UIDL contains a space.


class IndexEntry(Struct, omit_defaults=True):
    """The metadata of one stored mail."""

    mail_id: str  # The fingerprint of its headers.
    checksum: str  # Of all its bytes.
    size: int  # As the server last reported it.
    date: datetime | None = None
    outcome: MailKind = MailKind.NEW
    retention_class: RetentionClass | None = field(default=None, name="lifetime")
    is_deletable: bool = field(default=False, name="deletable")
    problem: str | None = None  # Why it could not be parsed in full.
    is_linked: bool = False  # True if it is in an application's thread, or from one of its contacts.
    has_event: bool = False

    @classmethod
    def from_mail(cls, mail: bytes, size: int | None = None) -> Self:
        """Return the entry of an unparsed `mail`. `size` is the server's figure, and defaults to its length."""
        size = len(mail) if size is None else size
        return cls(fingerprint.compute_fingerprint(mail), fingerprint.compute_checksum(mail), size)

    def has_expired(self, retention: Retention, now: datetime) -> bool:
        """Return True if the mail has a retention class and is older than that class's period."""
        return bool(self.retention_class and self.date and self.date < self.retention_class.get_cutoff(retention, now))


class ParseFailure(Struct):
    """A mail that could not be parsed, or was parsed only in part."""

    handler: Handler
    date: datetime
    problem: str
    since: datetime  # When it first failed.


class SenderStats(Struct, omit_defaults=True):
    """The latest alerts from one board or domain."""

    last_alert: datetime | None = None
    job_count: int = field(default=0, name="jobs")  # In `last_alert`.
    last_empty_alert: datetime | None = field(default=None, name="last_empty")  # Resembled an alert; had no job.
    recent_job_counts: dict[datetime, int] = field(default_factory=dict)  # Of its latest complete alerts, by date.


class MailHeading(Struct):
    """The headers by which the user can recognize a mail. They are private."""

    sender: str
    subject: str


class UnlinkedMail(Struct, array_like=True):
    """A mail that gave no event, but would if it were linked to an application. See `popit.parsing.linking`."""

    epoch_seconds: int
    link_keys: list[int]


class IndexMetadata(Struct):
    """Aggregates over the index entries, and the last known condition of the other stores."""

    unparsed_keys: set[str] = field(default_factory=set, name="new")
    parse_failures: dict[str, ParseFailure] = field(default_factory=dict, name="unread")
    senders: dict[str, SenderStats] = field(default_factory=dict)
    # The dates of recent mails that failed DMARC, by key.
    quarantined: dict[str, datetime] = field(default_factory=dict, name="set_aside")
    quarantined_headings: dict[str, MailHeading] = field(default_factory=dict)  # Of the newest of those mails.
    routes_digest: str = ""  # Of the `route` settings with which the quarantined mails were last parsed.
    unlinked_mails: dict[str, UnlinkedMail] = field(default_factory=dict)
    # The fingerprints of IMAP mails that ask for a reply, by key, until they are seen with the Answered flag.
    reply_requests: dict[str, str] = field(default_factory=dict)
    answered_keys: set[str] = field(default_factory=set)  # Those of them, and the unparsed mails, that have it.
    # The mails that are on the server. For IMAP, only the deletable ones.
    server_keys: set[str] = field(default_factory=set, name="on_server")
    server_mail_count: int | None = field(default=None, name="listed")
    cursors: dict[str, ImapCursor] = field(default_factory=dict)  # By folder.
    sync: SyncState = field(default_factory=SyncState)
    # The checksums of mails that are missing from the raw store, by fingerprint.
    lost_mails: dict[str, str] = field(default_factory=dict, name="lost")
    # The stamp of each store after PopIt3's last commit to it, by file name.
    store_stamps: dict[str, str] = field(default_factory=dict, name="stamps")
    raw_store_name: str = field(default="", name="raw_name")
    mail_count: int = field(default=0, name="count")
    parser_version: int = field(default=1, name="readers")  # That produced the stored records.
    state_serial: int = 0  # A copy of `Health.serial`, which reveals a rolled-back state store.
    # A copy of the latest days' request counts, so that the daily limit survives the loss of the state store.
    daily_request_counts: dict[str, int] = field(default_factory=dict, name="spent")
    clock: ClockHistory = field(default_factory=ClockHistory)
    # The latest cutoff that has been applied to each class. Records that are dated before it may be absent.
    applied_cutoffs: dict[RetentionClass, datetime] = field(default_factory=dict)

    def record_applied_cutoffs(self, retention: Retention, now: datetime) -> None:
        """Advance each class's entry in `applied_cutoffs` to its cutoff at `now` under `retention`, if later."""
        for retention_class in RetentionClass:
            cutoff = retention_class.get_cutoff(retention, now)
            self.applied_cutoffs[retention_class] = max(cutoff, self.applied_cutoffs.get(retention_class, cutoff))

    @property
    def parse_failures_newest_first(self) -> list[ParseFailure]:
        """The values of `parse_failures`, in descending order of date."""
        return sorted(self.parse_failures.values(), key=lambda failure: (failure.date, failure.problem), reverse=True)


class MailIndex:
    """The index store. Changes stay in memory until `save`, and the file is locked only during each access."""

    def __init__(self, paths: StorePaths) -> None:
        """Load the metadata from `paths.mail_index`, or start with empty metadata if that file is missing.

        No entry is read and no file is created. Raise GDataDamagedError if the file or the metadata is damaged.
        """
        self.paths = paths
        stored = database.load_records(paths.mail_index, IndexMetadata, [_METADATA_KEY])
        self.metadata = stored.get(_METADATA_KEY) or IndexMetadata()
        self.pending_changes: dict[str, IndexEntry | None] = {}  # None deletes the entry.

    def load_entries(self, keys: Iterable[str] | None = None) -> dict[str, IndexEntry]:
        """Return the entries under `keys`, or all entries if `keys` is None, by key and including the pending changes.

        A key with no entry is omitted. Raise GDataDamagedError if the file is damaged or an entry can't be decoded.
        """
        path, pending = self.paths.mail_index, self.pending_changes
        if keys is None:
            keys = (database.read_values(path).keys() - {_METADATA_KEY}) | pending.keys()
        requested_keys = set(keys)
        entries = database.load_records(path, IndexEntry, requested_keys - pending.keys())
        return entries | {key: entry for key in requested_keys & pending.keys() if (entry := pending[key])}

    def add_entries(self, entries: Mapping[str, IndexEntry]) -> None:
        """Add `entries`, by the keys under which the raw store has committed their mails, in memory until `save`.

        They are queued for parsing, and removed from the lost mails and the parse failures.
        """
        self.pending_changes.update(entries)
        self.metadata.unparsed_keys.update(entries)
        for key, entry in entries.items():
            self.metadata.lost_mails.pop(entry.mail_id, None)
            self.metadata.parse_failures.pop(key, None)

    def update_sizes(self, sizes: Mapping[str, int]) -> None:
        """Set the `size` of each entry from `sizes`, the server's byte counts by key, in memory until `save`.

        The keys are also added to `metadata.server_keys`, the mails that are on the server. Unindexed keys are ignored.
        """
        for key, entry in (self.load_entries(sizes) if sizes else {}).items():
            entry.size, self.pending_changes[key] = sizes[key], entry
            self.metadata.server_keys.add(key)

    def save(self) -> None:
        """Commit the pending changes and the metadata."""
        database.write_changes(self.paths.mail_index, {**self.pending_changes, _METADATA_KEY: self.metadata})
        self.pending_changes = {}

    def is_store_unchanged(self, store_path: Path) -> bool:
        """Return True if the size and mtime of `store_path` match those recorded after the last commit.

        Return False if nothing was recorded for it. A missing file is unchanged if it was recorded as missing.
        """
        return self.metadata.store_stamps.get(store_path.name) == database.get_file_stamp(store_path)

    def is_store_missing(self, store_path: Path) -> bool:
        """Return True if `store_path` existed after the last commit, and no longer does."""
        return bool(self.metadata.store_stamps.get(store_path.name)) and not store_path.exists()

    def record_store_stamp(self, store_path: Path) -> None:
        """Record the current size and mtime of `store_path` as the expected ones, in memory until `save`."""
        self.metadata.store_stamps[store_path.name] = database.get_file_stamp(store_path)

    @contextmanager
    def track_store_write(self, store_path: Path) -> Iterator[None]:
        """Record the stamp of `store_path` after the block, unless it raises or the stamp was already out of date."""
        was_unchanged = self.is_store_unchanged(store_path)
        yield
        if was_unchanged:
            self.record_store_stamp(store_path)

    def reconcile(self) -> None:
        """If another program has changed the raw store, scan it, and record the mails that it has gained and lost.

        Gained mails are queued for parsing. A mail whose bytes changed counts as lost. Nothing is written until `save`.
        Raise GDataDamagedError if the raw store or the index is damaged.
        """
        if self.is_store_unchanged(self.paths.raw):
            return
        stored = {key: IndexEntry.from_mail(mail) for key, mail in raw_mail.iter_mails(self.paths.raw)}
        indexed = self.load_entries()
        removed = {
            key: entry for key, entry in indexed.items() if key not in stored or stored[key].checksum != entry.checksum
        }
        self._record_losses(removed, stored)
        # An entry with a lost mail's header fingerprint but a different checksum is corrupt, and is not indexed.
        added = {
            key: entry
            for key, entry in stored.items()
            if (key in removed or key not in indexed) and entry.mail_id not in self.metadata.lost_mails
        }
        self.add_entries(added)
        self.metadata.server_keys.update(filter(raw_mail.is_server_key, added))  # The next sync corrects this.
        self.metadata.mail_count = len(stored)
        self.metadata.raw_store_name = self.paths.raw.name
        self.record_store_stamp(self.paths.raw)

    def _record_losses(self, removed: Mapping[str, IndexEntry], stored: Mapping[str, IndexEntry]) -> None:
        """Delete the `removed` entries and add them to `metadata.lost_mails`, in memory until `save`.

        `stored` has an entry for each mail now in the raw store. Any lost mail with the checksum of one of them, such
        as a mail that only changed its key, is then removed from `lost_mails`.
        """
        metadata = self.metadata
        for key, entry in removed.items():
            metadata.unparsed_keys.discard(key)
            metadata.parse_failures.pop(key, None)
            metadata.lost_mails[entry.mail_id] = entry.checksum
            self.pending_changes[key] = None
        stored_checksums = {entry.checksum for entry in stored.values()}
        metadata.lost_mails = {
            mail_id: checksum for mail_id, checksum in metadata.lost_mails.items() if checksum not in stored_checksums
        }


def select_deletable_keys(entries: Mapping[str, IndexEntry], retention: Retention, now: datetime) -> list[str]:
    """Return the sorted keys of the `entries` that have expired at `now` and have `is_deletable` set.

    Those mails may be deleted from the server. Whether they are still on it is not checked.
    """
    return sorted(key for key, entry in entries.items() if entry.is_deletable and entry.has_expired(retention, now))
