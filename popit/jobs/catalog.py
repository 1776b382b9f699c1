"""The job catalog: every job with its postings, mark and applications, in order of rank.

The report, the API, the notifications and the scoring all filter this one view of the stores.
"""

import gc
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from popit.context import RunContext
from popit.job_terms import DOLLAR_CURRENCIES
from popit.jobs import cluster_index
from popit.jobs.applications import ApplicationSet, load_applications
from popit.jobs.exclusion import find_exclusion_rule
from popit.jobs.job import Job, get_sort_key
from popit.jobs.models import Posting, TrackedApplication
from popit.jobs.open_items import ItemKind
from popit.jobs.records import ParsedRecords, load_parsed_records
from popit.jobs.requirement_checks import RequirementChecker
from popit.settings import Settings
from popit.store import database
from popit.store.models import Advert, JobRecord, Rate, RetentionClass
from popit.store.repository import Stores
from popit.store.schema import ArchivedJob, ClusterIndex, Mark, MarkField, Marks, OpenItemState
from popit.store.state import StateStore
from popit.system.memory import release_free_memory


class JobCatalog(NamedTuple):
    """The jobs, applications and marks that the stores hold at one time."""

    jobs: list[Job]  # Highest rank first.
    retained_jobs: list[Job]  # Expired jobs that are starred, or are a recruiter's and have no mark. Newest first.
    hidden_jobs: list[Job]  # Those that the user ignores.
    marks: Marks
    applications: ApplicationSet
    recent_applications: list[TrackedApplication]  # Those that are listed, most recently updated first.
    unclassified_records: list[JobRecord]  # Newest first.

    def select_jobs_since(self, start_time: datetime) -> list[Job]:
        """Return those of `jobs` that have a posting at or after `start_time`, highest rank first."""
        return [job for job in self.jobs if job.timestamp >= start_time]

    def select_postings_since(self, start_time: datetime) -> list[Posting]:
        """Return the postings of `jobs`, not of retained or hidden jobs, that are dated at or after `start_time`."""
        return [posting for job in self.jobs for posting in job.postings if posting.timestamp >= start_time]


class _CatalogCacheEntry(NamedTuple):
    """A run's catalog, which is valid while `_read_store_versions` returns `store_versions`."""

    store_versions: tuple[object, ...]
    job_catalog: JobCatalog


_catalog_cache: WeakKeyDictionary[RunContext, _CatalogCacheEntry] = WeakKeyDictionary()


# Building the catalog


def _apply_home_currency(advert: Advert, currency: str) -> Advert:
    """Return `advert`, or a copy with its pay relabelled, not converted, as `currency` if the advert may mean that.

    It may if its currency was ambiguous: the pay has no sign, or has "$" and `currency` is a dollar currency.
    """
    sign = advert.ambiguous_currency_sign
    if (
        not advert.pay
        or advert.pay.currency == currency
        or sign is None
        or (sign and currency not in DOLLAR_CURRENCIES)
    ):
        return advert
    other_rates = [Rate(replace(rate.pay, currency=currency), rate.ir35) for rate in advert.other_rates]
    return replace(advert, pay=replace(advert.pay, currency=currency), other_rates=other_rates)


def _build_postings(records: ParsedRecords, settings: Settings) -> dict[str, Posting]:
    """Return a posting, under its record's key, for each job record in `records` that has a parsed advert.

    Each has its exclusion rule and its verdicts set. Pay that may be in `settings.currency`, such as pay with no sign,
    is labelled with it.
    """
    checker, postings = RequirementChecker(settings.parsed_requirements), {}
    for key, record in records.jobs.items():
        if record.parsed_job:
            advert = _apply_home_currency(record.parsed_job, settings.currency)
            exclusion_rule = find_exclusion_rule(advert, settings.scoring.exclude)
            postings[key] = Posting(key, record, advert, record.timestamp, exclusion_rule)
            postings[key].verdicts = checker.check_advert(advert)
    return postings


def _build_jobs(
    index: ClusterIndex, postings: dict[str, Posting], applications: dict[str, TrackedApplication], currency: str
) -> list[Job]:
    """Return a job for each entry of `index`, in order, whose keys are looked up in `postings` and `applications`.

    The jobs have no marks yet. `currency` is the user's. A legacy id that several jobs share is omitted from the
    `legacy_ids` of each.
    """
    legacy_id_sets = [
        {legacy_id for member in entry.members for legacy_id in member.legacy_ids} for entry in index.entries
    ]
    job_counts = Counter(legacy_id for legacy_ids in legacy_id_sets for legacy_id in legacy_ids)
    jobs = [
        Job(
            ids=entry.ids,
            legacy_ids=sorted(legacy_id for legacy_id in legacy_ids if job_counts[legacy_id] == 1),
            postings=[postings[member.key] for member in entry.members],
            applications=[applications[key] for key in entry.application_keys],
            currency=currency,
            resembles_application=entry.resembles_application,
        )
        for entry, legacy_ids in zip(index.entries, legacy_id_sets, strict=True)
    ]
    for job, entry in zip(jobs, index.entries, strict=True):
        job.possible_duplicates = [jobs[job_index] for job_index in entry.possible_duplicate_indexes]
    return jobs


