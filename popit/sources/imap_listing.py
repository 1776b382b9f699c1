"""The incremental listing of an IMAP folder, checked against its EXISTS and UIDNEXT because servers omit mail."""

import logging
from collections.abc import Collection
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from itertools import batched

from msgspec.structs import replace

from popit.context import RunContext
from popit.sources.client import MAX_MAIL_BYTES, CommandRejectedError, ConnectionLostError, ErrorResponse
from popit.sources.imap_session import MAX_BATCH_UID_COUNT, FetchItems, ImapSession, format_uid_set
from popit.store import raw_mail
from popit.store.sync_state import ImapCursor
from popit.text.patterns import MONTH_ABBREVIATIONS

logger = logging.getLogger(__name__)

# More new mail than this is a bulk move into the folder, and its older part joins the backlog.
_MAX_NEW_MAIL_BYTES = MAX_MAIL_BYTES


def get_size(items: FetchItems) -> int:
    """Return the RFC822.SIZE in `items`, or 0 if it is absent or NIL."""
    size = items.get(b"RFC822.SIZE")
    return size if isinstance(size, int) else 0


def fetch_attributes(session: ImapSession, uids: Collection[int], item_names: str) -> dict[int, FetchItems]:
    """FETCH the space-separated `item_names` of `uids` in the selected folder, and return the items by UID.

    A mail whose FETCH is rejected or breaks the connection maps to {}, and one with no response is omitted.
    """
    fetch_batch = partial(session.fetch_items, item_names=item_names)
    return {
        uid: {} if isinstance(items, ErrorResponse) else items
        for batch in batched(sorted(uids), MAX_BATCH_UID_COUNT, strict=False)
        for uid, items in session.recovery.fetch_each(batch, fetch_batch)
    }


def find_absent_uids(session: ImapSession, uids: Collection[int]) -> set[int]:
    """Return those of `uids` that neither SEARCH nor FETCH finds in the folder. A rejected SEARCH gives none."""
    absent_uids = set()
    for batch in batched(uids, MAX_BATCH_UID_COUNT, strict=False):
        with suppress(CommandRejectedError):
            absent_uids |= set(batch) - session.search_uids(f"UID {format_uid_set(batch)}")
    return absent_uids - fetch_attributes(session, absent_uids, "UID").keys()


def drop_pending_uid(cursor: ImapCursor, uid: int) -> None:
    """Remove `uid` from `cursor.pending_sizes`, if it is there, and make the next listing confirm that it is gone."""
    if cursor.pending_sizes.pop(uid, None) is None:
        return
    if uid < cursor.backlog_end_uid:
        cursor.mail_count = None
    else:
        cursor.next_uid = min(cursor.next_uid, uid)


def _limit_new_mail(cursor: ImapCursor) -> None:
    """Move the oldest new mail of `cursor` to its backlog, until the rest totals at most `_MAX_NEW_MAIL_BYTES`.

    The backlog is the pending mail below `cursor.backlog_end_uid`, which the daily download limit may defer. A mail
    over `MAX_MAIL_BYTES` does not count towards the total.
    """
    total_bytes = 0
    for uid, size in sorted(cursor.pending_sizes.items(), reverse=True):
        total_bytes += size if size <= MAX_MAIL_BYTES else 0
        if total_bytes > _MAX_NEW_MAIL_BYTES:
            cursor.backlog_end_uid = max(cursor.backlog_end_uid, uid + 1)
            return


