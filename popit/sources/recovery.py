"""Recovery from a failed request for several mails, by reconnecting and bisecting until each faulty mail is alone."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from popit.sources.client import CommandRejectedError, ConnectionLostError, ErrorResponse

logger = logging.getLogger(__name__)

# The limits of one session. The next run resumes the sync.
_MAX_RECONNECT_COUNT = 150
_MAX_TIMEOUT_COUNT = 12
# After this many failed requests in a row, the rest of a batch is left for the next run.
_MAX_CONSECUTIVE_FAILURE_COUNT = 20


class Recovery:
    """Retries the requests of one session. `reconnect` replaces its connection with an authenticated one."""

    def __init__(self, reconnect: Callable[[], None]) -> None:
        self._reconnect = reconnect
        self._reconnect_count = self._timeout_count = 0

    def restore_connection(self, error: ConnectionLostError) -> None:
        """Reconnect after `error`, or raise it if the session has now had over 150 lost connections or 12 timeouts."""
        self._reconnect_count += 1
        self._timeout_count += error.is_timeout
        if self._reconnect_count > _MAX_RECONNECT_COUNT or self._timeout_count > _MAX_TIMEOUT_COUNT:
            raise error
        logger.debug("Reconnecting after %r", error.detail)
        self._reconnect()

    def fetch_each[Item, Result](
        self, items: Sequence[Item], fetch_batch: Callable[[Sequence[Item]], Iterator[tuple[Item, Result]]]
    ) -> Iterator[tuple[Item, Result | ErrorResponse]]:
        """Yield the (item, result) pairs of `fetch_batch` for `items`, retrying a failed batch in smaller ones.

        A batch fails by raising CommandRejectedError or ConnectionLostError. Its first unanswered item is then retried
        alone, and is yielded with an ErrorResponse if that fails too. Items that `fetch_batch` skips are omitted, and
        so are all that remain after 20 consecutive failures. A lost connection goes to `restore_connection`, which may
        raise.
        """
        requests = deque([(items, False)])  # Each batch, and whether it is the retry of a single item.
        failure_count = 0
        while requests and failure_count < _MAX_CONSECUTIVE_FAILURE_COUNT:
            batch, is_retry = requests.popleft()
            unanswered = dict.fromkeys(batch)
            try:
                for item, result in fetch_batch(batch) if batch else ():
                    del unanswered[item]
                    failure_count = 0
                    yield item, result
            except (CommandRejectedError, ConnectionLostError) as error:
                failure_count += 1
                if unanswered and is_retry:
                    yield batch[0], ErrorResponse.from_error(error)
                elif unanswered:
                    first_item, *other_items = unanswered
                    middle = len(other_items) // 2
                    requests.appendleft(([first_item], True))
                    requests.extend([(other_items[:middle], False), (other_items[middle:], False)])
                if isinstance(error, ConnectionLostError):
                    self.restore_connection(error)
