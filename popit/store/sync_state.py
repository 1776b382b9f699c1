"""What the mail index keeps from one sync to the next."""

from datetime import date, datetime

from msgspec import Struct, field


class ImapCursor(Struct):
    """The position up to which an IMAP folder has been listed, and the listed mails that are not yet stored."""

    uid_validity: int = field(name="validity")
    next_uid: int  # Where the next listing starts. It is below `end_uid` if a UID in between needs listing again.
    first_day: date  # The earliest day that has been listed.
    last_sync_day: date = field(name="synced")
    first_days: int  # The value of `mailbox.first_days` at the last sync.
    end_uid: int = 0  # One more than the highest UID that the folder had assigned at the last listing.
    # The folder's EXISTS count. None makes the next sync search the folder from `first_day` for unstored mail.
    mail_count: int | None = None
    pending_sizes: dict[int, int] = {}  # Of the listed mails that are not stored, by UID. An unknown size is 0.
    backlog_end_uid: int = 0  # Pending mails with a lower UID are subject to the daily download limit.


class FetchFailure(Struct, omit_defaults=True):
    """The failed attempts to fetch one mail."""

    priority: int = 0  # Mails are fetched in ascending order of this, which each failure raises.
    cause: str = ""  # A clause that a count of mails completes. Empty if the mail may not be what failed.
    detail: str = ""  # The server's text.
    description: str | None = None  # The mail's sender and subject, once its headers have been requested.
    kill_count: int = 0  # The number of attempts during which the process was killed.
    skip_count: int = 0  # The number of syncs that skip the mail before the next attempt.


class SyncState(Struct):
    """The state of the sync that belongs to no one folder."""

    failures: dict[str, FetchFailure] = {}  # By mail key.
    downloaded_bytes: dict[datetime, int] = {}  # By the start time of each run in the last 24 hours.
