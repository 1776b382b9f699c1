"""The cluster index, which stores the latest clustering so that job ids are stable from one run to the next.

A job's id is a hash of its first posting's key. Each later posting inherits the id, so the id outlives that posting.
The index is also a cache: clustering is skipped while its input is unchanged.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from hashlib import sha256

import msgspec

from popit.jobs.models import Posting, TrackedApplication, compute_short_hash, get_date_sort_key
from popit.store.schema import ClusterEntry, ClusterIndex, ClusterMember, RepostIdMapping
from popit.store.state import StateStore

# Increment this whenever a change to the rules would cluster the same postings differently.
CLUSTERING_VERSION = 5


def _compute_input_digest(listings: Iterable[Posting | TrackedApplication]) -> str:
    """Return a digest of `CLUSTERING_VERSION` and of the key, date and advert of each of `listings`."""
    digest = sha256(str(CLUSTERING_VERSION).encode())
    for listing in sorted(listings, key=lambda listing: listing.key):
        digest.update(msgspec.msgpack.encode((listing.key, listing.record.date, listing.advert)))
    return digest.hexdigest()


def _build_posting_name(member: ClusterMember) -> str:
    """Return the name of the `RepostIdMapping` that applies to the posting of `member` alone."""
    return f"posting {compute_short_hash(member.key)}"


def _load_repost_ids(state: StateStore, new_members: Mapping[str, ClusterMember]) -> dict[str, list[str]]:
    """Return, by posting key, the ids of the expired jobs that each of `new_members` belonged to or is a repost of.

    `new_members` is also by posting key. A posting that matches no expired job has an empty list.
    """
    names = (name for member in new_members.values() for name in (_build_posting_name(member), *member.repost_keys))
    mappings = state.load_named(RepostIdMapping, names)

    def list_ids(names: Iterable[str]) -> list[str]:
        return [job_id for name in names if name in mappings for job_id in mappings[name].ids]

    return {
        key: list_ids([_build_posting_name(member)]) or list_ids(member.repost_keys)
        for key, member in new_members.items()
    }


def _assign_job_ids(
    clusters: Sequence[Sequence[Posting]], previous_ids: Mapping[str, list[str]], repost_ids: Mapping[str, list[str]]
) -> list[list[str]]:
    """Return the ids of each of `clusters`: its primary id, and then those of any jobs that were merged into it.

    A cluster inherits its postings' earlier ids, or else gets a hash of its oldest posting's key. No id is assigned to
    two clusters. When a job is split, its id stays with the posting that it was computed from or, if that has expired,
    with the oldest.

    Args:
        clusters: The postings of each job.
        previous_ids: The ids of each posting's job in the previous index, by posting key.
        repost_ids: The ids of the expired job that each new posting is a repost of, by posting key.
    """
    members = [(posting, cluster_index) for cluster_index, postings in enumerate(clusters) for posting in postings]
    members.sort(key=lambda member: (member[0].key not in previous_ids, get_date_sort_key(member[0])))
    owner_index_by_id = {compute_short_hash(posting.key): cluster_index for posting, cluster_index in members}

    inherited_ids: list[list[str]] = [[] for _ in clusters]
    for posting, cluster_index in members:
        for job_id in previous_ids.get(posting.key) or repost_ids.get(posting.key) or []:
            owner_index = owner_index_by_id.setdefault(job_id, cluster_index)
            if owner_index == cluster_index and job_id not in inherited_ids[cluster_index]:
                inherited_ids[cluster_index].append(job_id)
    return [
        job_ids or [compute_short_hash(min(postings, key=get_date_sort_key).key)]
        for job_ids, postings in zip(inherited_ids, clusters, strict=True)
    ]


def build_index(
    previous_index: ClusterIndex, postings: list[Posting], applications: list[TrackedApplication], state: StateStore
) -> ClusterIndex:
    """Cluster `postings` and `applications` into a new, unsaved index whose jobs keep their earlier ids.

    Return `previous_index` itself if they and `CLUSTERING_VERSION` are unchanged. `state` is only read.
    """
    input_digest = _compute_input_digest([*postings, *applications])
    if input_digest == previous_index.input_digest:
        return previous_index
    from popit.jobs import clustering, legacy_ids, similarity  # They import the parsers' regular expressions.

    previous_members = previous_index.map_members_by_key()
    new_members = {
        posting.key: ClusterMember(
            posting.key, similarity.compute_repost_keys(posting), legacy_ids.compute_legacy_ids(posting)
        )
        for posting in postings
        if posting.key not in previous_members
    }
    members = {key: member for key, (member, _) in previous_members.items()} | new_members

    clusters = clustering.cluster_postings(postings, applications)
    index_by_cluster = {cluster: index for index, cluster in enumerate(clusters)}
    previous_ids = {key: entry.ids for key, (_, entry) in previous_members.items()}
    repost_ids = _load_repost_ids(state, new_members)
    assigned_ids = _assign_job_ids([cluster.postings for cluster in clusters], previous_ids, repost_ids)
    entries = [
        ClusterEntry(
            ids=job_ids,
            members=[members[posting.key] for posting in cluster.postings],
            application_keys=[application.key for application in cluster.applications],
            possible_duplicate_indexes=[index_by_cluster[duplicate] for duplicate in cluster.possible_duplicates],
            resembles_application=cluster.resembles_application,
        )
        for cluster, job_ids in zip(clusters, assigned_ids, strict=True)
    ]
    return ClusterIndex(input_digest, entries)


def save_index(state: StateStore, previous_index: ClusterIndex, current_index: ClusterIndex, now: datetime) -> None:
    """Store `current_index` and, in the same commit, the job ids of the postings that only `previous_index` has.

    The ids are stored in mappings dated `now`, under each posting's repost keys: hashes that a later repost shares, so
    that it inherits the ids. A posting that shares a repost key with another job also gets a mapping of its own, so
    that it regains the same ids if it is restored.
    """
    current_members = current_index.map_members_by_key()
    job_counts: Counter[str] = Counter()  # By repost key.
    for entry in previous_index.entries:
        job_counts.update({repost_key for member in entry.members for repost_key in member.repost_keys})
    repost_mappings: dict[str, RepostIdMapping] = {}
    for key, (member, entry) in previous_index.map_members_by_key().items():
        if key in current_members:
            continue
        repost_mappings |= dict.fromkeys(member.repost_keys, RepostIdMapping(now, entry.ids))
        if any(job_counts[repost_key] > 1 for repost_key in member.repost_keys):
            repost_mappings[_build_posting_name(member)] = RepostIdMapping(now, entry.ids)
    state.save(current_index, named=repost_mappings)
