"""An IMAP client that never sets the Seen flag, and expunges only mail that it has copied to the Trash folder."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from io import BytesIO
from itertools import batched, groupby
from operator import attrgetter

from imapclient import DELETED

from popit.context import RunContext
from popit.errors import RETRY_REMEDY, PopitError, SettingsError
from popit.settings import Mailbox
from popit.sources import imap_listing
from popit.sources.client import (
    MAX_MAIL_BYTES,
    CommandRejectedError,
    ConnectionLostError,
    ErrorResponse,
    MailResponses,
    Response,
    ServerMail,
)
from popit.sources.imap_listing import FolderListing
from popit.sources.imap_session import MAX_BATCH_UID_COUNT, FetchItems, ImapSession
from popit.store import raw_mail
from popit.store.mail_index import IndexMetadata, MailIndex, select_deletable_keys
from popit.store.sync_state import ImapCursor

_MAX_BATCH_BYTES = 12 * 1024 * 1024  # Limits the size of a response, which is held in memory.
# A mail that exceeds a batch, or at which the connection broke, is fetched in ranges of these lengths.
_MAX_RANGE_BYTES, _MIN_RANGE_BYTES = 4 * 1024 * 1024, 256 * 1024
_TRASH_FOLDER_NAMES = ("trash", "deleted", "deleted items", "deleted messages", "bin")
_PROTECTING_FLAGS = {b"\\flagged", b"\\answered"}


def _split_into_batches(mails: Sequence[ServerMail]) -> Iterator[list[ServerMail]]:
    """Yield `mails` in consecutive batches, each from one folder and within the limits on count and size."""
    batch: list[ServerMail] = []
    batch_bytes = 0
    for mail in mails:
        is_batch_full = len(batch) == MAX_BATCH_UID_COUNT or batch_bytes + mail.size > _MAX_BATCH_BYTES
        if batch and (mail.folder != batch[0].folder or is_batch_full):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(mail)
        batch_bytes += mail.size
    if batch:
        yield batch


def _has_trash_name(folder: str, delimiter: bytes | None) -> bool:
    """Return True if `folder`, whose hierarchy `delimiter` separates, is a top-level folder with a Trash's name.

    "INBOX.Trash" and "[Gmail]/Trash" count as top-level, but "Projects/Trash" does not.
    """
    *parents, name = folder.lower().split(delimiter.decode()) if delimiter else [folder.lower()]
    is_top_level = parents in ([], ["inbox"]) or parents[0].startswith("[")
    return is_top_level and name in _TRASH_FOLDER_NAMES


def _may_delete(items: FetchItems) -> bool:
    """Return True if `items` has the mail's flags, and they show that the user has not flagged or answered it."""
    flags = items.get(b"FLAGS")
    return flags is not None and not any(
        isinstance(flag, bytes) and flag.lower() in _PROTECTING_FLAGS for flag in flags
    )


