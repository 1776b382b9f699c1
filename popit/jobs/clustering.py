"""Greedy incremental clustering of postings, with one cluster for each job, whoever advertised it and how often.

Postings are taken in order of decreasing description length. Each joins the first cluster that it matches, or else
starts a new one. Blocking keys and MinHash overlap select the few candidate clusters that a posting is compared
with, so the time is linear in the number of postings. `popit.jobs.similarity` has the pairwise rules.
"""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from popit.jobs import similarity
from popit.jobs.log_filter import DuplicateMessageFilter
from popit.jobs.models import Posting, TrackedApplication, get_date_sort_key
from popit.jobs.similarity import Comparison, MatchResult, PostingFeatures, TokenSet

logger = logging.getLogger(__name__)
logger.addFilter(DuplicateMessageFilter())

# Limits. After changing one, increment `cluster_index.CLUSTERING_VERSION`.
_MAX_BLOCK_SIZE = 6  # The latest clusters under one blocking key. Boilerplate would otherwise make the time quadratic.
_MAX_TITLE_BLOCK_SIZE = 12  # The latest clusters with one title that an application may be a rewording of.
_MAX_COMPARED_MEMBER_COUNT = 12  # The latest members of a cluster that a new member must not conflict with.
_MAX_POSSIBLE_DUPLICATE_COUNT = 3  # The existing clusters that a new cluster is flagged as a possible duplicate of.
_MAX_REWORDING_INTERVAL = timedelta(days=7)  # Between the dates of an advert and another agency's rewording of it.

_REWORDING_RULE = "different text, but the same title, pay and town, and similar skills"


@dataclass(eq=False)
class Cluster:
    """The postings of one job, and the applications for it."""

    representative: PostingFeatures  # Of the first posting.
    postings: list[Posting] = field(default_factory=list)  # Longest description first.
    recent_members: deque[PostingFeatures] = field(default_factory=lambda: deque(maxlen=_MAX_COMPARED_MEMBER_COUNT))
    members_by_advert_key: dict[str, PostingFeatures] = field(default_factory=dict)
    applications: list[TrackedApplication] = field(default_factory=list)
    possible_duplicates: list["Cluster"] = field(default_factory=list)
    resembles_application: bool = False

    def __str__(self) -> str:
        """Return the string form of the first posting, which identifies the cluster in log messages."""
        return str(self.postings[0])

    def add_posting(self, posting: Posting, features: PostingFeatures) -> None:
        """Append `posting`, and keep its `features` for later comparisons unless a member has the same `advert_key`."""
        self.postings.append(posting)
        if features.advert_key not in self.members_by_advert_key:
            self.recent_members.append(features)
        if features.advert_key:
            self.members_by_advert_key.setdefault(features.advert_key, features)

    def compare_posting(self, features: PostingFeatures) -> Comparison:
        """Return whether `features` is this cluster's job (SAME, POSSIBLY_SAME or DIFFERENT), and by which rule.

        It is compared with the member that has its advert key, or else with the first posting. A match with the first
        posting is only POSSIBLY_SAME if an attribute, such as the location or rate, conflicts with a recent member's.
        """
        if features.advert_key in self.members_by_advert_key:
            return similarity.compare_postings(features, self.members_by_advert_key[features.advert_key])
        comparison = similarity.compare_postings(features, self.representative)
        if comparison.result == MatchResult.SAME and not all(
            similarity.are_attributes_compatible(features, member) for member in self.recent_members
        ):
            return Comparison(MatchResult.POSSIBLY_SAME, f"{comparison.rule}, but a conflict with another member")
        return comparison

    def flag_possible_duplicate(self, cluster: "Cluster", rule: str) -> None:
        """Record this cluster and `cluster` as possible duplicates of each other, and log `rule` as the reason."""
        if cluster not in self.possible_duplicates:
            logger.debug("Flagged %s as a possible duplicate of %s: %s", self, cluster, rule)
            self.possible_duplicates.append(cluster)
            cluster.possible_duplicates.append(self)


