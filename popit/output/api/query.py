"""The API's queries of the job catalog, and their options, shared by the command line, Python callers and HTTP."""

import argparse
import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from msgspec import UNSET

from popit.errors import PopitError, SettingsError
from popit.jobs.catalog import JobCatalog, load_catalog
from popit.jobs.interviews import list_interviews
from popit.jobs.job import Job
from popit.jobs.models import Posting, TrackedApplication
from popit.jobs.open_alerts import list_open_alerts
from popit.jobs.open_items import ItemKind, OpenItem
from popit.output.api.formats import FORMATS, OutputFormat
from popit.output.api.models import (
    AmbiguousEventItem,
    ApplicationItem,
    EventItem,
    HealthResponse,
    HistoryResponse,
    IncompleteAlertItem,
    JobItem,
    OpenItemSummary,
    QueryResponse,
)
from popit.settings import Settings, load_settings
from popit.store import ownership
from popit.store.models import RetentionClass
from popit.store.ownership import MailboxIdentity
from popit.store.schema import Health
from popit.store.state import StateStore
from popit.system import cli

_LOCK_TIMEOUT_SECONDS = 0.3  # Long enough for one of the hourly run's commits.
_MAX_REFRESH_TIMEOUT_SECONDS = 24 * 60 * 60
_INVALID_VALUE_REMEDY = "Correct the value"


class InvalidOptionError(SettingsError, ValueError):
    """The caller passed an invalid option. A plain SettingsError is an error in the installation's configuration."""


class _IntOption(NamedTuple):
    """An integer option. `parse` raises ArgumentTypeError for an invalid value."""

    parse: Callable[[str], int]
    default: int


_INT_OPTIONS = {
    "days": _IntOption(cli.parse_days, 7),
    "min_score": _IntOption(cli.parse_min_score, 5),
    "refresh_timeout": _IntOption(cli.make_int_validator(0, _MAX_REFRESH_TIMEOUT_SECONDS), 10),
}


def resolve_int_option(name: str, value: object = None) -> int:
    """Return the option `name` from `value`, or else from its JOBSERVE_ environment variable, or else its default.

    `name` is "days", "min_score" or "refresh_timeout", and its variable is, for example, JOBSERVE_DAYS. A `value` of
    None or "" is absent. Raise InvalidOptionError if `value` is invalid, and SettingsError if the variable is.
    """
    option = _INT_OPTIONS[name]
    variable_name = f"JOBSERVE_{name.upper()}"
    has_value = value not in (None, "")
    try:
        return option.parse(str(value) if has_value else os.environ.get(variable_name) or str(option.default))
    except argparse.ArgumentTypeError as error:
        if has_value:
            raise InvalidOptionError(f"`{name}` {error}", _INVALID_VALUE_REMEDY) from None
        raise SettingsError(f"{variable_name} {error}", _INVALID_VALUE_REMEDY) from None


def get_format(name: str) -> OutputFormat:
    """Return the output format called `name`, in any letter case, or raise InvalidOptionError."""
    normalized_name = name.strip().lower()
    if normalized_name not in FORMATS:
        raise InvalidOptionError(f"`format` must be one of {', '.join(FORMATS)}", _INVALID_VALUE_REMEDY)
    return FORMATS[normalized_name]


def load_api_settings(db_path: str | os.PathLike[str] | None) -> Settings:
    """Load the settings, with `db_path` or else JOBSERVE_DBFILE as the jobs store.

    If neither is set, raise SettingsError unless the stores belong to the configured mailbox.
    """
    settings = load_settings(db_path or os.environ.get("JOBSERVE_DBFILE"))
    if not settings.explicit_store_path:
        ownership.require_owner(settings.paths, MailboxIdentity.from_settings(settings), _LOCK_TIMEOUT_SECONDS)
    return settings


def query_jobs(settings: Settings, days: int, min_score: int, search: str = "") -> QueryResponse:
    """Return the postings of the last `days` days that score at least `min_score`, and the recent applications.

    Both lists have only the unhidden items that contain every word of `search`. Postings are in descending rank, one
    item each, and those of expired jobs come last. An excluded or unscored posting counts as scoring 0. The response
    also lists the unexpired, unmarked alerts whose jobs could not all be parsed.
    """
    catalog, now = load_catalog(settings, _LOCK_TIMEOUT_SECONDS), datetime.now(UTC)
    cutoff = now - timedelta(days=days)
    job_items = [
        _build_job_item(job, posting, now)
        for job, posting in _list_postings_by_rank(catalog)
        if posting.timestamp >= cutoff and _meets_min_score(posting, min_score) and _matches_search(posting, search)
    ]
    application_items = build_application_response(catalog, settings, search).applications
    state = StateStore(settings.paths.state, _LOCK_TIMEOUT_SECONDS)
    alerts = list_open_alerts(state, catalog.marks, RetentionClass.JOB.get_cutoff(settings.retention, now)).values()
    alert_items = [
        IncompleteAlertItem(item.message_id, item.sender, item.date.isoformat(), item.parsed_count) for item in alerts
    ]
    return QueryResponse(
        count=len(job_items), jobs=job_items, applications=application_items, incomplete_alerts=alert_items
    )


