"""Parsing a large batch of mail on two cores. A forked worker parses every second mail."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection

from popit.mail.message import Mail
from popit.parsing.models import ParseResult

logger = logging.getLogger(__name__)

_MIN_PARALLEL_MAIL_COUNT = 100  # For fewer, the worker costs more than it saves.

type MailSource = Callable[[], Iterator[tuple[str, Mail]]]
type MailParser = Callable[[str, Mail], ParseResult]


def _run_worker(iter_mails: MailSource, parse: MailParser, reader: Connection, writer: Connection) -> None:
    """Send the key and result of every second mail to `writer`, and end the process, silently on any error.

    Closing `reader` makes the write fail if the parent is killed, so the worker never keeps the run's lock.
    """
    try:
        reader.close()
        for index, (key, mail) in enumerate(iter_mails()):
            if index % 2:
                writer.send((key, parse(key, mail)))
    finally:
        os._exit(0)


def _receive_result(reader: Connection, key: str) -> ParseResult | None:
    """Return the worker's next result, or None if the worker has ended or the result is not for `key`."""
    with suppress(EOFError, OSError):
        received_key, result = reader.recv()
        return result if received_key == key else None
    return None


def iter_results(iter_mails: MailSource, parse: MailParser, mail_count: int) -> Iterator[tuple[str, Mail, ParseResult]]:
    """Yield each key and mail of `iter_mails`, in order, with the result of `parse`, which must have no side effect.

    If `mail_count` is at least `_MIN_PARALLEL_MAIL_COUNT`, there are several cores and debug logging is off, a forked
    worker also calls `iter_mails`, and parses every second mail. A mail that it fails on is parsed in this process.
    """
    if (
        mail_count < _MIN_PARALLEL_MAIL_COUNT
        or (os.process_cpu_count() or 1) == 1
        or logger.isEnabledFor(logging.DEBUG)
    ):
        yield from ((key, mail, parse(key, mail)) for key, mail in iter_mails())
        return
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    with closing(writer), suppress(OSError):  # If the fork fails, `reader` is at its end.
        context.Process(target=_run_worker, args=(iter_mails, parse, reader, writer), daemon=True).start()
    with closing(reader):
        for index, (key, mail) in enumerate(iter_mails()):
            yield key, mail, (_receive_result(reader, key) if index % 2 else None) or parse(key, mail)
