"""Selection and ordering of the unexpired jobs that need a score for the current profile, one posting for each."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from popit.context import RunContext
from popit.jobs import rank
from popit.jobs.catalog import JobCatalog
from popit.jobs.models import Posting, get_date_sort_key
from popit.ranking import score_cache
from popit.ranking.profile import Profile
from popit.ranking.score_cache import QuotaShare, ScoreCache
from popit.store.models import Advert, ModelAnswer, RetentionClass
from popit.store.schema import CachedScore, ScoreCacheEntry

logger = logging.getLogger(__name__)

# The fraction of `scoring.daily_limit` after which one mail's remaining jobs go behind those of other mails.
_MAIL_QUOTA_FRACTION = 1 / 5
_MAX_BATCH_SIZE = 12


@dataclass
class ScoringTask:
    """An advert that needs a score from the model."""

    cache_key: str
    advert: Advert
    date: datetime
    is_rescoring: bool  # It has a score for an earlier profile.
    is_untrusted: bool
    is_over_mail_quota: bool  # The jobs before it from the same mail fill `_MAIL_QUOTA_FRACTION`.
    has_failed: bool  # In an earlier run, other than during an outage.

    @property
    def quota_shares(self) -> tuple[QuotaShare, ...]:
        """The limited shares of the daily limit that its request counts against: RESCORING, UNTRUSTED, both or none."""
        return (QuotaShare.RESCORING,) * self.is_rescoring + (QuotaShare.UNTRUSTED,) * self.is_untrusted


def group_into_batches(tasks: list[ScoringTask]) -> list[list[ScoringTask]]:
    """Group `tasks` into one list of at most `_MAX_BATCH_SIZE` for each request, in the order of their first tasks.

    Only snippets that have not failed share a request, and only if their quota shares are equal, so an untrusted
    sender's advert is never sent with a board's.
    """
    batches: list[list[ScoringTask]] = []
    open_batches: dict[tuple[QuotaShare, ...], list[ScoringTask]] = {}
    for task in tasks:
        is_batchable = task.advert.is_snippet and not task.has_failed
        if is_batchable and 0 < len(open_batches.get(task.quota_shares, ())) < _MAX_BATCH_SIZE:
            open_batches[task.quota_shares].append(task)
            continue
        batches.append([task])
        if is_batchable:
            open_batches[task.quota_shares] = batches[-1]
    return batches


class ScoringQueue:
    """The scoring tasks of a catalog. Only `update_cache` and `propagate_scores` change the score cache."""

    def __init__(self, run: RunContext, cache: ScoreCache, job_catalog: JobCatalog, profile: Profile | None) -> None:
        """Queue the unexpired jobs in `job_catalog` that have no score for `profile`, in their records or in `cache`.

        Only postings with `may_send_to_model` are queued. The stored entries of the unscored postings are loaded into
        `cache`. If `profile` is None, any score in a record counts as current.
        """
        self.cache, self._profile = cache, profile
        cutoff = run.get_cutoff(RetentionClass.JOB)
        self._postings_by_job = [
            [posting for posting in job.postings if posting.timestamp >= cutoff] for job in job_catalog.jobs
        ]
        self.unexpired_postings = sorted(job_catalog.select_postings_since(cutoff), key=get_date_sort_key, reverse=True)
        self.profile_id = self._resolve_profile_id(profile) if profile else None
        # Only the postings whose records lack a current score have a key.
        self._cache_keys = {
            posting: score_cache.build_cache_key(posting.advert)
            for posting in self.unexpired_postings
            if self._is_score_missing_or_stale(posting)
        }
        cache.load_entries(self._cache_keys.values())
        self._tasks = self._build_tasks(run.settings.scoring.daily_limit * _MAIL_QUOTA_FRACTION)

    def _resolve_profile_id(self, profile: Profile) -> str:
        """Return the id under which the scores for `profile` are cached, without registering it.

        If the cache has no registered profile, return the id that the last run with this model used, if there is one,
        so that the existing scores stay current.
        """
        if self.cache.profile_ids.by_digest:
            return self.cache.get_profile_id(profile)
        last_profile_id = score_cache.find_last_profile_id(self.cache, profile.model, self.unexpired_postings)
        return last_profile_id or self.cache.get_profile_id(profile)

    def _is_score_missing_or_stale(self, posting: Posting) -> bool:
        """Return True if the record of `posting` has no score, or one for a different profile.

        A score that another program wrote has no profile id, and counts as current.
        """
        if posting.record.score is None:
            return True
        return self.profile_id is not None and posting.record.profile_id not in (None, self.profile_id)

    def _get_score(self, posting: Posting, inherited_scores: Mapping[str, CachedScore]) -> CachedScore | None:
        """Return the current score of `posting`, from its record, `inherited_scores` or the cache, or else None.

        `inherited_scores` has, by cache key, the scores that postings take from other postings of the same job.
        """
        if key := self._cache_keys.get(posting):
            entry = self.cache.entries.get(key)
            return inherited_scores.get(key) or (entry.by_profile.get(self.profile_id or "") if entry else None)
        score = posting.record.score
        assert score is not None
        answer = posting.answer or ModelAnswer(reason=posting.reason or "", score=max(0, min(rank.MAX_SCORE, score)))
        return CachedScore(answer, posting.scored_by or "")

    def _select_unscored(self, postings: list[Posting], inherited_scores: Mapping[str, CachedScore]) -> list[Posting]:
        """Return those of `postings` that are not excluded and have no current score.

        A score in `inherited_scores`, which is by cache key, counts as one.
        """
        return [
            posting
            for posting in postings
            if posting in self._cache_keys
            and not posting.exclusion_rule
            and not self._get_score(posting, inherited_scores)
        ]

    def _find_inherited_scores(self) -> dict[Posting, CachedScore]:
        """Return the current scores that unscored postings can take from other postings of the same job, by posting.

        A full advert never inherits the score of a snippet, and an excluded posting inherits none. The result is empty
        if there is no profile.
        """
        if not self.profile_id:
            return {}
        score_by_posting: dict[Posting, CachedScore] = {}
        score_by_key: dict[str, CachedScore] = {}
        for postings in self._postings_by_job:
            if len(postings) <= 1:
                continue
            for posting in self._select_unscored(postings, score_by_key):
                sources = (source for source in postings if posting.advert.is_snippet or not source.advert.is_snippet)
                scores = (self._get_score(source, score_by_key) for source in sources)
                if score := next(filter(None, scores), None):
                    score_by_posting[posting] = score_by_key[self._cache_keys[posting]] = score
        return score_by_posting

    def _log_skipped_job(self, postings: list[Posting], unscored_postings: list[Posting]) -> None:
        """Log why the job with `postings` has no task. `unscored_postings` are those that lack a score."""
        if not postings or not logger.isEnabledFor(logging.DEBUG):
            return
        candidates = [posting for posting in postings if posting in self._cache_keys]
        if not candidates:
            reason = "its record has a current score"
        elif postings[0].is_ruled_out:
            reason = "it breaks a requirement, or its company is dismissed"
        elif unscored_postings:
            reason = "its mail may not be sent to the model"
        elif rule := candidates[0].exclusion_rule:
            reason = f"it matches {rule!r} in `scoring.exclude`"
        else:
            reason = "the cache or another posting of the job has its score"
        logger.debug("Not queued: %.80r, because %s", postings[0].advert.job_title, reason)

    def _select_postings_to_score(self) -> list[tuple[Posting, bool]]:
        """Return (the posting to score, whether the job counts as trusted) for each job that needs a request.

        A job needs one if a posting with `may_send_to_model` has no current score and can inherit none. The longest
        such posting is chosen, and the job is trusted if any of them is. The pairs are in descending order of
        similarity to the CV, adjusted by feedback, and then of date.
        """
        inherited_scores = {
            self._cache_keys[posting]: score for posting, score in self._find_inherited_scores().items()
        }
        selected = []
        for postings in self._postings_by_job:
            unscored_postings = self._select_unscored(postings, inherited_scores)
            if sendable_postings := [posting for posting in unscored_postings if posting.may_send_to_model]:
                selected.append((sendable_postings[0], any(posting.is_trusted for posting in sendable_postings)))
            else:
                self._log_skipped_job(postings, unscored_postings)
        return sorted(
            selected,
            key=lambda pair: (rank.compute_adjusted_similarity(pair[0].record), get_date_sort_key(pair[0])),
            reverse=True,
        )

    def _build_tasks(self, mail_quota: float) -> list[ScoringTask]:
        """Return a task for each distinct advert to score, in the order of `_select_postings_to_score`.

        A task has `is_over_mail_quota` if its mail already has `mail_quota` postings that are either earlier tasks or
        have a current score in their records.
        """
        job_count_by_mail = Counter(
            posting.record.mail_id for posting in self.unexpired_postings if posting not in self._cache_keys
        )
        task_by_key: dict[str, ScoringTask] = {}
        for posting, is_trusted in self._select_postings_to_score():
            key, mail_id = self._cache_keys[posting], posting.record.mail_id
            if key in task_by_key:
                logger.debug("Not queued: %.80r, because a queued job has the same prompt", posting.advert.job_title)
                continue
            entry = self.cache.entries.get(key)
            task = task_by_key[key] = ScoringTask(
                key,
                posting.advert,
                posting.timestamp,
                is_rescoring=posting.record.score is not None or bool(entry and entry.by_profile),
                is_untrusted=not is_trusted,
                is_over_mail_quota=bool(mail_id and job_count_by_mail[mail_id] >= mail_quota),
                has_failed=bool(entry and entry.failed_run_count and not entry.failed_in_outage),
            )
            job_count_by_mail[mail_id] += 1
            logger.debug(
                "Queued: %.80r, because %s (is_untrusted=%s, is_over_mail_quota=%s)",
                posting.advert.job_title,
                "its score is for an earlier profile" if task.is_rescoring else "it has no score",
                task.is_untrusted,
                task.is_over_mail_quota,
            )
        return list(task_by_key.values())

    def update_cache(self) -> None:
        """Register the profile in the score cache, and call `propagate_scores`. The cache is not saved.

        The entry of a reposted advert also takes the date of its newest posting, which postpones its pruning.
        """
        if self._profile and self.profile_id:
            self.cache.register_profile(self._profile, self.profile_id)
        for posting, key in self._cache_keys.items():
            if key in self.cache.entries and posting.timestamp > self.cache.entries[key].date:
                self.cache.edit_entry(key, posting.timestamp)  # The later date postpones the entry's pruning.
        self.propagate_scores()

    def propagate_scores(self) -> None:
        """Cache, for each unscored posting, any score that it can inherit from another posting of its job."""
        if not self.profile_id:
            return
        for posting, score in self._find_inherited_scores().items():
            self.cache.edit_entry(self._cache_keys[posting], posting.timestamp).by_profile[self.profile_id] = score

    @property
    def pending_tasks(self) -> list[ScoringTask]:
        """The tasks that still have no score in the cache, in the order in which to request them.

        Jobs that were never scored precede those to be scored again. Ties go to tasks without `is_over_mail_quota`,
        then to those with the fewest failed runs, and then to those that are most similar to the CV.
        """
        entries = self.cache.entries
        failed_run_counts = {key: entry.failed_run_count for key, entry in entries.items()}
        scored_keys = {key for key, entry in entries.items() if self.profile_id in entry.by_profile}
        return sorted(
            (task for task in self._tasks if task.cache_key not in scored_keys),
            key=lambda task: (task.is_rescoring, task.is_over_mail_quota, failed_run_counts.get(task.cache_key, 0)),
        )

    @property
    def entry_by_posting(self) -> dict[Posting, ScoreCacheEntry | None]:
        """The cache entry of each unexpired posting. It is None if there is none, or the record's score is current."""
        return {
            posting: self.cache.entries.get(self._cache_keys.get(posting, "")) for posting in self.unexpired_postings
        }
