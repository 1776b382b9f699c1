"""Cancellation, change and reminder mails in a club's wording. The mails and their outcomes are model-labelled."""

from datetime import UTC, datetime, timedelta

import pytest

from popit.gym import club_time, schedule
from tests.gym.helpers import parse_bookings
from tests.support.mails import GYM_SENDER, build_mail

COURSE = "Booking ref: DL-BOXX-0001"
COURT = "Booking ref: DL-PADL-0002"
FIRST_MAIL_DATE = datetime(2026, 1, 5, 9, tzinfo=UTC)


def format_boxing_rows(*days, time_range="18:00 - 19:00"):
    return "\n".join(f"Date: {day} January 2026\nTime: {time_range}\nClass: Boxing" for day in days)


PADEL_ROWS = "Date: Wednesday 14th January 2026\nTime: 10:00 - 11:00\nCourt: Court 3\nName: Padel"
CONFIRMATIONS = [
    ("Booking confirmation", f"You're booked in.\n{format_boxing_rows(12, 19, 26)}\n{COURSE}"),
    ("Booking confirmation", f"Your court is booked.\n{PADEL_ROWS}\n{COURT}"),
]
COURT_CANCELLATION = ("Booking cancelled", f"Your booking has been cancelled.\n{COURT}")
WEEK_2_CANCELLATION = ("Class cancelled", f"{format_boxing_rows(19)}\n{COURSE}")

# An outcome lists the sessions' days of January. "?" marks a note, and "@" gives an hour that has changed.
COURSE_NOTED = "12? 14 19? 26?"
COURT_NOTED = "12 14? 19 26"

