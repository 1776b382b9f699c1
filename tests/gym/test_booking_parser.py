"""Parsing of David Lloyd's booking mail."""

from datetime import time
from zoneinfo import ZoneInfo

import pytest

from popit.text import dates
from tests.gym.helpers import generate_timetable, parse_bookings
from tests.support.home import get_text
from tests.support.mails import (
    GYM_SENDER,
    build_cancellation,
    build_class_booking,
    build_court_booking,
    build_mail,
    compute_past_time,
    format_future_date,
)

DEFAULT_REFERENCE = "DL-7K2Q-93XA"
CLUB_TIME_ZONE = ZoneInfo("Europe/London")


def parse_sessions(*raw_mails):
    return [session for booking in parse_bookings(*raw_mails).values() for session in booking.sessions]


def format_session(session):
    """Return the local time range, activity and venue of `session`."""
    start_time = session.start.astimezone(CLUB_TIME_ZONE)
    end_time = session.end.astimezone(CLUB_TIME_ZONE)
    return f"{start_time:%H:%M}–{end_time:%H:%M} {session.activity} {session.location}"


def build_class_grid(strikethrough_template):
    """Return a mail with three classes in a table with rowspans. The first has an old time, struck through."""
    old_time = strikethrough_template.format("07:00 - 08:00")
    rows = f"""<tr><td>{old_time}<br>09:00 - 10:00</td><td rowspan="2">{format_future_date(3)}</td><td rowspan="2">Day</td>
<td rowspan="3">Coach A</td><td>Studio 1</td><td>Yoga</td></tr>
<tr><td>09:30 - 10:15</td><td>Pool</td><td>Aqua</td></tr>
<tr><td>10:15 - 11:00</td><td>{format_future_date(4)}</td><td>Day</td><td>Studio 2</td><td>Spin</td></tr>"""
    return build_class_booking(rows, subject="A programming change")


@pytest.mark.parametrize(
    "strikethrough_template",
    ["<del>{}</del>", "<strike>{}</strike>", '<span style="TEXT-DECORATION: Line-Through">{}</span>'],
)
def test_class_grid_expands_rowspans_and_ignores_struck_time(strikethrough_template):
    sessions = parse_sessions(build_class_grid(strikethrough_template))
    assert list(map(format_session, sessions)) == [
        "09:00–10:00 Yoga Studio 1",
        "09:30–10:15 Aqua Pool",
        "10:15–11:00 Spin Studio 2",
    ]
    assert {session.club for session in sessions} == {"Exampleton"}
    assert {session.coach for session in sessions} == {"Coach A"}


def test_notes_below_a_grid_keep_their_order():
    html = f"""<p>Your booking is confirmed.</p><table><tr><th>Date</th><th>Time</th><th>Class</th></tr>
<tr><td>{format_future_date(3)}</td><td>09:00 - 10:00</td><td>Yoga</td></tr>
<tr><td colspan="3">Coach</td></tr><tr><td colspan="3">Sam Lee</td></tr></table><p>See you soon</p>"""
    sessions = parse_sessions(build_mail("Booking confirmed", html, sender=GYM_SENDER))
    assert [session.coach for session in sessions] == ["Sam Lee"]


def test_imported_class_grid_yields_event_for_each_row_and_marks_clashes(home):
    home.import_mails(build_class_grid("<del>{}</del>"))
    page, events = generate_timetable(home)
    assert [event.summary.value for event in events] == ["Yoga", "Aqua", "Spin"]
    assert [event.location.value for event in events] == [
        "Studio 1, Exampleton",
        "Pool, Exampleton",
        "Studio 2, Exampleton",
    ]
    assert {event.description.value for event in events} == {"Coach: Coach A"}
    assert len({event.uid.value for event in events}) == 3
    assert get_text(page.select_one("main time")) == "09:00–10:00"
    assert get_text(page).count("Clash") == 2


@pytest.mark.parametrize(
    "cancellation_fields",
    [{"subject": "Booking cancellation"}, {"Status": "Cancelled"}, {"introduction": "We've had to cancel your class."}],
    ids=["subject", "status row", "introduction"],
)
def test_cancellation_that_repeats_booking_details_removes_session(cancellation_fields):
    confirmation = build_court_booking(date=compute_past_time(2))
    cancellation = build_court_booking(date=compute_past_time(1), **cancellation_fields)
    assert parse_sessions(confirmation, cancellation) == []


@pytest.mark.parametrize(
    ("introduction", "trailing_text", "expected_status"),
    [
        ("Your booking is confirmed.", "<h3>Cancellation</h3>Classes that have been cancelled are refunded.", "booked"),
        (
            "Your booking is confirmed.",
            "We email to say your booking has been cancelled. Our terms have been amended.",
            "booked",
        ),
        ("Your booking for 11 May has been cancelled, and any fee will be refunded.", "", "cancelled"),
        ("In line with our cancellation policy, your booking has been cancelled.", "", "cancelled"),
        ("This class will no longer be going ahead.", "", "cancelled"),
        ("Here are the details.", "This booking has been cancelled.", "cancelled"),
        ("Booking DL-OTHR-0001 has been cancelled. You still have this one:", "", "booked"),
    ],
)
def test_status_follows_statement_about_booking_and_ignores_policy_text(introduction, trailing_text, expected_status):
    bookings = parse_bookings(
        build_court_booking(subject="Your booking", introduction=introduction, Price=trailing_text)
    )
    assert bookings[DEFAULT_REFERENCE].status == expected_status