def _build_blocking_keys(features: PostingFeatures) -> list[Hashable]:
    """Return the index keys that `features` may share with another posting of its job, other than MinHash values.

    They are its title paired with its advert key, with its company, and with its text and town, and any advert key
    alone.
    """
    keys: list[Hashable] = [
        (features.advert_key, features.title_tokens),
        (features.parent_company_tokens or features.company_tokens, features.title_tokens),
        (features.signature.text_hash, features.title_tokens, features.location.town),
    ]
    return [*keys, features.advert_key] if features.advert_key else keys


class _BlockingIndex:
    """An inverted index from blocking keys and MinHash values to the latest clusters that have them."""

    def __init__(self) -> None:
        """Start empty. A block holds `_MAX_BLOCK_SIZE` clusters, or `_MAX_TITLE_BLOCK_SIZE` for a title."""
        self._blocks: defaultdict[Hashable, deque[Cluster]] = defaultdict(lambda: deque(maxlen=_MAX_BLOCK_SIZE))
        self._title_blocks: defaultdict[TokenSet, deque[Cluster]] = defaultdict(
            lambda: deque(maxlen=_MAX_TITLE_BLOCK_SIZE)
        )

    def add_member(self, cluster: Cluster, features: PostingFeatures) -> None:
        """Index `cluster` under the blocking keys of `features`, which are those of one of its postings.

        If `features` is `cluster.representative`, also index it under its title and MinHash values. Each key keeps only
        its latest clusters.
        """
        keys = _build_blocking_keys(features)
        if features is cluster.representative:
            self._title_blocks[features.title_tokens].append(cluster)
            keys += features.signature.min_hashes
        for key in keys:
            if cluster not in self._blocks[key]:
                self._blocks[key].append(cluster)

    def get_clusters_by_title(self, title_tokens: TokenSet) -> Iterable[Cluster]:
        """Return the last `_MAX_TITLE_BLOCK_SIZE` indexed clusters whose representative has exactly `title_tokens`."""
        return self._title_blocks.get(title_tokens, ())

    def find_candidates(self, features: PostingFeatures) -> list[Cluster]:
        """Return the clusters that share a blocking key with `features`, then those with the most MinHash overlap.

        The latter are at most `_MAX_BLOCK_SIZE`, and each shares at least `MIN_MINHASH_OVERLAP_COUNT` hashes.
        """
        key_candidates = [cluster for key in _build_blocking_keys(features) for cluster in self._blocks.get(key, ())]
        overlap_counts = Counter(
            cluster for min_hash in features.signature.min_hashes for cluster in self._blocks.get(min_hash, ())
        )
        text_candidates = [
            cluster
            for cluster, overlap_count in overlap_counts.most_common(_MAX_BLOCK_SIZE)
            if overlap_count >= similarity.MIN_MINHASH_OVERLAP_COUNT
        ]
        return list(dict.fromkeys(key_candidates + text_candidates))


def _find_similar_clusters(features: PostingFeatures, index: _BlockingIndex) -> dict[Cluster, Comparison]:
    """Return each candidate in `index` that is, or possibly is, the same job as `features`, with its comparison."""
    comparisons = ((cluster, cluster.compare_posting(features)) for cluster in index.find_candidates(features))
    return {cluster: comparison for cluster, comparison in comparisons if comparison.result != MatchResult.DIFFERENT}


def _select_matches(comparisons: dict[Cluster, Comparison], features: PostingFeatures) -> list[Cluster]:
    """Return the clusters that are the same job as `features`: only those with its advert key, if there are any."""
    matches = [cluster for cluster, comparison in comparisons.items() if comparison.result == MatchResult.SAME]
    return [cluster for cluster in matches if features.advert_key in cluster.members_by_advert_key] or matches


