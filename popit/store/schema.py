"""The schema of the state store, which holds the data that cannot be derived from mail.

Every key is declared here, with its type and its retention. `StateStore` is the only reader and writer.

msgspec ignores unknown keys, so renaming a stored field would silently discard its data. Either keep the stored
name with `field(name=...)`, or add a migration to `popit.store.migrations`. An `array_like` record is stored by
position, so its field order is fixed.
"""

import re
import time
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, ClassVar, NamedTuple, Self

from msgspec import Meta, Struct, field

from popit.store.models import Advert, EventKind, JobRecord, ModelAnswer

# Scores and pushes are kept this long after their job expires, so that a repost or a wrong clock repeats neither.
_RETENTION_GRACE = timedelta(days=35)
_REPOST_ID_RETENTION = timedelta(days=120)
_DISMISSAL_RETENTION = timedelta(days=730)
_MARK_SHARING_PERIOD = timedelta(days=180)  # For the marks of a job that is no longer listed.
_INITIAL_OPEN_PERIOD = timedelta(days=28)
_RECRUITER_JOB_RETENTION = timedelta(days=90)
_MAX_RUN_INTERVAL = timedelta(hours=2, minutes=15)
MAX_MARK_LENGTH = 2000
_MAX_MARK_TIME = 2**52  # JavaScript can still increment this exactly.
# The field of one note, with its creation time in milliseconds. `templates/scripts/notes.js` writes these fields.
_NOTE_FIELD_PATTERN = re.compile(r"note:(\d{1,15})-\w+", re.ASCII)


class RetentionClock(NamedTuple):
    """The times against which retention is measured."""

    now: datetime
    job_cutoff: datetime  # A job that is dated before this has expired.


class SingletonRecord(Struct):
    """A record that is stored once, under `key`. It is kept indefinitely, unless it has a `prune` method."""

    key: ClassVar[str]


class ExpiringRecord(Struct):
    """A record that is stored many times, each under `prefix` and a name, until `is_expired` is true."""

    prefix: ClassVar[str]
    date: datetime

    def is_expired(self, clock: RetentionClock) -> bool:
        """Return True if the record is past its retention: by default, `date` is over 35 days before the job cutoff."""
        return self.date < clock.job_cutoff - _RETENTION_GRACE


class SchemaVersion(SingletonRecord):
    """The version of this schema that the store conforms to. Versions 1 and 2 did not store it."""

    key = "schema_version"
    version: int = 1


# Runs


class Stage(StrEnum):
    """The stages of a run. A failure in one does not stop the others."""

    STORES = "stores"
    RAW_STORE = "archive"
    SYNC = "sync"
    PARSE = "route"
    MARKS = "marks"
    PASTE = "paste"
    EXTRACT = "extract"
    EXPIRE = "expire"
    CLUSTER = "group"
    FIT = "fit"
    SCORE = "score"
    APPLICATIONS = "applications"
    TIMETABLE = "timetable"
    TIMETABLE_UPLOAD = "timetable upload"
    REPORT = "report"
    REPORT_UPLOAD = "report upload"
    NOTIFY = "notify"


class StageDiagnostic(Struct):
    """A failure of a stage, or a warning that does not fail the run."""

    text: str  # Public.
    detail: str  # Private.
    since: datetime
    is_warning: bool = field(default=False, name="notice")


