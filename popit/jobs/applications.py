"""The user's tracked applications, and the statistics that are derived from them.

An application is assembled from its mail, the user's marks and the archived snapshot of its job.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import copy
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import asdict, replace

from popit.jobs import application_matching
from popit.jobs.application_history import DECISION_KINDS, STAGES, ApplicationEvent, ApplicationHistory, get_entry_time
from popit.jobs.application_matching import AmbiguousEvent
from popit.jobs.interviews import list_interviews
from popit.jobs.job_identifiers import build_employer_keys
from popit.jobs.models import TrackedApplication, compute_short_hash
from popit.jobs.open_items import OpenItem, list_open_items
from popit.jobs.records import ParsedRecords, load_parsed_records
from popit.store.models import (
    Advert,
    ApplicationDetails,
    ApplicationRecord,
    EventKind,
    EventRecord,
    MailKind,
)
from popit.store.repository import Stores
from popit.store.schema import ArchivedJob, ClusterIndex, MarkField, Marks, OpenItemState, StoreOwnership
from popit.store.state import StateStore
from popit.text.normalization import list_company_index_terms

_MIN_FULL_DESCRIPTION_RATIO = 1.2  # A job's description must be this many times an application's to replace it.
_MAX_RECENT_EVENT_AGE = timedelta(days=7)  # An older invitation or offer is not reported as new.
_TRACKING_PERIOD = timedelta(days=365)  # For this long after its last event, an application marks its job.
_DIRECT_SOURCE = "direct"  # The board's name in the statistics, for an application with no known board.


class ApplicationSet(NamedTuple):
    """The applications, and the events that are in none. Each list of applications is most recently updated first."""

    tracked: list[TrackedApplication]  # Those with an open item, or with an update in `_TRACKING_PERIOD`.
    old: list[TrackedApplication]  # The others.
    hidden: list[TrackedApplication]  # Those that the user ignores.
    open_items: list[OpenItem]  # In the order in which they are listed.
    ambiguous_events: list[AmbiguousEvent]  # Only those that are open.
    hidden_events: list[ApplicationEvent]
    archived_jobs: dict[str, ArchivedJob]  # By application key. Includes jobs that were marked since the last run.

    def list_visible(self) -> list[TrackedApplication]:
        """Return the applications that the user has not marked as ignored, most recently updated first."""
        return sorted((*self.tracked, *self.old), key=lambda item: item.history.updated_at, reverse=True)

    def collect_link_names(self) -> set[str]:
        """Return the strings by which a further mail can be linked to one of the `tracked` applications.

        They are their events' contact addresses, keys and thread Message-IDs, and the `list_company_index_terms` of
        their employers. The keys and thread Message-IDs of `ambiguous_events` are included too.
        """
        events = [event for application in self.tracked for event in application.history.events]
        company_keys = {key for event in events if event.record.is_probable for key in build_employer_keys(event)}
        names = {event.contact_address for event in events}.union(*map(list_company_index_terms, company_keys))
        events += [ambiguous.event for ambiguous in self.ambiguous_events]
        return names.union(*((event.key, *event.record.thread) for event in events)) - {""}


class SearchStatistics(NamedTuple):
    """The number of applications that have reached each stage, and the number made through each board."""

    application_count: int
    answered_count: int  # With an interview, an offer, a rejection or a request for a reply.
    interview_count: int
    offer_count: int
    board_counts: list[tuple[str, int]]  # Highest count first.


# Loading


def _iter_mail_events(records: ParsedRecords, user_address: str) -> Iterator[ApplicationEvent]:
    """Yield the event of each key in `records.events` and `records.applications`, unless it is from `user_address`.

    A confirmation's event replaces the stored one under its key, unless both are from the same mail.
    """
    events = dict(records.events)
    for key, confirmation in records.applications.items():
        if not (confirmation.mail_id and key in events and events[key].mail_id == confirmation.mail_id):
            events[key] = EventRecord.from_confirmation(confirmation)
    for key, event in events.items():
        if not user_address or event.sender != user_address:
            yield ApplicationEvent(key, compute_short_hash(key), event, event.timestamp)


def copy_job_details(job: ArchivedJob, record: ApplicationRecord, advert: Advert) -> None:
    """Copy any score of `job` to the application `record`, and its description too if that is much longer.

    `advert` is the application's own advert. `record.full_description` is set only if `advert` has a description, and
    that of `job` is over `_MIN_FULL_DESCRIPTION_RATIO` times as long.
    """
    if job.record.score is not None:
        record.score, record.score_reason = job.record.score, job.record.score_reason
        record.scored_job, record.scored_by = job.record.scored_job, job.record.scored_by
    if len(job.advert.description or "") > _MIN_FULL_DESCRIPTION_RATIO * len(advert.description or "") > 0:
        record.full_description = job.advert.description


def _load_manually_applied_jobs(
    applied_times: Mapping[str, datetime], records: ParsedRecords, index: ClusterIndex, state: StateStore
) -> dict[str, ArchivedJob]:
    """Return a snapshot of each job in `applied_times`, by job id, with `applied_at` set to its time there.

    A job that is archived in `state` with an `applied_at` is returned as it is. Any other is built from its first
    posting in `records`, which `index` locates, or else taken from the archive. A job in neither is omitted.
    """
    jobs = state.load_named(ArchivedJob, applied_times)
    new_ids = applied_times.keys() - {job_id for job_id, job in jobs.items() if job.applied_at}
    for cluster in index.entries if new_ids else ():
        keys = [member.key for member in cluster.members if member.key in records.jobs]
        for job_id in new_ids.intersection(cluster.ids) if keys else ():
            record = records.jobs[keys[0]]
            jobs[job_id] = ArchivedJob(record.timestamp, cluster.ids, keys[0], record, has_full_description=True)
    return {job_id: replace(job, applied_at=job.applied_at or applied_times[job_id]) for job_id, job in jobs.items()}


def _build_manual_event(job_id: str, job: ArchivedJob) -> ApplicationEvent:
    """Return the event that stands for the user's statement that they applied for `job`."""
    assert job.applied_at
    advert = ApplicationDetails(**asdict(job.advert))
    record = EventRecord(
        date=job.applied_at.isoformat(), kind=EventKind.APPLIED, advert=advert, source=job.record.source
    )
    return ApplicationEvent(job_id, job_id, record, job.applied_at, is_manual=True)


