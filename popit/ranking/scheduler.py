"""Concurrent scoring requests, with retries, within the daily limit and the server's rate limits."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import dataclass

from popit.context import RunContext
from popit.errors import RETRY_REMEDY, PopitError
from popit.ranking import llm_client, prompt
from popit.ranking.llm_client import LlmClient, LlmResponse, Outcome
from popit.ranking.profile import Profile
from popit.ranking.rate_limiter import TRANSIENT_OUTCOMES, RateLimiter
from popit.ranking.score_cache import ScoreCache
from popit.ranking.scoring_queue import ScoringTask, group_into_batches
from popit.store.models import ModelAnswer
from popit.store.schema import CachedScore
from popit.system import cli

logger = logging.getLogger(__name__)

_MAX_SERVER_ERROR_COUNT = 3  # For one batch in one run.
_UNUSABLE_OUTCOMES = (Outcome.UNUSABLE, Outcome.REASONING_TRUNCATED, Outcome.MAX_TOKENS_UNSUPPORTED)
# One job may cause these, so the jobs of a batch are retried individually.
_BATCH_SPLITTING_OUTCOMES = (*_UNUSABLE_OUTCOMES, Outcome.FORBIDDEN, Outcome.TIMEOUT)
# These increment a job's `failed_run_count`.
_JOB_FAILURE_OUTCOMES = (*_BATCH_SPLITTING_OUTCOMES, Outcome.SERVER_ERROR)


@dataclass
class _Batch:
    """The tasks that share one request. They all count against the same quotas."""

    tasks: list[ScoringTask]
    request: prompt.ScoreRequest
    server_error_count: int = 0
    send_time: float = 0

    def __str__(self) -> str:
        """Return the first task's job title and the number of tasks, for the log."""
        return f"{self.tasks[0].advert.job_title!r:.80} (batch of {len(self.tasks)})"


