"""Rendering the report: one page with the tabs Today, Jobs and Applications."""

from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct, field, structs

from popit.context import RunContext
from popit.job_terms import WORKING_DAYS_PER_PERIOD, Engagement, Ir35, Period, Workplace
from popit.jobs import open_alerts
from popit.jobs.application_history import STAGES
from popit.jobs.applications import compute_statistics
from popit.jobs.catalog import JobCatalog, get_cached_catalog
from popit.jobs.interviews import format_interview_field, list_interviews
from popit.jobs.job import Job, get_sort_key
from popit.jobs.models import (
    TrackedApplication,
    compute_short_hash,
    get_date_sort_key,
    get_max_day_rate,
    get_midpoint_day_rate,
)
from popit.jobs.open_items import FOLLOW_UP_DAY_COUNT, FOLLOW_UP_FIELD, count_inactive_days, get_follow_up_time
from popit.output import drafts, publish, render, site
from popit.output.publish import RenderedPage
from popit.parsing import sender_stats
from popit.parsing.attributes.pay_units import convert_pay, format_pay
from popit.ranking import api_key
from popit.requirements import Requirements
from popit.settings import Handler
from popit.store.models import Advert, EventKind, Pay, RetentionClass
from popit.store.schema import ApiUsage, MarkEntry, MarkField, Stage, StoreOwnership
from popit.system import tls
from popit.text.dates import is_foreign_zone_name

_MAX_UNCLASSIFIED_MAIL_COUNT = 50
_MAX_HIDDEN_COUNT = 50
_DAY_RATE_DECIMAL_PLACES = 3
_NO_CLEARANCE = "none"
_ROUTINE_WARNING_CAUSES = (api_key.NO_KEY_MESSAGE[0], api_key.PAUSED_MESSAGE[0])  # They describe the user's choice.


class JobFilter(NamedTuple):
    """The filter that selects the report's jobs."""

    days: int | None = None  # The maximum age. None selects every unexpired job.
    min_score: int = 0

    def accepts_score(self, job: Job) -> bool:
        """Return True if any posting of `job` scores at least `min_score`. An unscored posting counts as 0."""
        return any((posting.score or 0) >= self.min_score for posting in job.postings)


class _HiddenItem(NamedTuple):
    """A job, an application or a mail that clearing `field` under `ids` restores."""

    ids: list[str]
    field: MarkField
    advert: Advert


# The scripts in templates/scripts read the fields of the next three types by name.


class _PostingAttributes(Struct, frozen=True, omit_defaults=True):
    """The filterable attributes of one posting at one of its pay rates. An unstated attribute is omitted."""

    posting_index: int = 0  # In `Job.distinct_postings`.
    board: str | None = None
    score: float | None = None  # The job's `rank_score`.
    max_day_rate: float | None = None  # In the user's currency.
    midpoint_day_rate: float | None = None
    ir35: Ir35 | None = None
    engagement: Engagement | None = None
    workplace: Workplace | None = None
    clearance: str | None = None


class _JobData(Struct, omit_defaults=True):
    """The data by which the script filters, sorts and searches one job."""

    ids: list[str]
    legacy_ids: list[str]  # The ids under which format 1 stores its marks in the browser.
    title: str
    search_text: str  # The postings' fields, apart from the title and the advert text, which the script already has.
    epoch_seconds: int
    posting_attributes: list[_PostingAttributes]  # The primary posting's are first.
    company_key: str = ""  # Only on a private page.
    has_unmet_requirement: bool = False
    is_excluded: bool = False
    has_application: bool = False
    is_snippet: bool = False
    is_expired: bool = False
    is_from_recruiter: bool = False  # True if no board has a posting of it.


class _ReportData(Struct):
    """The JSON that the page passes to its script."""

    jobs: list[_JobData]
    currency: str
    working_days_per_period: dict[Period, float]
    # The remaining fields are set only on a private page.
    marks: dict[str, dict[str, MarkEntry]] | None = None
    other_ids: list[str] = field(default_factory=list)  # Besides the jobs', those whose marks the page needs.
    mailbox: str = ""  # A hash of its address, which separates two mailboxes' marks in one browser.
    upload_url: str | None = None  # The page's URL on the WebDAV server, if that differs from its public URL.


