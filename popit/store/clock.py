"""Detection of jumps in the system clock, so that a wrong clock deletes nothing that cannot be rebuilt.

One run cannot distinguish a clock that is ahead from a machine that was switched off. Records expire in either case,
because they can be parsed again. All other pruning is deferred until the new time has persisted.
"""

from datetime import datetime, timedelta

from msgspec import Struct

# A forward step up to this size is trusted at once. The grace period of scores and pushes absorbs such an error.
_MAX_TRUSTED_STEP = timedelta(days=7)
_CONFIRMATION_PERIOD = timedelta(days=7)  # A larger step is trusted after the clock has run on for this long.
_MAX_CONFIRMATION_PER_RUN = timedelta(days=1)  # So that a second jump does not confirm the first.
_MAIL_DATE_TOLERANCE = timedelta(days=1)  # For a sender's own clock and time zone.


class ClockHistory(Struct, omit_defaults=True):
    """The evidence from earlier runs against which the system clock is checked."""

    trusted_time: datetime | None = None  # Of the last run whose clock was trusted.
    last_run_time: datetime | None = None
    newest_mail_date: datetime | None = None
    confirmation_duration: timedelta = timedelta()  # How long the clock has run since an unconfirmed jump.

    def record_run(self, now: datetime) -> None:
        """Set `last_run_time` to `now`, and `trusted_time` too unless the clock is behind or has an unconfirmed jump.

        A jump of over 7 days is confirmed once later runs span 7 days, of which each run adds at most 1.
        """
        previous_time, self.last_run_time = self.last_run_time or now, now
        if self.is_behind(now):
            return
        if self._has_jumped(now):
            if self._has_jumped(previous_time) and now > previous_time:
                self.confirmation_duration += min(now - previous_time, _MAX_CONFIRMATION_PER_RUN)
            if self.confirmation_duration < _CONFIRMATION_PERIOD:
                return
        self.trusted_time, self.confirmation_duration = now, timedelta()

    def record_mail_date(self, date: datetime, now: datetime) -> None:
        """Raise `newest_mail_date` to a mail's `date`, unless that is more than a day after `now`."""
        if date <= now + _MAIL_DATE_TOLERANCE:
            self.newest_mail_date = max(self.newest_mail_date or date, date)

    def is_behind(self, now: datetime) -> bool:
        """Return True if `trusted_time` and `newest_mail_date` are both set, and both over a day after `now`.

        Both are required because either alone may be wrong.
        """
        if not (self.trusted_time and self.newest_mail_date):
            return False
        return now + _MAIL_DATE_TOLERANCE < min(self.trusted_time, self.newest_mail_date)

    def get_corrected_time(self, now: datetime) -> datetime:
        """Return `now` or, if the clock is behind, `trusted_time`, so that expired mail does not appear to be new."""
        return self.trusted_time if self.trusted_time and self.is_behind(now) else now

    def get_pruning_time(self, now: datetime) -> datetime:
        """Return the time against which irreversible deletion is decided: the earlier of `now` and `trusted_time`."""
        return min(now, self.trusted_time or now)

    def _has_jumped(self, time: datetime) -> bool:
        """Return True if `time` is more than _MAX_TRUSTED_STEP after `trusted_time`."""
        return self.trusted_time is not None and time - self.trusted_time > _MAX_TRUSTED_STEP
