"""Application tracking, tested through the commands with synthetic mail."""

import random
from datetime import timedelta
from email import message_from_bytes
from zoneinfo import ZoneInfo

import pytest
import vobject
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from popit.jobs import application_matching
from popit.jobs.application_history import ApplicationEvent
from popit.store.models import ApplicationDetails, EventKind, EventRecord
from popit.store.schema import Marks
from tests.parsing.board_mails import LINKEDIN_SENDER, build_linkedin_url, render_linkedin_html
from tests.support import mails
from tests.support.fake_servers import FakeHttpServer
from tests.support.home import APPLICATIONS_STORE, EVENTS_STORE, get_job_rows, get_text
from tests.support.mails import (
    NOW,
    build_acknowledgement,
    build_alert,
    build_calendar,
    build_job,
    build_reply,
    compute_past_time,
)
from tests.support.servers import DAV_CREDENTIALS
from tests.support.shared_home import copy_home, create_shared_home, get_push_titles

REJECTION_TEXT = "We have decided to move forward with other candidates."
INVITATION_TEXT = "We would like to invite you to an interview."


def build_status_update(title, company, days_ago, text, **options):
    """Return an employer's mail that ends with `text`. If `title` is None, the mail names only `company`."""
    topic = f"the {title} position at {company}" if title else company
    body = f"Thank you for your interest in {topic}. {text}"
    return build_reply("Your application", body, date=compute_past_time(days_ago), **options)


def query_applications(home, *arguments, **options):
    return home.query_api("--applications", *arguments, **options)["applications"]


def query_stages(home, **options):
    """Return the sorted (company, title, stage) of every application."""
    return sorted(
        (application["company"], application["job_title"], application["stage"])
        for application in query_applications(home, **options)
    )


def format_dtstart(days_ahead, hour):
    """Return the text that follows DTSTART in a calendar event, in London time."""
    return f";TZID=Europe/London:{NOW + timedelta(days=days_ahead):%Y%m%d}T{hour}0000"


def read_feed_events(home):
    """Return the (summary, start hour in London) of each event in the local calendar feed."""
    calendar = vobject.readOne((home.site_directory / "DavidLloyd/timetable.ics").read_bytes().decode())
    events = calendar.contents.get("vevent", [])
    return [(event.summary.value, event.dtstart.value.astimezone(ZoneInfo("Europe/London")).hour) for event in events]


def build_six_weeks_of_mail():
    linkedin_html = f'<p><a href="{build_linkedin_url(0)}">Data Engineer - Payments</a></p><p>Acme, Inc · Leeds</p>'
    return [
        mails.build_confirmation(build_job(1), date=compute_past_time(40)),
        build_reply(
            "JS-1/A B",
            f"About your application, reference JS-1/A B. {REJECTION_TEXT}",
            "desk@other.example",
            date=compute_past_time(5),
        ),
        mails.build_confirmation(build_job(2), date=compute_past_time(20)),
        mails.build_mail(
            "Alex, your application was sent to Acme, Inc",
            linkedin_html,
            sender="jobs-noreply@linkedin.com",
            date=compute_past_time(12),
        ),
        build_acknowledgement("Data Engineer - Payments", "Acme", 11.9),
        build_acknowledgement("Site Reliability Engineer", "Acme", 11),
        build_status_update(
            "Data Engineer - Payments", "Acme", 3, INVITATION_TEXT, calendar=build_calendar(format_dtstart(2, 10))
        ),
        build_reply(
            "Updated invitation: Interview",
            "The time has changed.",
            date=compute_past_time(2),
            calendar=build_calendar(format_dtstart(2, 18), sequence=1),
        ),
        build_status_update("Site Reliability Engineer", "Acme", 4, REJECTION_TEXT),
        build_acknowledgement("Head Chef", "Bistro Uno", 30),
        build_status_update(
            "Head Chef",
            "Bistro Uno",
            15,
            INVITATION_TEXT,
            sender="owner@bistro.example",
            calendar=build_calendar(format_dtstart(3, 11), "m2"),
        ),
        build_reply(
            "Canceled: Interview",
            "We'll speak by phone.",
            "owner@bistro.example",
            date=compute_past_time(14),
            calendar=build_calendar(format_dtstart(3, 11), "m2", 1, "CANCEL"),
        ),
        build_status_update(
            "Head Chef", "Bistro Uno", 1, "We are delighted to offer you the job.", sender="owner@bistro.example"
        ),
        build_status_update(
            "Pilot",
            "Strangers Ltd",
            1,
            INVITATION_TEXT,
            sender="hr@strangers.example",
            calendar=build_calendar(format_dtstart(4, 12), "m3"),
        ),
        build_acknowledgement("Florist", "Old News", 41),
        mails.build_court_booking(),
        mails.build_mail("Jobs", render_linkedin_html(), sender=LINKEDIN_SENDER, date=compute_past_time(13)),
    ]


