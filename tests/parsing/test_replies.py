"""Parsing of employers' replies to applications. All of this mail is synthetic."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from popit.parsing.replies.arrangements import find_proposed_times
from tests.evaluation.replies import find_wrong_fields, parse_reply
from tests.parsing.parsers import parse_mail
from tests.support.home import EVENTS_STORE
from tests.support.mails import build_calendar, build_mail, build_reply

WORKDAY_SENDER = "acm@myworkday.com"
GREENHOUSE_SENDER = "no-reply@us.greenhouse-mail.io"
LINKEDIN_SENDER = "LinkedIn <jobs-noreply@linkedin.com>"
ACKNOWLEDGEMENT = "Thank you for applying for the Data Engineer position at Acme Mutual."
SAMPLE_DIRECTORY = Path(__file__).with_name("replies")
MAX_ERRORS_PER_FIELD = 3

# Each case is (expected kind, the text that follows ACKNOWLEDGEMENT).
KIND_CASES = [
    ("applied", "We will review it shortly."),
    ("applied", "If you are not selected, we will keep your resume on file."),
    ("applied", "Should we decide to move forward with other candidates, we will tell you."),
    ("applied", "If your skills match, we would like to schedule an interview."),
    ("applied", "Only shortlisted candidates will be invited to interview."),
    ("applied", "Unfortunately we are unable to respond to every applicant. We will review your CV soon."),
    ("applied", "We will be unable to proceed with your application if your references are missing."),
    ("applied", "If you have not heard in 14 days, please assume that you have been unsuccessful."),
    (
        "applied",
        "We will review it.\n\nRegards\n\nAcme\n\nBeware of scams. Fake letters say that we are pleased to offer you a job.",
    ),
    ("update", "Your application is still under review."),
    ("update", "The position is on hold for now."),
    ("interview", "Unfortunately we cannot go ahead on Thursday. Could you do Friday?"),
    ("applied", "We are unable to offer you travel expenses."),
    ("rejected", "We have to withdraw our offer."),
    ("interview", "We would like to invite you to a video interview."),
    ("interview", "If you are still interested, please book a slot here."),
    ("interview", "Please complete the online assessment by Friday. If you do not, we cannot proceed."),
    ("interview", "We are pleased to offer you an interview."),
    ("offer", "We are delighted to offer you the job, subject to references."),
    ("rejected", "We have decided to move forward with other candidates."),
    ("rejected", "We received your application. After review, we won’t be taking it further."),
    ("rejected", "The position has now been filled."),
    ("rejected", "We are not moving forward, but we will be in touch if something else opens."),
    ("rejected", "We have extended an offer to another candidate."),
    ("rejected", "We are unable to offer you an interview."),
    (
        "rejected",
        "After a long and careful look at each of the candidates, we will not\nbe progressing your application.",
    ),
    ("rejected", "\u034f \u200c \u034f \u200c You are no longer under consideration."),
]


def build_workday_reply(text):
    return build_reply("Thank you for your interest", f"Hi Alex,\n\n{ACKNOWLEDGEMENT}\n\n{text}", WORKDAY_SENDER)


@pytest.mark.parametrize(("expected_kind", "text"), KIND_CASES)
def test_reply_text_determines_event_kind(expected_kind, text):
    event = parse_reply(build_workday_reply(text))
    assert event == {"kind": expected_kind, "company": "Acme Mutual", "title": "Data Engineer"}


def test_imported_replies_are_stored_as_events_of_expected_kinds(home):
    replies = [build_workday_reply(text) for _, text in KIND_CASES]
    home.import_mails(*replies)
    stored_kinds = Counter(event["kind"] for event in home.read_store(EVENTS_STORE).values())
    assert stored_kinds == Counter(kind for kind, _ in KIND_CASES)


@pytest.mark.parametrize(
    ("sender", "subject", "body", "expected"),
    [
        (GREENHOUSE_SENDER, "Thank you for applying to Harlow & Finch", " ", ("applied", "Harlow & Finch", None)),
        (
            LINKEDIN_SENDER,
            "Your application to Sr. Analyst, Risk at Bank of Here",
            "Unsubscribe",
            ("rejected", "Bank of Here", "Sr. Analyst, Risk"),
        ),
        (
            LINKEDIN_SENDER,
            "Alex, your application was sent to tiny.io",
            "Chef de Partie\n\ntiny.io · Leeds\n\nView similar jobs\n\nBaker",
            ("applied", "tiny.io", "Chef de Partie"),
        ),
        (
            LINKEDIN_SENDER,
            "Your application was viewed by Acme",
            "Ward Sister\n\nAcme · York",
            ("update", "Acme", "Ward Sister"),
        ),
        (
            LINKEDIN_SENDER,
            "Robin, your application was sent to Pine",
            "Robin\n\nSenior Manager, Revenue Operations and Strategy (Payments and Billing)\n\nApplied today",
            ("applied", "Pine", "Senior Manager, Revenue Operations and Strategy (Payments and Billing)"),
        ),
        (
            LINKEDIN_SENDER,
            "Your application was viewed by Acme",
            "Great job getting noticed.\n\nThis email was intended for Robin Vale (Senior Product Manager at Pine).",
            ("update", "Acme", None),
        ),
        (
            "Redwood Freight <rf+autoreply@talent.icims.com>",
            "Thank you",
            "We have your application for Driver (2025-1234).",
            ("applied", "Redwood Freight", "Driver"),
        ),
        (
            "nwl@myworkday.com",
            "Received",
            "Your application for R-1234 Mortgage Adviser was submitted.\n\nNorth West Lending Talent Team",
            ("applied", "North West Lending", "Mortgage Adviser"),
        ),
    ],
)
def test_company_and_title_are_extracted_from_sender_subject_or_body(sender, subject, body, expected):
    event = parse_reply(build_reply(subject, body, sender))
    assert (event["kind"], event["company"], event["title"]) == expected


@pytest.mark.parametrize(
    ("sender", "subject", "body"),
    [
        (
            "loans@bank.example",
            "Your application",
            "We have received your mortgage application. We are not in a position to proceed.",
        ),
        (
            "noreply@passports.example",
            "Your application",
            "We would like to invite you to an interview about your passport application.",
        ),
        (
            "admissions@council.example",
            "Application received",
            "Thank you for your application for a school place for your child.",
        ),
        (
            WORKDAY_SENDER,
            "Verify your account",
            "Thanks for your interest. Use this code to go on with your application.",
        ),
        (WORKDAY_SENDER, "Your application for Baker", "It is saved as a draft, and has not been submitted."),
        ("me@example.org", "Re: Your application", "Thank you for your application. We will not be moving forward."),
        (
            "alex@example.net",
            "Application for the Baker role",
            "I am writing to apply. I would love to arrange a call.",
        ),
        (
            "friend@example.net",
            "Fwd: Your application",
            f"Ouch\n\n---------- Forwarded message ---------\nFrom: Acme\n\n{ACKNOWLEDGEMENT} The role has been filled.",
        ),
        (
            "shop@example.com",
            "An offer for you",
            "We are pleased to offer you the best chairs for any position. Unsubscribe",
        ),
    ],
)
def test_mail_that_is_not_an_employer_reply_yields_no_event(sender, subject, body):
    assert parse_reply(build_reply(subject, body, sender))["kind"] is None


def test_reply_below_quotation_is_read():
    body = "On 4 Jan 2027, Sam wrote:\n> Any news on my application?\n\nWe would like to invite you to an interview."
    assert parse_reply(build_reply("Re: Baker", body), is_linked=True)["kind"] == "interview"


def test_pair_of_numbers_is_not_an_employer():
    raw_mail = build_reply(
        "Your application", "Are you happy with 2 and 1 on site?", "Trish Nolan <trish@acme.example>"
    )
    assert parse_reply(raw_mail, is_linked=True)["company"] == "Acme"


def test_employer_that_starts_with_name_of_hiring_system_is_whole():
    event = parse_reply(build_reply("Thank you for applying to Ashby Tools", "We have received your application."))
    assert event["company"] == "Ashby Tools"


def test_quoted_invitation_is_not_an_invitation():
    body = "Noted.\n\nOn Monday, 5 Jan, Acme <a@acme.example> wrote:\n> We would like to invite you to interview."
    assert parse_reply(build_reply("Re: Your application", body))["kind"] == "update"


@pytest.mark.parametrize(
    ("text", "expected_times"),
    [
        ("You're booked in for Thursday 14 January at 2pm.", ["14 14:00"]),
        ("Could you do Monday at 10 or Tuesday at 2:30?", ["11 10:00", "12 14:30"]),
        ("Can you come in tomorrow at 9am or 11am?", ["08 09:00", "08 11:00"]),
        ("Date: January 20, 2027\nTime: 3:15 PM", ["20 15:15"]),
        ("We have moved it from Monday at 10am to Wednesday the 13th at 4pm.", ["13 16:00"]),
        ("Your trial shift is on Tuesday at 6:30am.", ["12 06:30"]),
        ("Come in on Tuesday at 06:00.", ["12 06:00"]),
        ("Come in on Tuesday at 14:00pm.", ["12 14:00"]),
        ("Parking is £20pm from Tuesday.", []),
        ("Please reply by Friday at 5pm.", []),
        ("It is on 02/03/2027 at 10:00.", []),
        ("It is on Monday 14 January at 2pm.", []),
        ("Does next Friday at 3pm suit you?", []),
        ("Can you do Friday at 2pm or next Tuesday at 3pm?", ["08 14:00"]),
        ("Can you do Friday at 2pm or 02/03/2027 at 3pm?", ["08 14:00"]),
        ("Can you do Friday at 2pm or 3pm next week?", ["08 14:00"]),
    ],
)
def test_proposed_times_are_found_only_if_unambiguous(text, expected_times):
    times = find_proposed_times(text.split("\n"), datetime(2027, 1, 7, 9, tzinfo=UTC))
    assert [f"{time:%d %H:%M}" for time in times] == expected_times


@pytest.fixture(scope="module")
def sample_results():
    """Return (expected event, actual event) for each labelled sample."""
    return [
        (json.loads(path.with_suffix(".json").read_text()), parse_reply(path.read_bytes()))
        for path in sorted(SAMPLE_DIRECTORY.glob("*.eml"))
    ]


def test_sample_errors_per_field_are_within_limit(sample_results):
    error_counts = Counter(
        field for expected, actual in sample_results for field in find_wrong_fields(expected, actual)
    )
    assert len(sample_results) == 110
    assert max(error_counts.values(), default=0) <= MAX_ERRORS_PER_FIELD, error_counts


def test_no_sample_is_falsely_classified_as_rejection(sample_results):
    assert {expected["kind"] for expected, actual in sample_results if actual["kind"] == "rejected"} == {"rejected"}


def build_custom_zone_calendar(utc_offset, recurrence_rule=""):
    """Return a calendar with an event at 10:00 in a VTIMEZONE of its own, which has `utc_offset`."""
    observance = f"DTSTART:16010101T000000\nTZOFFSETFROM:{utc_offset}\nTZOFFSETTO:{utc_offset}\n{recurrence_rule}"
    time_zone = f"BEGIN:VTIMEZONE\nTZID:Own\nBEGIN:STANDARD\n{observance}END:STANDARD\nEND:VTIMEZONE\n"
    return build_calendar(";TZID=Own:20260706T100000", vtimezone=time_zone)


@pytest.mark.parametrize(
    ("calendar", "expected_utc_hours"),
    [
        pytest.param(build_calendar(":20260706T100000Z"), [10], id="utc"),
        pytest.param(build_calendar(";TZID=America/New_York:20260706T100000"), [14], id="iana zone"),
        pytest.param(build_calendar(";TZID=GMT Standard Time:20260706T100000"), [9], id="windows zone"),
        pytest.param(build_custom_zone_calendar("+0300"), [7], id="positive offset"),
        pytest.param(build_custom_zone_calendar("-0100"), [11], id="negative offset"),
        pytest.param(build_custom_zone_calendar("-0100", "RRULE:FREQ=SECONDLY\n"), [], id="zone recurs every second"),
        pytest.param(build_calendar(";TZID=Nowhere:20260706T100000"), [], id="unknown zone"),
        pytest.param(build_calendar(";VALUE=DATE:20260706"), [], id="date only"),
        pytest.param(build_calendar(":next Monday"), [], id="invalid start"),
        pytest.param(build_calendar(":20260706T100000Z")[:70], [], id="truncated"),
    ],
)
def test_interview_start_comes_only_from_valid_calendar_part(calendar, expected_utc_hours):
    reply = build_reply("Interview: Data Engineer", "See you on Monday at 3pm. Passcode: 1234", calendar=calendar)
    event = parse_mail(reply).event
    start_times = [meeting.start for meeting in event.meetings if meeting.start]
    assert event.kind == "interview"
    assert start_times == [datetime(2026, 7, 6, hour, tzinfo=UTC) for hour in expected_utc_hours]


@pytest.mark.parametrize("sender", ["donotreply@match.indeed.com", "alerts@workboard.example"])
@pytest.mark.parametrize(
    "disclaimer",
    [
        "Thank you for your interest. We will review your application.",
        "We regret to say that we cannot reply to everyone, and we are unable to offer you sponsorship.",
        "We would like to invite you to an interview on our open day.",
    ],
)
def test_alert_with_reply_phrases_in_disclaimer_is_not_a_reply(sender, disclaimer):
    url = "https://uk.indeed.com/viewjob?jk=abcdef012"
    card = (
        f'<h2><a href="{url}">Application Support Analyst</a></h2>'
        "<p>Acme Ltd</p><p>Leeds</p><p>£40,000 a year</p><p>Permanent</p>"
        f'<p><a href="{url}">View job</a></p><p>{disclaimer}</p>'
    )
    result = parse_mail(build_mail("Application Support Analyst at Acme Ltd", card, sender=sender))
    assert result.kind == "alert"
    assert len(result.records) == 1
    assert result.event is None