def load_starred_archive(state: StateStore, marks: Marks) -> list[ArchivedJob]:
    """Return each archived job whose latest mark, under any of its ids, is a star. Some may not have expired."""
    jobs = state.load_named(ArchivedJob, marks.starred_ids).values()
    return list({job.ids[0]: job for job in jobs if marks.get_mark(job.ids) == Mark.STAR}.values())


def _load_retained_jobs(state: StateStore, marks: Marks, index: ClusterIndex, settings: Settings) -> list[Job]:
    """Return the expired jobs that are still listed, from the archive in `state`, newest first.

    Those are the archived jobs not in `index` that are starred, or that a recruiter mailed directly and that have no
    mark or stage.
    """
    pitched_jobs = state.load_named(ArchivedJob, state.load(OpenItemState).recruiter_job_ids).values()
    undecided_jobs = [
        job for job in pitched_jobs if not (marks.get_mark(job.ids) or marks.get_value(job.ids, MarkField.STAGE))
    ]
    checker, unexpired_ids = RequirementChecker(settings.parsed_requirements), index.collect_job_ids()
    jobs = []
    for archived_job in (*load_starred_archive(state, marks), *undecided_jobs):
        if unexpired_ids.isdisjoint(archived_job.ids):
            advert = _apply_home_currency(archived_job.advert, settings.currency)
            mark = marks.get_mark(archived_job.ids)
            posting = Posting(archived_job.key, archived_job.record, advert, archived_job.date)
            if not mark:
                posting.exclusion_rule = find_exclusion_rule(advert, settings.scoring.exclude)
                posting.verdicts = checker.check_advert(advert)
            jobs.append(Job(archived_job.ids, [], [posting], [], settings.currency, mark, is_expired=True))
    return sorted(jobs, key=lambda job: (job.timestamp, job.id), reverse=True)


def _link_applications_by_job_id(jobs: list[Job], applications: list[TrackedApplication]) -> None:
    """Append each of `applications`, once, to the `applications` of those `jobs` that its `job_ids` name."""
    jobs_by_id = {job_id: job for job in jobs for job_id in job.ids}
    for application in applications:
        for job in filter(None, map(jobs_by_id.get, application.job_ids)):
            if application not in job.applications:
                job.applications.append(application)


def _set_posting_trust(jobs: list[Job], retained_jobs: list[Job]) -> None:
    """Set `is_trusted` on each posting of `jobs`: True unless its record is from an untrusted sender.

    It is also True if a starred job in `jobs` or `retained_jobs` has a posting with the same `record.source`.
    `retained_jobs` are not modified.
    """
    starred_jobs = (job for job in (*jobs, *retained_jobs) if job.mark == Mark.STAR)
    starred_sources = {posting.record.source for job in starred_jobs for posting in job.postings}
    for job in jobs:
        for posting in job.postings:
            posting.is_trusted = not posting.record.is_from_untrusted_sender or posting.record.source in starred_sources


def _apply_marks(jobs: list[Job], marks: Marks) -> None:
    """Set `mark`, `dismissal` and `company_dismissal_ids` on each of `jobs`, and copy `is_ruled_out` to its postings.

    `dismissal` is why the user dismissed the job, or None. `company_dismissal_ids` are the ids under which the user
    dismissed the job's company. A starred job has none.
    """
    ids_by_alias = {job_id: job.ids for job in jobs for job_id in job.ids}
    dismissal_ids_by_company: dict[str, list[str]] = {}
    for item_id in marks.by_id:
        dismissal = marks.get_dismissal(ids_by_alias.get(item_id, [item_id]))
        if dismissal and dismissal.company_key:
            dismissal_ids_by_company.setdefault(dismissal.company_key, []).append(item_id)
    for job in jobs:
        job.mark, job.dismissal = marks.get_mark(job.ids), marks.get_dismissal(job.ids)
        if dismissal_ids_by_company and job.mark != Mark.STAR:
            job.company_dismissal_ids = dismissal_ids_by_company.get(job.company_key, [])
        for posting in job.postings:
            posting.is_ruled_out = job.is_ruled_out