@pytest.fixture(scope="module")
def six_week_ntfy():
    with FakeHttpServer() as server:
        yield server


@pytest.fixture(scope="module")
def six_week_home(tmp_path_factory, dovecot, six_week_ntfy):
    """Yield a home that has fetched six weeks of mail in shuffled batches, with every third mail duplicated."""
    messages = build_six_weeks_of_mail()
    messages += [b"X-Copy: 2\r\n" + message for message in messages[::3]]
    random.Random(5).shuffle(messages)
    with create_shared_home(tmp_path_factory) as home:
        home.use_mailbox(dovecot)
        home.set_settings("notify", url=f"{six_week_ntfy.url}/secret-topic")
        for start in range(0, len(messages), 6):
            home.mailbox.add_mails(*messages[start : start + 6])
            home.run_hourly()
        home.run_hourly()
        yield home


@pytest.fixture(scope="module")
def applied_job(six_week_home):
    jobs = six_week_home.query_api("--min-score", "0", "--days", "14")["jobs"]
    (job,) = (job for job in jobs if job["applied"])
    return job


@pytest.fixture(scope="module")
def linkedin_application(six_week_home):
    (application,) = query_applications(six_week_home, "--search", "payments")
    return application


def assert_six_week_outcome(home, ntfy):
    """Check the stages, feed events, pushes and model request count that the six weeks of mail must produce."""
    assert query_stages(home) == [
        ("Acme", "Site Reliability Engineer", "rejected"),
        ("Acme, Inc", "Data Engineer - Payments", "interview"),
        ("Bistro Uno", "Head Chef", "offer"),
        ("Example Talent Ltd", "Python Developer 1", "rejected"),
        ("Example Talent Ltd", "Python Developer 2", "applied"),
        ("Strangers Ltd", "Pilot", "interview"),
    ]
    assert sorted(read_feed_events(home)) == [("Interview", 18), ("Padel", 18)]
    assert sorted(get_push_titles(ntfy)) == ["A job offer", "An invitation to interview"]
    for private_text in ("Acme", "Bistro", "Chef"):
        assert private_text not in str(ntfy.requests)
    assert len(home.model.requests) <= 3


def test_shuffled_and_duplicated_mail_gives_expected_stages_and_pushes(six_week_home, six_week_ntfy):
    assert_six_week_outcome(six_week_home, six_week_ntfy)


def test_timetable_shows_interview_clash_and_unconfirmed_invitation(six_week_home):
    timetable_text = get_text(six_week_home.read_page("DavidLloyd/timetable.html").main)
    assert "Clash with Interview at 18:00" in timetable_text
    assert "until you confirm it" in timetable_text


def test_feed_omits_employer_name(six_week_home):
    assert "Acme" not in (six_week_home.site_directory / "DavidLloyd/timetable.ics").read_text()


def test_linkedin_application_is_linked_to_its_job_and_events(applied_job, linkedin_application):
    assert applied_job["job_title"] == "Data Engineer - Payments"
    assert linkedin_application["score"] == 7
    assert linkedin_application["source"] == "linkedin"
    event_kinds = [event["kind"] for event in linkedin_application["events"]]
    assert event_kinds == ["applied", "applied", "interview", "interview"]


