"""An IMAP connection that can be reopened, and whose commands raise PopitError and keep partial responses.

IMAPClient discards the data of a FETCH that fails, and rejects a SEARCH response of several lines, so those commands
are sent through its `imaplib` object.
"""

import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, ProtocolError
from imapclient.response_parser import parse_fetch_response

from popit.errors import RETRY_REMEDY, PopitError, SettingsError
from popit.settings import Mailbox
from popit.sources import client
from popit.sources.client import CommandRejectedError, ConnectionLostError
from popit.sources.recovery import Recovery
from popit.system import tls

MAX_BATCH_UID_COUNT = 500  # Limits the length of a command line.

type FetchItems = dict[bytes, Any]  # The data of one FETCH response, by item name.


class FolderStatus(NamedTuple):
    """The response to SELECT or EXAMINE."""

    uid_validity: int
    uid_next: int | None  # A few servers omit it.


def format_uid_set(uids: Iterable[int]) -> str:
    """Return `uids` as an IMAP sequence set, in ascending order and without ranges: "1,2,3,7"."""
    return ",".join(map(str, sorted(uids)))


def _parse_fetch_responses(parts: list[Any]) -> Iterator[FetchItems]:
    """Yield the items of each complete and well-formed FETCH response in `parts`, by name, such as b"UID".

    b"SEQ" has the sequence number. `imaplib` gives each response as a tuple for each literal, and then the bytes of its
    last line.
    """
    start = 0
    for end, part in enumerate(parts, 1):
        if isinstance(part, bytes):
            with suppress(ProtocolError, ValueError):
                yield from parse_fetch_response(parts[start:end], uid_is_key=False).values()
            start = end


def _open_connection(mailbox: Mailbox) -> IMAPClient:
    """Return an unauthenticated connection to `mailbox` over verified TLS. Raise PopitError if connecting fails."""
    try:
        with client.translate_connect_errors(mailbox):
            connection = IMAPClient(
                mailbox.host, mailbox.port, ssl_context=tls.get_ssl_context("imap"), timeout=mailbox.timeout
            )
            connection.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection._imap.debug = 0  # IMAPClient sets a level at which every mail is formatted for the log.
    except IMAPClientError as error:
        client.raise_if_throttled(str(error))
        remedy = "Check `mailbox.protocol`, `mailbox.host` and `mailbox.port`; the next run tries again"
        raise PopitError("The mailbox doesn't answer in IMAP", remedy, error) from error
    return connection


