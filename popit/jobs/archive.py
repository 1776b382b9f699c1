"""The only writer of the job archive, which keeps what is still needed of a job after its record has expired.

The archive serves starred jobs, applications and the feedback model. A star may arrive after its job has expired,
from a device that was offline, so every job is archived for a while, with enough to find its mail again.
"""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from popit.context import RunContext
from popit.jobs import applications, catalog
from popit.jobs.catalog import JobCatalog
from popit.mail.message import Mail
from popit.store import raw_mail
from popit.store.models import JobRecord
from popit.store.schema import ArchivedJob, ClusterIndex, Mark, Marks, OpenItemState
from popit.store.state import StateStore


def _build_snapshot(ids: list[str], key: str, record: JobRecord, mark: Mark | None) -> ArchivedJob:
    """Return the archive entry for the job with `ids` and `mark`, from its posting `record` with the store key `key`.

    The entry keeps the description and the MinHash signature only if the job is starred or from a recruiter.
    """
    if mark == Mark.STAR or record.sender:
        return ArchivedJob(record.timestamp, ids, key, record, has_full_description=True)
    assert record.parsed_job
    advert = replace(record.parsed_job, description=None)
    return ArchivedJob(record.timestamp, ids, key, replace(record, signature=None, parsed_job=advert))


def _get_completeness(job: ArchivedJob) -> tuple[bool, bool]:
    """Return (has its full description, is not a snippet), a sort key that is greater for a more complete `job`."""
    return job.has_full_description, not job.advert.is_snippet


def _merge_snapshots(stored: ArchivedJob | None, new: ArchivedJob) -> ArchivedJob:
    """Return the entry to keep of two for one job: the more complete one, and `new` if they are equal.

    Once the user has applied, the advert stays as it was then, and gains only a longer description and a newer score. A
    `new` snapshot with `applied_at` always replaces a `stored` one without.
    """
    if stored is None:
        return new
    if not stored.applied_at:
        return new if new.applied_at or _get_completeness(new) >= _get_completeness(stored) else stored
    description = max(stored.advert.description or "", new.advert.description or "", key=len) or None
    advert = replace(stored.advert if stored.advert.job_title else new.advert, description=description)
    record = new.record if new.record.score is not None or stored.record.score is None else stored.record
    return replace(
        new,
        ids=list(dict.fromkeys(stored.ids + new.ids)),
        record=replace(record, parsed_job=advert, source=stored.record.source or new.record.source),
        has_full_description=stored.has_full_description or new.has_full_description,
        applied_at=stored.applied_at,
    )


def _save_snapshots(state: StateStore, snapshots: Iterable[tuple[str, ArchivedJob]]) -> set[str]:
    """Merge each (name, snapshot) into the archive in order, commit, and return the names whose entries changed.

    A name is a job id or an application key. `_merge_snapshots` combines two snapshots with one name.
    """
    snapshots = list(snapshots)
    stored = state.load_named(ArchivedJob, {name for name, _ in snapshots})
    merged = dict(stored)
    for name, snapshot in snapshots:
        merged[name] = _merge_snapshots(merged.get(name), snapshot)
    changed = {name: job for name, job in merged.items() if job != stored.get(name)}
    state.save(named=changed)
    return set(changed)


def archive_expiring_jobs(state: StateStore, records: Mapping[str, JobRecord]) -> None:
    """Archive the jobs of the expiring `records` under each of their ids. Skip a record that is in no cluster.

    A recruiter's job that has no mark or application is also recorded as open, so that it stays listed.
    """
    if not records:
        return
    members, marks = state.load(ClusterIndex).map_members_by_key(), state.load(Marks)
    snapshots, undecided_ids = [], set()
    for key in sorted(records.keys() & members.keys(), key=lambda key: (records[key].precedence, key)):
        _, cluster = members[key]
        snapshot = _build_snapshot(cluster.ids, key, records[key], marks.get_mark(cluster.ids))
        snapshots += [(job_id, snapshot) for job_id in cluster.ids]
        if records[key].sender and not (cluster.application_keys or marks.get_mark(cluster.ids)):
            undecided_ids.add(cluster.ids[0])
    _save_snapshots(state, snapshots)
    state.update(OpenItemState, lambda items: items.recruiter_job_ids.update(undecided_ids))


