"""Client-side rate limiting of model requests.

Token buckets mirror the server's rate-limit headers. Transient failures cause exponential backoff and reset an
additive-increase concurrency window, and repeated failures stop the requests until the next run.
"""

import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from popit.ranking.llm_client import LlmResponse, Outcome

logger = logging.getLogger(__name__)

TRANSIENT_OUTCOMES = (Outcome.RATE_LIMITED, Outcome.SERVER_ERROR, Outcome.UNREACHABLE)  # These cause a backoff.

_BACKOFF_BASE_SECONDS = 0.25
# Requests stop if a delay would exceed its limit.
_MAX_BACKOFF_SECONDS = 60.0
_MAX_BUCKET_DELAY_SECONDS = 120.0
_DEFAULT_REFILL_PERIOD_SECONDS = 60
_TOKEN_ESTIMATE_MARGIN = 1.05  # The server's token count for a request is only approximately known.
# Requests stop at this many consecutive failures, by the outcome of the last.
_MAX_CONSECUTIVE_FAILURES = {
    Outcome.FATAL: 1,
    Outcome.TIMEOUT: 2,
    Outcome.REASONING_TRUNCATED: 2,
    Outcome.UNREACHABLE: 3,
    Outcome.FORBIDDEN: 3,
    Outcome.RATE_LIMITED: 8,
}
_DEFAULT_MAX_CONSECUTIVE_FAILURES = 5

_DURATION_COMPONENT = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h)")  # Of "1m30s" or "250ms".
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def _parse_reset_seconds(headers: Mapping[str, str], resource: str) -> float:
    """Return the seconds until the limit on `resource` ("requests" or "tokens") resets, or 0 if `headers` omit it."""
    components = _DURATION_COMPONENT.findall(headers.get(f"x-ratelimit-reset-{resource}", ""))
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in components)


def _parse_retry_delay(headers: Mapping[str, str]) -> float | None:
    """Return the seconds before a retry, from Retry-After or an exhausted request limit in `headers`, or else None."""
    for header_name, unit in (("retry-after-ms", "ms"), ("retry-after", "s")):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[header_name]) * _SECONDS_PER_UNIT[unit])
    # With a limit header, the token bucket provides the delay.
    is_exhausted = headers.get("x-ratelimit-remaining-requests") == "0" and "x-ratelimit-limit-requests" not in headers
    return _parse_reset_seconds(headers, "requests") if is_exhausted else None


class TokenBucket:
    """Mirrors the server's limit on one resource, "requests" or "tokens". It is unlimited until headers set it."""

    def __init__(self, resource: str) -> None:
        """Create a bucket for `resource`, "requests" or "tokens", that is unlimited until headers set its capacity."""
        self._resource = resource
        self._capacity = 0.0
        self._refill_per_second = 0.0
        self._level = 0.0  # As of `_refill_time`.
        self._refill_time = 0.0

    def _compute_level(self, now: float) -> float:
        """Return the amount in the bucket at the monotonic time `now`."""
        return min(self._capacity, self._level + (now - self._refill_time) * self._refill_per_second)

    def _refill_to_now(self) -> None:
        """Add the tokens that have accrued since the last refill."""
        now = time.monotonic()
        self._level, self._refill_time = self._compute_level(now), now

    def compute_delay(self, amount: float) -> float:
        """Return the seconds until the bucket holds `amount` or is full, or 0 if no headers have set its capacity."""
        if not self._capacity:
            return 0.0
        deficit = min(amount, self._capacity) - self._compute_level(time.monotonic())
        return max(0.0, deficit / self._refill_per_second)

    def consume_amount(self, amount: float) -> None:
        """Remove `amount` from the bucket, whose level may become negative."""
        self._refill_to_now()
        self._level -= amount

    def update_from_headers(self, headers: Mapping[str, str], send_time: float) -> None:
        """Set the capacity, refill rate and level from the response `headers` of a request sent at `send_time`.

        The server's level omits requests that were sent since then, so it can only lower a known level. Missing or
        invalid headers change nothing.
        """
        with suppress(KeyError, ValueError):
            capacity = float(headers[f"x-ratelimit-limit-{self._resource}"])
            remaining = float(headers[f"x-ratelimit-remaining-{self._resource}"])
            reset_seconds = _parse_reset_seconds(headers, self._resource)
            if capacity <= 0:
                return
            self._refill_to_now()
            if reset_seconds >= 1 and remaining < capacity:
                self._refill_per_second = (capacity - remaining) / reset_seconds
            else:
                self._refill_per_second = capacity / _DEFAULT_REFILL_PERIOD_SECONDS
            server_level = remaining + (time.monotonic() - send_time) * self._refill_per_second
            self._level = min(self._level, server_level) if self._capacity else remaining
            self._capacity = capacity