def query_applications(
    settings: Settings, search: str = "", *, include_contact: bool = False, include_all: bool = False
) -> QueryResponse:
    """Load the catalog, and return its `build_application_response`."""
    catalog = load_catalog(settings, _LOCK_TIMEOUT_SECONDS)
    return build_application_response(
        catalog, settings, search, include_contact=include_contact, include_all=include_all
    )


def build_application_response(
    catalog: JobCatalog,
    settings: Settings,
    search: str = "",
    *,
    include_contact: bool = False,
    include_all: bool = False,
) -> QueryResponse:
    """Return the recent applications, or with `include_all` all unhidden ones, that contain every word of `search`.

    Applications are most recently updated first. A recent one is within its retention period or has an open item.
    `include_contact` adds the contact details, CV file name and note. Whatever `search` is, the response also has the
    open events that the user has yet to assign to an application.
    """
    now = datetime.now(UTC)
    applications = catalog.applications.list_visible() if include_all else catalog.recent_applications
    items = [
        _build_application_item(item, catalog, settings, now, include_contact=include_contact)
        for item in applications
        if _matches_search(item, search)
    ]
    event_items = [
        AmbiguousEventItem(
            event.kind,
            event.record.date,
            event.key,
            event.record.advert.company,
            event.record.advert.job_title,
            event.id,
        )
        for event, _ in catalog.applications.ambiguous_events
    ]
    response_type = HistoryResponse if include_all else QueryResponse
    return response_type(count=len(items), applications=items, unplaced=event_items or UNSET)


def query_details(settings: Settings, identifier: str) -> QueryResponse:
    """Return every field of the postings and applications whose id, Message-ID or reference is `identifier`.

    Those that the user has hidden are omitted. Raise PopitError if there are none.
    """
    catalog, now = load_catalog(settings, _LOCK_TIMEOUT_SECONDS), datetime.now(UTC)
    identifier = identifier.strip()

    def matches_key_or_reference(listing: Posting | TrackedApplication) -> bool:
        return listing.has_key(identifier) or identifier == listing.advert.ref

    job_items = [
        _build_job_item(job, posting, now, include_details=True)
        for job, posting in _list_postings_by_rank(catalog)
        if identifier in job.ids or matches_key_or_reference(posting)
    ]
    application_items = [
        _build_application_item(application, catalog, settings, now, include_contact=True, include_details=True)
        for application in catalog.applications.list_visible()
        if matches_key_or_reference(application) or identifier in application.history.ids
    ]
    if not (job_items or application_items):
        remedy = "Pass --show a `group`, `message_id` or `reference` from the list"
        raise PopitError("No job has that id", remedy, identifier)
    return QueryResponse(count=len(job_items), jobs=job_items, applications=application_items)


def query_health(settings: Settings) -> HealthResponse:
    """Return the time, outcome and failures of the latest run. An overdue hourly run is listed as a failure."""
    health = StateStore(settings.paths.state, _LOCK_TIMEOUT_SECONDS).load(Health)
    return HealthResponse(
        last_run=health.last_run.isoformat() if health.last_run else None,
        outcome=health.outcome,
        failures=[failure.text for failure in health.detect_missed_runs(datetime.now(UTC)) + health.failures],
    )


def _list_postings_by_rank(catalog: JobCatalog) -> list[tuple[Job, Posting]]:
    """Return a (job, posting) pair for each posting of the unhidden jobs, with each job's primary posting first.

    The unexpired jobs come first, highest rank first. The expired ones in `catalog.retained_jobs` follow, newest first.
    """
    return [
        (job, posting)
        for job in (*catalog.jobs, *catalog.retained_jobs)
        for posting in dict.fromkeys((*job.distinct_postings, *job.postings))
    ]


def _matches_search(listing: Posting | TrackedApplication, search: str) -> bool:
    """Return True if each word of `search` is a substring of a searched field of `listing`, ignoring case.

    The fields are the title, company, location, salary, reference, description and skills. An empty `search` matches.
    """
    if not search:
        return True
    advert = listing.advert
    fields = (advert.job_title, advert.company, advert.location, advert.salary, advert.ref, listing.description)
    text = " ".join(filter(None, (*fields, *advert.skills))).casefold()
    return all(word in text for word in search.casefold().split())