# Each case is (expected outcome, then the subject and text of each mail that follows the confirmations).
CASES = {
    "week number": (COURSE_NOTED, ("Your course", f"Week 2 of your Boxing course has been cancelled.\n{COURSE}")),
    "week number, no reference": (COURSE_NOTED, ("Boxing", "Week 2 of your Boxing course has been cancelled.")),
    "week number under plain subject": (COURSE_NOTED, ("Booking cancelled", f"The second class is off.\n{COURSE}")),
    "week number with every row": (
        COURSE_NOTED,
        ("Class cancelled", f"Week 2 has been cancelled.\n{format_boxing_rows(12, 19, 26)}\n{COURSE}"),
    ),
    "resumption date": (
        COURSE_NOTED,
        ("Boxing update", f"Boxing is cancelled on 19 January, and resumes on 26 January.\n{COURSE}"),
    ),
    "resumption in second sentence": (
        "12 14 26",
        ("Boxing", f"Your Boxing class on 19 January has been cancelled. We're back on 26 January.\n{COURSE}"),
    ),
    "exception": (COURSE_NOTED, ("Boxing", f"All sessions except 12 January have been cancelled.\n{COURSE}")),
    "until": (COURSE_NOTED, ("Studio closure", f"Boxing is cancelled until 26 January.\n{COURSE}")),
    "row of next session": (
        COURSE_NOTED,
        ("Class cancelled", f"Sam is away for a week. Your next session is:\n{format_boxing_rows(26)}\n{COURSE}"),
    ),
    "postponement": (COURSE_NOTED, ("Boxing", f"We're sorry, the last class has been postponed.\n{COURSE}")),
    "guest": (COURT_NOTED, ("Your booking", f"Your guest's place has been cancelled.\n{PADEL_ROWS}\n{COURT}")),
    "extra": (COURT_NOTED, ("Your booking", f"The ball machine for your court has been cancelled.\n{COURT}")),
    "retraction": (
        COURT_NOTED,
        ("Class cancellation", f"Please ignore our last email, which was sent in error.\n{PADEL_ROWS}\n{COURT}"),
    ),
    "status row": ("12 19 26", ("Your booking", f"{PADEL_ROWS}\nStatus: Cancelled\n{COURT}")),
    "subject and rows": (
        "12 14 26",
        ("Class cancellation - Boxing", f"Sam is unwell, sorry!\n{format_boxing_rows(19)}\n{COURSE}"),
    ),
    "subject and reference": (
        "12 19 26",
        ("Cancellation confirmation", f"Thanks for letting us know. We hope to see you again soon.\n{COURT}"),
    ),
    "sentence with reason": (
        "12 14 26",
        (
            "Sorry, Alex",
            "Unfortunately we've had to cancel your Boxing class on Monday 19th January at 6pm due to coach illness.",
        ),
    ),
    "sentence with refund": (
        "12 19 26",
        ("Your court", f"As requested, your padel booking has been cancelled and £12 will be refunded.\n{COURT}"),
    ),
    "whole course": ("14", ("Course cancelled", f"Your Boxing course has been cancelled.\n{COURSE}")),
    "move in a sentence": (
        "12 14 19@20 26",
        ("Time change", f"Your Boxing class on 19 January has been moved from 6pm to 8pm.\n{COURSE}"),
    ),
    "move by week number": (COURSE_NOTED, ("Boxing", f"Week 2 has been moved to 26 January at 8pm.\n{COURSE}")),
    "move in rows": (
        "12 14 19@20 26",
        ("Programming change", f"Please note the new time.\n{format_boxing_rows(19, time_range='20:00')}\n{COURSE}"),
    ),
    "change with no details": (COURSE_NOTED, ("Programming change", f"See the app for the new times.\n{COURSE}")),
    "reminder": (
        "12 14 26",
        WEEK_2_CANCELLATION,
        ("See you soon!", f"Your class is coming up.\n{format_boxing_rows(19)}\n{COURSE}"),
    ),
    "reminder, no reference": (
        "12 19 26",
        COURT_CANCELLATION,
        ("Reminder: your court", f"Just a reminder that you're booked in.\n{PADEL_ROWS}"),
    ),
    "repeated confirmation": ("12 14 26", WEEK_2_CANCELLATION, CONFIRMATIONS[0]),
    "new booking of same slot": (
        "12 14 19 26",
        COURT_CANCELLATION,
        ("Booking confirmation", f"Your court is booked.\n{PADEL_ROWS}\nBooking ref: DL-PADL-0003"),
    ),
    "subject with member's name": ("12 19 26", ("Alex, your booking has been cancelled", COURT)),
    "subject with club": ("12 19 26", ("Cancellation - David Lloyd Raynes Park", f"{PADEL_ROWS}\n{COURT}")),
    "date of the action": (
        "12 19 26",
        ("Your booking", f"You cancelled this booking on 5 January 2026 at 10:32.\n{PADEL_ROWS}\n{COURT}"),
    ),
    "status row for one week": (COURSE_NOTED, ("Your course", f"Status: Cancelled\nWeek 2 only.\n{COURSE}")),
    "date in words": (
        COURSE_NOTED,
        ("Boxing", f"Your course has been cancelled as Sam is away on the nineteenth.\n{COURSE}"),
    ),
    "week number with its row": (
        "12 14 26",
        ("Boxing", f"Week 2 of your course has been cancelled.\n{format_boxing_rows(19)}\n{COURSE}"),
    ),
    "week number with another row": (
        COURSE_NOTED,
        ("Class cancelled", f"Week 2 of your course has been cancelled.\n{format_boxing_rows(12)}\n{COURSE}"),
    ),
    "change that lists cancelled session": (
        "12 14 26",
        WEEK_2_CANCELLATION,
        ("Programming change", f"You have a new coach.\n{format_boxing_rows(12, 19, 26)}\n{COURSE}"),
    ),
    "reinstatement": (
        "12 14 19 26",
        WEEK_2_CANCELLATION,
        ("Good news", f"Your class has been reinstated.\n{format_boxing_rows(19)}\n{COURSE}"),
    ),
}


def format_event(event):
    """Return `event` in the notation of an outcome."""
    start = club_time.to_club_time(event.session.start)
    return f"{start.day}{f'@{start.hour}' if start.hour not in (10, 18) else ''}{'?' if event.notes else ''}"


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_mail_yields_expected_sessions_and_notes(case):
    expected_outcome, *later_mails = case
    raw_mails = [
        build_mail(subject, plain=f"Hi Alex,\n{text}", sender=GYM_SENDER, date=FIRST_MAIL_DATE + timedelta(hours=index))
        for index, (subject, text) in enumerate(CONFIRMATIONS + later_mails)
    ]
    events = schedule.build_upcoming_schedule(schedule.build_events(parse_bookings(*raw_mails)), FIRST_MAIL_DATE)
    assert " ".join(map(format_event, events)) == expected_outcome