class Health(SingletonRecord):
    """The outcome of each stage's latest run, and counters that reveal a lost or rolled-back store."""

    key = "health"
    serial: int = 0  # Incremented by each run, and copied to the mail index.
    last_run: datetime | None = None
    has_last_run_failed: bool = False  # Also True for a failure that is in no stage's diagnostics, such as one mail's.
    is_uninstalled: bool = False  # True from `popit3 uninstall` until the next full run.
    maintenance_day: str = field(default="", name="tidied")
    mail_count: int = field(default=0, name="mails")  # Of the raw store, in case the mail index is lost with it.
    # True if the score cache is known to have every score that the job records have.
    is_score_cache_complete: bool = field(default=False, name="has_scores")
    diagnostics: dict[Stage, list[StageDiagnostic]] = field(default_factory=dict, name="troubles")

    @property
    def failures(self) -> list[StageDiagnostic]:
        """The diagnostics of all stages, without the warnings."""
        return [item for diagnostics in self.diagnostics.values() for item in diagnostics if not item.is_warning]

    @property
    def outcome(self) -> str | None:
        """The API's summary: "failed", "ok", or None before the first run."""
        if self.failures or self.has_last_run_failed:
            return "failed"
        return "ok" if self.last_run else None

    def detect_missed_runs(self, now: datetime) -> list[StageDiagnostic]:
        """Return one diagnostic if `last_run` is over 2 hours 15 minutes before `now`, unless `is_uninstalled`."""
        if self.is_uninstalled or not self.last_run or now - self.last_run <= _MAX_RUN_INTERVAL:
            return []
        text = "The hourly run has stopped. Check `crontab -l`, and run `popit3 check`."
        return [StageDiagnostic(text, "", self.last_run + timedelta(hours=1))]


class StoreOwnership(SingletonRecord):
    """The mailbox that the stores belong to."""

    key = "owner"
    address: str = ""
    # True if a command that signs in supplied the address. Other commands have no `--user` or `--machine`.
    is_verified: bool = field(default=False, name="is_certain")
    # The candidate addresses that each settings file implied when it was last accepted.
    addresses_by_settings_path: dict[str, list[str]] = field(default_factory=dict, name="files")


# The user's input


class MarkField(StrEnum):
    """The fields that the user can set on a job, an application or a mail."""

    MARK = "mark"
    REASON = "reason"  # Of a dismissal: see `Marks.get_dismissal`.
    STAGE = "stage"
    NOTE = "note"  # The only note in format 2. Each later note has its own field: see `Marks.list_notes`.
    APPLICATION = "place"  # The application that a mail is assigned to.
    CONFIRMED = "confirmed"  # Set if the user says that an application is theirs, or trusts a sender.
    ADDED = "added"  # Set on an application that no mail mentions.
    # These four override an application's fields.
    TITLE = "title"
    COMPANY = "company"
    LOCATION = "location"
    PAY = "pay"


class MarkPrefix(StrEnum):
    """The prefixes of the fields of which an id may have several. Except for text, any value means "set"."""

    NOTE = "note:"  # See `Marks.list_notes`.
    DONE = "done:"  # Then an open item of the event.
    MERGE = "merge:"  # Then an id of another application that is the same one.
    INTERVIEW = "interview:"  # Then the start, in ISO format and the user's time zone, of one that the user entered.
    ADVERT = "advert:"  # A chunk of an advert that the user pasted: see `popit.jobs.attachments`.
    CANCELLED = "cancelled:"  # Then a hash of a calendar's interview that the user removed.


class Mark(StrEnum):
    """The values of `MarkField.MARK`."""

    STAR = "star"
    DISMISS = "dismiss"
    IGNORE = "ignore"  # It is no job, or no application.


class DismissalReason(StrEnum):
    """Why a job was dismissed."""

    ROLE = "role"  # The only one that the feedback model learns from.
    PAY = "pay"
    LOCATION = "location"
    SENIORITY = "seniority"
    TERMS = "terms"
    COMPANY = "company"
    UNMET = "unmet"  # The user gave none, and the job had an unmet requirement.


class Dismissal(NamedTuple):
    """The value of `MarkField.REASON`, which is stored as the reason and the key, separated by a space."""

    reason: DismissalReason | None = None
    company_key: str = ""  # Only with `DismissalReason.COMPANY`.


class MarkEntry(Struct, array_like=True, frozen=True, order=True):
    """A last-writer-wins register: of two entries, the greater is kept."""

    time: Annotated[int, Meta(ge=0, le=_MAX_MARK_TIME)]  # Milliseconds since the Unix epoch.
    value: Annotated[str, Meta(max_length=MAX_MARK_LENGTH)]  # "" is a tombstone for a cleared field.


