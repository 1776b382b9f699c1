"""The interface that the POP3 and IMAP clients implement, with its types and errors."""

import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol, Self

from popit.context import RunContext
from popit.errors import RETRY_REMEDY, PopitError
from popit.settings import Mailbox
from popit.sources.providers import find_provider_by_host
from popit.store.mail_index import MailIndex
from popit.system import tls

MAX_MAIL_BYTES = 200 * 1024 * 1024  # Outlook's own limit is lower.
# The response codes and wordings with which servers ask a client to try later.
_THROTTLING_PATTERN = re.compile(
    r"\[(?:IN-?USE|SYS/TEMP|LOGIN-DELAY|UNAVAILABLE|OVERQUOTA|LIMIT)\]"
    r"|throttl|back-?off|rate.?limit|try (?:again )?later"
    r"|(?:server|service|temporarily) (?:is )?(?:unavailable|(?:too )?busy)|bandwidth limit"
    r"|too many (?:\w+ )?(?:connections|sessions|requests|commands|logins)|maximum number of connections",
    re.I,
)


class ServerMail(NamedTuple):
    """An entry in the server's listing of the mailbox."""

    key: str  # The key in the raw store: the UIDL, or the IMAP folder and UID.
    size: int  # 0 if the server gave none.
    number: int  # The POP3 message number, or the IMAP UID.
    folder: str = ""
    is_backlog: bool = False  # True unless it is new mail, which the daily download limit never defers.


class LoginRefusedError(PopitError):
    """The server rejected the user name, password or token."""


class ThrottledError(PopitError):
    """The server asked the client to try later, so the session must send no more commands."""


class CommandRejectedError(PopitError):
    """The server answered a command with NO or BAD and `response_text`. The connection is still usable."""

    def __init__(self, response_text: str) -> None:
        super().__init__("The mailbox refused a command", RETRY_REMEDY, response_text)


class ConnectionLostError(PopitError):
    """An open connection timed out or broke. `detail` is an exception or a message."""

    def __init__(self, detail: object) -> None:
        self.is_timeout = isinstance(detail, TimeoutError) or "timed out" in str(detail)
        cause = "The mailbox connection timed out" if self.is_timeout else "The mailbox connection broke"
        remedy = "The next run resumes the sync; if the error persists, check `mailbox.host` and `mailbox.port`"
        super().__init__(cause, remedy, detail)


class ErrorResponse(NamedTuple):
    """The failure of one request: -ERR in POP3, NO or BAD in IMAP, missing data, or a lost connection."""

    text: str
    cause: str = "The mailbox refused to send"  # A clause that a count of mails completes.
    is_connection_lost: bool = False

    @classmethod
    def from_error(cls, error: PopitError) -> Self:
        """Return the failure of a request that raised `error`, with `error.detail` as its `text`.

        A ConnectionLostError also supplies `cause`, and sets `is_connection_lost`.
        """
        if isinstance(error, ConnectionLostError):
            return cls(error.detail, f"{error.cause} at", is_connection_lost=True)
        return cls(error.detail)


type Response = bytes | ErrorResponse
type MailResponses = Iterator[tuple[ServerMail, Response]]


class MailboxClient(Protocol):
    """A session with a mail server, in either protocol."""

    mail_count: int  # The number of mails in the mailbox. Set by `refresh_listing`.
    listing_errors: list[PopitError]  # One for each folder that `refresh_listing` could not list in full.

    def log_in(self, user: str, secret: str, *, is_bearer_token: bool) -> None:
        """Authenticate as `user`, or raise PopitError. `secret` is a password or, with `is_bearer_token`, a token."""

    def refresh_listing(self, run: RunContext) -> list[ServerMail]:
        """Return the server's entries for at least the new mails and those that may be due for deletion.

        Set `mail_count`, and add any folder's failure to `listing_errors`. IMAP also records which pending mails and
        requests for a reply have the Answered flag, in `answered_keys` of the mail index of `run`, without saving it.
        """

    def sort_for_fetch(self, mails: Sequence[ServerMail]) -> list[ServerMail]:
        """Return `mails` in the order in which `fetch_mails` requests them."""

    def fetch_headers(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Yield each of `mails` with its header block, or with the server's error. A mail may be omitted."""

    def fetch_mails(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Yield each of `mails` with its content, or with the server's error, reconnecting as necessary.

        A mail may be omitted, as when it has left the mailbox.
        """

    def find_deletion_obstacle(self) -> str | None:
        """Return a clause that says why this server cannot delete mail safely, or None if it can."""

    def delete_mails(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Delete `mails` as the result is iterated, and yield each with the server's response.

        A mail that must stay, such as one that the user has flagged, is omitted.
        """

    def update_index(self, mail_index: MailIndex, unfetched_mails: Sequence[ServerMail]) -> None:
        """Record in `mail_index`, without saving it, which mails the next `refresh_listing` can skip.

        `unfetched_mails` stay pending, so that it lists them again. POP3 records nothing, as it always lists all mail.
        """

    def quit(self) -> None:
        """End the session. In POP3, this commits the deletions, and raises PopitError if it fails."""


def raise_if_throttled(response_text: str) -> None:
    """Raise ThrottledError if the server's `response_text` means "try later"."""
    if _THROTTLING_PATTERN.search(response_text):
        remedy = "Nothing needs changing: the next run resumes the sync"
        raise ThrottledError("The mailbox is busy, or is limiting its use", remedy, response_text) from None


def build_login_error(mailbox: Mailbox, response_text: str, *, is_bearer_token: bool) -> PopitError:
    """Return the error for a login that `mailbox` rejected with `response_text`.

    It is a LoginRefusedError unless the response contains "not connected", which the credentials do not cause.
    """
    protocol = mailbox.protocol.upper()
    if "NOT CONNECTED" in response_text.upper():
        remedy = (
            f"If the error persists, check that {protocol} is turned on for the mailbox, and run `popit3 login` as the"
            " account that owns it. Too many connections also cause it, temporarily"
        )
        return PopitError("The mailbox took the sign-in, but didn't open", remedy, response_text)
    provider = find_provider_by_host(mailbox.host)
    protocol_advice = f"If the error persists, check that {protocol} is turned on"
    if is_bearer_token:
        remedy = f"{protocol_advice}, and run `popit3 login`"
    elif provider:
        remedy = f"{provider.login_advice}, and run `popit3 login`"
    else:
        remedy = f"{protocol_advice}, and give the password again with `popit3 login`"
    return LoginRefusedError("The mailbox refused the login", remedy, response_text)


@contextmanager
def translate_connect_errors(mailbox: Mailbox) -> Iterator[None]:
    """Convert a network or certificate error, raised while the block connects to `mailbox`, to a PopitError."""
    endpoint = f"{mailbox.host}:{mailbox.port}"
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        cause = "The mailbox's certificate can't be verified"
        raise PopitError(cause, tls.CERTIFICATE_REMEDY, f"{endpoint}: {error.verify_message}") from error
    except (OSError, UnicodeError) as error:
        remedy = "Check the network, `mailbox.host` and `mailbox.port`; the next run tries again"
        raise PopitError("The mailbox can't be reached", remedy, f"{endpoint}: {error}") from error