def render_report(run: RunContext, selection: JobFilter) -> RenderedPage:
    """Render the report page, with the jobs that `selection` accepts, the applications and the run's diagnostics.

    The page is not written or uploaded. If `publish.seal` is true, it also lists expired jobs that are starred, or are
    a recruiter's and unmarked, whatever `selection` is. Otherwise it is public, and personal data is omitted.
    """
    is_private, zone = run.settings.publish.seal, run.settings.zone
    environment = render.get_environment(is_private=is_private)
    catalog = get_cached_catalog(run)
    jobs, applications = _select_jobs(run, catalog, selection), _select_applications(run, catalog)
    job_data = [_build_job_data(job, environment.filters["redact_if_public"]) for job in jobs]
    requirements = run.settings.parsed_requirements
    format_converted_pay = partial(_format_converted_pay, requirements)
    job_macros: Any = environment.get_template("job.html").make_module(
        {
            "zone": zone,
            "format_pay": format_pay,
            "format_converted_pay": format_converted_pay,
            "has_pay_floor": bool(requirements.pay_floors),
            "has_model_scores": any(job.assessed_posting.record.score is not None for job in jobs),
            "drafts": drafts,
        }
    )
    adverts = [posting.advert for job in jobs for posting in job.postings]
    diagnostics_by_stage = run.report.health.diagnostics
    footer_warnings = [
        item
        for stage, diagnostics in diagnostics_by_stage.items()
        for item in diagnostics
        if item.is_warning and (stage == Stage.FIT or item.text.startswith(_ROUTINE_WARNING_CAUSES))
    ]
    header_diagnostics = [
        item for diagnostics in diagnostics_by_stage.values() for item in diagnostics if item not in footer_warnings
    ]
    parse_failures = run.mail_index.metadata.parse_failures_newest_first
    page = render.render_page(
        "report",
        is_private=is_private,
        now=run.now,
        zone=zone,
        diagnostics=publish.list_completeness_warnings(run) + header_diagnostics,
        parse_failures=[failure for failure in parse_failures if failure.handler != Handler.GYM],
        report_data=_build_report_data(run, catalog, job_data),
        boards=sorted({posting.record.source or "" for job in jobs for posting in job.postings}),
        sender_summary=sender_stats.summarize_senders(run.mail_index.metadata),
        incomplete_alerts=list(
            open_alerts.list_open_alerts(run.stores.state, catalog.marks, run.get_cutoff(RetentionClass.JOB)).values()
        ),
        footer_warnings=footer_warnings,
        pay_periods=_list_pay_periods(requirements, adverts),
        has_ir35=any(ir35 for advert in adverts for _, ir35 in advert.rates),
        clearance_levels={advert.clearance for advert in adverts if advert.clearance},
        job_macros=job_macros,
        format_pay=format_pay,
        applications=applications,
        **(_build_private_context(run, catalog) if is_private else {}),
        statistics=compute_statistics(catalog.applications.tracked),
        stages=STAGES,
        unclassified_mails=catalog.unclassified_records[:_MAX_UNCLASSIFIED_MAIL_COUNT],
        api_usage=run.stores.state.load(ApiUsage).sum_recent(timedelta(days=1), run.now),
    )
    rows = [job_macros.render_row(job).encode(errors="replace") for job in jobs]
    return RenderedPage(site.REPORT_PATH, page._replace(rows=rows, compression_order=_compute_compression_order(jobs)))


def _build_private_context(run: RunContext, catalog: JobCatalog) -> dict[str, Any]:
    """Return the variables, by name, that the report's template needs only for a private page.

    They hold the open items, ambiguous events, hidden items, marks, reply links and the CSV application log, and the
    helper functions that display them. The mappings named `*_by_history` are keyed by an application's `history`.
    """
    application_set, zone = catalog.applications, run.settings.zone
    open_histories = {item.application.history for item in application_set.open_items}
    idle_applications = (item for item in catalog.recent_applications if item.history not in open_histories)
    return {
        "open_items": application_set.open_items,
        "ambiguous_events": application_set.ambiguous_events,
        "inactive_days_by_history": {
            item.history: day_count
            for item in idle_applications
            if (day_count := count_inactive_days(item, run.now, zone))
        },
        "follow_up_field": FOLLOW_UP_FIELD,
        "follow_up_day_count": FOLLOW_UP_DAY_COUNT,
        "reply_url_by_history": {
            item.application.history: url
            for item in reversed(application_set.open_items)
            if (url := drafts.build_reply_url(item))
        },
        "application_by_history": {application.history: application for application in application_set.tracked},
        "application_log": _encode_application_log(run, catalog),
        "hidden_items": _list_hidden_items(catalog),
        "list_interviews": partial(list_interviews, zone=zone),
        "get_follow_up_time": get_follow_up_time,
        "format_interview_field": format_interview_field,
        "is_foreign_zone_name": is_foreign_zone_name,
        "drafts": drafts,
        "open_alerts": open_alerts,
        "marks": catalog.marks,
        "has_model": bool(run.settings.scoring.daily_limit and api_key.get_api_key(run.settings.scoring)),
    }