def _assign_posting(posting: Posting, clusters: list[Cluster], index: _BlockingIndex) -> None:
    """Add `posting` to the first cluster that it matches, or else to a new one in `clusters`, and update `index`.

    A snippet that matches several clusters joins none of them. A new cluster is flagged as a possible duplicate of up
    to `_MAX_POSSIBLE_DUPLICATE_COUNT` similar ones.
    """
    features = PostingFeatures(posting)
    comparisons = _find_similar_clusters(features, index)
    matches = _select_matches(comparisons, features)
    is_ambiguous = len(matches) > 1 and posting.advert.is_snippet
    if matches and not is_ambiguous:
        cluster = matches[0]
        cluster.add_posting(posting, features)
        logger.debug("Merged %s with %s: %s", posting, cluster, comparisons[cluster].rule)
    else:
        cluster = Cluster(features)
        cluster.add_posting(posting, features)
        clusters.append(cluster)
        if is_ambiguous:
            logger.debug("Did not merge %s: it is a snippet that matches %d jobs", posting, len(matches))
        for similar_cluster, comparison in list(comparisons.items())[:_MAX_POSSIBLE_DUPLICATE_COUNT]:
            cluster.flag_possible_duplicate(similar_cluster, comparison.rule)
    index.add_member(cluster, features)


def _assign_application(application: TrackedApplication, index: _BlockingIndex) -> None:
    """Add `application` to each cluster that it matches, and set `resembles_application` on those and similar ones.

    An application whose advert is a snippet that matches several clusters is added to none of them.
    """
    features = PostingFeatures(application)
    comparisons = _find_similar_clusters(features, index)
    matches = _select_matches(comparisons, features)
    is_ambiguous = len(matches) > 1 and application.advert.is_snippet
    if is_ambiguous:
        logger.debug("Did not link application %s: it is a snippet that matches %d jobs", application, len(matches))
    for cluster, comparison in comparisons.items():
        cluster.resembles_application = True
        if cluster in matches and not is_ambiguous:
            cluster.applications.append(application)
            logger.debug("Linked application %s to %s: %s", application, cluster, comparison.rule)
        else:
            logger.debug("Flagged application %s as possibly for %s: %s", application, cluster, comparison.rule)
    for cluster in index.get_clusters_by_title(features.title_tokens):
        if similarity.is_reworded(features, cluster.representative):
            cluster.resembles_application = True
            logger.debug("Flagged application %s as possibly for %s: %s", application, cluster, _REWORDING_RULE)


def _flag_reworded_clusters(clusters: list[Cluster]) -> None:
    """Flag as possible duplicates the `clusters` that may be different agencies' rewordings of one vacancy.

    They must have equal titles, and be dated within `_MAX_REWORDING_INTERVAL` of each other.
    """
    title_blocks: defaultdict[TokenSet, deque[Cluster]] = defaultdict(lambda: deque(maxlen=_MAX_BLOCK_SIZE))
    for cluster in sorted(clusters, key=lambda cluster: cluster.postings[0].timestamp):
        block = title_blocks[cluster.representative.title_tokens]
        for earlier_cluster in block:
            is_recent = cluster.postings[0].timestamp - earlier_cluster.postings[0].timestamp < _MAX_REWORDING_INTERVAL
            if is_recent and similarity.is_reworded(cluster.representative, earlier_cluster.representative):
                cluster.flag_possible_duplicate(earlier_cluster, _REWORDING_RULE)
        block.append(cluster)


def _get_length_sort_key(posting: Posting) -> tuple[object, ...]:
    """Return a key that sorts postings by descending length of description, and then oldest first."""
    return -len(posting.description or ""), get_date_sort_key(posting)


def cluster_postings(postings: Iterable[Posting], applications: Iterable[TrackedApplication]) -> list[Cluster]:
    """Partition `postings` into one cluster for each job, and link each of `applications` to the clusters it matches.

    A pasted advert joins the posting that it is attached to. Clusters that may be the same job list each other in
    `possible_duplicates`. `resembles_application` is set on each cluster that an application is or may be for.
    """
    clusters: list[Cluster] = []
    index = _BlockingIndex()
    postings = sorted(postings, key=_get_length_sort_key)
    keys = {posting.key for posting in postings if not posting.record.attached_to}
    for posting in postings:
        if posting.record.attached_to not in keys:
            _assign_posting(posting, clusters, index)
    cluster_by_key = {posting.key: cluster for cluster in clusters for posting in cluster.postings}
    for posting in postings:
        if (target_key := posting.record.attached_to) and target_key in keys:
            cluster_by_key[target_key].postings.append(posting)
            cluster_by_key[target_key].postings.sort(key=_get_length_sort_key)
    for application in applications:
        _assign_application(application, index)
    _flag_reworded_clusters(clusters)
    return clusters