class _RequestScheduler:
    """Sends the requests for a list of tasks, and records the answers and failures in the score cache."""

    def __init__(
        self,
        run: RunContext,
        cache: ScoreCache,
        profile: Profile,
        tasks: list[ScoringTask],
        deferred_tasks: list[ScoringTask],
    ) -> None:
        """Queue `tasks` in batches, and start a progress bar. `deferred_tasks` are queued after the first success."""
        self._run, self._cache, self._profile = run, cache, profile
        self._profile_id = cache.get_profile_id(profile)
        self._queue = deque(map(self._build_batch, group_into_batches(tasks)))
        self._deferred_tasks = deferred_tasks
        self._limiter = RateLimiter(run.settings.scoring.concurrency)
        self._in_flight: dict[asyncio.Task[LlmResponse], _Batch] = {}
        self._failure_by_key: dict[str, tuple[ScoringTask, LlmResponse]] = {}
        self._has_succeeded = False
        self._progress = iter(cli.show_progress(range(len(tasks) + 1), "Scoring"))

    def _build_batch(self, tasks: list[ScoringTask]) -> _Batch:
        """Return a batch of `tasks`, with the one request that scores all of their adverts for the profile."""
        return _Batch(tasks, prompt.build_request(self._profile, [task.advert for task in tasks]))

    def _compute_delay(self, client: LlmClient) -> float:
        """Return the seconds until `client` may send the next queued batch, or 0 if there is none."""
        return self._limiter.compute_delay(client.estimate_token_count(self._queue[0].request)) if self._queue else 0

    def _stop_if_delay_too_long(self, client: LlmClient) -> None:
        """Stop the rate limiter if it would delay the next queued batch beyond its maximum."""
        if self._queue:
            self._limiter.stop_if_delay_too_long(client.estimate_token_count(self._queue[0].request))

    def _send_ready_batches(self, client: LlmClient) -> None:
        """Send as many queued batches as the rate limiter allows, and drop those whose daily quota is exhausted.

        The requests are counted against the daily limit, and the score cache is saved, before they are sent.
        """
        batches: list[_Batch] = []
        while self._queue and len(self._in_flight) + len(batches) < self._limiter.concurrency_window:
            quota_shares = self._queue[0].tasks[0].quota_shares
            if not self._cache.has_quota(quota_shares):
                if self._in_flight or batches:  # One of those may get HTTP 429, which returns its quota.
                    break
                dropped_batch = self._queue.popleft()
                logger.debug("Not requesting %s: its daily quota is exhausted", dropped_batch)
                continue
            self._stop_if_delay_too_long(client)
            if self._compute_delay(client) or self._limiter.is_stopped:
                break
            batch = self._queue.popleft()
            batches.append(batch)
            self._cache.record_request(quota_shares)
            self._limiter.record_request(client.estimate_token_count(batch.request))
            batch.send_time = time.monotonic()
        self._cache.save()  # Stores the latest answers, and counts the requests before they are sent.
        self._in_flight |= {asyncio.create_task(client.send_request(batch.request)): batch for batch in batches}

    async def _receive_responses(self, client: LlmClient) -> None:
        """Wait until a response arrives or the next batch's delay ends, and handle each completed request."""
        self._stop_if_delay_too_long(client)
        delay = self._compute_delay(client)
        if delay and not self._limiter.is_stopped:
            logger.debug("Delaying the next request by %.2f s, with %d in flight", delay, len(self._in_flight))
        completed, _ = await asyncio.wait(self._in_flight, timeout=delay or None, return_when="FIRST_COMPLETED")
        for future in completed:
            self._handle_response(client, self._in_flight.pop(future), future.result())

    def _handle_response(self, client: LlmClient, batch: _Batch, response: LlmResponse) -> None:
        """Record the token usage and rate limits in the `response` to `batch`, then cache its answers or its failure.

        Any retry is queued. If `response` shows that the model needs another output token limit or parameter, `client`
        is reconfigured and `batch` is requeued, with no failure recorded.
        """
        logger.debug("Request for %s: %s, %d tokens", batch, response.outcome.name, response.token_count)
        self._cache.record_tokens(response.token_count)
        self._limiter.update_from_headers(response.headers, batch.send_time)
        if any(response.answers):
            self._handle_success(batch, response)
        elif client.adapt_to_response(response):
            logger.debug("Retrying %s with a different output token limit or parameter", batch)
            self._cache.record_capabilities(self._profile.model, is_reasoning_model=client.is_reasoning_model)
            self._queue.appendleft(batch)
        elif response.error:
            self._handle_failure(batch, response)
        else:
            self._handle_failure(batch, llm_client.build_unusable_response("no job was scored"))

    def _requeue_individually(self, tasks: list[ScoringTask]) -> None:
        """Put each of `tasks` at the front of the queue, in a batch of its own."""
        if tasks:
            logger.debug("Retrying %d jobs of the batch individually", len(tasks))
        self._queue.extendleft(self._build_batch([task]) for task in reversed(tasks))

    def _record_answer(self, task: ScoringTask, answer: ModelAnswer) -> None:
        """Cache `answer` as the score of `task`, clear its failures, and increment the report's "scored" count."""
        entry = self._cache.edit_entry(task.cache_key, task.date)
        entry.by_profile[self._profile_id] = CachedScore(answer, self._profile.model)
        entry.failed_run_count, entry.last_failure_day, entry.failed_in_outage = 0, "", False
        self._failure_by_key.pop(task.cache_key, None)
        self._run.report.counts["scored"] += 1
        next(self._progress, None)

    def _handle_success(self, batch: _Batch, response: LlmResponse) -> None:
        """Cache the answers in `response` to `batch`, and record the success in the rate limiter.

        Each unanswered task is retried in a batch of its own. Any deferred tasks join the end of the queue.
        """
        unanswered_tasks = []
        for task, answer in zip(batch.tasks, response.answers, strict=True):
            if answer:
                self._record_answer(task, answer)
            else:
                unanswered_tasks.append(task)
        self._requeue_individually(unanswered_tasks)
        self._limiter.record_success()
        self._has_succeeded = True
        self._queue.extend(map(self._build_batch, group_into_batches(self._deferred_tasks)))
        self._deferred_tasks = []

    def _handle_failure(self, batch: _Batch, response: LlmResponse) -> None:
        """Record the failed `response` for each task of `batch` and in the rate limiter, and queue any retry.

        After HTTP 429 or an unreachable server, the batch returns to the front of the queue, and HTTP 429 also refunds
        its daily quota. After a server error it goes to the back, for up to `_MAX_SERVER_ERROR_COUNT` attempts. After a
        timeout, FORBIDDEN or an unusable answer, a batch of several tasks is split into single tasks, and a single task
        is not retried. Nothing else is retried. The rate limiter may back off, or stop all requests.
        """
        self._failure_by_key |= {task.cache_key: (task, response) for task in batch.tasks}
        self._limiter.record_failure(response, batch.send_time)
        if response.outcome == Outcome.RATE_LIMITED:
            self._cache.record_request(batch.tasks[0].quota_shares, -1)  # The provider doesn't bill it.
        if len(batch.tasks) > 1 and response.outcome in _BATCH_SPLITTING_OUTCOMES:
            self._requeue_individually(batch.tasks)
        elif response.outcome == Outcome.SERVER_ERROR:
            batch.server_error_count += 1
            if batch.server_error_count < _MAX_SERVER_ERROR_COUNT:
                self._queue.append(batch)
        elif response.outcome in TRANSIENT_OUTCOMES:
            self._queue.appendleft(batch)

    async def process_queue(self, api_key: str) -> None:
        """Send requests with `api_key` until the queue is empty or the rate limiter stops."""
        is_reasoning_model = self._cache.is_reasoning_model(self._profile.model)
        async with LlmClient(self._run.settings.scoring, api_key, is_reasoning_model=is_reasoning_model) as client:
            try:
                while True:
                    self._send_ready_batches(client)
                    if self._in_flight:
                        await self._receive_responses(client)
                    elif self._queue and not self._limiter.is_stopped:
                        delay = self._compute_delay(client)
                        logger.debug("Delaying the next request by %.2f s", delay)
                        await asyncio.sleep(delay)
                    else:
                        return
            finally:
                for future in self._in_flight:
                    future.cancel()
                await asyncio.gather(*self._in_flight, return_exceptions=True)

    def save_job_failures(self) -> None:
        """Record today's failure in the cache entry of each job that may have caused its own failure; save the cache.

        This increments `failed_run_count`. It sets `failed_in_outage` if no request of this run succeeded, unless the
        job's failure was an unusable answer.
        """
        for task, response in self._failure_by_key.values():
            if response.outcome in _JOB_FAILURE_OUTCOMES:
                entry = self._cache.edit_entry(task.cache_key, task.date)
                entry.failed_run_count += 1
                entry.last_failure_day = self._run.today
                entry.failed_in_outage = response.outcome not in _UNUSABLE_OUTCOMES and not self._has_succeeded
        self._cache.save()

    def collect_errors(self) -> list[PopitError]:
        """Return one error for each cause of the unscored jobs' last failures.

        If there is none but batches remain in the queue, return a rate limit error.
        """
        error_by_cause = {}
        for _, response in self._failure_by_key.values():
            if error := response.error:
                if response.outcome == Outcome.FORBIDDEN and self._has_succeeded:  # So the key is not the cause.
                    error = llm_client.build_refused_advert_error(error.detail)
                error_by_cause[error.cause] = error
        if self._queue and not error_by_cause:
            return [PopitError("The model's rate limit is exhausted", RETRY_REMEDY)]
        return list(error_by_cause.values())


def request_scores(
    run: RunContext,
    cache: ScoreCache,
    profile: Profile,
    api_key: str,
    tasks: list[ScoringTask],
    deferred_tasks: list[ScoringTask],
) -> list[PopitError]:
    """Request a score for each of `tasks`, in order, save the results in `cache`, and return the distinct errors.

    `deferred_tasks` failed during an outage, and are sent only after another request succeeds. The daily limit or the
    rate limiter may leave tasks unsent. Each score increments the report's "scored" count.
    """
    scheduler = _RequestScheduler(run, cache, profile, tasks, deferred_tasks)
    asyncio.run(scheduler.process_queue(api_key))
    scheduler.save_job_failures()
    return scheduler.collect_errors()