class RateLimiter:
    """Decides how many requests may be in flight, when the next may be sent, and when to stop."""

    def __init__(self, max_concurrency: int) -> None:
        # The first request is sent alone, to test the key and to fill the provider's prompt cache.
        self.concurrency_window = 1
        self.is_stopped = False
        self._max_concurrency = max_concurrency
        self._was_rate_limited = False
        self._consecutive_failure_count = 0
        self._last_failure_time = 0.0
        self._backoff_end_time = 0.0
        self._request_bucket, self._token_bucket = TokenBucket("requests"), TokenBucket("tokens")

    def _compute_bucket_delay(self, token_count: int) -> float:
        """Return the seconds until both buckets allow a request of `token_count` tokens."""
        return max(
            self._request_bucket.compute_delay(1),
            self._token_bucket.compute_delay(token_count * _TOKEN_ESTIMATE_MARGIN),
        )

    def compute_delay(self, token_count: int) -> float:
        """Return the seconds until the rate limits and any backoff allow a request of `token_count` tokens."""
        return max(self._compute_bucket_delay(token_count), self._backoff_end_time - time.monotonic())

    def _stop_requests(self, reason: str) -> None:
        """Set `is_stopped`, and log `reason` the first time."""
        if not self.is_stopped:
            logger.debug("Stopping requests until the next run: %s", reason)
        self.is_stopped = True

    def stop_if_delay_too_long(self, token_count: int) -> None:
        """Set `is_stopped` if the buckets would delay a request of `token_count` tokens for too long.

        The limit is `_MAX_BUCKET_DELAY_SECONDS`, and any backoff doesn't count towards it.
        """
        if (delay := self._compute_bucket_delay(token_count)) > _MAX_BUCKET_DELAY_SECONDS:
            self._stop_requests(f"the rate limit needs a delay of {delay:.0f} s")

    def record_request(self, token_count: int) -> None:
        """Take one request, and `token_count` tokens plus a safety margin, from the buckets."""
        self._request_bucket.consume_amount(1)
        self._token_bucket.consume_amount(token_count * _TOKEN_ESTIMATE_MARGIN)

    def update_from_headers(self, headers: Mapping[str, str], send_time: float) -> None:
        """Update both buckets from the response `headers` of a request sent at `send_time`."""
        for bucket in (self._request_bucket, self._token_bucket):
            bucket.update_from_headers(headers, send_time)

    def record_success(self) -> None:
        """Reset the consecutive failure count, and raise `concurrency_window` to the maximum concurrency.

        If any request has been rate limited (HTTP 429), the window instead grows by 1, up to that maximum.
        """
        if self._was_rate_limited:
            self.concurrency_window = min(self.concurrency_window + 1, self._max_concurrency)
        else:
            self.concurrency_window = self._max_concurrency
        self._consecutive_failure_count = 0

    def record_failure(self, response: LlmResponse, send_time: float) -> None:
        """Count the failed `response` to a request sent at `send_time`, unless that precedes the last counted failure.

        Counted or not, it sets `is_stopped` if it is FATAL or the consecutive failures are too many, and starts a
        backoff if it is one of `TRANSIENT_OUTCOMES`. `send_time` is from `time.monotonic()`.
        """
        if send_time > self._last_failure_time:  # Requests that were in flight together count as one failure.
            self._last_failure_time = time.monotonic()
            self._consecutive_failure_count += 1
        outcome, failure_count = response.outcome, self._consecutive_failure_count
        max_failure_count = _MAX_CONSECUTIVE_FAILURES.get(outcome, _DEFAULT_MAX_CONSECUTIVE_FAILURES)
        if outcome == Outcome.FATAL or failure_count >= max_failure_count:
            self._stop_requests(f"consecutive failure {failure_count} was {outcome.name}")
        if outcome in TRANSIENT_OUTCOMES:
            self._start_backoff(response)

    def _start_backoff(self, response: LlmResponse) -> None:
        """Set the concurrency window to 1, and delay requests as `response` asks or else by exponential backoff.

        Set `is_stopped` if the delay exceeds `_MAX_BACKOFF_SECONDS`.
        """
        delay, source = _parse_retry_delay(response.headers), "response headers"
        if delay is None:
            delay, source = _BACKOFF_BASE_SECONDS * 2**self._consecutive_failure_count, "exponential backoff"
        logger.debug("Retry delay after %s is %.2f s, from %s", response.outcome.name, delay, source)
        if delay > _MAX_BACKOFF_SECONDS:
            self._stop_requests(f"the retry delay exceeds {_MAX_BACKOFF_SECONDS:.0f} s")
        self._backoff_end_time = max(self._backoff_end_time, time.monotonic() + delay)
        self._was_rate_limited |= response.outcome == Outcome.RATE_LIMITED
        self.concurrency_window = 1