def _to_milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


class Marks(SingletonRecord):
    """The user's input, as a last-writer-wins map from an id and a field to a value.

    Merging is commutative and idempotent, so devices need no lock. `templates/scripts/marks.js` has the same rules.
    """

    key = "marks"
    by_id: dict[str, dict[str, MarkEntry]] = field(default_factory=dict)

    def get_entry(self, ids: Iterable[str], name: str) -> MarkEntry | None:
        """Return the latest entry (possibly a tombstone) for field `name` under any of one item's `ids`, or None."""
        return max((self.by_id[item_id][name] for item_id in ids if name in self.by_id.get(item_id, ())), default=None)

    def get_value(self, ids: Iterable[str], name: str) -> str:
        """Return the latest value of field `name` under any of `ids`, or "" if it is unset."""
        entry = self.get_entry(ids, name)
        return entry.value if entry else ""

    def get_mark(self, ids: Iterable[str]) -> Mark | None:
        """Return the latest star, dismiss or ignore mark under any of one item's `ids`, or None if it is unset."""
        value = self.get_value(ids, MarkField.MARK)
        return Mark(value) if value in Mark else None

    def get_dismissal(self, ids: Collection[str]) -> Dismissal | None:
        """Return why the job with `ids` was dismissed, or None if it is not dismissed.

        A reason that is missing, unknown or older than the dismissal gives an empty `Dismissal`.
        """
        mark, reason_entry = self.get_entry(ids, MarkField.MARK), self.get_entry(ids, MarkField.REASON)
        if not mark or mark.value != Mark.DISMISS:
            return None
        reason, _, company_key = (
            reason_entry.value if reason_entry and reason_entry.time >= mark.time else ""
        ).partition(" ")
        return Dismissal(DismissalReason(reason), company_key) if reason in DismissalReason else Dismissal()

    def collect_entries(self, ids: Collection[str], prefix: str) -> dict[str, MarkEntry]:
        """Return the latest entry under `ids` of each field that starts with `prefix` and is set, by field."""
        names = {name for item_id in ids for name in self.by_id.get(item_id, ()) if name.startswith(prefix)}
        return {name: entry for name in sorted(names) if (entry := self.get_entry(ids, name)) and entry.value}

    def list_notes(self, ids: Collection[str]) -> list[str]:
        """Return the text of each non-empty note under any of `ids`, oldest first.

        The undated note of format 2, in the field `MarkField.NOTE`, counts as the oldest.
        """
        names = self.collect_entries(ids, MarkPrefix.NOTE)
        dated_names = sorted((int(match[1]), name) for name in names if (match := _NOTE_FIELD_PATTERN.fullmatch(name)))
        note_names = [MarkField.NOTE, *(name for _, name in dated_names)]
        return [text for name in note_names if (text := self.get_value(ids, name))]

    @property
    def starred_ids(self) -> list[str]:
        """The ids whose mark is a star. Each id is read alone, so a later mark under its job's other ids is ignored."""
        return [job_id for job_id in self.by_id if self.get_mark([job_id]) == Mark.STAR]

    def set_value(self, ids: list[str], name: str, value: str) -> None:
        """Set field `name` under the first of `ids`, with a time later than that of every entry under `ids`."""
        entries = (entry for item_id in ids for entry in self.by_id.get(item_id, {}).values())
        entry_time = max([time.time_ns() // 1_000_000, *(entry.time + 1 for entry in entries)])
        self.by_id.setdefault(ids[0], {})[name] = MarkEntry(min(entry_time, _MAX_MARK_TIME), value)

    def merge(self, other: Self) -> bool:
        """Copy each entry of `other` that is absent here or greater (by time, then value). Return True if any was."""
        has_changed = False
        for item_id, entries in other.by_id.items():
            for name, entry in entries.items():
                own_entries = self.by_id.setdefault(item_id, {})
                if name not in own_entries or entry > own_entries[name]:
                    own_entries[name], has_changed = entry, True
        return has_changed

    def select_shared(self, listed_ids: Collection[str], now: datetime) -> "Marks":
        """Return a copy with all entries of each id that is in `listed_ids` or has an entry in the last 180 days."""
        earliest_time = _to_milliseconds(now - _MARK_SHARING_PERIOD)
        return Marks(
            {
                item_id: dict(entries)
                for item_id, entries in self.by_id.items()
                if item_id in listed_ids or any(entry.time >= earliest_time for entry in entries.values())
            }
        )

    def prune(self, clock: RetentionClock, listed_ids: Collection[str]) -> None:
        """Delete each id not in `listed_ids` whose entries are all dismissals or tombstones over 730 days old."""
        earliest_time = _to_milliseconds(clock.now - _DISMISSAL_RETENTION)
        self.by_id = {
            item_id: entries
            for item_id, entries in self.by_id.items()
            if item_id in listed_ids
            or any(
                entry.time >= earliest_time or (name != MarkField.REASON and entry.value not in ("", Mark.DISMISS))
                for name, entry in entries.items()
            )
        }


class OpenItemState(SingletonRecord):
    """What keeps an item open, or closes it, apart from the events and the marks."""

    key = "open_items"
    open_since: datetime | None = None  # Only an offer in earlier mail is open. The first run sets it.
    answered_mail_ids: set[str] = field(default_factory=set)  # Of requests for a reply that have the Answered flag.
    recruiter_job_ids: set[str] = field(default_factory=set)  # Of recruiters' jobs that expired with no mark.

    def get_open_since(self, now: datetime) -> datetime:
        """Return `open_since`, or 28 days before `now` if that is earlier or it is not set."""
        return min(self.open_since or now, now - _INITIAL_OPEN_PERIOD)

    def is_open(self, kind: EventKind, timestamp: datetime, now: datetime) -> bool:
        """Return True if an event may be an open item: `kind` is OFFER, or `timestamp` is from `get_open_since` on."""
        return kind == EventKind.OFFER or timestamp >= self.get_open_since(now)


# Jobs


class ClusterMember(Struct, array_like=True):
    """A posting in a cluster, with the hashes that are computed when it is first indexed."""

    key: str  # In the jobs store.
    repost_keys: list[str]  # A repost of the posting has at least one of the same keys.
    legacy_ids: list[str]  # See `popit.jobs.legacy_ids`.


class ClusterEntry(Struct, array_like=True):
    """One job: the postings that advertise it, and its ids."""

    ids: list[str]  # The primary id, then those of jobs that were merged into this one.
    members: list[ClusterMember]  # Longest description first.
    application_keys: list[str]
    possible_duplicate_indexes: list[int]  # Into `ClusterIndex.entries`.
    resembles_application: bool = False


class ClusterIndex(SingletonRecord):
    """The result of the latest clustering. It carries job ids from one run to the next."""

    key = "roster"
    input_digest: str = field(default="", name="basis")  # Clustering is skipped while this is unchanged.
    entries: list[ClusterEntry] = field(default_factory=list)

    def collect_job_ids(self) -> set[str]:
        """Return every id of every job."""
        return {job_id for entry in self.entries for job_id in entry.ids}

    def map_members_by_key(self) -> dict[str, tuple[ClusterMember, ClusterEntry]]:
        """Return each posting's member record and cluster, by the posting's key."""
        return {member.key: (member, entry) for entry in self.entries for member in entry.members}


class RepostIdMapping(ExpiringRecord):
    """The ids of a job, named by a repost key of an expired posting, so that a repost inherits them."""

    prefix = "expired:"
    ids: list[str]

    def is_expired(self, clock: RetentionClock) -> bool:
        """Return True if `date` is over 120 days before `clock.now`."""
        return self.date < clock.now - _REPOST_ID_RETENTION


class ArchivedJob(ExpiringRecord, omit_defaults=True):
    """A snapshot of a job that outlives its record, named by each job id and by the key of an application for it.

    `date` is that of the posting. A job that is starred or is a feedback example is kept even if `is_expired`.
    """

    prefix = "archive:"
    ids: list[str]
    key: str  # Of the posting, in the jobs store.
    record: JobRecord
    has_full_description: bool = False  # If False, the description is an excerpt or None.
    applied_at: datetime | None = None

    @property
    def advert(self) -> Advert:
        """The advert in `record`. It is not a copy, so a change to it changes the snapshot."""
        assert self.record.parsed_job, "only jobs are archived"
        return self.record.parsed_job

    def is_expired(self, clock: RetentionClock) -> bool:
        """Return True if `date` is over 35 days before the job cutoff, unless the user applied for the job.

        A recruiter's job is kept for at least 90 days.
        """
        is_recent_pitch = self.record.sender and self.date >= clock.now - _RECRUITER_JOB_RETENTION
        return not (self.applied_at or is_recent_pitch) and super().is_expired(clock)


class UnparsedLine(Struct, array_like=True):
    """A line of an alert that seems to be a job, and its link."""

    text: str
    url: str | None


class IncompleteAlert(Struct, kw_only=True):
    """An alert that seems to list more jobs than were parsed. Its sender, subject and lines are private."""

    message_id: str
    mail_id: str
    sender: str
    subject: str
    date: datetime
    source: str
    parsed_count: int
    lines: list[UnparsedLine]
    is_impersonal: bool  # True if it is bulk, in no thread, not forwarded, and gave no event.
    is_trusted: bool  # True if it is from a board, or matches a route.
    is_extraction_applied: bool = False  # True if the jobs that the model found in it have been added.


class IncompleteAlerts(SingletonRecord):
    """The unexpired incomplete alerts, by their mails' keys in the raw store."""

    key = "incomplete_alerts"
    by_key: dict[str, IncompleteAlert] = field(default_factory=dict)


class AlertExtraction(ExpiringRecord):
    """The jobs that the language model found in an incomplete alert, named by its `mail_id`."""

    prefix = "extraction:"
    adverts: list[Advert] = field(default_factory=list)
    attempt_count: int = 0  # Of requests that may have been billed.
    is_answered: bool = False


# Ranking


class FeedbackLabel(StrEnum):
    """What the user did with a job. The values complete the sentence "which you ..." on the page."""

    STARRED = "starred"
    DISMISSED = "dismissed"
    APPLIED = "applied for"


class FeedbackExample(Struct):
    """A marked job that the feedback model is trained on. Its advert is in the jobs store or the archive."""

    ids: list[str]
    date: datetime
    label: FeedbackLabel


class FeedbackState(SingletonRecord):
    """The training set of the feedback model. `popit.ranking.feedback` bounds its size."""

    key = "feedback"
    examples: list[FeedbackExample] = field(default_factory=list)
    training_digest: str = ""  # Of the examples that the records' feedback scores were computed from.

    def invalidate_digest(self) -> None:
        """Give `training_digest` a value that no training set has."""
        self.training_digest = "invalid"


class CachedScore(Struct):
    """An answer that was paid for, and the name of the model that gave it."""

    answer: ModelAnswer
    model: str


class ScoreCacheEntry(ExpiringRecord, omit_defaults=True):
    """The scores and failures of one advert, named by a digest of its prompt. `date` is that of its newest mail."""

    prefix = "score:"
    by_profile: dict[str, CachedScore] = field(default_factory=dict)  # By profile id, oldest first.
    failed_run_count: int = field(default=0, name="strikes")
    last_failure_day: str = field(default="", name="tried")
    # True if no request succeeded in that run, so the advert may not be the cause.
    failed_in_outage: bool = field(default=False, name="outage")


class ProfileIds(SingletonRecord):
    """The profile id that scores are cached under, for each digest of a CV, preferences and model."""

    key = "profiles"
    by_digest: dict[str, str] = field(default_factory=dict)
    initial_id_by_model: dict[str, str] = field(default_factory=dict)  # For the first profile to be registered.


class ModelCapabilities(SingletonRecord):
    """What responses have revealed about each language model, so that no request is wasted on it twice."""

    key = "habits"
    reasoning_models: set[str] = field(default_factory=set, name="thinkers")


class UsageCounts(Struct):
    """The model requests, tokens and newly parsed jobs of one period."""

    request_count: int = field(default=0, name="requests")
    token_count: int = field(default=0, name="tokens")
    job_count: int = field(default=0, name="jobs")


class ApiUsage(SingletonRecord):
    """Usage of the language model. Days are ISO dates in the user's time zone, as the daily limit counts them."""

    key = "spend"
    by_hour: dict[datetime, UsageCounts] = field(default_factory=dict, name="hours")
    requests_by_day: dict[str, int] = field(default_factory=dict, name="days")
    rescoring_requests_by_day: dict[str, int] = field(default_factory=dict, name="rescored")
    untrusted_requests_by_day: dict[str, int] = field(default_factory=dict, name="for_strangers")

    def get_or_add_hour(self, now: datetime) -> UsageCounts:
        """Return the counts of the UTC hour that contains `now`, adding them if they are absent."""
        return self.by_hour.setdefault(now.astimezone(UTC).replace(minute=0, second=0, microsecond=0), UsageCounts())

    def sum_recent(self, period: timedelta, now: datetime) -> UsageCounts:
        """Return the total of the hours that start within `period` before `now`."""
        recent = [counts for hour, counts in self.by_hour.items() if now - period <= hour <= now]
        return UsageCounts(
            request_count=sum(counts.request_count for counts in recent),
            token_count=sum(counts.token_count for counts in recent),
            job_count=sum(counts.job_count for counts in recent),
        )

    def prune(self, clock: RetentionClock) -> None:
        """Delete the hourly and daily counts from over 35 days before `clock.now`."""
        cutoff = clock.now - _RETENTION_GRACE

        def select_recent(by_day: dict[str, int]) -> dict[str, int]:
            return {day: count for day, count in by_day.items() if day >= f"{cutoff:%F}"}

        self.by_hour = {hour: counts for hour, counts in self.by_hour.items() if hour >= cutoff}
        self.requests_by_day = select_recent(self.requests_by_day)
        self.rescoring_requests_by_day = select_recent(self.rescoring_requests_by_day)
        self.untrusted_requests_by_day = select_recent(self.untrusted_requests_by_day)


# Publishing


class PushHistory(SingletonRecord):
    """The notifications that have been sent."""

    key = "pushes"
    # The date of the newest mail, by job id or by "event " and an application event's id.
    sent: dict[str, datetime] = field(default_factory=dict, name="marks")
    # True if the next matches are sent as one summary, as after a first run or a rebuild.
    should_summarize: bool = field(default=True, name="summarise")
    failure_day: str = ""  # When a failure was last pushed.

    def prune(self, clock: RetentionClock) -> None:
        """Delete the entries in `sent` that are dated at least 35 days before `clock.job_cutoff`."""
        self.sent = {name: date for name, date in self.sent.items() if date > clock.job_cutoff - _RETENTION_GRACE}


class IssuedKey(Struct):
    """The fingerprint of a page key, and the `publish.url` that it is used for."""

    fingerprint: bytes
    url: str


class IssuedKeys(SingletonRecord):
    """The page key of each settings file, so that a lost key file is reported and not silently replaced."""

    key = "keys"
    by_settings_path: dict[str, IssuedKey] = field(default_factory=dict, name="by_file")


class PublishedFeeds(SingletonRecord):
    """The paths at which a calendar feed may exist on each server, by `publish.url`."""

    key = "feeds"
    by_url: dict[str, list[str]] = field(default_factory=dict)