def test_report_shows_application_totals_and_pending_actions(six_week_home):
    page = six_week_home.read_page()
    assert "7 applied, 5 answered, 3 to interview, 1 offer" in get_text(page.select_one("#so-far"))
    for expected_text in ("Interview", "Offer Head Chef", "No reply for 10 days on 1"):
        assert expected_text in get_text(page.select_one("#needs"))


def test_reprocess_rebuilds_deleted_events_store_and_applies_latest_manual_stage(
    home, six_week_home, six_week_ntfy, applied_job, linkedin_application
):
    copy_home(six_week_home, home)
    home.run("popit3", "mark", "withdrawn", applied_job["group"])
    home.run("popit3", "mark", "interview", linkedin_application["events"][0]["message_id"])
    (home / EVENTS_STORE).unlink()
    home.run_hourly("--reprocess")
    assert_six_week_outcome(home, six_week_ntfy)


def test_unencrypted_output_omits_application_details(home, six_week_home, applied_job):
    copy_home(six_week_home, home)
    home.run("popit3", "mark", "interview", applied_job["group"])
    home.set_settings("publish", seal=False)
    home.run_hourly()
    public_text = f"{home.read_page()}{home.read_page('DavidLloyd/timetable.html')}{read_feed_events(home)}"
    for private_text in ("Interview", "Strangers", "Rejected", "owner@", "other candidates", "Bistro"):
        assert private_text not in public_text


def test_expired_application_matches_later_repost_and_stays_in_history(pop3_home, ntfy_server):
    pop3_home.set_settings("notify", min_score=0)
    original = build_job(model_score=9)
    pop3_home.mailbox.add_mails(build_alert(original), mails.build_confirmation(original))
    pop3_home.run_hourly()
    pop3_home.run_hourly(days_ahead=30)
    assert not pop3_home.read_store(APPLICATIONS_STORE)
    assert not pop3_home.mailbox.read_mails()
    assert query_stages(pop3_home, days_ahead=30) == []

    repost_date = compute_past_time(-200)
    repost = original | {"jid": "B" * 18}
    similar_job = build_job(jid="C" * 18, job_title="Python Developer 1, Pricing", company="Other", ref="X")
    pop3_home.mailbox.add_mails(build_alert(repost, date=repost_date), build_alert(similar_job, date=repost_date))
    pop3_home.mailbox.add_mails(build_status_update("Python Developer 1", "Example Talent", -200, REJECTION_TEXT))
    (pop3_home / EVENTS_STORE).unlink()  # As in format 1, only the raw store has the confirmation.
    pop3_home.run_hourly(days_ahead=200)
    row_texts = {get_text(row.select_one(".job a")): get_text(row) for row in get_job_rows(pop3_home.read_page())}
    assert "✓ Applied" in row_texts["Python Developer 1"]
    assert "Possibly applied for already" in row_texts["Python Developer 1, Pricing"]
    assert get_push_titles(ntfy_server) == ["7/10 Python Developer 1, Pricing"]
    (application,) = query_applications(pop3_home, days_ahead=200)
    assert application["stage"] == "rejected"
    assert application["score"] == 9

    pop3_home.run_hourly(days_ahead=600)
    assert query_applications(pop3_home, days_ahead=600) == []
    (application,) = query_applications(pop3_home, "--all", days_ahead=600)
    assert application["stage"] == "rejected"


def test_manual_stage_overrides_earlier_events_but_not_later_events(home):
    home.import_mails(build_alert(build_job(job_title="Ward Sister", company="Acme")))
    job_id = home.query_api()["jobs"][0]["group"]
    home.run("popit3", "mark", "applied", job_id)
    assert query_stages(home) == [("Acme", "Ward Sister", "applied")]
    assert home.query_api()["jobs"][0]["applied"]

    home.run("popit3", "mark", "offer", job_id)
    home.import_mails(build_status_update("Ward Sister", "Acme", 0.1, REJECTION_TEXT))
    assert query_stages(home) == [("Acme", "Ward Sister", "offer")]

    home.import_mails(build_status_update("Ward Sister", "Acme", -16, REJECTION_TEXT), days_ahead=16)
    home.generate_report(days_ahead=16)
    (application,) = query_applications(home, days_ahead=16)
    assert application["stage"] == "rejected"
    assert application["score"] == 7
    assert home.read_jobs() == {}