def _iter_added_events(marks: Marks) -> Iterator[ApplicationEvent]:
    """Yield a manual APPLIED event for each application that the user has added in `marks`, dated when it was added."""
    for item_id, entries in marks.by_id.items():
        if (entry := entries.get(MarkField.ADDED)) and entry.value:
            added_at, advert = get_entry_time(entry), _apply_edits(ApplicationDetails(), marks, [item_id])
            record = EventRecord(date=added_at.isoformat(), kind=EventKind.APPLIED, advert=advert)
            yield ApplicationEvent(item_id, item_id, record, added_at, is_manual=True)


def _apply_edits(advert: ApplicationDetails, marks: Marks, ids: list[str]) -> ApplicationDetails:
    """Set the title, company, location and pay that the user has edited under `ids` on `advert`, and return it.

    An edited pay is parsed too, and replaces `pay`, `other_rates` and, if it states one, the IR35 status.
    """
    advert.job_title = marks.get_value(ids, MarkField.TITLE) or advert.job_title
    advert.company = marks.get_value(ids, MarkField.COMPANY) or advert.company
    advert.location = marks.get_value(ids, MarkField.LOCATION) or advert.location
    if salary := marks.get_value(ids, MarkField.PAY):
        from popit.parsing.attributes.extraction import extract_attributes  # Its patterns are slow to compile.

        parsed = extract_attributes(Advert(salary=salary, location=advert.location))
        advert.salary, advert.pay, advert.other_rates = salary, parsed.pay, parsed.other_rates
        advert.ir35 = parsed.ir35 or advert.ir35
    return advert