class FolderListing:
    """One listing of `folder`, which it selects in `session`."""

    def __init__(self, session: ImapSession, folder: str, run: RunContext) -> None:
        """Select `folder` read-only in `session`. Nothing is listed until `build_cursor`.

        Raise SettingsError if it does not exist, and CommandRejectedError if the server refuses it.
        """
        self.is_complete = True  # False if the folder's EXISTS count includes a mail that no response identified.
        self._session, self._folder, self._run = session, folder, run
        self._status = session.select_folder(folder)
        self._sizes: dict[int, int] = {}  # Of the listed mails, by UID. An unknown size is 0.

    def build_cursor(self) -> ImapCursor:
        """List the folder from its stored cursor, and return the next cursor, with the unstored mails as pending.

        With no stored cursor, the listing covers the last `mailbox.first_days` days. If UIDVALIDITY has changed, it
        starts again by date. `is_complete` is cleared if the server omits mail. The result is not stored.
        """
        today, first_days = self._run.now.date(), self._run.settings.mailbox.first_days
        first_day = today - timedelta(days=first_days)
        previous = self._run.mail_index.metadata.cursors.get(self._folder)
        # A last sync in the future had a wrong clock, so its search may have started too late.
        must_search_all = previous is None or first_days > previous.first_days or previous.last_sync_day > today
        must_search_all |= bool(self._run.mail_index.metadata.lost_mails)
        if previous:
            first_day = min(first_day, previous.first_day) if must_search_all else previous.first_day

        if previous and previous.uid_validity == self._status.uid_validity:
            cursor = replace(previous, first_day=first_day, last_sync_day=today, first_days=first_days)
            self._advance_cursor(cursor, must_search=must_search_all)
        else:
            cursor = ImapCursor(self._status.uid_validity, 0, first_day, today, first_days)
            if previous and not must_search_all and not previous.pending_sizes and previous.mail_count is not None:
                self._start_cursor(cursor, max(first_day, previous.last_sync_day - timedelta(days=first_days)))
            else:
                self._start_cursor(cursor, first_day)
        self._complete_sizes(cursor)
        _limit_new_mail(cursor)
        return cursor

    def _start_cursor(self, cursor: ImapCursor, start_day: date) -> None:
        """Make every mail since `start_day` pending in the new `cursor`, and move `cursor` to the folder's end.

        Those mails are its backlog, which the daily download limit may defer.
        """
        uids = self._search_since(start_day)
        cursor.mail_count = self._session.mail_count if self.is_complete else None
        last_uid = 0
        if self._status.uid_next is None and self._session.mail_count:
            last_uid = self._session.fetch_uid(self._session.mail_count) or 0
        end_uid = max(self._status.uid_next or 1, max(uids, default=0) + 1, last_uid + 1)
        cursor.next_uid = cursor.end_uid = cursor.backlog_end_uid = end_uid
        if uids:
            self._fetch_sizes_from(min(uids))
        cursor.pending_sizes = {uid: self._sizes.get(uid, 0) for uid in uids}

    def _advance_cursor(self, cursor: ImapCursor, *, must_search: bool) -> None:
        """Make the new mail from `cursor.next_uid` on pending, drop any since stored, and move `cursor` forward.

        Earlier unstored mail, back to `cursor.first_day`, is searched for and made pending too if `must_search` is set,
        `cursor.mail_count` is None, or the folder has grown by more than its new mail.
        """
        previous_end_uid = max(cursor.end_uid, cursor.next_uid)
        has_grown = self._session.mail_count > (cursor.mail_count or 0)
        if self._session.mail_count and (has_grown or self._status.uid_next != cursor.next_uid):
            self._list_from(cursor.next_uid)
        uids, mail_count = set(self._sizes), self._session.mail_count
        cursor.end_uid = max(self._status.uid_next or previous_end_uid, max(uids, default=0) + 1)
        if self.is_complete:
            # An unlisted UID is usually of a deleted mail. The next listing covers it once more, in case it is late.
            unlisted_uids = (uid for uid in range(previous_end_uid, cursor.end_uid) if uid not in uids)
            cursor.next_uid = next(unlisted_uids, cursor.end_uid)
            known_count = (cursor.mail_count or 0) + sum(uid >= previous_end_uid for uid in uids)
            must_search |= mail_count > known_count

        if must_search or cursor.mail_count is None:
            logger.debug("Searching folder %r for unstored mail since %s", self._folder, cursor.first_day)
            earlier_uids = {uid for uid in self._search_since(cursor.first_day) if uid < previous_end_uid}
            unstored_uids = self._select_unstored(earlier_uids - uids - cursor.pending_sizes.keys())
            cursor.backlog_end_uid = max(cursor.backlog_end_uid, max(unstored_uids, default=0) + 1)
            uids |= unstored_uids
            cursor.mail_count = mail_count if self.is_complete else None
        else:
            cursor.mail_count = mail_count

        sizes = {uid: self._sizes.get(uid, 0) for uid in uids} | cursor.pending_sizes
        unstored_uids = self._select_unstored([uid for uid in sizes if uid < previous_end_uid])
        cursor.pending_sizes = {
            uid: size for uid, size in sizes.items() if uid >= previous_end_uid or uid in unstored_uids
        }

    def _build_key(self, uid: int) -> str:
        """Return the store key of the folder's mail with `uid`."""
        return raw_mail.build_imap_key(self._folder, self._status.uid_validity, uid)

    def _select_unstored(self, uids: Collection[int]) -> set[int]:
        """Return those of `uids` that have no entry in the mail index."""
        uids_by_key = {self._build_key(uid): uid for uid in uids}
        entries = self._run.mail_index.load_entries(uids_by_key) if uids else {}
        return {uid for key, uid in uids_by_key.items() if key not in entries}

    def _fetch_sizes_from(self, first_uid: int) -> None:
        """Add the mails from `first_uid` on to `_sizes`, even from a failed FETCH. Restore a lost connection."""
        try:
            for uid, items in self._session.fetch_range(first_uid, "RFC822.SIZE"):
                self._sizes[uid] = get_size(items)
        except CommandRejectedError as error:
            logger.debug("The listing of folder %r was rejected: %r", self._folder, error.detail)
        except ConnectionLostError as error:
            self._session.recovery.restore_connection(error)

    def _list_from(self, first_uid: int) -> None:
        """Add the mails from `first_uid` on to `_sizes`. If FETCH omits any, use SEARCH, and update `is_complete`."""
        self._fetch_sizes_from(first_uid)
        if self._has_listed_all_from(first_uid):
            return
        logger.debug("FETCH omitted mail in folder %r from UID %d on, so it is searched", self._folder, first_uid)
        self._status = self._session.select_folder(self._folder)  # An expunge may have changed the count.
        uids = {uid for uid in self._session.search_uids(f"UID {first_uid}:*") if uid >= first_uid}
        self._sizes = dict.fromkeys(uids, 0) | self._sizes
        self.is_complete = self._has_listed_all_from(first_uid)

    def _has_listed_all_from(self, first_uid: int) -> bool:
        """Return True if `_sizes` has every mail from `first_uid` on.

        That is so if it has every UID below UIDNEXT. Otherwise, sequence numbers ascend with UIDs, so it is so if the
        mail that precedes the folder's last `len(_sizes)` mails has a UID below `first_uid`.
        """
        assigned_uids = range(first_uid, self._status.uid_next or 0)
        if assigned_uids and all(uid in self._sizes for uid in assigned_uids):
            return True
        preceding_count = self._session.mail_count - len(self._sizes)
        return preceding_count <= 0 or (self._session.fetch_uid(preceding_count) or first_uid) < first_uid

    def _search_since(self, start_day: date) -> set[int]:
        """Return the UIDs of the mails that arrived on or after `start_day`.

        If those and the earlier mails are fewer than the folder has, the date of every mail is fetched. A mail with no
        date is then included, and `is_complete` is cleared if any mail is still unaccounted for.
        """
        month_abbreviation = MONTH_ABBREVIATIONS[start_day.month - 1].capitalize()  # `strftime` depends on the locale.
        session, day_text = self._session, f"{start_day.day}-{month_abbreviation}-{start_day.year}"
        mail_count = session.mail_count
        uids = session.search_uids(f"SINCE {day_text}")
        if len(uids) >= mail_count or len(uids) + session.count_matches(f"BEFORE {day_text}") >= mail_count:
            return uids
        logger.debug("SEARCH omitted mail in folder %r, so every mail's date is fetched", self._folder)
        session.select_folder(self._folder)  # An expunge may have changed the count.
        dates = {uid: items.get(b"INTERNALDATE") for uid, items in session.fetch_range(1, "INTERNALDATE")}
        if len(uids | dates.keys()) < session.mail_count:
            self.is_complete = False
        return uids | {uid for uid, arrival in dates.items() if not arrival or arrival.date() >= start_day}

    def _complete_sizes(self, cursor: ImapCursor) -> None:
        """Fetch the unknown sizes in `cursor.pending_sizes`, except those of mails whose download has failed.

        Also drop from it each mail over `MAX_MAIL_BYTES` that is no longer in the folder.
        """
        sizes = cursor.pending_sizes
        # The request for a damaged mail's size may break the connection, so it is not repeated at each sync.
        failures = self._run.mail_index.metadata.sync.failures
        unsized_uids = [uid for uid, size in sizes.items() if not size and self._build_key(uid) not in failures]
        for uid, items in fetch_attributes(self._session, unsized_uids, "RFC822.SIZE").items():
            sizes[uid] = get_size(items)
        for uid in find_absent_uids(self._session, [uid for uid, size in sizes.items() if size > MAX_MAIL_BYTES]):
            drop_pending_uid(cursor, uid)