def _iter_marked_snapshots(state: StateStore, job_catalog: JobCatalog) -> Iterator[tuple[str, ArchivedJob]]:
    """Yield (id, snapshot) for each id of each marked job in `job_catalog` that is not yet in the archive of `state`.

    A starred job is also yielded if its archive entry lacks the full description.
    """
    marked_jobs = [job for job in job_catalog.jobs if job.mark]
    archived = state.load_named(ArchivedJob, (job.id for job in marked_jobs))
    for job in marked_jobs:
        if job.id not in archived or (job.mark == Mark.STAR and not archived[job.id].has_full_description):
            snapshot = _build_snapshot(job.ids, job.assessed_posting.key, job.assessed_posting.record, job.mark)
            yield from ((job_id, snapshot) for job_id in job.ids)


def _iter_applied_snapshots(job_catalog: JobCatalog) -> Iterator[tuple[str, ArchivedJob]]:
    """Yield (application key, snapshot) for each job that the user has applied for.

    The applications' `archived_jobs` come first, and then new snapshots of the catalog's jobs, so a key may repeat.
    """
    yield from job_catalog.applications.archived_jobs.items()
    for job in job_catalog.jobs:
        for application in job.applications:
            posting = job.assessed_posting
            snapshot = ArchivedJob(posting.timestamp, job.ids, posting.key, posting.record, has_full_description=True)
            yield application.key, replace(snapshot, applied_at=application.timestamp)


def archive_tracked_jobs(run: RunContext) -> None:
    """Archive the marked and applied-for jobs, and copy their scores and fuller descriptions to application records.

    They are archived before they expire, because a lost jobs store is rebuilt without its expired records. If an
    application's snapshot changes, the cluster index is saved again.
    """
    state, job_catalog = run.stores.state, catalog.get_cached_catalog(run)
    applied_snapshots = list(_iter_applied_snapshots(job_catalog))
    application_keys = {key for key, _ in applied_snapshots}
    changed_names = _save_snapshots(state, [*_iter_marked_snapshots(state, job_catalog), *applied_snapshots])
    if changed_names & application_keys:
        catalog.save_cluster_index(run)  # An application that has gained an advert may join another cluster.
    records = run.stores.applications.load(application_keys)
    with run.stores.applications.edit(records):
        for key, job in state.load_named(ArchivedJob, records).items():
            applications.copy_job_details(job, records[key], records[key].parsed_application)


def _load_descriptions(run: RunContext, mail_ids: set[str | None]) -> dict[tuple[str | None, str | None], str | None]:
    """Parse the stored mails with `mail_ids` again, and return their jobs' descriptions by (URL, title)."""
    from popit.parsing import router  # The parsers are slow to import.

    keys = [key for key, entry in run.mail_index.load_entries().items() if entry.mail_id in mail_ids]
    results = (router.parse_mail(Mail(raw), run.settings) for _, raw in raw_mail.iter_mails(run.paths.raw, keys))
    records = (record for result in results for record in result.records.values())
    adverts = (record.parsed_job for record in records if isinstance(record, JobRecord) and record.parsed_job)
    return {(advert.job_url, advert.job_title): advert.description for advert in adverts}


def restore_starred_descriptions(run: RunContext) -> None:
    """Restore, from the raw store, the description of each job that was starred after it had been archived.

    The archive entry gets `has_full_description` even if its mail is not found, so it is tried only once.
    """
    state = run.stores.state
    starred_jobs = catalog.load_starred_archive(state, state.load(Marks))
    incomplete_jobs = [job for job in starred_jobs if not job.has_full_description]
    if not incomplete_jobs:
        return
    descriptions = _load_descriptions(run, {job.record.mail_id for job in incomplete_jobs})
    for job in incomplete_jobs:
        advert = job.advert
        advert.description = descriptions.get((advert.job_url, advert.job_title), advert.description)
        job.has_full_description = True
    _save_snapshots(state, ((job_id, job) for job in incomplete_jobs for job_id in job.ids))