def _meets_min_score(posting: Posting, min_score: int) -> bool:
    """Return True if `posting` scores at least `min_score`. An excluded or unscored posting counts as 0."""
    score = 0 if posting.exclusion_rule else posting.score or 0
    return score >= min_score


def _format_age(age: timedelta) -> str:
    """Return `age` rounded down to days, hours or minutes, such as "3d" or "5h". A negative `age` gives "0m"."""
    for suffix, unit in (("d", timedelta(days=1)), ("h", timedelta(hours=1))):
        if age >= unit:
            return f"{age // unit}{suffix}"
    return f"{max(0, age // timedelta(minutes=1))}m"


def _build_common_fields(listing: Posting | TrackedApplication, now: datetime, include_details: bool) -> dict[str, Any]:
    """Return the `ListingItem` fields of `listing` and, with `include_details`, its posted date and description."""
    advert = listing.advert
    matches, gaps = listing.matches_and_gaps
    fields = {
        "message_id": listing.key,
        "score": listing.score,
        "reference": advert.ref,
        "job_title": advert.job_title,
        "company": advert.company,
        "age": _format_age(now - listing.timestamp),
        "location": advert.location,
        "salary": advert.salary,
        "date": listing.timestamp.isoformat(),
        "job_url": advert.job_url,
        "link_is_personal": advert.link_is_personal,
        "score_reason": listing.reason,
        "scored_by": listing.scored_by,
        "pay": advert.pay,
        "ir35": advert.ir35,
        "other_rates": advert.other_rates,
        "work_type": advert.work_type,
        "workplace": advert.workplace,
        "clearance": advert.clearance,
        "skills": advert.skills,
        "matches": matches,
        "gaps": gaps,
        "source": listing.record.source,
    }
    if include_details:
        fields |= {"posted": advert.posted, "description": listing.description}
    return fields


def _build_job_item(job: Job, posting: Posting, now: datetime, *, include_details: bool = False) -> JobItem:
    """Return the API item for one `posting` of `job`, with its age at `now`.

    `include_details` adds the posted date and the description.
    """
    return JobItem(
        **_build_common_fields(posting, now, include_details),
        rank_score=job.rank_score,
        requirements={requirement: verdict.status for requirement, verdict in job.verdicts.items()},
        little_text=posting.advert.is_snippet,
        outdated=posting.record.outdated,
        excluded=posting.exclusion_rule,
        group=job.id,
        applied=bool(job.applications),
        mark=job.mark,
        dismissal_reason=job.dismissal.reason if job.dismissal else None,
        fit=posting.record.fit,
        moved=posting.feedback_explanation,
    )


def _summarize_open_item(item: OpenItem) -> OpenItemSummary:
    """Return the API's form of `item`, dated by its event or, if its kind is INTERVIEW, by the interview's start."""
    event = item.event
    timestamp = item.interview.start if item.interview and item.kind == ItemKind.INTERVIEW else event.timestamp
    proposed_times = [time.isoformat(timespec="minutes") for time in item.proposed_times]
    return OpenItemSummary(item.kind, timestamp.isoformat(), None if event.is_manual else event.key, proposed_times)


def _build_application_item(
    application: TrackedApplication,
    catalog: JobCatalog,
    settings: Settings,
    now: datetime,
    *,
    include_contact: bool,
    include_details: bool = False,
) -> ApplicationItem:
    """Return the API item for `application`, with its age at `now` and its open items in `catalog`, except rejections.

    `include_contact` adds the contact details, CV file name and note. `include_details` adds the posted date and the
    description. Interview times are in `settings.zone`.
    """
    advert, history = application.advert, application.history
    item = ApplicationItem(
        **_build_common_fields(application, now, include_details),
        application_id=advert.application_id,
        id=history.ids[0],
        stage=history.stage,
        events=[
            EventItem(step.kind, step.timestamp.isoformat(), step.mail_event.key if step.mail_event else None)
            for step in history.steps
        ],
        updated=history.updated_at.isoformat(),
        open_items=[
            _summarize_open_item(item)
            for item in catalog.applications.open_items
            if item.application is application and item.kind != ItemKind.REJECTION
        ],
        interviews=[
            start.astimezone(settings.zone).isoformat()
            for start in sorted(interview.start for interview in list_interviews(application, settings.zone))
        ],
    )
    if include_contact:
        item.contact, item.telephone = advert.contact, advert.telephone
        item.email, item.cv_file = advert.email, advert.cv_file
        item.note = history.note or None
    return item
