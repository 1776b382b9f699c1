"""Exception types. Each error that reaches the user has a cause, a remedy and an exit status."""

import errno

import msgspec

from gdata import GDataDamagedError, GDataLibraryError, GDataLockedError

EXIT_FAILURE, EXIT_USAGE, EXIT_LOCKED = 1, 2, 75
JSON_DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
RETRY_REMEDY = "The next run tries again"

_MAX_DETAIL_LENGTH = 400


class PopitError(Exception):
    """An error that is reported to the user.

    `cause` and `remedy` are written by PopIt3 and may be published. Paths, hosts and any text from a server or
    another exception belong in `detail`, which appears only on the terminal.
    """

    exit_status = EXIT_FAILURE

    def __init__(self, cause: str, remedy: str, detail: object = "") -> None:
        """Take `cause` and `remedy` as publishable sentences with no full stop, and `detail` as any private context.

        `detail` is stored as one printable line of at most `_MAX_DETAIL_LENGTH` characters.
        """
        super().__init__(cause, remedy, detail)
        self.cause, self.remedy = cause, remedy
        printable = "".join(char if char.isprintable() else " " for char in str(detail)[:_MAX_DETAIL_LENGTH])
        self.detail = " ".join(printable.split())

    def __str__(self) -> str:
        """Return "cause (detail). remedy.", without the parentheses if `detail` is empty."""
        return f"{self.cause}{f' ({self.detail})' if self.detail else ''}. {self.remedy}."

    @property
    def public_message(self) -> str:
        """The message without `detail`."""
        return f"{self.cause}. {self.remedy}."


class SettingsError(PopitError):
    """A setting, argument or credential is invalid."""

    exit_status = EXIT_USAGE


class RunLockedError(PopitError):
    """Another process holds the run lock."""

    exit_status = EXIT_LOCKED


class MailParseError(Exception):
    """A mail cannot be parsed. The message is a clause that states the cause, and may be published."""


def convert_exception(error: BaseException) -> PopitError:
    """Return `error` if it is a PopitError, or else one that describes it. An unknown type is an internal error."""
    match error:
        case PopitError():
            return error
        case KeyboardInterrupt() | EOFError():
            return PopitError("The run was interrupted", "The next run of this command finishes the work")
        case GDataLibraryError():
            return PopitError("libgdbm is missing", "Install libgdbm6 (Debian, Ubuntu) or gdbm-libs (Fedora)")
        case GDataLockedError():
            return PopitError("A store is locked by another process", "Close it, or try again", error.filename)
        case GDataDamagedError():
            remedy = "Run `popit3-process --reprocess` if the next run doesn't repair it"
            return PopitError("A store is damaged", remedy, f"{error.filename}: {error.strerror}")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return PopitError("The disk is full", "Free some space, and the next run finishes the work", error)
        case OSError():
            return PopitError("A file operation failed", "Check the file's path and permissions", error)
    remedy = "Run the command again with --verbose, and report the traceback"
    return PopitError("PopIt3 had an internal error", remedy, f"{type(error).__name__}: {error}")


def get_root_cause(error: BaseException) -> str:
    """Return the message of the innermost exception in the chain of `error`, or its type's name if that is empty.

    The outer exceptions of a failed request quote its URL, which may be a secret.
    """
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__