class ImapClient:
    """A `MailboxClient` for IMAP, which lists each folder incrementally from a stored cursor."""

    def __init__(self, session: ImapSession, mailbox: Mailbox) -> None:
        self.mail_count = 0
        self.listing_errors: list[PopitError] = []
        self._session, self._mailbox = session, mailbox
        self._retained_keys: set[str] = set()  # Of deletable mails that stay on the server for now.
        self._cursors: dict[str, ImapCursor] = {}  # By folder. `update_index` shares them with the mail index.

    def log_in(self, user: str, secret: str, *, is_bearer_token: bool) -> None:
        """Authenticate as `user` with `secret`, which is an OAuth token if `is_bearer_token`, and otherwise a password.

        Raise PopitError if the server rejects the login.
        """
        self._session.log_in(user, secret, is_bearer_token=is_bearer_token)

    def _refresh_folder_listing(self, folder: str, run: RunContext, expired_keys: list[str]) -> list[ServerMail]:
        """Select `folder`, and return its unstored mails and its mails in `expired_keys`, in ascending order of UID.

        An expired mail is omitted if it is flagged or answered. Set the folder's cursor, add its count to `mail_count`,
        add to `listing_errors` if the listing is partial, and add to `answered_keys` in the mail index of `run`. Raise
        SettingsError if the folder does not exist, and CommandRejectedError if the server refuses to list it.
        """
        listing = FolderListing(self._session, folder, run)
        cursor = listing.build_cursor()
        self.mail_count += self._session.mail_count
        if not listing.is_complete:
            cause = "The mailbox counts more mail than it lists"
            self.listing_errors.append(PopitError(cause, "Each run lists the folder again until they agree", folder))

        build_key = partial(raw_mail.build_imap_key, folder, cursor.uid_validity)
        mails = {
            uid: ServerMail(build_key(uid), size, uid, folder, is_backlog=uid < cursor.backlog_end_uid)
            for uid, size in cursor.pending_sizes.items()
        }
        expired_uids = [
            uid
            for key_folder, key_validity, uid in map(raw_mail.parse_imap_key, expired_keys)
            if (key_folder, key_validity) == (folder, cursor.uid_validity)
        ]
        for uid, items in imap_listing.fetch_attributes(self._session, expired_uids, "RFC822.SIZE FLAGS").items():
            if _may_delete(items):
                mails[uid] = ServerMail(build_key(uid), imap_listing.get_size(items), uid, folder)
            else:
                self._retained_keys.add(build_key(uid))
        self._cursors[folder] = cursor
        self._record_answered_mail(folder, cursor, run.mail_index.metadata)
        return [mails[uid] for uid in sorted(mails)]

    def _record_answered_mail(self, folder: str, cursor: ImapCursor, metadata: IndexMetadata) -> None:
        """Add the keys of the mails in `folder` that have the Answered flag to `metadata.answered_keys`.

        `folder` must already be selected. Only the mails that are pending in `cursor`, or are in
        `metadata.reply_requests`, count. If the server rejects the search, nothing is added.
        """
        uids = set(cursor.pending_sizes)
        for key_folder, uid_validity, uid in map(raw_mail.parse_imap_key, metadata.reply_requests):
            if (key_folder, uid_validity) == (folder, cursor.uid_validity):
                uids.add(uid)
        with suppress(CommandRejectedError):  # The requests then stay open.
            answered_uids = self._session.search_uids(f"UID {min(uids)}:{max(uids)} ANSWERED") if uids else set()
            metadata.answered_keys.update(
                raw_mail.build_imap_key(folder, cursor.uid_validity, uid) for uid in answered_uids & uids
            )

    def refresh_listing(self, run: RunContext) -> list[ServerMail]:
        """Return only the mails that are unstored or due for deletion, so that the mailbox's size adds no cost.

        This also updates `mail_count` and the folders' cursors, and adds answered mails to the mail index's
        `answered_keys`. A folder that can't be opened or listed is skipped, and its error is added to `listing_errors`.
        """
        mail_index = run.mail_index
        entries = mail_index.load_entries(filter(raw_mail.is_imap_key, mail_index.metadata.server_keys))
        expired_keys = []
        if self._mailbox.delete_expired:
            expired_keys = select_deletable_keys(entries, run.settings.retention, run.now)
        self._retained_keys = entries.keys() - set(expired_keys)
        mails = []
        for folder in self._mailbox.folders:  # One that fails must not stop the sync of the others.
            try:
                mails += self._refresh_folder_listing(folder, run, expired_keys)
            except SettingsError as error:
                self.listing_errors.append(error)
            except CommandRejectedError as error:
                self.listing_errors.append(
                    PopitError("The mailbox refused to list its mail", RETRY_REMEDY, error.detail)
                )
        self._retained_keys.update(key for key in expired_keys if raw_mail.parse_imap_key(key)[0] not in self._cursors)
        return mails

    def _fetch_sections(self, mails: Sequence[ServerMail], section: str) -> Iterator[tuple[ServerMail, bytes]]:
        """Yield each of `mails` with its `section`, from one request.

        Then raise CommandRejectedError if any was omitted or NIL, or was blank although it is listed as longer.
        """
        unanswered_mails = {mail.number: mail for mail in mails}
        for uid, items in self._session.fetch_items(list(unanswered_mails), f"BODY.PEEK[{section}]"):
            content = items.get(f"BODY[{section}]".encode())
            if not content or not isinstance(content, bytes):
                continue
            if not content.isspace() or len(content) >= unanswered_mails[uid].size:
                yield unanswered_mails.pop(uid), content
        if unanswered_mails:
            raise CommandRejectedError("the FETCH response has no data")

    def _is_empty(self, mail: ServerMail) -> bool:
        """Return True if `mail` has 0 bytes. A `size` of 0 may mean unknown, so the server is asked to confirm it."""
        if mail.size:
            return False
        items_by_uid = imap_listing.fetch_attributes(self._session, [mail.number], "RFC822.SIZE")
        return items_by_uid.get(mail.number, {}).get(b"RFC822.SIZE") == 0

    def _fetch_range(self, mail: ServerMail, offset: int) -> tuple[bytes | None, int]:
        """Return up to `_MAX_RANGE_BYTES` of `mail` from `offset`, or None if none is sent, and the length requested.

        After a lost connection, reconnect and request a shorter range. Raise ConnectionLostError if the shortest fails
        too, and CommandRejectedError if the server refuses the request.
        """
        length = _MAX_RANGE_BYTES
        while True:
            try:
                responses = dict(self._session.fetch_items([mail.number], f"BODY.PEEK[]<{offset}.{length}>"))
            except ConnectionLostError as error:
                if length <= _MIN_RANGE_BYTES:
                    raise
                self._session.recovery.restore_connection(error)
                length //= 4
            else:
                content = responses.get(mail.number, {}).get(b"BODY[]<%d>" % offset)
                return content if isinstance(content, bytes) else None, length

    def _fetch_in_ranges(self, mail: ServerMail) -> Response | None:
        """Fetch `mail` as a series of byte ranges, reconnecting as needed, and return its content.

        Return None if the server refuses or omits a range. Return an ErrorResponse if the mail exceeds
        `MAX_MAIL_BYTES`, or the connection breaks at the shortest range. Raise ConnectionLostError if the session has
        lost too many connections.
        """
        buffer, was_range_short = BytesIO(), False
        try:
            while buffer.tell() <= MAX_MAIL_BYTES:
                content, length = self._fetch_range(mail, buffer.tell())
                if not content:
                    is_complete = 0 < mail.size <= buffer.tell() or (was_range_short and content is not None)
                    return buffer.getvalue() if is_complete else None
                buffer.write(content)
                was_range_short = len(content) < length
                if was_range_short and buffer.tell() == mail.size:
                    return buffer.getvalue()
        except CommandRejectedError:
            return None
        except ConnectionLostError as error:
            self._session.recovery.restore_connection(error)
            return ErrorResponse.from_error(error)
        return ErrorResponse("the mail has over 200 MB")

    def _fetch_batch(self, batch: list[ServerMail], section: str) -> MailResponses:
        """Select the folder of `batch`, and yield its mails, each with its `section` or with an ErrorResponse.

        `section` is "HEADER", or "" for the whole mail. Failed requests are retried, and after repeated failures the
        remaining mails are omitted. A mail that has left the folder is omitted, and is no longer pending in the cursor.
        One of 0 bytes is omitted too, but stays pending in case it gains any.
        """
        self._session.ensure_folder_selected(batch[0].folder)
        is_large = not section and batch[0].size > _MAX_BATCH_BYTES
        if is_large and (large_response := self._fetch_in_ranges(batch[0])):
            yield batch[0], large_response
            return
        errors: dict[ServerMail, ErrorResponse | None] = dict.fromkeys(batch)  # None until a mail has failed alone.
        for mail, response in self._session.recovery.fetch_each(batch, partial(self._fetch_sections, section=section)):
            if isinstance(response, ErrorResponse):
                errors[mail] = response
            else:
                del errors[mail]
                yield mail, response
        absent_uids = imap_listing.find_absent_uids(self._session, [mail.number for mail in errors])
        for mail, error in errors.items():
            if mail.number in absent_uids:
                imap_listing.drop_pending_uid(self._cursors[mail.folder], mail.number)
            elif error and error.is_connection_lost:
                is_divisible = not section and not 0 < mail.size <= _MIN_RANGE_BYTES
                yield mail, (self._fetch_in_ranges(mail) if is_divisible else None) or error
            elif error and not self._is_empty(mail):
                yield mail, error

    def sort_for_fetch(self, mails: Sequence[ServerMail]) -> list[ServerMail]:
        """Return `mails` in the order of `mailbox.folders`, and by descending UID within a folder."""
        return sorted(mails, key=lambda mail: (self._mailbox.folders.index(mail.folder), -mail.number))

    def fetch_headers(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Yield each of `mails` with its header block, or with the server's error.

        A mail is omitted if it is empty, has left the folder, or is not requested after repeated failures.
        """
        for batch in _split_into_batches(mails):
            yield from self._fetch_batch(batch, "HEADER")

    def fetch_mails(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Yield each of `mails` with its content or the server's error, while a thread prefetches the next batch.

        A mail is omitted if it is empty, has left the folder, or is not requested after repeated failures. If a batch
        raises, the mails that arrived before the error are yielded first.
        """
        batches = [batch[::-1] for batch in _split_into_batches(self.sort_for_fetch(mails))]
        if len(batches) == 1:  # A thread's stack and heap would only add to the memory that a large mail needs.
            yield from self._fetch_batch(batches[0], "")
            return
        with ThreadPoolExecutor(1) as executor:
            responses: list[tuple[ServerMail, Response]] = []
            for batch in batches:
                next_responses: list[tuple[ServerMail, Response]] = []
                prefetch = executor.submit(next_responses.extend, self._fetch_batch(batch, ""))
                yield from responses
                responses = next_responses
                if error := prefetch.exception():
                    yield from responses
                    raise error
            yield from responses

    @cached_property
    def _trash_folder(self) -> str | None:
        """The name of the folder with the special-use flag for Trash, or else with a Trash's name, or else None."""
        folders = self._session.list_folders()
        selectable = [(flags, delimiter, name) for flags, delimiter, name in folders if b"\\Noselect" not in flags]
        flag_matches = (name for flags, _, name in selectable if b"\\Trash" in flags)
        name_matches = (name for _, delimiter, name in selectable if _has_trash_name(name, delimiter))
        return next(flag_matches, None) or next(name_matches, None)

    def find_deletion_obstacle(self) -> str | None:
        """Return a clause that says why single mails cannot be moved to the Trash folder, or None if they can."""
        if not (self._session.has_capability("MOVE") or self._session.has_capability("UIDPLUS")):
            return "its server can't move one mail without removing others"
        return None if self._trash_folder else "it has no Trash folder"

    def _move_to_trash(self, uids: Sequence[int]) -> None:
        """Move `uids` from the selected folder to the Trash folder, by MOVE or else by COPY and UID EXPUNGE."""
        connection = self._session.connection
        with self._session.translate_errors():
            if connection.has_capability("MOVE"):
                connection.move(uids, self._trash_folder)
            else:
                connection.copy(uids, self._trash_folder)
                connection.add_flags(uids, [DELETED], silent=True)
                connection.uid_expunge(uids)

    def _delete_batch(self, folder: str, mails: Sequence[ServerMail]) -> list[ServerMail]:
        """Move those of `mails` in `folder` that are still neither flagged nor answered to the Trash. Return them.

        The `mail_count` of the folder's cursor is reduced to match.
        """
        self._session.ensure_folder_selected(folder, is_read_only=False)
        items_by_uid = dict(self._session.fetch_items([mail.number for mail in mails], "FLAGS"))
        moved_mails = [mail for mail in mails if _may_delete(items_by_uid.get(mail.number, {}))]
        if moved_mails:
            self._move_to_trash([mail.number for mail in moved_mails])
        cursor = self._cursors[folder]
        if cursor.mail_count is not None:
            cursor.mail_count -= len(moved_mails)
        return moved_mails

    def delete_mails(self, mails: Sequence[ServerMail]) -> MailResponses:
        """Move `mails` to the Trash folder as the result is iterated, and yield each with b"" or an ErrorResponse.

        A mail that is flagged or answered stays, and is omitted. One that is already in the Trash is yielded as
        deleted.
        """
        for folder, folder_mails in groupby(mails, attrgetter("folder")):
            for batch in batched(folder_mails, MAX_BATCH_UID_COUNT, strict=False):
                try:
                    deleted_mails = batch if folder == self._trash_folder else self._delete_batch(folder, batch)
                except CommandRejectedError as error:
                    response = ErrorResponse.from_error(error)
                    yield from ((mail, response) for mail in batch)
                else:
                    yield from ((mail, b"") for mail in deleted_mails)

    def update_index(self, mail_index: MailIndex, unfetched_mails: Sequence[ServerMail]) -> None:
        """Put each listed folder's cursor in `mail_index`, with only `unfetched_mails` pending. Nothing is saved.

        Also add the stored mails that `refresh_listing` omitted to the index's `server_keys`. Then remove the keys of
        mails that may never be deleted, since those are not listed again.
        """
        for folder, cursor in self._cursors.items():
            unfetched_uids = {mail.number for mail in unfetched_mails if mail.folder == folder}
            cursor.pending_sizes = {uid: size for uid, size in cursor.pending_sizes.items() if uid in unfetched_uids}
        mail_index.metadata.cursors.update(self._cursors)
        entries = mail_index.load_entries(mail_index.metadata.server_keys | self._retained_keys)
        mail_index.metadata.server_keys = {key for key, entry in entries.items() if entry.is_deletable}

    def quit(self) -> None:
        """Log out, ignoring errors."""
        self._session.log_out()


@contextmanager
def connect(mailbox: Mailbox) -> Iterator[ImapClient]:
    """Yield a client that is connected to `mailbox` over verified TLS, but is not logged in.

    The socket is closed when the block ends. Raise PopitError if the connection fails.
    """
    with closing(ImapSession(mailbox)) as session:
        yield ImapClient(session, mailbox)
