"""A POP3 client that preserves each mail's exact bytes and pipelines commands (RFC 2449). `poplib` does neither."""

import socket
import ssl
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from popit.context import RunContext
from popit.errors import RETRY_REMEDY, PopitError, SettingsError
from popit.settings import Mailbox, MailProtocol
from popit.sources import client
from popit.sources.client import MAX_MAIL_BYTES, ConnectionLostError, ErrorResponse, MailResponses, Response, ServerMail
from popit.sources.providers import GMAIL, find_provider_by_host
from popit.sources.recovery import Recovery
from popit.store.mail_index import MailIndex
from popit.system import tls

# The number of commands in flight. They fit in any socket buffer, so sending them never blocks.
_PIPELINE_WINDOW_SIZE = 1000
_READ_BYTES = 64 * 1024
_CRLF = b"\r\n"
_BODY_TERMINATOR = b"\r\n.\r\n"
_GMAIL_UNSUPPORTED_MESSAGE = (
    "Gmail's POP3 shows only some of the mail, and hides or deletes each one that is fetched",
    f'Under [mailbox], set `protocol = "imap"` and `host = "{GMAIL.hosts[0]}"`, or run `popit3 init`',
)


def _parse_listing(response: Response) -> list[list[str]]:
    """Return the fields of each line of a UIDL or LIST `response`. Raise PopitError if it is an error."""
    if isinstance(response, ErrorResponse):
        raise PopitError("The mailbox refused to list its mail", RETRY_REMEDY, response.text)
    return [line.split() for line in response.decode("latin-1").split("\n") if line.strip()]


def _open_socket(mailbox: Mailbox) -> ssl.SSLSocket:
    """Return a socket connected to `mailbox` over verified TLS. Raise PopitError on a network or certificate error."""
    ssl_context = tls.get_ssl_context("pop3")
    with client.translate_connect_errors(mailbox):
        tcp_socket = socket.create_connection((mailbox.host, mailbox.port), mailbox.timeout)
        tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return ssl_context.wrap_socket(tcp_socket, server_hostname=mailbox.host)


def _group_by_key(mails: Sequence[ServerMail]) -> dict[str, list[ServerMail]]:
    """Return `mails` by key. Identical mails may share a UIDL."""
    groups: dict[str, list[ServerMail]] = {}
    for mail in mails:
        groups.setdefault(mail.key, []).append(mail)
    return groups


