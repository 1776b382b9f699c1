"""The rules of the input store: which state records it replicates, and how two versions of one are merged.

The input store has the user's marks, and the records without which they would mean nothing: the cluster entries and
repost mappings that lead from an id to its job, and the snapshots of jobs that are marked or applied for. Keys and
values have the same form as in the state. Either store may be the older, so no merge depends on which one is.
"""

from collections.abc import Mapping, Set
from copy import deepcopy
from typing import cast

from msgspec.structs import replace

from popit.store.schema import (
    ArchivedJob,
    ClusterEntry,
    ClusterIndex,
    ExpiringRecord,
    Marks,
    RepostIdMapping,
    SingletonRecord,
)

type StateRecord = SingletonRecord | ExpiringRecord


def get_replicated_type(key: str) -> type[StateRecord] | None:
    """Return the type of the state record under `key`, or None if records of that type are not replicated."""
    for singleton_type in (Marks, ClusterIndex):
        if key == singleton_type.key:
            return singleton_type
    for named_type in (ArchivedJob, RepostIdMapping):
        if key.startswith(named_type.prefix):
            return named_type
    return None


def merge_records[R: StateRecord](state_record: R | None, replica_record: R) -> R:
    """Return the merge of two versions of a record, which is `state_record` itself if that lacks nothing.

    If `state_record` is None, return `replica_record`. Marks and cluster entries are combined. Of two archived jobs,
    return the more complete, and of two repost mappings, `state_record`. Neither argument is modified.
    """
    merged_record: StateRecord = state_record or replica_record
    match state_record, replica_record:
        case Marks() as state_marks, Marks() as replica_marks if state_marks != replica_marks:
            merged_marks = deepcopy(state_marks)
            if merged_marks.merge(replica_marks):
                merged_record = merged_marks
        case ClusterIndex() as state_index, ClusterIndex() as replica_index:
            if missing_entries := _find_missing_entries(state_index, replica_index):
                # With no input digest, the jobs are clustered again, and a posting takes the ids of its last entry.
                merged_record = ClusterIndex(entries=state_index.entries + missing_entries)
        case ArchivedJob() as state_job, ArchivedJob() as replica_job:
            merged_record = max(state_job, replica_job, key=_get_completeness)
    return cast(R, merged_record)


def _get_completeness(job: ArchivedJob) -> tuple[bool, bool, int]:
    """Return a sort key for snapshots of a job: whether it is applied for, has a full description, and its id count."""
    return bool(job.applied_at), job.has_full_description, len(job.ids)


def _find_missing_entries(index: ClusterIndex, replica_index: ClusterIndex) -> list[ClusterEntry]:
    """Return copies of the entries of `replica_index` that give a posting a job id that `index` doesn't give it.

    Each copy has the entry's own ids, followed by any others that `index` gives its postings.
    """
    if not replica_index.entries:
        return []
    ids_by_key = {member.key: entry.ids for entry in index.entries for member in entry.members}
    missing_entries = []
    for entry in replica_index.entries:
        id_lists = [ids_by_key.get(member.key, []) for member in entry.members]
        if not all(set(entry.ids).issubset(ids) for ids in id_lists):
            merged_ids = dict.fromkeys(job_id for ids in (entry.ids, *id_lists) for job_id in ids)
            missing_entries.append(replace(entry, ids=list(merged_ids)))
    return missing_entries


def select_records(records: Mapping[str, StateRecord], marked_ids: Set[str]) -> dict[str, StateRecord]:
    """Return those of the state's `records`, or the parts of them, that the input store needs for `marked_ids`.

    Those are all marks, the archived jobs that were applied for, and whatever else has any of `marked_ids`.
    """
    selected: dict[str, StateRecord] = {}
    for key, record in records.items():
        match record:
            case Marks():
                selected[key] = record
            case ClusterIndex():
                selected[key] = _select_entries(record, marked_ids)
            case ArchivedJob() if record.applied_at:
                selected[key] = record
            case ArchivedJob() | RepostIdMapping() if not marked_ids.isdisjoint(record.ids):
                selected[key] = record
    return selected


def _select_entries(index: ClusterIndex, marked_ids: Set[str]) -> ClusterIndex:
    """Return a sorted index of the entries that have any of `marked_ids`, with only their ids and members."""
    entries = [
        ClusterEntry(entry.ids, sorted(entry.members, key=lambda member: member.key), [], [])
        for entry in index.entries
        if not marked_ids.isdisjoint(entry.ids)
    ]
    return ClusterIndex(entries=sorted(entries, key=lambda entry: entry.ids))


def is_up_to_date(replica_record: StateRecord | None, record: StateRecord) -> bool:
    """Return True if `replica_record` equals `record`, and so need not be replaced.

    Archived jobs are compared only by `_get_stable_fields`, because fit and estimate change with the other jobs.
    """
    if isinstance(replica_record, ArchivedJob) and isinstance(record, ArchivedJob):
        return _get_stable_fields(replica_record) == _get_stable_fields(record)
    return replica_record == record


def _get_stable_fields(job: ArchivedJob) -> tuple[object, ...]:
    """Return the ids, `applied_at`, `has_full_description`, advert and score of `job`, but not its fit or estimate."""
    return job.ids, job.applied_at, job.has_full_description, job.record.parsed_job, job.record.score
