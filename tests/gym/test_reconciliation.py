"""Reconciliation of confirmations, changes and cancellations into bookings."""

import itertools
import random
from datetime import UTC, datetime, timedelta

import pytest

from gdata import gdata
from popit.gym import club_time, reconciliation, schedule
from tests.gym.helpers import generate_timetable, parse_bookings, parse_updates, reconcile_updates
from tests.support.home import BOOKINGS_STORE, get_text
from tests.support.mails import (
    GYM_SENDER,
    build_cancellation,
    build_class_booking,
    build_court_booking,
    build_mail,
    compute_past_time,
    format_future_date,
)

REFERENCE = "DL-CL45-0001"
CANCELLATION_TEXT = "Your class has been cancelled."
CHANGE_TEXT = "Your booking has been changed."
TIME_8PM = "20:00 - 21:00"
DATE_AND_TIME_ONLY = {"Name": "", "Club": "", "Court": ""}


def render_row(date, time_range="18:00 - 19:00", activity="Yoga", venue="Studio 1"):
    """Return a class table's row. An integer `date` is a day of June 2045, whose Mondays are 5, 12, 19 and 26."""
    date = f"{date} June 2045" if isinstance(date, int) else date
    return f"<tr><td>{time_range}</td><td>{date}</td><td>Day</td><td>Sam</td><td>{venue}</td><td>{activity}</td></tr>"


def add_strikethrough(row_html):
    return row_html.replace("<tr>", '<tr style="text-decoration: line-through">')


# A builder is a function that takes the Date header's value and returns a raw mail.
def create_class_builder(*rows, introduction="You're booked in.", reference=REFERENCE):
    return lambda date: build_class_booking("".join(rows), reference, "Your class", introduction, date)


def create_padel_builder(introduction="Your court is booked.", reference=REFERENCE, **rows):
    return lambda date: build_court_booking(
        reference, "David Lloyd", introduction, date, **{"Date": "5 June 2045"} | rows
    )


def create_text_builder(*lines, subject="David Lloyd", html=None):
    return lambda date: build_mail(subject, html, plain="\n".join(lines), sender=GYM_SENDER, date=date)


YOGA_COURSE = create_class_builder(render_row(5), render_row(12), render_row(19))

# Lines that format_schedule returns.
YOGA_JUNE_5 = "5 18:00 Yoga Studio 1"
YOGA_JUNE_12 = "12 18:00 Yoga Studio 1"
YOGA_JUNE_19 = "19 18:00 Yoga Studio 1"
YOGA_MOVED_TO_8PM = "12 20:00 Yoga Studio 1 was 18:00–19:00"
YOGA_MOVED_TO_JUNE_13 = "13 18:00 Yoga Studio 1 was Monday 12 June, 18:00–19:00"
PADEL_AT_6PM = "5 18:00 Padel Court 3"
PADEL_MOVED_TO_8PM = "5 20:00 Padel Court 3 was 18:00–19:00"
UNMATCHED = "(unmatched)"