class Pop3Client:
    """A `MailboxClient` for POP3, connected to `mailbox`."""

    def __init__(self, mailbox: Mailbox) -> None:
        """Connect to `mailbox` over verified TLS, or raise PopitError. The greeting is not read yet."""
        self.mail_count = 0
        self.listing_errors: list[PopitError] = []
        self._socket, self._mailbox = _open_socket(mailbox), mailbox
        self._buffer = bytearray()
        self._window_size = 1
        self._recovery = Recovery(self._reconnect)
        self._login = "", "", False  # The user, the secret, and whether that is a bearer token.
        self._numbers: dict[ServerMail, int] = {}  # The message number of each listed mail on this connection.

    def _reconnect(self) -> None:
        """Replace the connection, log in, and find the listed mails' new message numbers by their UIDLs.

        A mail that is no longer found counts as unlisted. Raise PopitError if any step fails.
        """
        self.close()
        self._socket, self._buffer = _open_socket(self._mailbox), bytearray()
        previous_groups, self._numbers = _group_by_key(list(self._numbers)), {}
        self.read_greeting()
        user, secret, is_bearer_token = self._login
        self.log_in(user, secret, is_bearer_token=is_bearer_token)
        groups = _group_by_key(self._fetch_listing())
        self._numbers = {
            previous_mail: mail.number
            for key, previous_mails in previous_groups.items()
            if len(groups.get(key, ())) == len(previous_mails)
            for previous_mail, mail in zip(previous_mails, groups[key], strict=True)
        }

    def _send_lines(self, lines: Sequence[bytes]) -> None:
        """Send `lines` in one write, each followed by CRLF. Raise ConnectionLostError if the write fails."""
        try:
            self._socket.sendall(_CRLF.join(lines) + _CRLF)
        except OSError as error:
            raise ConnectionLostError(error) from error

    def _receive_until(self, delimiter: bytes) -> int:
        """Receive until the buffer contains `delimiter`, and return its index.

        Raise ConnectionLostError if the connection fails or closes, or the buffer exceeds `MAX_MAIL_BYTES` first.
        """
        buffer, search_start = self._buffer, 0
        while (index := buffer.find(delimiter, search_start)) < 0:
            if len(buffer) > MAX_MAIL_BYTES:
                raise ConnectionLostError("the response has over 200 MB")
            search_start = max(0, len(buffer) - len(delimiter))
            try:
                chunk = self._socket.read(_READ_BYTES)
            except OSError as error:
                raise ConnectionLostError(error) from error
            if not chunk:
                raise ConnectionLostError("the server closed the connection")
            buffer += chunk
        return index

    def _read_response(self, *, is_multiline: bool) -> Response:
        """Consume the next response, and return its body if `is_multiline`, or else its status line.

        For -ERR, return an ErrorResponse with the secret redacted, or raise ThrottledError if it means "try later".
        Raise PopitError if the response is not POP3.
        """
        status_end = self._receive_until(_CRLF)
        status_line = bytes(self._buffer[:status_end])
        if not status_line.startswith((b"+", b"-ERR")):
            if self._numbers:  # The server has answered in POP3, so its responses are out of step with the commands.
                raise ConnectionLostError("the response has no status line")
            remedy = "Check `mailbox.protocol`, `mailbox.host` and `mailbox.port`"
            raise PopitError("The mailbox doesn't answer in POP3", remedy)
        is_error = status_line.startswith(b"-ERR")
        if is_multiline and not is_error:
            return self._read_body(status_end)
        del self._buffer[: status_end + len(_CRLF)]
        if not is_error:
            return status_line
        _, secret, _ = self._login
        text = status_line.decode(errors="replace")
        redacted_text = text.replace(secret, "***") if secret else text
        client.raise_if_throttled(redacted_text)
        return ErrorResponse(redacted_text)

    def _read_body(self, status_end: int) -> bytes:
        """Consume a multi-line response whose status line ends at `status_end`. Return its body, dot-unstuffed."""
        body_end = self._receive_until(_BODY_TERMINATOR)
        # Starting with the status line's CRLF lets one replacement unstuff the first line too.
        stuffed_body = bytes(self._buffer[status_end : body_end + len(_CRLF)])
        del self._buffer[: body_end + len(_BODY_TERMINATOR)]
        return stuffed_body.replace(b"\r\n.", _CRLF).removeprefix(_CRLF)

    def _run_command(self, command: bytes) -> Response:
        """Send `command`, and return its status line, or an ErrorResponse for -ERR.

        Raise ConnectionLostError if the connection fails, and otherwise as `_read_response` does.
        """
        self._send_lines([command])
        return self._read_response(is_multiline=False)

    def _run_commands(self, commands: Sequence[bytes], *, is_multiline: bool = True) -> Iterator[Response]:
        """Send `commands`, pipelined if the server allows it, and yield their responses in order.

        A response is the body if `is_multiline`, or else the status line, or an ErrorResponse for -ERR. Later commands
        are already in flight while the caller handles it. Errors are raised as by `_run_command`.
        """
        sent_count = min(self._window_size, len(commands))
        if sent_count:
            self._send_lines(commands[:sent_count])
        for received_count in range(1, len(commands) + 1):
            response = self._read_response(is_multiline=is_multiline)
            in_flight_count = sent_count - received_count
            try:
                if sent_count < len(commands) and in_flight_count <= self._window_size // 2:
                    batch = commands[sent_count : received_count + self._window_size]
                    self._send_lines(batch)
                    sent_count += len(batch)
            finally:
                yield response  # This response is complete, so it is yielded even if sending failed.

    def read_greeting(self) -> None:
        """Consume the server's greeting. Raise PopitError if it is an error, or identifies Gmail."""
        if isinstance(response := self._read_response(is_multiline=False), ErrorResponse):
            raise PopitError("The mailbox is refusing connections", RETRY_REMEDY, response.text)
        if b"Gpop " in response:
            raise SettingsError(*_GMAIL_UNSUPPORTED_MESSAGE)

    def log_in(self, user: str, secret: str, *, is_bearer_token: bool) -> None:
        """Authenticate as `user` with `secret`, or raise PopitError. Enable pipelining if the server supports it."""
        self._login = user, secret, is_bearer_token
        response = self._authenticate(user, secret, is_bearer_token=is_bearer_token)
        if isinstance(response, ErrorResponse):
            raise client.build_login_error(self._mailbox, response.text, is_bearer_token=is_bearer_token)
        if b"PIPELINING" in self._fetch_capabilities():
            self._window_size = _PIPELINE_WINDOW_SIZE

    def _authenticate(self, user: str, secret: str, *, is_bearer_token: bool) -> Response:
        """Send `user` and `secret` by XOAUTH2 if `is_bearer_token`, or by USER and PASS. Return the last response."""
        user_bytes, secret_bytes = user.encode(errors="surrogateescape"), secret.encode(errors="surrogateescape")
        if is_bearer_token:  # In two steps, because Outlook drops the connection at the one-line form.
            first_line = b"AUTH XOAUTH2"
            secret_line = b64encode(b"user=%s\1auth=Bearer %s\1\1" % (user_bytes, secret_bytes))
        else:
            first_line, secret_line = b"USER " + user_bytes, b"PASS " + secret_bytes
        response = self._run_command(first_line)
        if isinstance(response, ErrorResponse):
            return response
        response = self._run_command(secret_line)
        if isinstance(response, ErrorResponse) or response.startswith(b"+OK"):
            return response
        # The response is a SASL challenge that contains the error. The server sends -ERR after an empty line.
        return self._run_command(b"")

    def _fetch_capabilities(self) -> list[bytes]:
        """Return the words of the CAPA response in upper case, or none if the server rejects the command."""
        (response,) = self._run_commands([b"CAPA"])
        return [] if isinstance(response, ErrorResponse) else response.upper().split()

    def _fetch_listing(self) -> list[ServerMail]:
        """Return each mail that has a valid line in the UIDL response. One that LIST omits has a size of 0.

        Set `listing_errors` if a mail has no valid line. Raise PopitError if the server rejects UIDL or LIST.
        """
        uidl_response, list_response = self._run_commands([b"UIDL", b"LIST"])
        uidl_rows, size_rows = _parse_listing(uidl_response), _parse_listing(list_response)
        sizes = {row[0]: int(row[1]) for row in size_rows if len(row) > 1 and row[1].isdecimal()}
        valid_rows = [row for row in uidl_rows if len(row) > 1 and row[0].isdecimal()]
        if len(valid_rows) < max(len(uidl_rows), len(sizes)):
            self.listing_errors = [PopitError("The mailbox's UIDL response is malformed or incomplete", RETRY_REMEDY)]
        return [ServerMail(uidl, sizes.get(number, 0), int(number)) for number, uidl, *_ in valid_rows]

    def refresh_listing(self, run: RunContext) -> list[ServerMail]:
        """Return every mail in the mailbox, and set `mail_count`. Only listed mails can then be fetched or deleted.

        A malformed listing sets `listing_errors`, and a rejected one raises PopitError. `run` is unused, because POP3
        has no incremental listing.
        """
        mails = self._fetch_listing()
        self.mail_count = len(mails)
        self._numbers = {mail: mail.number for mail in mails}
        return mails

    def _run_mail_commands(
        self, mails: Sequence[ServerMail], template: bytes, *, is_multiline: bool = True
    ) -> MailResponses:
        """Send `template`, with the message number for its `%d`, for each of `mails`, and yield (mail, response).

        A mail that this connection has not listed is skipped. Raise ConnectionLostError if the connection fails.
        """
        present_mails = [mail for mail in mails if mail in self._numbers]
        commands = [template % self._numbers[mail] for mail in present_mails]
        try:
            yield from zip(present_mails, self._run_commands(commands, is_multiline=is_multiline), strict=True)
        except MemoryError:
            self._buffer = bytearray()
            raise ConnectionLostError("too little memory for the response") from None

    def sort_for_fetch(self, mails: Sequence[ServerMail]) -> list[ServerMail]:
        """Return `mails` in the same order."""
        return list(mails)

    def fetch_headers(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Yield each of `mails` with its header block, or with an ErrorResponse.

        Lost connections, omitted mails and errors are as in `fetch_mails`.
        """
        return self._recovery.fetch_each(mails, partial(self._run_mail_commands, template=b"TOP %d 0"))

    def fetch_mails(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Yield each of `mails` with its content, or with an ErrorResponse if that fails or is blank despite its size.

        A lost connection is restored, which may change the order. A mail is omitted if it has then left the mailbox, or
        after too many consecutive failures. Raise PopitError if the server says to try later, or if the connection
        can't be restored or is lost too often.
        """
        for mail, response in self._recovery.fetch_each(mails, partial(self._run_mail_commands, template=b"RETR %d")):
            is_blank = isinstance(response, bytes) and (not response or response.isspace())
            yield mail, ErrorResponse("the RETR response is empty") if is_blank and mail.size > len(_CRLF) else response

    def find_deletion_obstacle(self) -> str | None:
        """Return None, because every POP3 server can delete single mails."""
        return None

    def delete_mails(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Send DELE for `mails` as the result is iterated, and yield each with the server's response.

        The server deletes them only at `quit`. A mail that this connection has not listed is skipped.
        """
        return self._run_mail_commands(mails, b"DELE %d", is_multiline=False)

    def update_index(self, mail_index: MailIndex, unfetched_mails: Sequence[ServerMail]) -> None:
        """Do nothing, because a POP3 listing is always complete."""

    def quit(self) -> None:
        """Send QUIT, which commits the deletions. Raise PopitError if the server rejects it."""
        if isinstance(response := self._run_command(b"QUIT"), ErrorResponse):
            cause = "The mailbox didn't finish the session, so expired mail may remain"
            raise PopitError(cause, RETRY_REMEDY, response.text)

    def close(self) -> None:
        """Close the socket."""
        self._socket.close()


def reject_gmail(mailbox: Mailbox) -> None:
    """Raise SettingsError if `mailbox` is set to use POP3 with one of Gmail's hosts."""
    if mailbox.protocol == MailProtocol.POP3 and find_provider_by_host(mailbox.host) == GMAIL:
        raise SettingsError(*_GMAIL_UNSUPPORTED_MESSAGE)


@contextmanager
def connect(mailbox: Mailbox) -> Iterator[Pop3Client]:
    """Yield a client that is connected to `mailbox` over verified TLS and has read the greeting, but not logged in.

    Leaving the block closes the socket, and without `quit` deletes nothing. Raise SettingsError for Gmail, and
    PopitError if the server can't be reached or refuses the connection.
    """
    reject_gmail(mailbox)
    with closing(Pop3Client(mailbox)) as pop3_client:
        pop3_client.read_greeting()
        yield pop3_client