class ImapSession:
    """A session with the server of `mailbox`. After a reconnection, it has the same login and selected folder."""

    def __init__(self, mailbox: Mailbox) -> None:
        """Connect to the server of `mailbox` over TLS, without logging in. Raise PopitError if that fails."""
        self.connection = _open_connection(mailbox)
        self.recovery = Recovery(self._reconnect)
        self._mailbox = mailbox
        self._login = "", "", False  # The user, the secret, and whether that is a bearer token.
        self._selection: tuple[str, bool] | None = None  # The selected folder, and whether it is read-only.
        self._uid_validities: dict[str, int] = {}  # By folder.

    @property
    def _untagged_responses(self) -> dict[str, list[Any]]:
        """The responses that `imaplib` has received and that have not been consumed, by type."""
        responses: dict[str, list[Any]] = self.connection._imap.untagged_responses
        return responses

    @property
    def mail_count(self) -> int:
        """The latest EXISTS count of the selected folder."""
        return int(self._untagged_responses.get("EXISTS", [0])[-1])

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the failure of a command in the block to ThrottledError, ConnectionLostError or CommandRejectedError.

        The server's reason may be in an untagged response. The secret is redacted from it.
        """
        try:
            yield
        except (IMAPClientError, OSError, MemoryError) as error:
            notices = [str(line, "utf-8", "replace") for line in self._list_notices()]
            text = " ".join([str(error), *(notice for notice in notices if notice not in str(error))])
            _, secret, _ = self._login
            text = text.replace(secret, "***") if secret else text
            client.raise_if_throttled(text)
            # IMAPClient wraps an error of LOGIN in one of its own.
            fatal_types = (IMAPClientAbortError, ProtocolError, OSError, MemoryError)
            if isinstance(error, fatal_types) or isinstance(error.__context__, IMAPClientAbortError):
                raise ConnectionLostError(text or type(error).__name__) from None
            raise CommandRejectedError(text) from None

    def _list_notices(self) -> list[bytes]:
        """Return the text of the last command's untagged BYE, NO and BAD responses."""
        lines = (line for name in ("BYE", "NO", "BAD") for line in self._untagged_responses.get(name, []))
        return [line for line in lines if isinstance(line, bytes)]

    def _run_command(self, name: str, *arguments: str) -> None:
        """Send a command, and leave its data in `_untagged_responses`. Raise PopitError unless it succeeds."""
        with self.translate_errors():
            status, (text,) = self.connection._imap._simple_command(name, *arguments)
            if status != "OK":
                raise IMAPClientError(text.decode(errors="replace"))
        # A server that is throttling may still answer OK. Beside data, a notice such as [OVERQUOTA] is only a warning.
        full_text = b" ".join([text, *self._list_notices()]).decode(errors="replace")
        has_data = any(name in self._untagged_responses for name in ("FETCH", "SEARCH", "ESEARCH", "ID"))
        if not has_data or "throttled" in full_text.lower():
            client.raise_if_throttled(full_text)

    def log_in(self, user: str, secret: str, *, is_bearer_token: bool) -> None:
        """Authenticate as `user` with `secret`, by XOAUTH2, by LOGIN or, if either is not ASCII, by SASL PLAIN.

        Then send ID if the server offers it, because some servers open no folder without it. Raise the error from
        `build_login_error` if the server rejects the login.
        """
        self._login = user, secret, is_bearer_token
        try:
            with self.translate_errors():
                if is_bearer_token:
                    self.connection.oauth2_login(user, secret)
                elif (user + secret).isascii():
                    self.connection.login(user, secret)
                else:
                    self.connection.plain_login(user, secret)
        except CommandRejectedError as error:
            raise client.build_login_error(self._mailbox, error.detail, is_bearer_token=is_bearer_token) from None
        with suppress(CommandRejectedError):
            if "ID" in self.connection._imap.capabilities or self.has_capability("ID"):
                self._run_command("ID", '("name" "PopIt3")')

    def _reconnect(self) -> None:
        """Replace the connection, log in, and select the folder that was selected."""
        self.close()
        self.connection = _open_connection(self._mailbox)
        user, secret, is_bearer_token = self._login
        self.log_in(user, secret, is_bearer_token=is_bearer_token)
        if self._selection:
            folder, is_read_only = self._selection
            self.select_folder(folder, is_read_only=is_read_only)

    def has_capability(self, name: str) -> bool:
        """Return True if the server advertises the capability `name`."""
        with self.translate_errors():
            return bool(self.connection.has_capability(name))

    def list_folders(self) -> list[tuple[Sequence[bytes], bytes | None, str]]:
        """Return the flags, hierarchy delimiter and name of each folder."""
        with self.translate_errors():
            return list(self.connection.list_folders())

    def select_folder(self, folder: str, *, is_read_only: bool = True) -> FolderStatus:
        """Select `folder` and return its status. Raise PopitError if its UIDVALIDITY changed during the session.

        Raise SettingsError if it does not exist, and CommandRejectedError if it exists but the server refuses it. If
        the server answers "not connected", raise the error from `build_login_error`.
        """
        self._selection = None
        try:
            with self.translate_errors():
                response = self.connection.select_folder(folder, readonly=is_read_only)
        except CommandRejectedError as error:
            if "not connected" in error.detail.lower():
                raise client.build_login_error(self._mailbox, error.detail, is_bearer_token=True) from None
            folder_names = [name for _, _, name in self.list_folders()]
            if folder in folder_names:
                raise CommandRejectedError(f"{folder}: {error.detail}") from None
            detail = f"{folder}: {error.detail}; there are {', '.join(folder_names)}"
            raise SettingsError("A folder can't be opened", "Check `mailbox.folders`", detail) from error
        status = FolderStatus(response[b"UIDVALIDITY"], response.get(b"UIDNEXT"))
        if self._uid_validities.setdefault(folder, status.uid_validity) != status.uid_validity:
            raise PopitError("A folder's UIDVALIDITY changed during the sync", RETRY_REMEDY, folder)
        self._selection = folder, is_read_only
        return status

    def ensure_folder_selected(self, folder: str, *, is_read_only: bool = True) -> None:
        """Select `folder`, unless it is already selected in that mode."""
        if self._selection != (folder, is_read_only):
            self.select_folder(folder, is_read_only=is_read_only)

    def _fetch(self, *command: str) -> Iterator[tuple[int, FetchItems]]:
        """Send the FETCH `command`, and yield the UID and items of each mail. If it fails, raise after yielding."""
        self._untagged_responses.pop("FETCH", None)
        failure = None
        try:
            self._run_command(*command)
        except PopitError as error:
            failure = error
        items_by_uid: dict[int, FetchItems] = {}
        for items in _parse_fetch_responses(self._untagged_responses.pop("FETCH", [])):
            if b"UID" in items:  # An unsolicited response may have none, or repeat a mail.
                items_by_uid.setdefault(items[b"UID"], {}).update(items)
        yield from items_by_uid.items()
        if failure:
            raise failure

    def fetch_range(self, first_uid: int, item_names: str) -> Iterator[tuple[int, FetchItems]]:
        """Yield the UID and the items in `item_names` of each mail in the selected folder from `first_uid` on.

        `item_names` is space-separated, and the items are keyed by their names as bytes, such as b"FLAGS". If the
        command fails, the mails received so far are yielded, and then PopitError is raised.
        """
        responses = self._fetch("UID", "FETCH", f"{first_uid}:*", f"({item_names})")
        # The range includes the last mail, even if that has a lower UID.
        return ((uid, items) for uid, items in responses if uid >= first_uid)

    def fetch_items(self, uids: Sequence[int], item_names: str) -> Iterator[tuple[int, FetchItems]]:
        """Yield the UID and the items in `item_names` of each of `uids` for which the server sends a response.

        `uids` are in the selected folder, and must not be empty. `item_names` is space-separated, and the items are
        keyed by their names as bytes, such as b"FLAGS". If the command fails, the mails received so far are yielded,
        and then PopitError is raised.
        """
        requested_uids = set(uids)
        responses = self._fetch("UID", "FETCH", format_uid_set(uids), f"({item_names})")
        return ((uid, items) for uid, items in responses if uid in requested_uids)

    def fetch_uid(self, sequence_number: int) -> int | None:
        """Return the UID at `sequence_number` in the selected folder, or None if the server omits or refuses it."""
        with suppress(CommandRejectedError):
            responses = self._fetch("FETCH", str(sequence_number), "(UID)")
            return {items[b"SEQ"]: uid for uid, items in responses}.get(sequence_number)
        return None

    def search_uids(self, criteria: str) -> set[int]:
        """Return the UIDs of the selected folder's mails that match `criteria`, from every line of the response."""
        self._run_command("UID", "SEARCH", criteria)
        words = b" ".join(self._untagged_responses.pop("SEARCH", [])).split()
        return {int(word) for word in words if word.isdigit()}

    def count_matches(self, criteria: str) -> int:
        """Return the number of mails that match `criteria`, without listing them if the server has ESEARCH."""
        if self.has_capability("ESEARCH"):
            with suppress(CommandRejectedError):
                self._run_command("UID", "SEARCH", "RETURN (COUNT)", criteria)
                if match := re.search(rb"COUNT (\d+)", b" ".join(self._untagged_responses.pop("ESEARCH", []))):
                    return int(match[1])
        return len(self.search_uids(criteria))

    def log_out(self) -> None:
        """Send LOGOUT, ignoring errors. Every change is already committed, so the response is not awaited."""
        with suppress(IMAPClientError, OSError):
            self.connection._imap._command("LOGOUT")

    def close(self) -> None:
        """Close the socket. CLOSE is not sent, because it would expunge mail that another program flagged."""
        with suppress(OSError):
            self.connection.shutdown()