# Each scenario is (builders of its mails, oldest first; expected schedule).
SCENARIOS = {
    "cancelling one week removes that session": (
        [YOGA_COURSE, create_class_builder(render_row(12), introduction=CANCELLATION_TEXT)],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "repeated cancellation removes one session": (
        [YOGA_COURSE, *[create_class_builder(render_row(12), introduction=CANCELLATION_TEXT)] * 2],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "rebooking restores cancelled session": (
        [
            YOGA_COURSE,
            create_class_builder(render_row(12), introduction=CANCELLATION_TEXT),
            create_class_builder(render_row(12), introduction="You are booked in again."),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19],
    ),
    "reminder changes nothing": (
        [YOGA_COURSE, create_class_builder(render_row(12), introduction="A reminder of your class.")],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19],
    ),
    "mails with one reference accumulate sessions": (
        [create_class_builder(render_row(5)), create_class_builder(render_row(12))],
        [YOGA_JUNE_5, YOGA_JUNE_12],
    ),
    "cancelling by reference removes all sessions": (
        [YOGA_COURSE, create_text_builder(f"Your booking {REFERENCE} has been cancelled.")],
        [],
    ),
    "cancellation timestamp is not a session date": (
        [YOGA_COURSE, create_text_builder(f"Your booking {REFERENCE} was cancelled on 1 May 2020 at 10:32.")],
        [],
    ),
    "date in prose cancels that session": (
        [YOGA_COURSE, create_text_builder("Your Yoga class on 12 June 2045 has been cancelled.", REFERENCE)],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "two dates in prose are unmatched": (
        [YOGA_COURSE, create_text_builder("Yoga on 5th and 19th June 2045 is cancelled.", REFERENCE)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "open date range is unmatched": (
        [YOGA_COURSE, create_text_builder("Your classes from 12 June 2045 have been cancelled.", REFERENCE)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "closed date range is unmatched": (
        [YOGA_COURSE, create_text_builder("Yoga is cancelled from 4 to 13 June 2045.", REFERENCE)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "date in subject cancels that session": (
        [YOGA_COURSE, create_text_builder(REFERENCE, subject="Cancelled: Yoga, 12/06/2045")],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "date outside the statement is unmatched": (
        [YOGA_COURSE, create_text_builder(CANCELLATION_TEXT, "Yoga, Monday 12 June 2045, 6pm", REFERENCE)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "cancelling unspecified session is unmatched": (
        [YOGA_COURSE, create_text_builder("One of your sessions has been cancelled.", REFERENCE)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "cancelling unbooked date is unmatched": (
        [YOGA_COURSE, create_class_builder(render_row(26), introduction=CANCELLATION_TEXT)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "list of remaining sessions is unmatched": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(5),
                render_row(19),
                introduction="One session has been cancelled. Your remaining sessions are:",
            ),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "full list cancels only date in prose": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(5),
                render_row(12),
                render_row(19),
                introduction="Your class on 12 June 2045 has been cancelled.",
            ),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "struck row in full list is cancelled": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(5), add_strikethrough(render_row(12)), render_row(19), introduction=CANCELLATION_TEXT
            ),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "single struck row is cancelled": (
        [YOGA_COURSE, create_class_builder(add_strikethrough(render_row(12)), introduction=CANCELLATION_TEXT)],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "cancelling one activity keeps the other": (
        [
            create_class_builder(render_row(5), render_row(5, TIME_8PM, "Spin")),
            create_text_builder("Your Spin class has been cancelled.", REFERENCE),
        ],
        [YOGA_JUNE_5],
    ),
    "status row applies to its own block": (
        [
            YOGA_COURSE,
            create_text_builder(
                *(
                    f"Date: {day} June 2045\nTime: 18:00\nStatus: {status}"
                    for day, status in ((5, "Booked"), (12, "Cancelled"))
                ),
                REFERENCE,
            ),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "new time moves that session": (
        [YOGA_COURSE, create_class_builder(render_row(12, TIME_8PM), introduction=CHANGE_TEXT)],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "full list moves only changed session": (
        [
            YOGA_COURSE,
            create_class_builder(render_row(5), render_row(12, TIME_8PM), render_row(19), introduction=CHANGE_TEXT),
        ],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "arrow separates old and new time": (
        [YOGA_COURSE, create_class_builder(render_row(12, f"18:00 → {TIME_8PM}"), introduction=CHANGE_TEXT)],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "reminder after move keeps previous time": (
        [
            YOGA_COURSE,
            create_class_builder(render_row(12, TIME_8PM), introduction=CHANGE_TEXT),
            create_class_builder(render_row(12, TIME_8PM)),
        ],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "times in prose move session": (
        [YOGA_COURSE, create_text_builder("Your class on 12 June 2045 has been moved from 18:00 to 20:00.", REFERENCE)],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "nearby date without old date is unmatched": (
        [YOGA_COURSE, create_class_builder(render_row(13), introduction=CHANGE_TEXT)],
        [YOGA_JUNE_5, YOGA_JUNE_12, "13 18:00 Yoga Studio 1", YOGA_JUNE_19, UNMATCHED],
    ),
    "struck row and new row move session": (
        [
            YOGA_COURSE,
            create_class_builder(add_strikethrough(render_row(12)), render_row(13), introduction=CHANGE_TEXT),
        ],
        [YOGA_JUNE_5, YOGA_MOVED_TO_JUNE_13, YOGA_JUNE_19],
    ),
    "struck date moves session to distant date": (
        [YOGA_COURSE, create_class_builder(render_row("<s>12 June 2045</s> 27 June 2045"), introduction=CHANGE_TEXT)],
        [YOGA_JUNE_5, YOGA_JUNE_19, YOGA_MOVED_TO_JUNE_13.replace("13", "27")],
    ),
    "distant date without old date is unmatched": (
        [YOGA_COURSE, create_class_builder(render_row(30), introduction=CHANGE_TEXT)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, "30 18:00 Yoga Studio 1", UNMATCHED],
    ),
    "new venue moves session": (
        [YOGA_COURSE, create_class_builder(render_row(12, venue="Studio 2"), introduction=CHANGE_TEXT)],
        [YOGA_JUNE_5, "12 18:00 Yoga Studio 2 was Studio 1", YOGA_JUNE_19],
    ),
    "date and time alone keep other fields": (
        [create_padel_builder(), create_padel_builder(CHANGE_TEXT, Time=TIME_8PM, **DATE_AND_TIME_ONLY)],
        [PADEL_MOVED_TO_8PM],
    ),
    "time alone keeps other fields": (
        [create_padel_builder(), create_padel_builder(CHANGE_TEXT, Time=TIME_8PM, Date="", **DATE_AND_TIME_ONLY)],
        [PADEL_MOVED_TO_8PM],
    ),
    "court alone keeps other fields": (
        [create_padel_builder(), create_text_builder(CHANGE_TEXT, "New court: 5", REFERENCE)],
        ["5 18:00 Padel Court 5 was Court 3"],
    ),
    "sport in footer does not replace activity": (
        [create_padel_builder(), create_text_builder(CHANGE_TEXT, f"New time: {TIME_8PM}", REFERENCE, "Book tennis")],
        [PADEL_MOVED_TO_8PM],
    ),
    "struck price is not a change": (
        [
            create_padel_builder(),
            create_padel_builder(Price="<s>£12.00</s> £9.00"),
            create_padel_builder(Price="<s>12.00</s> 9.00"),
        ],
        [PADEL_AT_6PM],
    ),
    "new reference replaces old booking": (
        [
            create_padel_builder(),
            create_padel_builder(
                f"Booking {REFERENCE} has been changed and has a new reference.",
                "DL-NEWW-0002",
                Time=TIME_8PM,
                **DATE_AND_TIME_ONLY,
            ),
        ],
        [PADEL_MOVED_TO_8PM],
    ),
    "no reference: row cancels session": (
        [YOGA_COURSE, create_class_builder(render_row(12), introduction=CANCELLATION_TEXT, reference="")],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "no reference: prose cancels session": (
        [YOGA_COURSE, create_text_builder("Your Yoga on 12 June 2045 at 6pm has been cancelled.")],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "no reference: status row cancels session": (
        [create_padel_builder(), create_padel_builder("Details:", "", Status="Cancelled")],
        [],
    ),
    "no reference: new time moves session": (
        [create_padel_builder(), create_padel_builder(CHANGE_TEXT, "", Time=TIME_8PM, Court="")],
        [PADEL_MOVED_TO_8PM],
    ),
    "no reference: prose moves session": (
        [YOGA_COURSE, create_text_builder("Your Yoga class on 12 June 2045 has been moved to 8pm.")],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "no reference: previous date identifies session": (
        [
            YOGA_COURSE,
            create_text_builder(
                CHANGE_TEXT, "Previous date: 12 June 2045", "New date: 13 June 2045", "Time: 18:00", "Class: Yoga"
            ),
        ],
        [YOGA_JUNE_5, YOGA_MOVED_TO_JUNE_13, YOGA_JUNE_19],
    ),
    "no reference: reminder adds no session": (
        [create_padel_builder(), create_padel_builder("Your booking is confirmed.", "")],
        [PADEL_AT_6PM],
    ),
    "no reference in either mail: change applies": (
        [create_padel_builder("Your booking is confirmed.", ""), create_padel_builder(CHANGE_TEXT, "", Time=TIME_8PM)],
        [PADEL_MOVED_TO_8PM],
    ),
    "no reference in first mail: cancellation applies": (
        [create_padel_builder("Your booking is confirmed.", ""), create_padel_builder(CANCELLATION_TEXT)],
        [],
    ),
    "no reference: different club is unmatched": (
        [create_padel_builder(), create_padel_builder(CANCELLATION_TEXT, "", Club="Otherton")],
        [PADEL_AT_6PM, UNMATCHED],
    ),
    "no reference: different sport is unmatched": (
        [create_padel_builder(), create_padel_builder(CANCELLATION_TEXT, "", Name="Squash")],
        [PADEL_AT_6PM, UNMATCHED],
    ),
    "no reference: different time is unmatched": (
        [create_padel_builder(), create_padel_builder(CANCELLATION_TEXT, "", Time=TIME_8PM)],
        [PADEL_AT_6PM, UNMATCHED],
    ),
    "no reference: two candidates are unmatched": (
        [
            create_padel_builder(),
            create_padel_builder(reference="DL-CL45-0002", Court="Court 4"),
            create_padel_builder(CANCELLATION_TEXT, "", Court=""),
        ],
        [PADEL_AT_6PM, "5 18:00 Padel Court 4", UNMATCHED],
    ),
    "no reference: court selects candidate": (
        [
            create_padel_builder(),
            create_padel_builder(reference="DL-CL45-0002", Court="Court 4"),
            create_padel_builder(CANCELLATION_TEXT, "", Court="Court 4"),
        ],
        [PADEL_AT_6PM],
    ),
    "no reference: rebooking after cancellation is kept": (
        [
            create_padel_builder(),
            create_padel_builder(CANCELLATION_TEXT, ""),
            create_padel_builder(reference="DL-CL45-0002"),
        ],
        [PADEL_AT_6PM],
    ),
    "membership and timetable mails change nothing": (
        [
            create_padel_builder(),
            create_text_builder("Your membership has been cancelled."),
            create_text_builder("Your class timetable has been updated."),
        ],
        [PADEL_AT_6PM],
    ),
    "sessions stated as unaffected are kept": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(12), introduction="One class has been cancelled. Your other sessions are not affected."
            ),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "cancelling every row removes all sessions": (
        [
            YOGA_COURSE,
            create_class_builder(render_row(5), render_row(12), render_row(19), introduction=CANCELLATION_TEXT),
        ],
        [],
    ),
    "cancelling course by start date is unmatched": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(5),
                render_row(12),
                render_row(19),
                introduction="Your course starting 5 June 2045 has been cancelled.",
            ),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "moved session is cancelled by its old date": (
        [
            YOGA_COURSE,
            create_class_builder(render_row("<s>12 June 2045</s> 13 June 2045"), introduction=CHANGE_TEXT),
            create_class_builder(render_row(12), introduction=CANCELLATION_TEXT),
        ],
        [YOGA_JUNE_5, YOGA_JUNE_19],
    ),
    "second move records latest previous time": (
        [
            create_padel_builder(),
            create_padel_builder(CHANGE_TEXT, Time="19:00", **DATE_AND_TIME_ONLY),
            create_padel_builder(CHANGE_TEXT, Time=TIME_8PM, **DATE_AND_TIME_ONLY),
        ],
        ["5 20:00 Padel Court 3 was 19:00"],
    ),
    "new time without date is unmatched": (
        [YOGA_COURSE, create_text_builder(CHANGE_TEXT, f"New time: {TIME_8PM}", REFERENCE)],
        [YOGA_JUNE_5, YOGA_JUNE_12, YOGA_JUNE_19, UNMATCHED],
    ),
    "activity selects among sessions on one date": (
        [
            create_class_builder(render_row(12), render_row(12, "07:00", "Spin")),
            create_class_builder(render_row(12, TIME_8PM), introduction=CHANGE_TEXT),
        ],
        ["12 07:00 Spin Studio 1", YOGA_MOVED_TO_8PM],
    ),
    "old time in prose identifies moved session": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(12, TIME_8PM), introduction="Your 18:00 class on 12 June 2045 has been moved."
            ),
        ],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "time in prose identifies session with new venue": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(12, venue="Pool"), introduction="Your 18:00 class on 12 June 2045 has been moved."
            ),
        ],
        [YOGA_JUNE_5, "12 18:00 Yoga Pool was Studio 1", YOGA_JUNE_19],
    ),
    "course start date does not select moved session": (
        [
            YOGA_COURSE,
            create_class_builder(
                render_row(12, TIME_8PM), introduction="Your 18:00 course from 5 June 2045 has been changed."
            ),
        ],
        [YOGA_JUNE_5, YOGA_MOVED_TO_8PM, YOGA_JUNE_19],
    ),
    "no reference: struck time identifies session": (
        [create_padel_builder(), create_padel_builder(CHANGE_TEXT, "", Time=f"<s>18:00</s> {TIME_8PM}", Court="")],
        [PADEL_MOVED_TO_8PM],
    ),
    "no reference: heading alone cancels session": (
        [create_padel_builder(), create_padel_builder("Class cancelled", "")],
        [],
    ),
    "no reference: move to another date is unmatched": (
        [create_padel_builder(), create_padel_builder(CHANGE_TEXT, "", Date="9 June 2045")],
        [PADEL_AT_6PM, "9 18:00 Padel Court 3", UNMATCHED],
    ),
    "plain part is parsed when html has no booking": (
        [
            create_text_builder(
                "Date: 5 June 2045", "Time: 6pm", "Court: 3", "Name: Padel", REFERENCE, html="<p>Open the app.</p>"
            )
        ],
        [PADEL_AT_6PM],
    ),
}


def build_mail_sequence(builders):
    """Return a mail from each of `builders`, dated at hourly intervals, oldest first."""
    return [build(compute_past_time(hours=len(builders) - index)) for index, build in enumerate(builders)]


def format_schedule(bookings):
    """Return a line for each session of `bookings`, then `UNMATCHED` for each update that matched no session."""
    sessions = [event.session for event in schedule.build_events(bookings)]
    lines = []
    for session in sorted(sessions, key=lambda session: (session.start, session.location)):
        previous_values = f" was {session.previous_details}" if session.previous_details else ""
        lines.append(
            f"{club_time.to_club_time(session.start):%-d %H:%M} {session.activity} {session.location}{previous_values}"
        )
    return lines + [UNMATCHED] * len(schedule.select_unmatched_updates(bookings, datetime.now(UTC)))


@pytest.mark.parametrize(("builders", "expected_schedule"), SCENARIOS.values(), ids=SCENARIOS)
def test_mails_yield_expected_schedule_regardless_of_order_and_duplicates(builders, expected_schedule):
    updates = parse_updates(*build_mail_sequence(builders))
    bookings = reconcile_updates(updates)
    assert format_schedule(bookings) == expected_schedule
    assert reconcile_updates([*reversed(updates), *updates]) == bookings


def reconcile_incrementally(raw_mails):
    """Return the bookings after adding `raw_mails` one at a time, recomputing only those that each mail affects."""
    bookings = {}
    for raw_mail in raw_mails:
        new_updates = parse_updates(raw_mail)
        affected_bookings = reconciliation._select_affected_bookings(bookings, new_updates)
        stored_updates = [update for booking in affected_bookings.values() for update in booking.updates]
        bookings = {key: booking for key, booking in bookings.items() if key not in affected_bookings}
        bookings |= reconcile_updates(stored_updates + new_updates)
    return bookings


@pytest.mark.parametrize("seed", range(30))
def test_incremental_reconciliation_equals_batch_reconciliation(seed):
    rng = random.Random(seed)
    all_builders = [builder for builders, _ in SCENARIOS.values() for builder in builders]
    references = [REFERENCE.encode(), b"DL-CL45-0002", b"DL-CL45-0003"]
    raw_mails = [
        raw_mail.replace(REFERENCE.encode(), rng.choice(references))
        for raw_mail in build_mail_sequence(rng.sample(all_builders, 12))
    ]
    rng.shuffle(raw_mails)
    assert reconcile_incrementally(raw_mails) == parse_bookings(*raw_mails)


def build_mail_batches(reference):
    """Return three batches of mail, which book `reference` and `reference`/2, change the first and cancel the second."""
    second_reference = f"{reference}/2"
    booking_date = compute_past_time(3)
    changed_time = "<s>18:00 - 19:00</s> 20.00-21.00"
    return [
        [build_court_booking(reference, date=booking_date), build_court_booking(second_reference, date=booking_date)],
        [build_court_booking(reference, "Your booking", CHANGE_TEXT, compute_past_time(2), Time=changed_time)],
        [build_cancellation(second_reference, compute_past_time(1))],
    ]


def test_stored_statuses_are_independent_of_import_order(home):
    """Each permutation of the batches has its own reference, so three imports cover all six."""
    mails_by_import = [[], [], []]
    expected_statuses = {}
    for order in itertools.permutations(range(3)):
        reference = f"DL-7K2Q-X{''.join(map(str, order))}"
        batches = build_mail_batches(reference)
        for import_index, batch_index in enumerate(order):
            mails_by_import[import_index] += batches[batch_index]
        expected_statuses |= {reference: "changed", f"{reference}/2": "cancelled"}

    for raw_mails in mails_by_import:
        home.import_mails(*raw_mails)
    assert {key: booking["status"] for key, booking in home.read_store(BOOKINGS_STORE).items()} == expected_statuses


def test_course_keeps_uids_and_previous_time_across_imports_and_reprocess(home):
    confirmation, change, cancellation, reminder = build_mail_sequence(
        [
            YOGA_COURSE,
            create_class_builder(render_row(12, TIME_8PM, venue=""), introduction=CHANGE_TEXT),
            create_class_builder(render_row(5), introduction=CANCELLATION_TEXT, reference=""),
            create_class_builder(render_row(12, TIME_8PM)),
        ]
    )
    home.import_mails(confirmation)
    _, initial_events = generate_timetable(home)
    home.import_mails(reminder, cancellation)
    _, intermediate_events = generate_timetable(home)
    home.import_mails(change)
    page, final_events = generate_timetable(home)

    assert [event.uid.value for event in final_events] == [event.uid.value for event in initial_events[1:]]
    assert int(initial_events[1].sequence.value) < int(intermediate_events[0].sequence.value)
    assert int(intermediate_events[0].sequence.value) < int(final_events[0].sequence.value)
    page_text = get_text(page)
    assert "20:00–21:00 Yoga Changed Studio 1 · Exampleton With Sam Was 18:00–19:00" in page_text
    assert page_text.count("Was") == 1
    assert page_text.count("Changed") == 1
    assert "All is well" in page_text

    bookings = home.read_store(BOOKINGS_STORE)
    assert list(bookings) == [REFERENCE]
    assert bookings[REFERENCE]["status"] == "changed"
    assert len(bookings[REFERENCE]["sessions"]) == 2
    home.run("process_emails", "--reprocess")
    assert home.read_store(BOOKINGS_STORE) == bookings


def test_unmatched_cancellation_is_reported_until_matched_or_past(home):
    cancellations = [
        build_court_booking(
            "", "Your booking", CANCELLATION_TEXT, compute_past_time(4), Date=format_future_date(days_ahead)
        )
        for days_ahead in (-2, 2)
    ]
    home.import_mails(*cancellations)
    page, _ = generate_timetable(home)
    assert get_text(page.header).count("cancellation couldn’t be placed: Padel") == 1
    assert "All is well" not in get_text(page.header)

    home.import_mails(build_court_booking(date=compute_past_time(5)))
    page, events = generate_timetable(home)
    assert "All is well" in get_text(page.header)
    assert not events


def test_cancelled_block_and_struck_price_do_not_mark_other_sessions_changed(home):
    blocks = (
        f"Date: {format_future_date(days_ahead)}\nTime: 6pm - 7\nClass: Spin\nStatus: {status}"
        for days_ahead, status in ((4, "Booked"), (5, "Cancelled"))
    )
    home.import_mails(
        build_court_booking(REFERENCE, date=compute_past_time(2), Date=format_future_date(5), Name="Spin"),
        create_text_builder(*blocks, REFERENCE, html="<p>Open the app.</p>")(compute_past_time(1)),
        build_court_booking(Price="<s>£12.00</s> £9.00"),
    )
    page, events = generate_timetable(home)
    assert [event.dtend.value - event.dtstart.value for event in events] == [timedelta(hours=1)] * 2
    assert "Was" not in get_text(page)
    assert "Changed" not in get_text(page)


def test_change_applies_to_stored_booking_that_has_no_mail(home):
    session = {"start": "2045-06-05T17:00:00Z", "end": "2045-06-05T18:00:00Z", "activity": "Padel", "place": "Court 3"}
    with gdata(home / BOOKINGS_STORE) as store:
        store[REFERENCE] = {"date": compute_past_time(3).isoformat(), "status": "booked", "sessions": [session]}
    home.import_mails(create_padel_builder(CHANGE_TEXT, Time=TIME_8PM, **DATE_AND_TIME_ONLY)(compute_past_time(1)))
    page, _ = generate_timetable(home)
    assert "20:00–21:00 Padel Changed Court 3 Was 18:00–19:00" in get_text(page)
