"""The API's response types. Their field names are public, and a field that is UNSET is omitted."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from popit.job_terms import Clearance, Ir35, Workplace
from popit.jobs.open_items import ItemKind
from popit.jobs.verdicts import Requirement, Status
from popit.store.models import EventKind, Pay, Rate
from popit.store.schema import DismissalReason, Mark


class ListingItem(Struct, kw_only=True):
    """The fields common to a job and an application."""

    message_id: str
    score: int | None
    reference: str | None
    job_title: str | None
    company: str | None
    age: str
    location: str | None
    salary: str | None
    date: str
    job_url: str | None
    score_reason: str | None
    scored_by: str | None
    pay: Pay | None
    ir35: Ir35 | None
    other_rates: list[Rate]
    work_type: str | None
    workplace: Workplace | None
    clearance: Clearance | None
    skills: list[str]
    matches: list[str]
    gaps: list[str]
    source: str | None
    link_is_personal: bool


class JobItem(ListingItem, kw_only=True):
    """One posting of a job."""

    # The next two are those of the whole job, and so are equal for all of its postings.
    rank_score: float | None
    requirements: dict[Requirement, Status]
    little_text: bool  # True if the advert text is only a snippet.
    outdated: bool  # True if the score is for an earlier CV.
    excluded: str | None  # The matching `scoring.exclude` rule.
    group: str  # The job's id.
    applied: bool
    mark: Mark | None
    dismissal_reason: DismissalReason | None
    fit: float | None
    moved: str | None  # Why feedback from the user's marks changed its rank.
    # Set only for --show.
    posted: str | UnsetType | None = UNSET
    description: str | UnsetType | None = UNSET


class EventItem(Struct):
    """One step in an application's history."""

    kind: EventKind
    date: str
    message_id: str | None  # None for a stage that the user set manually.


class AmbiguousEventItem(EventItem):
    """An event that could not be assigned to one application."""

    company: str | None
    job_title: str | None
    id: str


class OpenItemSummary(Struct):
    """Something that an application needs from the user."""

    kind: ItemKind
    date: str  # Of its mail or, for an interview, of its start.
    message_id: str | None
    proposed_times: list[str]  # As the mail writes them, with no time zone.


class ApplicationItem(ListingItem, kw_only=True):
    """An application, with its current stage and its history."""

    application_id: str | None
    id: str
    stage: EventKind
    events: list[EventItem]
    updated: str
    open_items: list[OpenItemSummary]
    interviews: list[str]  # The start of each, earliest first.
    # Set only on the command line, never over HTTP.
    contact: str | UnsetType | None = UNSET
    telephone: str | UnsetType | None = UNSET
    email: str | UnsetType | None = UNSET
    cv_file: str | UnsetType | None = UNSET
    note: str | UnsetType | None = UNSET
    # Set only for --show.
    posted: str | UnsetType | None = UNSET
    description: str | UnsetType | None = UNSET


class IncompleteAlertItem(Struct):
    """An alert that seems to list more jobs than were parsed."""

    message_id: str
    sender: str
    date: str
    parsed_count: int


class QueryResponse(Struct, kw_only=True):
    """The result of a query. `count` is the number of jobs or, if `jobs` is UNSET, of applications."""

    status: Literal["ok"] = "ok"
    count: int
    jobs: list[JobItem] | UnsetType = UNSET
    applications: list[ApplicationItem]
    incomplete_alerts: list[IncompleteAlertItem] | UnsetType = UNSET  # Set only by a query for the list of jobs.
    # Set only by a query for applications, and only if the list is not empty.
    unplaced: list[AmbiguousEventItem] | UnsetType = UNSET


class HistoryResponse(QueryResponse, kw_only=True):
    """Every application that was ever made. As CSV, it is a work-search log."""


class LockedResponse(Struct, kw_only=True):
    """The response while another process has locked a store. `retry_after` is in seconds."""

    status: Literal["locked"] = "locked"
    retry_after: int
    error: str


class ErrorResponse(Struct, kw_only=True):
    """The response to an invalid or failed HTTP request."""

    status: Literal["error"] = "error"
    error: str


class HealthResponse(Struct, kw_only=True):
    """The time, outcome and failures of the latest run."""

    status: Literal["ok"] = "ok"
    api: str = "job_api"
    last_run: str | None
    outcome: str | None
    failures: list[str]


type ApiResponse = QueryResponse | LockedResponse | ErrorResponse | HealthResponse