def _merge_adverts(adverts: list[Advert]) -> ApplicationDetails:
    """Return an advert that takes each field from the first of `adverts` that has a truthy value for it.

    `email` comes from the first advert that names a contact, if it has one, and `link_is_personal` goes with `job_url`.
    """
    fields: dict[str, object] = {}
    for advert in reversed(adverts):
        fields |= {name: value for name, value in asdict(advert).items() if value}
        if advert.job_url:
            fields["link_is_personal"] = advert.link_is_personal  # It describes the URL, even if it is False.
    details = (advert for advert in adverts if isinstance(advert, ApplicationDetails))
    if named := next((advert for advert in details if advert.contact), None):
        fields["email"] = named.email or fields.get("email")
    return ApplicationDetails(**fields)  # type: ignore[arg-type]


def _build_application(
    history: ApplicationHistory, records: ParsedRecords, archived_jobs: Mapping[str, ArchivedJob]
) -> TrackedApplication:
    """Return the application of `history`, with an advert that merges the details from every source.

    Each field comes from the first source that has it: the user's edits, `history.own_events`, the jobs in their
    threads, its `archived_jobs` (by event key), then the events that the user moved to it. Archived jobs also supply
    the score. Among own events, those with a description come first, and then acknowledgements. The first mail in that
    order supplies the application's key and record.
    """
    events = sorted(history.own_events, key=lambda event: (not event.record.signature, event.kind != EventKind.APPLIED))
    primary_event = next((event for event in events if not event.is_manual), events[0])
    jobs = [archived_jobs[event.key] for event in history.own_events if event.key in archived_jobs]
    pitches = (records.jobs[key] for event in events for key in event.record.thread if key in records.jobs)
    pitched_adverts = [pitch.parsed_job for pitch in pitches if pitch.parsed_job]
    own_adverts = [event.record.advert for event in events if event.record.is_probable]
    moved_adverts = [event.record.advert for event in history.events if event not in events]
    advert = _merge_adverts([*own_adverts, *pitched_adverts, *(job.advert for job in jobs), *moved_adverts])
    _apply_edits(advert, history.marks, [event.id for event in events])
    sources = (*(event.record.source for event in events), *(job.record.source for job in jobs))
    record = records.applications.get(primary_event.key) or ApplicationRecord(
        date=primary_event.record.date,
        job_type=MailKind.APPLICATION,
        source=next(filter(None, sources), None),
        signature=primary_event.record.signature,
    )
    record = copy(record)  # `records` must not be modified.
    for job in jobs:
        copy_job_details(job, record, advert)
    job_ids = [job_id for job in jobs for job_id in job.ids]
    return TrackedApplication(primary_event.key, record, advert, history.started_at, history=history, job_ids=job_ids)


def _collect_manual_stage_times(marks: Marks, mail_events: list[ApplicationEvent]) -> dict[str, datetime]:
    """Return when the user last set each job's stage in `marks`, by job id. A cleared stage is omitted.

    A stage under the id of one of `mail_events` is omitted too, because it is an application's, not a job's.
    """
    event_ids = {event.id for event in mail_events}
    return {
        item_id: get_entry_time(entry)
        for item_id, entries in marks.by_id.items()
        if (entry := entries.get(MarkField.STAGE)) and entry.value in STAGES and item_id not in event_ids
    }


def _dispute_rejection(application: TrackedApplication, now: datetime, zone: ZoneInfo) -> None:
    """Set `application.history.disputed_rejection` to the last rejection event, if an interview ends after `now`.

    Do nothing unless the application's stage is REJECTED. Naive interview times are in `zone`.
    """
    history = application.history
    if history.stage == EventKind.REJECTED and any(item.end > now for item in list_interviews(application, zone)):
        history.disputed_rejection = next(item for item in reversed(history.events) if item.kind == EventKind.REJECTED)