def _encode_application_log(run: RunContext, catalog: JobCatalog) -> str:
    """Return the work-search log of every unhidden application as base64 CSV, or "" if there are none."""
    if not catalog.applications.list_visible():
        return ""
    from popit.output.api import formats, query  # Deferred, because many users of the report have no application.

    response = query.build_application_response(catalog, run.settings, include_contact=True, include_all=True)
    csv_format = formats.FORMATS["csv"]
    return b64encode(csv_format.serialize(response).encode(csv_format.encoding, errors="replace")).decode()


def _list_hidden_items(catalog: JobCatalog) -> list[_HiddenItem]:
    """Return what the user has hidden: every such job, then up to 50 applications, then up to 50 application events.

    The newest applications and events are kept. An event's item has its mail's subject as the title.
    """
    applications, events = catalog.applications.hidden, catalog.applications.hidden_events[::-1]
    return [
        *(_HiddenItem(job.ids, MarkField.MARK, job.primary_posting.advert) for job in catalog.hidden_jobs),
        *(_HiddenItem(item.history.mark_ids, MarkField.MARK, item.advert) for item in applications[:_MAX_HIDDEN_COUNT]),
        *(
            _HiddenItem([event.id], MarkField.APPLICATION, Advert(job_title=event.record.subject))
            for event in events[:_MAX_HIDDEN_COUNT]
        ),
    ]


def _select_jobs(run: RunContext, catalog: JobCatalog, selection: JobFilter) -> list[Job]:
    """Return the jobs of `catalog` that are within the age and score limits of `selection`, highest rank first.

    A private page then also lists the expired jobs that are starred, or are a recruiter's and unmarked. A public page
    gets copies from `_strip_private_data`, without the jobs that are left with no posting.
    """
    cutoff = run.get_cutoff(RetentionClass.JOB) if selection.days is None else run.now - timedelta(days=selection.days)
    selected_jobs = [job for job in catalog.select_jobs_since(cutoff) if selection.accepts_score(job)]
    if run.settings.publish.seal:
        return [*selected_jobs, *catalog.retained_jobs]
    public_jobs = [job for job in map(_strip_private_data, selected_jobs) if job.postings]
    return sorted(public_jobs, key=get_sort_key, reverse=True)


def _strip_private_data(job: Job) -> Job:
    """Return a copy of `job` for a public page, without recruiters' postings or applications that no mail confirms.

    Marks don't affect the copy's rank, but its `mark` and `dismissal` are kept. It may be left with no posting.
    """
    postings = [copy(posting) for posting in job.postings if not posting.is_from_recruiter]
    for posting in postings:
        posting.record = structs.replace(posting.record, feedback_score=0)
    return replace(
        job,
        postings=postings,
        possible_duplicates=[item for item in job.possible_duplicates if not item.primary_posting.is_from_recruiter],
        applications=list(filter(_has_receipt, job.applications)),
        company_dismissal_ids=[],
        is_public=True,
    )


def _list_pay_periods(requirements: Requirements, adverts: list[Advert]) -> list[Period]:
    """Return every period, the user's own first.

    That is the period of the first pay floor, or else the commonest of `adverts` in the user's currency, or else YEAR.
    """
    pays = (advert.pay for advert in adverts if advert.pay and advert.pay.currency == requirements.currency)
    counts = Counter(offered_pay.period for offered_pay in pays if offered_pay.period)
    own_period, *_ = (*requirements.pay_floors, *dict(counts.most_common(1)), Period.YEAR)
    return list(dict.fromkeys((own_period, *Period)))


def _format_converted_pay(requirements: Requirements, offered_pay: Pay) -> str | None:
    """Return `offered_pay` as text, converted to the period of the first pay floor in `requirements`.

    Return None if there is no floor, or if the pay has no period, a period with its own floor, or another currency.
    """
    floors = requirements.pay_floors
    if (
        not floors
        or not offered_pay.period
        or offered_pay.period in floors
        or offered_pay.currency != requirements.currency
    ):
        return None
    return format_pay(convert_pay(offered_pay, next(iter(floors))))


def _select_applications(run: RunContext, catalog: JobCatalog) -> list[TrackedApplication]:
    """Return the applications to list: for a private page, `catalog.recent_applications`, last updated first.

    A public page gets only the unexpired ones whose submission a mail confirms, newest first, so it reveals no reply.
    """
    if run.settings.publish.seal:
        return catalog.recent_applications
    cutoff = run.get_cutoff(RetentionClass.APPLICATION)
    public_applications = [
        application
        for application in catalog.recent_applications
        if _has_receipt(application) and application.timestamp >= cutoff
    ]
    return sorted(public_applications, key=get_date_sort_key, reverse=True)


def _has_receipt(application: TrackedApplication) -> bool:
    """Return True if a mail confirms that `application` was submitted."""
    return any(event.kind == EventKind.APPLIED for event in application.history.mail_events)