def test_reply_matches_by_thread_or_by_reference_within_same_employer(home):
    acknowledgement = build_acknowledgement("Baker", "Acme", 9, " (R-1001)")
    home.import_mails(
        acknowledgement,
        build_acknowledgement("Baker", "Acme", 9.01, " (R-1002)"),
        build_reply(
            "Re: Thanks",
            "Are you free for a call on Monday about the role?",
            "pat@gmail.com",
            In_Reply_To=message_from_bytes(acknowledgement)["message-id"],
        ),
        build_status_update(None, "Acme", 2, "Requisition R-1002 has been cancelled."),
        build_status_update(None, "Zenith", 1, "Requisition R-1001 has been cancelled.", sender="zenith@myworkday.com"),
    )
    stages = {
        (application["company"], application["reference"]): application["stage"]
        for application in query_applications(home)
    }
    assert stages == {("Acme", "R-1001"): "interview", ("Acme", "R-1002"): "rejected"}
    assert [event["company"] for event in home.query_api("--applications")["unplaced"]] == ["Zenith"]


def test_replies_are_tracked_unless_ignored_by_route_or_sent_by_user(pop3_home, model_server):
    pop3_home.set_settings(
        "route", [{"from": "*@ignored.example", "handler": "ignore"}, {"to": "me@example.org", "handler": "jobs"}]
    )
    user_address = f"{pop3_home.mailbox.user}@localhost"
    pop3_home.mailbox.add_mails(
        build_acknowledgement("Baker", "Acme", 1),
        build_acknowledgement("Cook", "Other", 1, sender="hr@ignored.example"),
        build_status_update("Cook", "Mine", 1, REJECTION_TEXT, sender=user_address, to="hr@mine.example"),
    )
    pop3_home.run_hourly()
    assert query_stages(pop3_home) == [("Acme", "Baker", "applied")]
    assert not model_server.requests
    assert not pop3_home.read_jobs()


def test_application_edits_in_browser_persist_through_run_and_reprocess(pop3_home, apache, open_page):
    pop3_home.use_webdav(apache)
    pop3_home.mailbox.add_mails(
        build_alert(build_job()),
        build_acknowledgement("Baker", "Acme", 9),
        build_acknowledgement("Butcher", "Acme", 8),
        build_status_update(None, "Acme", 1, f"{REJECTION_TEXT} <b>x</b>"),
    )
    pop3_home.run_hourly()
    assert [event["kind"] for event in pop3_home.query_api("--applications")["unplaced"]] == ["rejected"]
    page = open_page(pop3_home.get_links()["Report"], http_credentials=DAV_CREDENTIALS)
    assert "Which application is this about?" in page.inner_text("#needs")
    assert "<b>x</b>" in page.inner_text(".doubt")
    assert "It names Acme." in page.inner_text(".doubt")

    page.get_by_role("button", name="Butcher at Acme").click()
    page.click("#applications-tab")
    baker_row = page.locator("#applied tbody tr", has_text="Baker")
    baker_row.get_by_label("Stage: Baker at Acme").select_option("interview")
    baker_row.locator("summary").first.click()
    baker_row.get_by_label("Your note").fill("Ask about ovens")
    page.click("#today-tab")
    page.locator("#picks").get_by_role("button", name="I applied").click()
    expect(page.locator("#all-decided")).to_be_visible()
    page.wait_for_timeout(2500)  # The page uploads the marks asynchronously.

    for arguments in ((), ("--reprocess",)):
        pop3_home.run_hourly(*arguments)
        assert query_stages(pop3_home) == [
            ("Acme", "Baker", "interview"),
            ("Acme", "Butcher", "rejected"),
            ("Example Talent Ltd", "Python Developer 1", "applied"),
        ]
        assert query_applications(pop3_home, "--search", "baker")[0]["note"] == "Ask about ovens"
    assert not pop3_home.read_page().select(".doubt")


