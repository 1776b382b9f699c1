"""The timetable page and its calendar feed."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import vobject

from gdata import gdata
from tests.gym.helpers import generate_timetable
from tests.support.home import BOOKINGS_STORE, get_text
from tests.support.mails import (
    GYM_SENDER,
    NOW,
    build_cancellation,
    build_class_booking,
    build_court_booking,
    build_mail,
    compute_past_time,
    format_future_date,
)
from tests.support.servers import DAV_CREDENTIALS


def build_time_change(**options):
    return build_court_booking(
        subject="Your booking",
        introduction="Your booking has been changed.",
        Time="<s>18:00 - 19:00</s> 20.00-21.00",
        **options,
    )


def test_event_is_created_updated_and_removed_by_successive_mails(home):
    home.import_mails(build_court_booking(date=compute_past_time(3)))
    page, (original_event,) = generate_timetable(home)
    assert "18:00–19:00 Padel Court 3 · Exampleton" in get_text(page)
    assert "Changed" not in get_text(page)

    home.import_mails(build_time_change(date=compute_past_time(2)))
    page, (changed_event,) = generate_timetable(home)
    assert "20:00–21:00 Padel Changed" in get_text(page)
    assert "7K2Q" not in str(page)
    assert "7K2Q" not in changed_event.serialize()
    assert changed_event.uid.value == original_event.uid.value
    assert int(changed_event.sequence.value) > int(original_event.sequence.value)

    home.import_mails(build_cancellation(date=compute_past_time(1)))
    page, events = generate_timetable(home)
    assert "No bookings" in get_text(page)
    assert not events


@pytest.mark.parametrize("system_time_zone", ["UTC", "America/Los_Angeles", "Asia/Tokyo"])
def test_times_around_daylight_saving_changes_are_independent_of_system_time_zone(home, system_time_zone):
    environment = {"TZ": system_time_zone}
    dates = ["Saturday 25th March 2045", "26 Mar 2045", "28/10/2045", "Sunday, 29 October 2045"]
    confirmations = [
        build_court_booking(f"DL-AAAA-000{index}", Date=date, Time="6.00 - 7.00pm") for index, date in enumerate(dates)
    ]
    home.import_mails(*confirmations, env=environment)
    page, events = generate_timetable(home, env=environment)
    assert [event.dtstart.value for event in events] == [
        datetime(2045, 3, 25, 18, tzinfo=UTC),
        datetime(2045, 3, 26, 17, tzinfo=UTC),
        datetime(2045, 10, 28, 17, tzinfo=UTC),
        datetime(2045, 10, 29, 18, tzinfo=UTC),
    ]
    assert get_text(page).count("18:00–19:00") == 4


def test_feed_omits_past_bookings_and_marketing_mail(home):
    marketing_html = (
        "<p>Changes to our hours! Manage or cancel your booking in the app.</p>"
        f"<p>Date: {format_future_date(1)}</p><p>Time: 10:00</p>"
    )
    home.import_mails(
        build_court_booking("DL-PAST-0001", Date=format_future_date(-1)),
        build_court_booking(Name="", introduction="Enjoy your game of badminton."),
        build_mail("Open day: cancel your plans", marketing_html, sender=GYM_SENDER),
    )
    _, events = generate_timetable(home)
    assert [event.summary.value for event in events] == ["Badminton"]


def test_page_labels_unconfirmed_and_waiting_list_bookings(home):
    waiting_list_text = "We couldn't fit you in, so you are on the waiting list."
    home.import_mails(
        build_court_booking(Status="Payment failed"),
        build_court_booking("DL-WAIT-0001", "Your class", waiting_list_text, Date=format_future_date(3)),
    )
    page, _ = generate_timetable(home)
    assert "Padel (not confirmed)" in get_text(page)
    assert "Padel (waiting list)" in get_text(page)


def test_unparsable_booking_mail_is_reported_with_its_date(home):
    invalid_booking = build_court_booking(Date="31 February 2045", date=datetime(2026, 3, 4, 12, tzinfo=UTC))
    assert "can't be read" in home.import_mails(invalid_booking, status=1).stderr
    home.run("process_emails")
    page, _ = generate_timetable(home)
    assert "4 Mar 2026, 12:00" in get_text(page.header)


def test_time_change_imported_before_confirmation_keeps_activity_club_and_court(home):
    home.import_mails(build_time_change(Name="", Club="", Court="", date=compute_past_time(1)))
    home.import_mails(build_court_booking(date=compute_past_time(2)))
    original_bookings = home.read_store(BOOKINGS_STORE)
    page, _ = generate_timetable(home)
    assert "20:00–21:00 Padel Changed Court 3 · Exampleton Was 18:00–19:00" in get_text(page)

    home.run("process_emails", "--reprocess")
    assert home.read_store(BOOKINGS_STORE) == original_bookings


def test_command_uploads_page_and_feed_unless_no_deploy_is_given(home, apache, open_page):
    home.use_webdav(apache)
    home.set_settings("publish", seal=False)
    home.import_mails(build_court_booking())
    home.run("MyDavidLloydSchedule", "--no-deploy")
    assert not home.upload_directory.exists()

    home.run("MyDavidLloydSchedule")
    uploaded_names = sorted(path.name for path in home.upload_directory.glob("DavidLloyd/*"))
    assert uploaded_names == ["timetable.html", "timetable.ics"]
    page = open_page((home.upload_directory / "DavidLloyd/timetable.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def build_activity_booking(activity, days_ahead, time_range):
    reference = f"DL-{activity.upper()}-0001"
    return build_court_booking(reference, Name=activity, Date=format_future_date(days_ahead), Time=time_range)


def test_now_and_next_labels_follow_browser_clock(home, open_page):
    home.import_mails(
        build_activity_booking("Swim", 2, "06:30 - 07:30"),
        build_activity_booking("Yoga", 2, "18:00 - 19:00"),
        build_activity_booking("Spin", 3, "09:00 - 10:00"),
    )
    home.import_mails(build_activity_booking("Pump", 2, "18:30 - 19:30"))
    home.run("MyDavidLloydSchedule")
    page = open_page((home.site_directory / "DavidLloyd/timetable.html").as_uri(), timezone_id="Pacific/Auckland")

    booking_day = (NOW + timedelta(days=2)).replace(tzinfo=ZoneInfo("Europe/London"))
    expected_by_hour = {6: ["Now 06:30–07:30 Swim", "Next 18:00–19:00 Yoga"], 7: ["Next 18:00–19:00 Yoga"]}
    for hour, expected_labels in expected_by_hour.items():
        page.clock.set_fixed_time(booking_day.replace(hour=hour, minute=45))
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        labels = [" ".join(text.split()[:3]) for text in page.locator(".next:visible").all_inner_texts()]
        assert labels == expected_labels
    assert [heading.split()[0] for heading in page.locator("h2").all_inner_texts()] == ["Today,", "Tomorrow,"]
    assert "Clash with Pump at 18:30" in page.inner_text(".next:visible")


def test_page_published_after_sync_failure_shows_warning_and_copies_feed_url(home, apache, open_page):
    home.use_webdav(apache)
    home.import_mails(build_court_booking())
    home.run("popit3", status=2)
    links = home.get_links()
    page = open_page(
        links["Timetable"], http_credentials=DAV_CREDENTIALS, permissions=["clipboard-read", "clipboard-write"]
    )
    assert "Bookings may be missing" in page.inner_text("header")

    page.click("#copy")
    page.wait_for_selector("text=Copied")
    assert page.evaluate("navigator.clipboard.readText()") == links["Calendar"]


def build_course(day_count, date=None):
    """Return the confirmation of a Boxing course that has a session on each of `day_count` future days."""
    cells = "<td>Day</td><td>Sam</td><td>Studio 1</td><td>Boxing</td>"
    rows = (f"<tr><td>18:00</td><td>{format_future_date(2 + index)}</td>{cells}</tr>" for index in range(day_count))
    return build_class_booking("".join(rows), date=date)


def test_unidentified_cancellation_is_quoted_only_on_private_page(home):
    text = "Week 2 of your Boxing course has been cancelled <b>sorry</b>.\nBooking ref: DL-CL45-0001"
    cancellation = build_mail("About your course", plain=text, sender=GYM_SENDER, date=compute_past_time(1))
    home.import_mails(build_course(3, compute_past_time(2)), cancellation)
    page, events = generate_timetable(home)
    expected_quote = "About your course — Week 2 of your Boxing course has been cancelled <b>sorry</b>."
    assert [get_text(quote) for quote in page.select(".booking q")] == [expected_quote] * 3
    assert [event.description.value for event in events] == ["A later mail may affect this session. Coach: Sam"] * 3

    home.set_settings("publish", seal=False)
    page, _ = generate_timetable(home)
    assert [get_text(note) for note in page.select(".event-note")] == ["A later mail may affect this session."] * 3
    assert "Week 2" not in str(page)
    assert "About your course" not in str(page)


def test_reminder_keeps_class_cancelled_and_empty_feed_has_a_component(home):
    home.import_mails(build_court_booking(date=compute_past_time(3)), build_cancellation(date=compute_past_time(2)))
    home.import_mails(build_court_booking(subject="Reminder", date=compute_past_time(1)))
    generate_timetable(home)
    calendar = vobject.readOne((home.site_directory / "DavidLloyd/timetable.ics").read_text())
    assert [component.name for component in calendar.components()] == ["VTIMEZONE"]


def test_booking_mail_outside_the_limits_fails_alone(home):
    invalid_mails = [build_court_booking(f"DL-YEAR-{year}", Date=f"5 June {year}") for year in ("9999", "0001")]
    home.import_mails(*invalid_mails, build_course(201), build_court_booking(), status=1)
    page, events = generate_timetable(home)
    assert [event.summary.value for event in events] == ["Padel"]
    assert "3 mails couldn’t be read" in get_text(page.header)


def test_invalid_stored_bookings_fail_alone(home):
    home.import_mails(build_court_booking())
    starts_by_reference = {
        "DL-YEAR-9999": ["9999-12-31T23:30:00Z"],
        "DL-YEAR-0001": ["0001-01-01T00:00:00+14:00"],
        "DL-MANY-0001": ["2045-06-05T17:00:00Z"] * 1500,
    }
    with gdata(home / BOOKINGS_STORE) as store:
        store["DL-TYPE-0001"] = ["not a booking"]
        for reference, starts in starts_by_reference.items():
            sessions = [{"start": start} for start in starts]
            store[reference] = {"date": NOW.isoformat(), "status": "booked", "sessions": sessions}
    page, events = generate_timetable(home, status=1)
    assert events[0].summary.value == "Padel"
    assert len(events) <= 201
    assert "2 stored bookings couldn’t be shown" in get_text(page.header)
    assert len(str(page)) < 500_000
