"""Interviews from calendar parts: series, time zones, limits, and what may remove one."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import vobject

from popit.jobs.application_history import ApplicationEvent, ApplicationHistory
from popit.jobs.interviews import list_interviews
from tests.faults.test_content import build_fuzz_corpus, mutate_mail
from tests.parsing.parsers import parse_mail
from tests.parsing.test_unusual_delivery import REJECTION, attach_mail
from tests.support.home import get_job_titles, get_text
from tests.support.mails import NOW, build_alert, build_court_booking, build_job, build_reply, compute_past_time

FIRST_DAY = (NOW + timedelta(days=7)).astimezone(UTC).replace(hour=10, minute=0, second=0, microsecond=0)
RECEIPT = build_reply(
    "Your application", "Thank you for applying for the Head Baker position.", date=compute_past_time(5)
)
SUMMER_TIME_ZONE = """BEGIN:VTIMEZONE
TZID:{zone_id}
BEGIN:STANDARD
DTSTART:16010101T020000
TZOFFSETFROM:+0100
TZOFFSETTO:+0000
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:16010101T010000
TZOFFSETFROM:+0000
TZOFFSETTO:+0100
RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3
END:DAYLIGHT
END:VTIMEZONE
"""


def format_day(day_index, hour=10):
    return f"{FIRST_DAY + timedelta(days=day_index):%Y%m%d}T{hour}0000Z"


def render_event(*properties, uid="m1"):
    return "\n".join(("BEGIN:VEVENT", f"UID:{uid}", *properties, "END:VEVENT\n"))


def render_calendar(*components, method="REQUEST"):
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nMETHOD:{method}\n{''.join(components)}END:VCALENDAR\n"


def build_invitation(calendar, age_hours=48, **options):
    body = "Your interview for the Head Baker position."
    return build_reply(
        "Interview: Head Baker", body, calendar=calendar, date=compute_past_time(hours=age_hours), **options
    )


def list_mail_interviews(*raw_mails):
    history = ApplicationHistory()
    for index, raw_mail in enumerate(raw_mails):
        record = parse_mail(raw_mail).event
        history.add_event(ApplicationEvent(str(index), str(index), record, record.timestamp))
    return list_interviews(SimpleNamespace(history=history), ZoneInfo("Europe/London"))


def list_interview_starts(*calendars):
    """Return the starts of the interviews that mails with `calendars`, in that order, leave."""
    raw_mails = (build_invitation(calendar, age_hours=48 - index) for index, calendar in enumerate(calendars))
    return sorted(f"{item.start.astimezone(UTC):%Y%m%dT%H%M%SZ}" for item in list_mail_interviews(*raw_mails))


def read_feed_starts(home):
    feed = vobject.readOne((home.site_directory / "DavidLloyd/timetable.ics").read_text())
    return sorted(event.dtstart.value for event in feed.contents.get("vevent", []))


def render_cancellation(*properties):
    return render_calendar(render_event("SEQUENCE:1", *properties), method="CANCEL")


START = f"DTSTART:{format_day(0)}"
SERIES = render_calendar(render_event(START, "RRULE:FREQ=DAILY;COUNT=3"))
DAY_TWO_ID = f"RECURRENCE-ID:{format_day(1)}"
DAY_TWO_CANCELLATION = render_cancellation(DAY_TWO_ID, f"DTSTART:{format_day(1)}")
DAY_TWO_MOVE = render_calendar(render_event(DAY_TWO_ID, f"DTSTART:{format_day(1, 14)}", "SEQUENCE:1"))
SERIES_CASES = {
    "count": ([SERIES], [0, 1, 2]),
    "until": ([render_calendar(render_event(START, f"RRULE:FREQ=WEEKLY;UNTIL={format_day(7)}"))], [0, 7]),
    "rdate": ([render_calendar(render_event(START, f"RDATE:{format_day(4)}"))], [0, 4]),
    "exdate": ([SERIES.replace("RRULE", f"EXDATE:{format_day(0)}\nRRULE")], [1, 2]),
    "endless rule": ([render_calendar(render_event(START, "RRULE:FREQ=DAILY"))], [0]),
    "rule that matches nothing": (
        [render_calendar(render_event(START, "RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"))],
        [0],
    ),
    "day two cancelled": ([SERIES, DAY_TWO_CANCELLATION], [0, 2]),
    "day two cancelled, and the series sent again": ([SERIES, DAY_TWO_CANCELLATION, SERIES], [0, 2]),
    "day one cancelled": ([SERIES, render_cancellation(f"RECURRENCE-ID:{format_day(0)}")], [1, 2]),
    "cancelled from day two": ([SERIES, DAY_TWO_CANCELLATION.replace("-ID:", "-ID;RANGE=THISANDFUTURE:")], [0]),
    "occurrence in an unknown zone": (
        [SERIES, render_cancellation("RECURRENCE-ID;TZID=Mars:20300101T100000")],
        [0, 1, 2],
    ),
    "occurrence given at midnight": ([SERIES, DAY_TWO_CANCELLATION.replace("T100000Z", "T000000Z", 1)], [0, 2]),
    "malformed occurrence": ([SERIES, render_cancellation("RECURRENCE-ID:day two")], [0, 1, 2]),
    "series cancelled after a move": ([SERIES, DAY_TWO_MOVE, render_cancellation(START)], []),
    "one of two events is dated 9999": (
        [render_calendar(render_event("DTSTART:99991231T235959Z", uid="m2"), render_event(START))],
        [0],
    ),
}


@pytest.mark.parametrize(("calendars", "expected_day_indexes"), SERIES_CASES.values(), ids=SERIES_CASES)
def test_revisions_affect_only_occurrences_that_they_identify(calendars, expected_day_indexes):
    assert list_interview_starts(*calendars) == [format_day(index) for index in expected_day_indexes]


@pytest.mark.parametrize(
    ("cancellation", "sender"),
    [
        pytest.param(render_cancellation(START), "x@other.example", id="another party"),
        pytest.param(render_cancellation(START).replace("UID:m1", "UID:m2"), "talent@acme.example", id="unknown UID"),
        pytest.param(render_cancellation(f"RECURRENCE-ID:{format_day(9)}"), "talent@acme.example", id="unknown day"),
    ],
)
def test_cancellation_that_cannot_be_applied_is_shown_beside_interviews(cancellation, sender):
    interviews = list_mail_interviews(build_invitation(SERIES), build_invitation(cancellation, 24, sender=sender))
    assert [len(interview.later_events) for interview in interviews] == [1, 1, 1]


def test_organizer_can_cancel_through_another_sender():
    organizer = "ORGANIZER:mailto:jo@acme.example"
    invitation = build_invitation(render_calendar(render_event(START, organizer)))
    cancellation = build_invitation(render_cancellation(START, organizer), 24, sender="calendar@relay.example")
    assert list_mail_interviews(invitation, cancellation) == []


def test_moved_occurrence_leaves_others_unchanged():
    assert list_interview_starts(SERIES, DAY_TWO_MOVE) == [format_day(0), format_day(1, 14), format_day(2)]


@pytest.mark.parametrize("zone_id", ["GMT", "UTC", "GMT Standard Time", "Europe/London", "Custom"])
def test_calendars_own_time_zone_gives_summer_time(zone_id):
    event = render_event(f"DTSTART;TZID={zone_id}:{NOW.year + 1}0701T100000")
    calendar = render_calendar(SUMMER_TIME_ZONE.format(zone_id=zone_id), event)
    assert list_interview_starts(calendar) == [f"{NOW.year + 1}0701T090000Z"]


def test_feed_keeps_day_one_of_series_and_applies_summer_time(home):
    home.disable_ranking()
    summer_event = render_event(f"DTSTART;TZID=GMT:{NOW.year + 1}0701T100000", uid="m2")
    home.import_mails(
        RECEIPT,
        build_invitation(SERIES),
        build_invitation(DAY_TWO_CANCELLATION, age_hours=24),
        build_invitation(render_calendar(SUMMER_TIME_ZONE.format(zone_id="GMT"), summer_event), age_hours=12),
    )
    home.run("MyDavidLloydSchedule")
    summer_start = datetime(NOW.year + 1, 7, 1, 9, tzinfo=UTC)
    assert read_feed_starts(home) == [FIRST_DAY, FIRST_DAY + timedelta(days=2), summer_start]


def test_only_user_removes_interview_after_mail_that_may_reject(home, open_page):
    home.disable_ranking()
    subject = "Your application for Head Baker"
    test_text = "We have decided not to proceed with the technical test. Your interview goes ahead as planned."
    home.import_mails(
        RECEIPT,
        build_invitation(render_calendar(render_event(START))),
        build_reply(subject, test_text, date=compute_past_time(hours=4)),
        attach_mail(
            build_reply(subject, "Attached.", date=compute_past_time(hours=3)), build_reply(subject, REJECTION)
        ),
    )
    assert [application["stage"] for application in home.query_api()["applications"]] == ["interview"]

    home.import_mails(build_reply(subject, REJECTION))
    home.run("MyDavidLloydSchedule")
    assert read_feed_starts(home) == [FIRST_DAY]
    assert REJECTION in get_text(home.read_page("DavidLloyd/timetable.html"))
    home.generate_report()
    page = open_page((home.site_directory / "JobAnalysis/index.html").as_uri())
    assert REJECTION in page.inner_text("#needs")
    assert [application["stage"] for application in home.query_api()["applications"]] == ["interview"]
    page.get_by_text("It was a rejection").click()
    assert page.locator("#needs").is_hidden()

    home.run("popit3", "mark", "rejected", home.query_api()["applications"][0]["id"])
    home.run("MyDavidLloydSchedule")
    assert read_feed_starts(home) == []


def test_calendar_over_limit_gives_invitation_without_time(pop3_home):
    pop3_home.disable_ranking()
    many_events = (render_event(START, uid=index) for index in range(1500))
    pop3_home.mailbox.add_mails(
        build_invitation(render_calendar(render_event("DTSTART:99991231T235959Z")), sender="hr@first.example"),
        build_reply("Interview: Cook", "See you then.", "hr@second.example", render_calendar(*many_events)),
    )
    pop3_home.run_hourly()
    action_text = get_text(pop3_home.read_page().select_one("#needs"))
    assert "more than 2 years from the mail's date" in action_text
    assert "the limit of 20 events" in action_text
    assert read_feed_starts(pop3_home) == []


EXTREME_PROPERTIES = [
    *(f"{name}:{value}" for name in ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE") for value in (
        "99991231T235959Z", "00010101T000000", format_day(1), format_day(1)[:-1], format_day(1)[:8], "PT1H", "",
    )),
    "RECURRENCE-ID;RANGE=THISANDFUTURE:00010101T000000",
    "RECURRENCE-ID;TZID=Pacific/Kiritimati:00010101T000000",
    "DTSTART;TZID=GMT:20300331T013000",
    "DURATION:P999999W",
    "DURATION:-PT1H",
    "SEQUENCE:" + "9" * 40,
    "SEQUENCE:-1",
    "STATUS:CANCELLED",
    "LOCATION:" + "\\n<b>" * 500,
    "RRULE:FREQ=SECONDLY",
    "RRULE:FREQ=DAILY;INTERVAL=0",
    "RRULE:FREQ=WEEKLY;INTERVAL=99999999;COUNT=3",
    "RRULE:FREQ=DAILY;COUNT=2",
]  # fmt: skip
EXTREME_DATES = [
    "Thu, 01 Jan 1970 00:00:00 +1400",
    "Tue, 31 Dec 2999 23:59:59 -1200",
    "Fri, 31 Dec 9999 23:59:59 +0000",
]


def build_mangled_mail(rng, corpus):
    """Return a mail of `corpus` or an invitation, with random damage to its bytes, its date or its calendar."""
    properties = [START] * rng.randint(0, 1) + rng.sample(EXTREME_PROPERTIES, rng.randint(0, 3))
    event = render_event(*properties, uid=rng.randrange(40))
    calendar = render_calendar(
        SUMMER_TIME_ZONE.format(zone_id="GMT"), event, method=rng.choice(["REQUEST"] * 5 + ["CANCEL"])
    )
    raw_mail = build_invitation(calendar, age_hours=rng.uniform(1, 48)) if rng.random() < 0.7 else rng.choice(corpus)
    if rng.random() < 0.1:
        raw_mail = f"Date: {rng.choice(EXTREME_DATES)}\r\n".encode() + raw_mail
    return mutate_mail(raw_mail, rng) if rng.random() < 0.4 else raw_mail


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.sampled(20)
def test_no_mangled_mail_or_calendar_stops_pages(home, seed):
    rng, corpus = random.Random(seed), build_fuzz_corpus()
    home.disable_ranking()
    intact_mails = [RECEIPT, build_alert(build_job(99)), build_court_booking("DL-INTACT-1", Name="Intact Padel")]
    home.import_mails(*intact_mails, *(build_mangled_mail(rng, corpus) for _ in range(250)), status=None)
    home.run("MyDavidLloydSchedule")
    assert "Python Developer 99" in get_job_titles(home.generate_report())
    assert "Intact Padel" in get_text(home.read_page("DavidLloyd/timetable.html"))