def test_known_employer_mail_without_job_title_adds_interview_events(home):
    home.import_mails(
        build_acknowledgement("Baker", "Acme", 9),
        build_reply("Hello", "We'd like to invite you to an interview.", "jo@acme.example", date=compute_past_time(3)),
        build_reply(
            "Invitation: Alex / Jo",
            "Join here.",
            "jo@acme.example",
            date=compute_past_time(2),
            calendar=build_calendar(format_dtstart(2, 10)),
        ),
        build_reply(
            "Invitation: Lunch",
            "Join here.",
            "kim@acme.example",
            date=compute_past_time(2),
            calendar=build_calendar(format_dtstart(2, 13), "m2"),
        ),
        build_reply(
            "Baker role", "Thanks for your interview. We'll be in touch.", "jo@acme.example", date=compute_past_time(1)
        ),
    )
    home.run("MyDavidLloydSchedule")
    (application,) = query_applications(home)
    assert [event["kind"] for event in application["events"]] == ["applied", "interview", "interview", "update"]
    assert read_feed_events(home) == [("Interview", 10)]


@pytest.mark.parametrize(
    "text",
    [
        "We would love to speak with you. Does Thursday at 2pm suit for a video interview?",
        "Please come in on Thursday at 2pm for your interview, and bring your passport.",
    ],
)
def test_invitation_with_a_term_of_another_kind_of_application_joins_its_application(home, text):
    invitation = build_reply("Interview - Data Engineer", text, "mia@acme-group.example", date=compute_past_time(1))
    home.import_mails(build_acknowledgement("Data Engineer", "Acme", 9), invitation)
    assert query_stages(home) == [("Acme", "Data Engineer", "interview")]


@pytest.mark.parametrize("domain", ["acmelabs.example", "acme.example", "mail.acmelabsgroup.co.uk"])
def test_employers_invitation_that_is_improbable_as_a_reply_is_a_question(home, domain):
    text = "We would like to invite you to an interview. Bring your passport and driving licence."
    invitation = build_reply("Thursday", text, f"mia@{domain}", date=compute_past_time(1))
    home.import_mails(build_acknowledgement("Baker", "Acme Labs", 9), invitation)
    assert [event["kind"] for event in home.query_api("--applications")["unplaced"]] == ["interview"]


EVENT_FIELDS_STRATEGY = st.tuples(
    st.sampled_from(list(EventKind)[:5]),
    st.sampled_from(["Acme", "Acme Labs", None]),
    st.sampled_from(["Baker", "Cook", None]),
    st.integers(0, 30),
)


def build_event(event_id, kind, company, title, days_ago):
    date = compute_past_time(days_ago)
    record = EventRecord(date=date.isoformat(), kind=kind, advert=ApplicationDetails(company=company, job_title=title))
    return ApplicationEvent(event_id, event_id, record, date)


def match_event_ids(events):
    """Return the (event ids, stage) of each application in `events`, and the ids of the ambiguous events."""
    histories, ambiguous_events, _ = application_matching.match_events(events, Marks())
    applications = [(history.ids, history.stage) for history in histories]
    return applications, [ambiguous.event.id for ambiguous in ambiguous_events]


@given(st.lists(EVENT_FIELDS_STRATEGY, max_size=8), st.randoms(use_true_random=False))
def test_event_matching_is_order_independent_and_keeps_every_event(event_fields, random_generator):
    events = [build_event(str(index), *fields) for index, fields in enumerate(event_fields)]
    applications, ambiguous_ids = match_event_ids(events)
    shuffled_applications, shuffled_ambiguous_ids = match_event_ids(random_generator.sample(events, len(events)))
    assert shuffled_applications == applications
    assert shuffled_ambiguous_ids == ambiguous_ids
    matched_ids = [event_id for event_ids, _ in applications for event_id in event_ids]
    assert sorted(matched_ids + ambiguous_ids) == sorted(event.id for event in events)