def _build_report_data(run: RunContext, catalog: JobCatalog, job_data: list[_JobData]) -> _ReportData:
    """Return the data for the page's JavaScript: `job_data`, the currency and the working days per pay period.

    A private page also gets the marks of its jobs, applications and hidden items, and the fields for syncing them.
    """
    settings = run.settings
    report_data = _ReportData(job_data, settings.currency, WORKING_DAYS_PER_PERIOD)
    if not settings.publish.seal:
        return report_data
    application_ids = {item_id for item in catalog.recent_applications for item_id in item.history.ids}
    dismissal_ids = {job_id for job in catalog.jobs for job_id in job.company_dismissal_ids}
    report_data.other_ids = sorted(
        application_ids.union(dismissal_ids, *(item.ids for item in _list_hidden_items(catalog)))
    )
    job_ids = {job_id for job in job_data for job_id in job.ids}
    report_data.marks = catalog.marks.select_shared({*report_data.other_ids, *job_ids}, run.now).by_id
    mailbox_address = run.stores.state.load(StoreOwnership).address
    report_data.mailbox = mailbox_address and compute_short_hash(mailbox_address)
    upload_url = site.get_upload_url(settings, site.REPORT_PATH)
    if upload_url and tls.is_secure_url(upload_url) and upload_url != site.get_public_url(settings, site.REPORT_PATH):
        report_data.upload_url = upload_url
    return report_data


def _build_job_data(job: Job, redact_if_public: Callable[[str | None], str]) -> _JobData:
    """Return the data by which the page's JavaScript filters, sorts and searches `job`.

    The title and the search text are passed through `redact_if_public`.
    """
    return _JobData(
        ids=job.ids,
        legacy_ids=job.legacy_ids,
        title=redact_if_public(job.primary_posting.advert.job_title) or "(no title)",
        search_text=redact_if_public(_build_search_text(job)),
        epoch_seconds=int(job.timestamp.timestamp()),
        posting_attributes=_list_posting_attributes(job),
        company_key="" if job.is_public else job.company_key,
        has_unmet_requirement=bool(job.unmet_requirements),
        is_excluded=bool(job.primary_posting.exclusion_rule),
        has_application=bool(job.applications),
        is_snippet=job.assessed_posting.advert.is_snippet,
        is_expired=job.is_expired,
        is_from_recruiter=all(posting.is_from_recruiter for posting in job.postings),
    )


def _build_search_text(job: Job) -> str:
    """Return the distinct values of the searchable fields of `job.distinct_postings`, joined by " | ".

    The fields are the title, company, location, salary, work type and reference. The job's own title is omitted.
    """
    adverts = [posting.advert for posting in job.distinct_postings]
    values = (
        value
        for advert in adverts
        for value in (advert.job_title, advert.company, advert.location, advert.salary, advert.work_type, advert.ref)
    )
    title = job.primary_posting.advert.job_title
    return " | ".join(value for value in dict.fromkeys(values) if value and value != title)


def _list_posting_attributes(job: Job) -> list[_PostingAttributes]:
    """Return the values by which the page filters `job`: one item for each pay rate of each of its current postings.

    Those are the primary posting, which is first, and any that is not superseded. A posting with no pay still has an
    item, and equal items appear once.
    """
    index_by_link_key = {posting.link_key: index for index, posting in enumerate(job.distinct_postings)}
    current_postings = [job.primary_posting, *(posting for posting in job.postings if not job.is_superseded(posting))]
    attributes = (
        _PostingAttributes(
            posting_index=index_by_link_key[posting.link_key],
            board=posting.record.source,
            score=0 if posting.exclusion_rule else job.rank_score,
            max_day_rate=_round_day_rate(get_max_day_rate(advertised_pay, job.currency)),
            midpoint_day_rate=_round_day_rate(get_midpoint_day_rate(advertised_pay, job.currency)),
            ir35=ir35,
            engagement=posting.advert.inferred_engagement or posting.advert.engagement,
            workplace=posting.advert.workplace,
            clearance=posting.advert.clearance or (None if posting.advert.is_snippet else _NO_CLEARANCE),
        )
        for posting in current_postings
        for advertised_pay, ir35 in posting.advert.rates
    )
    return list(dict.fromkeys(attributes))


def _round_day_rate(day_rate: float | None) -> float | None:
    """Return `day_rate` rounded to `_DAY_RATE_DECIMAL_PLACES`, or None if it is None or 0."""
    return round(day_rate, _DAY_RATE_DECIMAL_PLACES) if day_rate else None


def _compute_compression_order(jobs: list[Job]) -> list[int]:
    """Return the indexes of `jobs` sorted by company and title, because one agency's adverts share boilerplate."""

    def get_company_and_title(index: int) -> tuple[str, str]:
        advert = jobs[index].primary_posting.advert
        return advert.company or "", advert.job_title or ""

    return sorted(range(len(jobs)), key=get_company_and_title)
