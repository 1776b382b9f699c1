"""The score cache: every score that the model has given, and the API usage that counts against the daily limit.

The cache is the source of truth for scores. Job records hold copies, which only this module transfers.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from enum import Enum

import msgspec

from popit.context import RunContext
from popit.jobs.models import Posting, get_date_sort_key
from popit.ranking import prompt
from popit.ranking.profile import Profile, compute_digest
from popit.store.models import Advert, JobRecord
from popit.store.schema import (
    ApiUsage,
    CachedScore,
    ModelCapabilities,
    ProfileIds,
    ScoreCacheEntry,
    SingletonRecord,
)

_MIN_FAILED_RUN_COUNT_FOR_BACKOFF = 3  # After this many failed runs, a job is retried only once a day.


class QuotaShare(Enum):
    """A class of requests, whose value is the fraction of `scoring.daily_limit` that it may use."""

    RESCORING = 1 / 2  # Jobs that have a score for an earlier profile.
    UNTRUSTED = 1 / 5  # Jobs from untrusted senders.


def build_cache_key(advert: Advert) -> str:
    """Return the digest of the user prompt for `advert`, so that adverts with the same prompt share their scores."""
    return compute_digest(prompt.build_user_prompt(advert))


class ScoreCache:
    """The cached scores, profile ids and API usage in the state store. Changes stay in memory until `save()`."""

    def __init__(self, run: RunContext) -> None:
        """Load the API usage and profile ids from the state store of `run`. `entries` is empty until `load_entries`."""
        self._run, self._state = run, run.stores.state
        self.entries: dict[str, ScoreCacheEntry] = {}  # Only those that have been loaded or created.
        self.usage = self._state.load(ApiUsage)
        self.profile_ids = self._state.load(ProfileIds)
        self._changed_singletons: dict[str, SingletonRecord] = {}
        self._changed_entries: dict[str, ScoreCacheEntry] = {}

    def load_entries(self, keys: Iterable[str]) -> None:
        """Add the stored entry of each of `keys` to `entries`, unless it is already there."""
        self.entries |= self._state.load_named(ScoreCacheEntry, set(keys) - self.entries.keys())

    def edit_entry(self, key: str, date: datetime) -> ScoreCacheEntry:
        """Return the entry for `key`, created if necessary, dated no earlier than `date` and marked for saving.

        `key` must have been passed to `load_entries`, or its stored entry will be overwritten.
        """
        entry = self.entries.setdefault(key, ScoreCacheEntry(date))
        entry.date = max(entry.date, date)
        self._changed_entries[key] = entry
        return entry

    def get_profile_id(self, profile: Profile) -> str:
        """Return the id under which scores for `profile` are cached, without registering it.

        It is the id that is registered for the digest of the CV's text or of its file, or else the text's digest. It
        doesn't depend on the prompt's instructions.
        """
        id_by_digest = self.profile_ids.by_digest
        return next((id_by_digest[digest] for digest in profile.digests if digest in id_by_digest), profile.digests[0])

    def register_profile(self, profile: Profile, profile_id: str) -> None:
        """Make `get_profile_id` return `profile_id` for any profile that shares a digest with `profile`.

        One digest covers the CV's text, and the other its file. Nothing changes if both are already registered.
        """
        id_by_digest = self.profile_ids.by_digest
        if any(digest not in id_by_digest for digest in profile.digests):
            id_by_digest |= dict.fromkeys(profile.digests, profile_id)
            self._changed_singletons[ProfileIds.key] = self.profile_ids

    def is_reasoning_model(self, model: str) -> bool:
        """Return True if `model` has been saved as a reasoning model."""
        return model in self._state.load(ModelCapabilities).reasoning_models

    def record_capabilities(self, model: str, *, is_reasoning_model: bool) -> None:
        """Record `model` as a reasoning model if `is_reasoning_model` is True."""
        if is_reasoning_model:
            reasoning_models = self._state.load(ModelCapabilities).reasoning_models | {model}
            self._changed_singletons[ModelCapabilities.key] = ModelCapabilities(reasoning_models)

    def is_in_backoff(self, key: str) -> bool:
        """Return True if the loaded entry for `key` has failed in 3 or more runs, the last of them today."""
        entry = self.entries.get(key)
        return (
            entry is not None
            and entry.failed_run_count >= _MIN_FAILED_RUN_COUNT_FOR_BACKOFF
            and entry.last_failure_day == self._run.today
        )

    @property
    def today_request_count(self) -> int:
        """The number of requests that count against the limit on the run's date, in the user's time zone."""
        return self.usage.requests_by_day.get(self._run.today, 0)

    @property
    def has_recent_usage(self) -> bool:
        """True if any hour in the retained usage history used tokens."""
        return any(usage.token_count for usage in self.usage.by_hour.values())

    def _get_requests_by_day(self, share: QuotaShare) -> dict[str, int]:
        """Return the request counts of `share` by ISO date. The dict is part of `usage`, not a copy."""
        if share == QuotaShare.RESCORING:
            return self.usage.rescoring_requests_by_day
        return self.usage.untrusted_requests_by_day

    def has_quota(self, shares: Collection[QuotaShare] = ()) -> bool:
        """Return True if `scoring.daily_limit`, and each of `shares` of it, allows another request today."""
        daily_limit, today = self._run.settings.scoring.daily_limit, self._run.today
        return self.today_request_count < daily_limit and all(
            self._get_requests_by_day(share).get(today, 0) < daily_limit * share.value for share in shares
        )

    def record_request(self, shares: Collection[QuotaShare] = (), increment: int = 1) -> None:
        """Add `increment` to the request counts of today, of this hour, and of each of the quota shares `shares`.

        The counts change only in memory, so the caller must call `save()` before it sends the request. An `increment`
        of -1 refunds a request.
        """
        for requests_by_day in (self.usage.requests_by_day, *map(self._get_requests_by_day, shares)):
            requests_by_day[self._run.today] = requests_by_day.get(self._run.today, 0) + increment
        self.usage.get_or_add_hour(self._run.now).request_count += increment
        self._changed_singletons[ApiUsage.key] = self.usage

    def record_tokens(self, token_count: int) -> None:
        """Add `token_count` to the usage of the hour that contains `run.now`."""
        self.usage.get_or_add_hour(self._run.now).token_count += token_count
        self._changed_singletons[ApiUsage.key] = self.usage

    def save(self) -> None:
        """Write every change to the state store."""
        self._state.save(*self._changed_singletons.values(), named=self._changed_entries)
        self._changed_singletons, self._changed_entries = {}, {}


def restore_from_records(cache: ScoreCache, postings: Iterable[Posting]) -> None:
    """Add to `cache`, without saving it, the scores that only the records of `postings` have.

    A record without a profile id, a model or a decodable answer is skipped.
    """
    keyed_postings = [(build_cache_key(posting.advert), posting) for posting in postings if posting.record.profile_id]
    cache.load_entries(key for key, _ in keyed_postings)
    for key, posting in keyed_postings:
        profile_id, model, answer = posting.record.profile_id, posting.record.scored_by, posting.answer
        if profile_id and model and answer:
            cache.edit_entry(key, posting.timestamp).by_profile.setdefault(profile_id, CachedScore(answer, model))


def find_last_profile_id(cache: ScoreCache, model: str, postings: Iterable[Posting]) -> str | None:
    """Return the profile id of the newest of `postings` with a score from `model` that is not outdated, or None.

    If no posting has a profile id, return the id that a migration of the state store reserved for `model`, if any.
    """
    scored_postings = [posting for posting in postings if posting.record.profile_id]
    if not scored_postings:
        return cache.profile_ids.initial_id_by_model.get(model)
    current_postings = [
        posting for posting in scored_postings if not posting.record.outdated and posting.record.scored_by == model
    ]
    return max(current_postings, key=get_date_sort_key).record.profile_id if current_postings else None


def _copy_score(entry: ScoreCacheEntry, record: JobRecord, profile_id: str | None) -> None:
    """Copy to `record` the score in `entry` for `profile_id` or, if there is none, the latest score.

    This sets the record's score, reason, answer, model and profile id, but not `outdated`. `entry` must have a score.
    """
    record.profile_id = profile_id if profile_id in entry.by_profile else list(entry.by_profile)[-1]
    cached = entry.by_profile[record.profile_id]
    record.scored_job = msgspec.json.encode(cached.answer).decode()
    record.score, record.score_reason, record.scored_by = cached.answer.score, cached.answer.reason, cached.model


def copy_to_records(run: RunContext, entries: dict[Posting, ScoreCacheEntry | None], profile_id: str | None) -> None:
    """Copy each posting's score for `profile_id`, or else its latest, from `entries` to its record in the jobs store.

    A posting without a cached score keeps its own. Unless `profile_id` is None, `outdated` is set to whether the
    record's score is for another profile.
    """
    with run.stores.jobs.edit({posting.key: posting.record for posting in entries}):
        for posting, entry in entries.items():
            if entry and entry.by_profile:
                _copy_score(entry, posting.record, profile_id)
            if profile_id:
                posting.record.outdated = posting.record.profile_id not in (None, profile_id)
