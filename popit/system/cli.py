"""The command-line interface that every command shares: arguments, logging, prompts, signals and exit status."""

import argparse
import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from popit.errors import EXIT_FAILURE, EXIT_USAGE, convert_exception

# Errors go to this logger, so that each line starts with the program's name. Modules log to `popit.*` at DEBUG level.
_error_logger = logging.getLogger("popit3")
_GC_THRESHOLD = 100_000  # Records have no reference cycles, and frequent collections slow a large run.

type CommandHandler = Callable[[argparse.Namespace], int]


class CommandParser(argparse.ArgumentParser):
    """An argument parser that accepts `--verbose`, and reports a usage error in one line."""

    def __init__(self, description: str | None = None, **options: Any) -> None:
        """Create an ArgumentParser with `options` that accepts `--verbose` and rejects abbreviated option names.

        The parsed namespace has a `verbose` attribute only if that option is given.
        """
        super().__init__(description=description, allow_abbrev=False, **options)
        self.add_argument(
            "--verbose", action="store_true", default=argparse.SUPPRESS, help="log each decision, and tracebacks"
        )

    def error(self, message: str) -> NoReturn:
        """Print `message` to stderr with a pointer to `--help`, and raise SystemExit with `EXIT_USAGE`."""
        self.exit(EXIT_USAGE, f"popit3: {message}. See `{self.prog} --help`.\n")


def make_int_validator(minimum: int, maximum: int) -> Callable[[str], int]:
    """Return an argparse type that accepts an unsigned integer from `minimum` to `maximum`, inclusive."""

    def parse_int(text: str) -> int:
        text = text.strip()
        if not (text.isdecimal() and len(text) < 10 and minimum <= int(text) <= maximum):
            raise argparse.ArgumentTypeError(f"must be a whole number from {minimum} to {maximum}")
        return int(text)

    return parse_int


parse_days = make_int_validator(0, 36500)
parse_score = make_int_validator(0, 10)
parse_port = make_int_validator(0, 65535)
parse_min_score = make_int_validator(0, 999_999_999)  # A query for more than 10 is valid, and matches nothing.


def _configure_logging(*, is_verbose: bool) -> None:
    """Send PopIt3's log to stderr, from level DEBUG if `is_verbose`, and otherwise from WARNING.

    The root logger is left alone, because libraries log URLs and tokens.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(name)s: %(message)s"))
    handler.setLevel(logging.DEBUG if is_verbose else logging.WARNING)
    for logger in (_error_logger, logging.getLogger("popit")):
        logger.handlers = [handler]
        logger.setLevel(handler.level)


def log_traceback(error: BaseException) -> None:
    """Log the traceback of `error`, which only `--verbose` shows."""
    if error.__traceback__:
        _error_logger.debug("%s was raised", type(error).__name__, exc_info=error)


def log_error(error: BaseException) -> None:
    """Log `error` as one line with its cause and remedy."""
    log_traceback(error)
    _error_logger.error("%s", convert_exception(error))


def run_command(parser: CommandParser, handler: CommandHandler, argv: Sequence[str] | None) -> int:
    """Parse `argv`, call `handler`, and return its exit status. An exception is logged and gives the status.

    A usage error or `--help` raises SystemExit, and a broken pipe returns `EXIT_FAILURE` silently. For the whole
    process, this configures logging and garbage collection, sets stdout to UTF-8, and makes SIGTERM act as SIGINT.
    """
    arguments = parser.parse_args(argv)
    _configure_logging(is_verbose="verbose" in arguments)
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # Skips the interpreter's final collection, which is slow after large imports.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        exit_status = handler(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The consumer, such as `head`, closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except (Exception, KeyboardInterrupt) as error:
        log_error(error)
        return convert_exception(error).exit_status
    return exit_status


def show_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Wrap `items` in a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, unit="", leave=False, delay=0.5)


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural, such as "1,200 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def prompt_text(question: str, default: str = "") -> str:
    """Ask `question`, and return the stripped answer, or `default` if it is empty. EOF raises KeyboardInterrupt."""
    try:
        return input(f"{question}{f' [{default}]' if default else ''}: ").strip() or default
    except EOFError:
        raise KeyboardInterrupt from None


def prompt_confirmation(question: str, *, default: bool) -> bool:
    """Ask `question` until the answer is yes (True), no (False) or empty (`default`). EOF raises KeyboardInterrupt."""
    while True:
        answer = prompt_text(f"{question} ({'Y/n' if default else 'y/N'})").lower()
        if answer in ("", "y", "yes", "n", "no"):
            return answer.startswith("y") if answer else default
