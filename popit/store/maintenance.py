"""Daily maintenance, which bounds the size of the stores. The retention rules are in `popit.store.schema`."""

from datetime import datetime

from popit.store import database
from popit.store.mail_index import MailIndex
from popit.store.repository import Stores
from popit.store.schema import (
    AlertExtraction,
    ApiUsage,
    ArchivedJob,
    ClusterIndex,
    FeedbackState,
    Mark,
    Marks,
    OpenItemState,
    PushHistory,
    RepostIdMapping,
    RetentionClock,
    ScoreCacheEntry,
)
from popit.store.state import StateStore


def _prune_archive(state: StateStore, clock: RetentionClock) -> None:
    """Delete the expired archive entries, except those of starred jobs and feedback examples.

    The job ids under which they were stored are also removed from `OpenItemState.recruiter_job_ids`.
    """
    marks = state.load(Marks)
    example_ids = {job_id for example in state.load(FeedbackState).examples for job_id in example.ids}
    expired_names = [
        name
        for name, job in state.load_named(ArchivedJob).items()
        if job.is_expired(clock) and name not in example_ids and marks.get_mark(job.ids) != Mark.STAR
    ]
    state.delete_named(ArchivedJob, expired_names)
    state.update(OpenItemState, lambda items: items.recruiter_job_ids.difference_update(expired_names))


def _prune_state(state: StateStore, clock: RetentionClock) -> None:
    """Delete the records in `state` that have expired by `clock`.

    These are scores, alert extractions, repost mappings, archived jobs, marks, API usage and push history. Starred jobs
    and feedback examples stay in the archive. Only dismissals and cleared marks expire, and only for jobs that are no
    longer in the cluster index.
    """
    for record_type in (ScoreCacheEntry, AlertExtraction, RepostIdMapping):
        expired_names = [name for name, record in state.load_named(record_type).items() if record.is_expired(clock)]
        state.delete_named(record_type, expired_names)
    _prune_archive(state, clock)
    listed_ids = state.load(ClusterIndex).collect_job_ids()
    state.update(Marks, lambda marks: marks.prune(clock, listed_ids))
    state.update(ApiUsage, lambda usage: usage.prune(clock))
    state.update(PushHistory, lambda history: history.prune(clock))


def reset_future_dates(state: StateStore, now: datetime, today: str) -> None:
    """Correct and save the future dates in the API usage and push history of `state`, after the clock is set back.

    Usage that is dated in the future is added to that of `now` and `today`, so it counts against today's limit. A later
    day of the last failure push becomes `today`, which is the ISO date in the user's time zone.
    """
    usage, push_history = state.load(ApiUsage), state.load(PushHistory)
    for counts_by_day in (usage.requests_by_day, usage.rescoring_requests_by_day, usage.untrusted_requests_by_day):
        for day in [day for day in counts_by_day if day > today]:
            counts_by_day[today] = counts_by_day.get(today, 0) + counts_by_day.pop(day)
    for hour in [hour for hour in usage.by_hour if hour > now]:
        future_counts, current_counts = usage.by_hour.pop(hour), usage.get_or_add_hour(now)
        current_counts.request_count += future_counts.request_count
        current_counts.token_count += future_counts.token_count
        current_counts.job_count += future_counts.job_count
    push_history.failure_day = min(push_history.failure_day, today)
    state.save(usage, push_history)


def run_daily_maintenance(stores: Stores, mail_index: MailIndex, clock: RetentionClock) -> None:
    """Prune the state by `clock`, compact the derived, state and index stores if needed, and save `mail_index`."""
    _prune_state(stores.state, clock)
    paths = mail_index.paths
    for path in (*paths.derived, paths.state, paths.mail_index):
        with mail_index.track_store_write(path):
            database.compact_store(path)
    mail_index.save()
