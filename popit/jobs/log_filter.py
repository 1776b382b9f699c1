"""Suppression of repeated log messages. A run builds the catalog several times, and repeats its decisions each time."""

import logging


class DuplicateMessageFilter(logging.Filter):
    """A filter that passes each distinct message once in a process."""

    def __init__(self) -> None:
        super().__init__()
        self._seen_messages: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        """Record the message of `record`, and return True if this is its first occurrence."""
        message = record.getMessage()
        is_first_occurrence = message not in self._seen_messages
        self._seen_messages.add(message)
        return is_first_occurrence