def load_applications(
    records: ParsedRecords, marks: Marks, index: ClusterIndex, state: StateStore, zone: ZoneInfo
) -> ApplicationSet:
    """Return the applications that the mail in `records` and the user's `marks` describe, as of the current time.

    A mark creates an application if it adds one or sets a job's stage. `state` supplies the archived jobs, and the
    cluster `index` locates a job that has a stage but is not archived yet. Naive times are in `zone`.
    """
    mail_events = list(_iter_mail_events(records, state.load(StoreOwnership).address))
    archived_jobs = state.load_named(ArchivedJob, (event.key for event in mail_events))
    applied_times = _collect_manual_stage_times(marks, mail_events)
    manually_applied_jobs = _load_manually_applied_jobs(applied_times, records, index, state)
    archived_jobs |= manually_applied_jobs
    manual_events = [_build_manual_event(job_id, job) for job_id, job in manually_applied_jobs.items()]
    matched = application_matching.match_events([*mail_events, *manual_events, *_iter_added_events(marks)], marks)

    now, item_state = datetime.now(UTC), state.load(OpenItemState)
    questions = [
        item for item in matched.ambiguous_events if item_state.is_open(item.event.kind, item.event.timestamp, now)
    ]
    result = ApplicationSet([], [], [], [], questions, matched.hidden_events, archived_jobs)
    for history in sorted(matched.histories, key=lambda history: (history.updated_at, history.ids), reverse=True):
        application = _build_application(history, records, archived_jobs)
        if history.is_ignored:
            result.hidden.append(application)
            continue
        _dispute_rejection(application, now, zone)
        open_items = list_open_items(application, item_state, now, zone)
        result.open_items.extend(open_items)
        is_tracked = (
            open_items or now - history.updated_at <= _TRACKING_PERIOD or application.key in records.applications
        )
        (result.tracked if is_tracked else result.old).append(application)
    result.open_items.sort(key=lambda item: item.sort_key)
    return result


def load_applications_without_jobs(stores: Stores, zone: ZoneInfo) -> ApplicationSet:
    """Return the applications without loading the jobs store. Naive interview times are in `zone`.

    An application that exists only as a stage on a job is omitted until a run has archived that job.
    """
    records = load_parsed_records(stores, with_jobs=False)
    return load_applications(records, stores.state.load(Marks), ClusterIndex(), stores.state, zone)


# Summaries


def find_recent_positive_event(application: TrackedApplication, now: datetime) -> ApplicationEvent | None:
    """Return the latest interview or offer event of `application` whose kind is its current stage, or None.

    An event that is more than `_MAX_RECENT_EVENT_AGE` before `now` gives None.
    """
    history = application.history
    stage = history.stage
    if stage not in (EventKind.INTERVIEW, EventKind.OFFER):
        return None
    latest_event = next((event for event in reversed(history.events) if event.kind == stage), None)
    return latest_event if latest_event and now - latest_event.timestamp <= _MAX_RECENT_EVENT_AGE else None


def _is_answered(history: ApplicationHistory) -> bool:
    """Return True if `history` has an interview, an offer, a rejection or a request for the user to reply.

    A stage that the user set counts too. An acknowledgement does not.
    """
    has_request = any(event.record.needs_reply for event in history.events if event.kind == EventKind.UPDATE)
    return has_request or any(step.kind in DECISION_KINDS for step in history.steps)


def compute_statistics(applications: list[TrackedApplication]) -> SearchStatistics:
    """Count `applications` in total, by board, and by whether each has ever had an answer, an interview or an offer.

    An answer is an interview, an offer, a rejection or a request for the user to reply. An application with no known
    board counts under "direct".
    """
    kind_sets = [{step.kind for step in application.history.steps} for application in applications]
    board_counts = Counter(application.record.source or _DIRECT_SOURCE for application in applications)
    return SearchStatistics(
        application_count=len(applications),
        answered_count=sum(_is_answered(application.history) for application in applications),
        interview_count=sum(EventKind.INTERVIEW in kinds for kinds in kind_sets),
        offer_count=sum(EventKind.OFFER in kinds for kinds in kind_sets),
        board_counts=sorted(board_counts.items(), key=lambda item: (-item[1], item[0])),
    )