def test_member_name_in_plain_text_is_not_parsed_as_activity():
    text = (
        "Name: Alex Example\nMembership no: 1\n\n"
        f"Date     {format_future_date(2)}\nTime     18:00 (45 mins)\nCourt: 3\nBooking ref: DL-AAAA-0001"
    )
    (session,) = parse_sessions(build_mail("Your tennis booking", plain=text, sender=GYM_SENDER))
    assert format_session(session) == "18:00–18:45 Tennis Court 3"


@pytest.mark.parametrize(
    ("fields", "expected_session"),
    [
        ({"Time": "12 noon - 1:30pm"}, "12:00–13:30 Padel Court 3"),
        ({"Time": "Midday to 1pm"}, "12:00–13:00 Padel Court 3"),
        ({"Time": "6 – 7:30pm"}, "18:00–19:30 Padel Court 3"),
        ({"Time": "", "Start time": "18:00", "End time": "19:30"}, "18:00–19:30 Padel Court 3"),
        ({"Time": "18:00 hrs", "Duration": "1 hour 15 mins"}, "18:00–19:15 Padel Court 3"),
        ({"Name": "A. Example", "Activity": "Squash"}, "18:00–19:00 Squash Court 3"),
        ({"Name": "Alex Example", "introduction": "Your tennis court is booked."}, "18:00–19:00 Tennis Court 3"),
        ({"Status": "Payment failed"}, "18:00–19:00 Padel (not confirmed) Court 3"),
        (
            {"subject": "Your class", "introduction": "We couldn't fit you in, so you are on the waiting list."},
            "18:00–19:00 Padel (waiting list) Court 3",
        ),
        ({"introduction": "You were on the waiting list, and now have a place."}, "18:00–19:00 Padel Court 3"),
        (
            {
                "subject": "Your court",
                "introduction": "Cancel a day ahead for a refund. We are unable to cancel it later.",
            },
            "18:00–19:00 Padel Court 3",
        ),
    ],
)
def test_confirmation_yields_expected_times_and_activity(fields, expected_session):
    (session,) = parse_sessions(build_court_booking(**fields))
    assert format_session(session) == expected_session
    assert not session.changed


@pytest.mark.parametrize("subject", ["Your booking is unchanged", "No change to your booking"])
def test_subject_that_denies_a_change_gives_an_unchanged_session(subject):
    (session,) = parse_sessions(build_court_booking(DEFAULT_REFERENCE, subject, "Your booking is confirmed."))
    assert not session.changed


@pytest.mark.parametrize(
    ("subject", "introduction"),
    [
        ("We couldn't cancel your booking", "Your booking has not been cancelled."),
        ("Cancellation unsuccessful", "Please call the club."),
        ("We were unable to change your booking", "That court is taken."),
        ("Your booking was unsuccessful", "We couldn't take payment."),
        ("Your refund", "We've refunded £12.00 for the booking below."),
    ],
)
def test_failure_or_refund_mail_leaves_bookings_unchanged(subject, introduction):
    earlier_mails = [
        build_court_booking(date=compute_past_time(3)),
        build_court_booking("DL-GONE-0001", date=compute_past_time(3)),
        build_cancellation("DL-GONE-0001", compute_past_time(2)),
    ]
    later_mails = [
        build_court_booking(reference, subject, introduction, compute_past_time(1), Time="07:00")
        for reference in (DEFAULT_REFERENCE, "DL-GONE-0001", "DL-NEVR-0001")
    ]
    original_bookings = parse_bookings(*earlier_mails)
    assert len(original_bookings) == 2
    assert parse_bookings(*earlier_mails, *later_mails) == original_bookings


@pytest.mark.parametrize(
    ("reference", "introduction"),
    [
        ("DL-7K2Q-93XA", "Your 18:00 session has been cancelled and we have moved you to the one below."),
        ("DL-8AAA-11BB", "Your booking DL-7K2Q-93XA has been changed and has a new reference."),
    ],
)
def test_rescheduling_leaves_only_new_session_marked_changed(reference, introduction):
    (session,) = parse_sessions(
        build_court_booking(date=compute_past_time(2)),
        build_court_booking(reference, "Your booking", introduction, compute_past_time(1), Time="20:00 - 21:00"),
    )
    assert format_session(session) == "20:00–21:00 Padel Court 3"
    assert session.changed


@pytest.mark.parametrize(
    ("time_range", "expected_end"),
    [
        ("6pm - 7", time(19)),
        ("6.30pm to 7.15", time(19, 15)),
        ("11am - 1", time(13)),
        ("11am - 12", time(12)),
        ("11pm - 12", time(0)),
        ("11pm - 1", time(1)),
        ("11:30 - 1:00", time(13)),
        ("22:00 - 01:00", time(1)),
        ("6pm - 19:30", time(19, 30)),
        ("6pm - 45 mins", time(18, 45)),
    ],
)
def test_end_time_is_first_matching_time_after_start(time_range, expected_end):
    assert dates.parse_time_range(time_range)[1] == expected_end