def _build_catalog(
    settings: Settings, records: ParsedRecords, stored_index: ClusterIndex, state: StateStore
) -> tuple[JobCatalog, ClusterIndex]:
    """Return the catalog of `records` and its cluster index, which is `stored_index` itself if that is up to date."""
    postings = _build_postings(records, settings)
    marks = state.load(Marks)
    application_set = load_applications(records, marks, stored_index, state, settings.zone)
    applications = {application.key: application for application in application_set.tracked}
    index = cluster_index.build_index(stored_index, [*postings.values()], [*applications.values()], state)

    jobs = _build_jobs(index, postings, applications, settings.currency)
    _apply_marks(jobs, marks)
    hidden_jobs = [job for job in jobs if job.mark == Mark.IGNORE]
    jobs = sorted((job for job in jobs if job.mark != Mark.IGNORE), key=get_sort_key, reverse=True)
    retained_jobs = _load_retained_jobs(state, marks, index, settings)
    _set_posting_trust(jobs, retained_jobs)
    _link_applications_by_job_id([*jobs, *retained_jobs], application_set.tracked)

    cutoff = RetentionClass.APPLICATION.get_cutoff(settings.retention, datetime.now(UTC))
    open_histories = {
        item.application.history for item in application_set.open_items if item.kind != ItemKind.REJECTION
    }
    recent_applications = [
        application
        for application in application_set.tracked
        if application.history.updated_at >= cutoff
        or application.key in records.applications
        or application.history in open_histories
    ]
    unclassified = [record for record in records.jobs.values() if not (record.parsed_job or record.job_type)]
    unclassified.sort(key=lambda record: record.precedence, reverse=True)
    job_catalog = JobCatalog(
        jobs, retained_jobs, hidden_jobs, marks, application_set, recent_applications, unclassified
    )
    return job_catalog, index


# Loading and caching


def _load_from_stores(settings: Settings, stores: Stores) -> JobCatalog:
    """Build the catalog from `stores`, and discard its cluster index."""
    job_catalog, _ = _build_catalog(
        settings, load_parsed_records(stores), stores.state.load(ClusterIndex), stores.state
    )
    return job_catalog


def load_catalog(settings: Settings, lock_timeout: float = database.DEFAULT_LOCK_TIMEOUT) -> JobCatalog:
    """Build the catalog from the stores, without writing to them. A missing store is read as empty.

    Raise GDataLockedError if a store stays locked for `lock_timeout` seconds.
    """
    return _load_from_stores(settings, Stores(settings.paths, lock_timeout=lock_timeout))


def _read_store_versions(run: RunContext) -> tuple[object, ...]:
    """Return the inputs of the catalog that can change during `run`: the record stores' file stamps, and the marks."""
    paths = run.paths
    file_stamps = map(database.get_file_stamp, (paths.jobs, paths.applications, paths.events))
    return *file_stamps, run.stores.state.load(Marks)


def get_cached_catalog(run: RunContext) -> JobCatalog:
    """Return the cached catalog of `run`. Load and cache a new one first if a record store or a mark has changed.

    The stages of a run share the returned object, so each sees any change that another makes to it.
    """
    store_versions = _read_store_versions(run)
    if run not in _catalog_cache or _catalog_cache[run].store_versions != store_versions:
        if _catalog_cache.pop(run, None):
            gc.collect()  # Possible duplicates form reference cycles, and two catalogs would double the memory.
        _catalog_cache[run] = _CatalogCacheEntry(store_versions, _load_from_stores(run.settings, run.stores))
    return _catalog_cache[run].job_catalog


def save_cluster_index(run: RunContext) -> None:
    """Bring the stored cluster index up to date, so that job ids are stable and the next load skips clustering.

    If another program wrote records that lack fields, they are filled in and written back to their stores. The cached
    catalog of `run` is replaced or cleared.
    """
    _catalog_cache.pop(run, None)
    records = load_parsed_records(run.stores, save_completed=True)
    stored_index = run.stores.state.load(ClusterIndex)
    store_versions = _read_store_versions(run)
    job_catalog, index = _build_catalog(run.settings, records, stored_index, run.stores.state)
    if index is stored_index:
        _catalog_cache[run] = _CatalogCacheEntry(store_versions, job_catalog)
    else:
        cluster_index.save_index(run.stores.state, stored_index, index, run.now)
        del records, job_catalog, stored_index, index
        gc.collect()  # Clusters form reference cycles, and the later stages need their memory.
        release_free_memory()
