"""Open items, matching by context, corrections, drafts and the log, tested through the commands with made-up mail."""

import csv
import random
from datetime import datetime, timedelta
from email import message_from_bytes
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from popit.jobs.application_matching import match_events
from popit.store.models import EventKind
from popit.store.schema import Marks
from tests.jobs.test_applications import (
    INVITATION_TEXT,
    REJECTION_TEXT,
    build_event,
    build_six_weeks_of_mail,
    build_status_update,
    format_dtstart,
    query_applications,
    query_stages,
    read_feed_events,
)
from tests.support.home import EVENTS_STORE, get_text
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

STORY_DIRECTORY = Path(__file__).with_name("stories")
OFFER_TEXT = "We are delighted to offer you the job."
REQUEST_TEXT = "What is your notice period? Please let me know today."
INTERVIEW_DAY = NOW.astimezone(ZoneInfo("Europe/London")) + timedelta(days=6)


@pytest.fixture
def home(home):
    home.disable_ranking()
    return home


def load_story(name):
    """Return the mails of a story, dated a day apart up to yesterday. Its employer and Message-IDs are its own."""
    paths = sorted((STORY_DIRECTORY / name).glob("*.eml"))
    return [
        f"Date: {compute_past_time(len(paths) - index):%a, %d %b %Y %H:%M:%S} +0000\n".encode()
        + path.read_bytes().replace(b"Thursday 14 January", f"{INTERVIEW_DAY:%A %-d %B}".encode())
        for index, path in enumerate(paths)
    ]


def query_items(home, **options):
    """Return the kinds of the open items of each application, by title."""
    return {
        application["job_title"]: [item["kind"] for item in application["open_items"]]
        for application in query_applications(home, **options)
    }


def build_thread_reply(parent, text, days_ago, sender="jo@other.example"):
    message_id = message_from_bytes(parent)["message-id"]
    return build_reply("Re: hello", text, sender, date=compute_past_time(days_ago), In_Reply_To=message_id)


def build_calendar_invitation(days_ago, hour, text=INVITATION_TEXT, **options):
    return build_status_update(
        "Baker", "Acme", days_ago, text, calendar=build_calendar(format_dtstart(2, hour), **options)
    )


def read_today(home):
    home.generate_report()
    return home.read_page().select_one("#needs")


def test_stories_in_six_weeks_of_shuffled_mail_keep_corrections_from_two_browsers(pop3_home, apache, open_page):
    home = pop3_home
    home.disable_ranking()
    home.use_webdav(apache)
    messages = build_six_weeks_of_mail() + [
        mail for path in STORY_DIRECTORY.iterdir() for mail in load_story(path.name)
    ]
    messages.sort()
    messages += [b"X-Copy: 2\r\n" + message for message in messages[::3]]
    random.Random(21).shuffle(messages)
    for start in range(0, len(messages), 16):
        home.mailbox.add_mails(*messages[start : start + 16])
        home.run_hourly()
    assert query_stages(home) == [
        ("Acme", "Site Reliability Engineer", "rejected"),
        ("Acme, Inc", "Data Engineer - Payments", "interview"),
        ("Bistro Uno", "Head Chef", "offer"),
        ("Example Talent Ltd", "Python Developer 1", "rejected"),
        ("Example Talent Ltd", "Python Developer 2", "applied"),
        ("Fernhill", "Operations Manager", "offer"),
        ("Greywell", "Data Analyst", "applied"),
        ("Hartsop", "Data Architect", "applied"),
        ("Ivybridge", "Data Scientist", "applied"),
        ("Northgate Talent", "DevOps Engineer", "rejected"),
        ("Oakmere", "Integration Developer (Backend + DevOps)", "interview"),
        ("Strangers Ltd", "Pilot", "interview"),
        ("Tillbrook", "Director, Revenue Operations & Strategy", "applied"),
    ]
    jobs = home.query_api("--min-score", "0")["jobs"]
    assert [job["company"] for job in jobs if job["applied"]] == ["Tillbrook.io"]

    phone, laptop = (open_page(home.get_links()["Report"], http_credentials=DAV_CREDENTIALS) for _ in range(2))
    phone.locator(".doubt").get_by_role("button", name="Data Architect at Hartsop").click()
    phone.locator(".offer", has_text="Fernhill").get_by_role("button", name="Done").click()
    phone.locator(".open-item", has_text="Strangers").get_by_role("button", name="It isn’t").click()
    laptop.get_by_role("button", name=f"Confirm {INTERVIEW_DAY:%a %-d %b}, 14:00").click()
    expect(laptop.locator("#needs .pending")).to_contain_text("14:00")
    expect(laptop.locator("#needs .pending").get_by_role("link", name="Reply")).to_be_visible()
    laptop.click("#applications-tab")
    row = laptop.locator("#applied tbody tr", has=laptop.locator(".job", has_text="Data Analyst"))
    row.locator("summary").first.click()
    row.get_by_text("Edit or correct").click()
    row.get_by_label("Company").fill("Greywell <b>Labs")
    row.get_by_role("button", name="Save").click()
    expect(row.locator(".byline")).to_contain_text("Greywell <b>Labs")
    expect(phone.locator(".open-item", has_text="Strangers")).to_be_hidden()
    laptop.wait_for_timeout(2500)  # The pages upload the marks asynchronously.

    for arguments in ((), ("--reprocess",)):
        home.run_hourly(*arguments)
        stages = query_stages(home)
        assert ("Hartsop", "Data Architect", "rejected") in stages
        assert ("Greywell <b>Labs", "Data Analyst", "applied") in stages
        assert {title: kinds[-1] for title, kinds in query_items(home).items() if kinds} == {
            "Head Chef": "offer",
            "Data Engineer - Payments": "interview",
            "Integration Developer (Backend + DevOps)": "interview",
        }


def test_application_offers_reply_or_follow_up_only_when_it_is_due(home):
    titles = {"Baker": ("Acme", 12), "Welder": ("Birch", 3), "Tester": ("Cedar", 12)}
    receipts = {title: build_acknowledgement(title, *details) for title, details in titles.items()}
    home.import_mails(*receipts.values(), build_thread_reply(receipts["Tester"], REQUEST_TEXT, 1))
    home.generate_report()
    labels_by_title = {
        get_text(row.select_one("[data-field=title]")): [link.text for link in row.select("a[href^=mailto]")]
        for row in home.read_page().select("#applied tbody tr")
    }
    assert labels_by_title == {"Baker": ["Follow up"], "Welder": [], "Tester": ["Reply"]}


def test_named_person_becomes_the_contact_of_a_receipt_from_a_role_address(home):
    receipt = build_reply("Your application to Acme", "Thanks for applying for the Baker role.", "careers@acme.example")
    home.import_mails(receipt, build_thread_reply(receipt, REQUEST_TEXT, 0, "Amy Cole <amy@acme.example>"))
    (application,) = query_applications(home)
    assert (application["contact"], application["email"]) == ("Amy Cole", "amy@acme.example")


@pytest.mark.parametrize(
    ("sender", "sentence", "expected_recipient", "expected_greeting"),
    [
        ("Workday <acme@myworkday.com>", "This is an automated email. Please do not reply.", "", "Hello,"),
        ("Acme Careers <careers@acme.example>", "This inbox is not monitored.", "", "Hello,"),
        ("Acme Careers <careers@acme.example>", "", "careers@acme.example", "Hello,"),
        (
            "Amy Cole <amy@acme.example>",
            "If you do not reply, we assume that all is well.",
            "amy@acme.example",
            "Hi Amy,",
        ),
    ],
)
def test_follow_up_is_addressed_only_to_a_reader_and_greets_only_a_person(
    home, sender, sentence, expected_recipient, expected_greeting
):
    text = f"We have received your application for the Baker position. {sentence}"
    home.import_mails(build_reply("Thank you for applying to Acme", text, sender, date=compute_past_time(12)))
    draft = urlsplit(read_today(home).select_one("a.follow-up-link")["href"])
    assert draft.path == expected_recipient
    assert parse_qs(draft.query)["body"][0].splitlines()[0] == expected_greeting


def test_follow_up_that_is_done_returns_after_ten_days(pop3_home, apache, open_page):
    pop3_home.use_webdav(apache)
    pop3_home.mailbox.add_mails(build_acknowledgement("Baker", "Acme", 12))
    pop3_home.run_hourly()
    page = open_page(pop3_home.get_links()["Report"], http_credentials=DAV_CREDENTIALS)
    with page.expect_response(lambda response: response.request.method == "PUT" and response.ok):
        page.locator("#inactive").get_by_role("button", name="Done").click()
    expect(page.locator("#inactive")).to_be_hidden()
    expect(page.locator("#applied a.follow-up-link")).to_have_attribute("hidden", "")
    pop3_home.run_hourly()
    assert not pop3_home.read_page().select("#inactive")
    assert "You last followed up on" in get_text(pop3_home.read_page().select_one("#applied"))
    pop3_home.run_hourly(days_ahead=11)
    assert "Baker" in get_text(pop3_home.read_page().select_one("#inactive"))


@pytest.mark.parametrize(("application_count", "is_unfolded"), [(3, True), (4, False)])
def test_follow_ups_are_folded_only_if_there_are_more_than_three(home, application_count, is_unfolded):
    companies = ("Acme", "Borealis", "Cobalt", "Dunlin")[:application_count]
    home.import_mails(*(build_acknowledgement("Baker", company, 12) for company in companies))
    home.generate_report()
    assert home.read_page().select_one("#inactive details").has_attr("open") == is_unfolded


def test_interview_is_shown_in_the_users_time_zone_if_there_is_no_booking(home):
    home.set_settings("timezone", "America/Los_Angeles")
    home.import_mails(build_acknowledgement("Baker", "Acme", 9), build_calendar_invitation(1, 18))
    home.run("MyDavidLloydSchedule", "--no-deploy")
    time_element = home.read_page("DavidLloyd/timetable.html").select_one(".booking time")
    local_start = datetime.fromisoformat(time_element["datetime"]).astimezone(ZoneInfo("America/Los_Angeles"))
    assert get_text(time_element).startswith(f"{local_start:%H:%M}")


def test_short_mail_with_no_job_wording_counts_only_from_an_employer(home):
    short_mails = [
        build_reply("Re: Thursday", "See you at 7", sender) for sender in ("jo@family.example", "kim@acme.example")
    ]
    home.import_mails(build_status_update("Baker", "Acme", 5, "We have received your application."), *short_mails)
    assert query_items(home) == {"Baker": ["invitation"]}
    assert "unplaced" not in home.query_api("--applications")
    assert len(home.read_store(EVENTS_STORE)) == 2


def test_request_from_an_unknown_domain_is_a_question_that_any_application_can_answer(pop3_home, apache, open_page):
    text = "I have just spoken to the client and they are keen to meet you. Can you do 8.30 on Tuesday?"
    pop3_home.disable_ranking()
    pop3_home.use_webdav(apache)
    request = build_reply("Good news", text, "Jo Park <jo@agency.example>", date=compute_past_time(1))
    pop3_home.mailbox.add_mails(build_acknowledgement("Baker", "Acme", 5), request)
    pop3_home.run_hourly()
    question = open_page(pop3_home.get_links()["Report"], http_credentials=DAV_CREDENTIALS).locator(".doubt")
    assert question.get_by_role("link", name="Reply").get_attribute("href").startswith("mailto:jo@agency.example?")
    with question.page.expect_response(lambda response: response.request.method == "PUT" and response.ok):
        question.locator("select").select_option(label="Baker at Acme")
    pop3_home.run_hourly()
    assert query_items(pop3_home) == {"Baker": ["invitation"]}


def test_recipients_name_before_a_comma_is_not_an_employer_that_joins_two_requests(home):
    text = "Sam, the client is keen to meet you. Can you do 8.30 on Tuesday?"
    home.import_mails(
        *(build_reply("Good news", f"{text} ({name[0]})", f"jo@{name}.example") for name in ("alpha", "bravo"))
    )
    assert sorted(event["company"] for event in home.query_api("--applications")["unplaced"]) == ["Alpha", "Bravo"]


def test_right_to_represent_starts_application_that_needs_reply(home):
    home.import_mails(*load_story("recruiter-thread")[:3])
    assert query_items(home) == {"DevOps Engineer": [], "Integration Developer (Backend + DevOps)": ["request"]}
    assert not home.read_jobs()


def test_mail_in_thread_or_from_contact_gives_event_even_if_it_arrives_first(home):
    receipt = build_acknowledgement("Baker", "Acme", 9)
    home.import_mails(
        build_thread_reply(receipt, "They want you. £625/day, need a yes today", 2),
        build_reply("Stove", "Do you know anyone who sells stoves?", "jo@other.example", date=compute_past_time(1)),
        build_reply("Automatic reply: hello", "I am away.", "jo@other.example"),
    )
    home.import_mails(receipt)
    (application,) = query_applications(home)
    assert application["stage"] == "offer"
    assert len(application["events"]) == 3


@pytest.mark.parametrize("footer", ["", "\n\nThis inbox is not monitored."])
def test_other_vacancy_in_a_rejection_is_a_job(home, footer):
    receipt = build_acknowledgement("Baker", "Acme", 9)
    text = (
        "Sorry, they have gone with another candidate. "
        "I do have another role, a Pastry Chef position in Leeds paying £32,000 a year."
    )
    home.import_mails(receipt, build_thread_reply(receipt, text + footer, 1))
    assert query_stages(home) == [("Acme", "Baker", "rejected")]
    assert [job["job_title"] for job in home.query_api("--min-score", "0")["jobs"]] == ["Pastry Chef"]


def test_likely_matches_are_questions_and_merge_places_them(home):
    home.import_mails(
        build_acknowledgement("Senior Golang Developer", "Acme", 9),
        build_status_update("Golang Developer", "Acme", 2, INVITATION_TEXT),
        build_acknowledgement("Head Chef", "Hays", 8),
        build_status_update("Head Chef", "Bistro", 1, INVITATION_TEXT, sender="hr@bistro.example"),
    )
    response = home.query_api("--applications")
    assert [event["job_title"] for event in response["unplaced"]] == ["Golang Developer", "Head Chef"]
    home.run("popit3", "merge", response["unplaced"][1]["id"], response["applications"][0]["id"])
    assert query_stages(home) == [("Acme", "Senior Golang Developer", "applied"), ("Hays", "Head Chef", "interview")]


def test_only_offers_start_open_in_old_mail_and_items_stay_until_done(home):
    home.import_mails(
        build_status_update("Baker", "Acme", 60, OFFER_TEXT),
        build_status_update("Cook", "Bistro", 40, INVITATION_TEXT, sender="hr@bistro.example"),
        build_status_update("Pilot", "Zenith", 20, INVITATION_TEXT, sender="hr@zenith.example"),
    )
    assert query_items(home, days_ahead=100) == {"Baker": ["offer"], "Pilot": ["invitation"]}
    application_id = query_applications(home, "--search", "baker")[0]["id"]
    home.run("popit3", "mark", "done", application_id)
    assert query_items(home) == {"Pilot": ["invitation"]}
    home.run("popit3", "mark", "clear", application_id)
    assert query_items(home)["Baker"] == ["offer"]


def test_i_applied_keeps_earlier_invitation_and_clear_undoes_it(home):
    home.import_mails(build_alert(build_job(job_title="Baker", company="Acme")))
    job_id = home.query_api("--min-score", "0")["jobs"][0]["group"]
    home.run("popit3", "mark", "applied", job_id)
    home.run("popit3", "mark", "clear", job_id)
    assert query_stages(home) == []
    home.run("popit3", "mark", "applied", job_id)
    home.import_mails(build_status_update("Baker", "Acme", 0.1, INVITATION_TEXT))
    assert query_stages(home) == [("Acme", "Baker", "interview")]
    assert query_items(home) == {"Baker": ["invitation"]}


def test_answered_flag_closes_request(pop3_home, dovecot):
    home, receipt = pop3_home, build_acknowledgement("Baker", "Acme", 9)
    home.use_imap(dovecot.imap_port)
    home.mailbox.add_mails(receipt, build_thread_reply(receipt, REQUEST_TEXT, 1))
    home.mailbox.add_mails(build_thread_reply(receipt, REQUEST_TEXT, 2), flags="R")
    home.run_hourly()
    assert query_items(home) == {"Baker": ["request"]}
    for path in home.mailbox.list_files():
        path.rename(path.with_name(f"{path.name.partition(':')[0]}:2,R"))
    home.run_hourly()
    assert query_items(home) == {"Baker": []}


@pytest.mark.parametrize(
    ("later_mail", "expected_text"),
    [
        (build_calendar_invitation(1, 15, sequence=1), "Moved from"),
        (build_calendar_invitation(1, 15, uid="m2"), "10:00, and a new invitation says"),
        (build_calendar_invitation(1, 10, "It is off.", sequence=1, method="CANCEL"), "Interview cancelled Baker"),
        (
            build_status_update("Baker", "Acme", 1, "We have to move your interview to Friday at 4pm."),
            "Interview moved?",
        ),
        (
            build_status_update("Baker", "Acme", 1, "I'm afraid we have to cancel your interview."),
            "Interview cancelled?",
        ),
    ],
    ids=["revision", "new-uid", "calendar-cancellation", "moved-in-words", "cancelled-in-words"],
)
def test_changed_interview_shows_its_old_time(home, later_mail, expected_text):
    home.import_mails(build_acknowledgement("Baker", "Acme", 35), build_calendar_invitation(30, 10), later_mail)
    today_text = get_text(read_today(home))
    assert expected_text in today_text
    assert "10:00" in today_text


def test_moved_interview_is_one_item_until_the_user_decides(home, open_page):
    move = build_status_update("Baker", "Acme", 1, "We have to move your interview to Friday at 4pm.")
    home.import_mails(build_acknowledgement("Baker", "Acme", 35), build_calendar_invitation(30, 10), move)
    home.generate_report()
    page = open_page((home.site_directory / "JobAnalysis/index.html").as_uri())
    expect(page.locator("#needs .item-kind:visible")).to_have_text(["Interview moved?"])
    page.get_by_role("button", name="Keep the old time").click()
    expect(page.locator("#needs .item-kind:visible")).to_contain_text(["10:00"])


def test_confirmed_move_is_one_item_with_the_invitations_link_and_an_acceptance(home):
    day_text = f"{INTERVIEW_DAY:%A %-d %B}"
    invitation = build_status_update("Baker", "Acme", 3, f"{INVITATION_TEXT}\n\nhttps://meet.acme.example/abc")
    text = f"Could we move your interview to {day_text} at 10:30am? Please let me know."
    home.import_mails(invitation, build_thread_reply(invitation, text, 1))
    (application,) = query_applications(home)
    home.run("popit3", "edit", application["id"], "--interview", f"{INTERVIEW_DAY:%F} 10:30")
    (item,) = read_today(home).select(".open-item")
    reply_link, meeting_link = item.select_one("a.primary"), item.select_one("a[target]")
    assert meeting_link["href"] == "https://meet.acme.example/abc"
    assert f"{day_text} at 10:30 suits me" in parse_qs(urlsplit(reply_link["href"]).query)["body"][0]


def test_tap_on_a_long_request_shows_all_of_it(home, open_page):
    receipt = build_acknowledgement("Baker", "Acme", 9)
    text = f"{'The team has been away over the holidays. ' * 12}{REQUEST_TEXT}"
    home.import_mails(receipt, build_thread_reply(receipt, text, 1, "Amy Cole <amy@acme.example>"))
    home.generate_report()
    page = open_page((home.site_directory / "JobAnalysis/index.html").as_uri())
    page.set_viewport_size({"width": 360, "height": 740})
    excerpt, is_truncated_js = page.locator(".excerpt"), "element => element.scrollHeight > element.clientHeight"
    expect(excerpt).to_contain_text("from Amy Cole")
    assert excerpt.evaluate(is_truncated_js)
    excerpt.click()
    assert not excerpt.evaluate(is_truncated_js)


def test_rejection_is_shown_for_one_visit_with_undo(home, open_page):
    home.import_mails(
        build_acknowledgement("Baker", "Acme", 9), build_status_update("Baker", "Acme", 1, REJECTION_TEXT)
    )
    home.generate_report()
    page = open_page((home.site_directory / "JobAnalysis/index.html").as_uri())
    page.get_by_role("button", name="Not a rejection").click()
    expect(page.get_by_label("Stage: Baker at Acme")).to_have_value("applied")
    page.locator("#undo > button").click()
    expect(page.locator(".open-item.rejection")).to_be_visible()
    page.reload()
    expect(page.locator(".open-item.rejection")).to_be_visible()
    page.clock.set_fixed_time(datetime.now() + timedelta(minutes=31))
    page.reload()
    expect(page.locator(".open-item.rejection")).to_have_count(0)


def test_shell_corrections_apply_and_log_has_no_formula(home):
    home.import_mails(build_acknowledgement("Baker", "Acme", 400), build_acknowledgement("Cook", "Bistro", 2))
    cook_id = query_applications(home)[0]["id"]
    new_id = home.run(
        "popit3", "edit", "new", "--title", "=1+1", "--company", "Zenith", "--pay", "£600pd"
    ).stdout.strip()
    home.run("popit3", "edit", new_id, "--interview", f"{INTERVIEW_DAY:%-d %b} 2pm", "--note", "Bring a cake")
    home.run("popit3", "edit", new_id, "--interview", f"{INTERVIEW_DAY:%F} 15:00")
    home.run("MyDavidLloydSchedule")
    assert read_feed_events(home) == [("Interview", 15)]
    assert query_applications(home, "--search", "zenith")[0]["pay"]["max"] == 600
    home.run("popit3", "merge", cook_id, new_id)
    assert len(query_applications(home)) == 1
    home.run("popit3", "merge", "--undo", new_id)
    home.run("popit3", "mark", "ignore", cook_id)
    log_text = home.run("job_api", "--applications", "--all", "--format", "csv").stdout.removeprefix("\ufeff")
    rows = [(row["job_title"], row["stage"], row["note"]) for row in csv.DictReader(log_text.splitlines())]
    assert rows == [("'=1+1", "interview", "Bring a cake"), ("Baker", "applied", "")]
    home.run("popit3", "mark", "clear", cook_id)
    assert len(query_applications(home)) == 2


@pytest.mark.parametrize(
    ("arguments", "expected_value"),
    [
        (("edit", "nope", "--title", "X"), "nope"),
        (("edit", "ID", "--title", "X", "--interview", "soon"), "soon"),
        (("edit", "ID", "--interview", "14 Jan 2pm EST"), "EST"),
    ],
)
def test_invalid_correction_names_value_and_changes_nothing(home, arguments, expected_value):
    home.import_mails(build_acknowledgement("Baker", "Acme", 2))
    application_id = query_applications(home)[0]["id"]
    result = home.run("popit3", *(application_id if item == "ID" else item for item in arguments), status=None)
    assert expected_value in result.stderr
    assert query_stages(home) == [("Acme", "Baker", "applied")]


@pytest.mark.parametrize(
    ("text", "expected_kinds"),
    [
        ("Sorry for the silence, the team was off. Are you free for a call tomorrow at 11am or 3pm?", ["invitation"]),
        ("We have to move your interview to tomorrow at 4pm.", ["invitation"]),
        ("I'm afraid we have to cancel your interview.", ["update"]),
    ],
)
def test_mail_is_not_a_change_if_no_interview_is_known(home, text, expected_kinds):
    receipt = build_acknowledgement("Baker", "Acme", 12)
    home.import_mails(receipt, build_thread_reply(receipt, text, 0))
    assert query_items(home) == {"Baker": expected_kinds}


@pytest.mark.parametrize(
    ("timezone", "zone_name", "can_confirm"),
    [("Europe/London", "GMT", True), ("America/New_York", "GMT", False), ("America/New_York", "EST", True)],
)
def test_proposed_time_can_be_confirmed_only_in_the_users_time_zone(home, timezone, zone_name, can_confirm):
    home.set_settings("timezone", timezone)
    text = f"We would like to invite you to an interview on {INTERVIEW_DAY:%-d %B} at 2pm {zone_name}."
    home.import_mails(build_acknowledgement("Baker", "Acme", 9), build_status_update("Baker", "Acme", 1, text))
    assert ("Confirm" in get_text(read_today(home))) == can_confirm


def test_empty_interview_restores_removed_one(home):
    home.import_mails(build_acknowledgement("Baker", "Acme", 9), build_calendar_invitation(1, 10))
    application_id = query_applications(home)[0]["id"]
    for value, expected_count in (("none", 0), ("", 1)):
        home.run("popit3", "edit", application_id, "--interview", value)
        assert len(query_applications(home)[0]["interviews"]) == expected_count


def test_moved_receipt_does_not_rename_its_new_application():
    receipts = [
        build_event("1", EventKind.APPLIED, "Quay", "Cook", 9),
        build_event("2", EventKind.APPLIED, "Birch", "Baker", 8),
    ]
    marks = Marks()
    marks.set_value(["1"], "place", "2")
    (history,) = match_events(receipts, marks).histories
    assert history.ids == ["2", "1"]
    assert history.own_events == receipts[1:]


def test_moved_receipt_does_not_rename_an_application_after_a_merge():
    receipts = [
        build_event("1", EventKind.APPLIED, "Quay", "Cook", 9),
        build_event("2", EventKind.APPLIED, "Birch", "Baker", 8),
        build_event("3", EventKind.APPLIED, "Acme", "Pilot", 7),
    ]
    marks = Marks()
    marks.set_value(["1"], "place", "2")
    marks.set_value(["3"], "merge:2", "1")
    (history,) = match_events(receipts, marks).histories
    assert history.own_events == receipts[1:]


def test_incomplete_questionnaire_is_a_request(home):
    text = "Thank you for applying for the Baker position at Acme. Your application cannot be reviewed until you complete the eligibility questionnaire."
    home.import_mails(build_reply("Action required: complete your application", text, "no-reply@acme.example"))
    assert query_items(home) == {"Baker": ["request"]}


def test_draft_keeps_mail_text_out_of_its_headers(home):
    subject = "Baker interview&bcc=x@evil.example"
    home.import_mails(
        build_reply(subject, f"Thank you for your application for the Baker role. {INVITATION_TEXT}", "jo@acme.example")
    )
    url = urlsplit(read_today(home).select_one("a[href^=mailto]")["href"])
    assert url.path == "jo@acme.example"
    assert sorted(parse_qs(url.query)) == ["body", "in-reply-to", "subject"]
    assert parse_qs(url.query)["subject"] == [f"Re: {subject}"]


def test_recruiters_dollar_rate_is_in_the_users_currency_after_expiry(home):
    home.set_settings("currency", "CAD")
    text = "My client is looking for a Python Developer, fully remote, $500 per day. Would you be interested?"
    home.import_mails(build_reply("Python Developer", text, "Jo Park <jo.park@agency.example>"))
    home.generate_report(days_ahead=40)
    (job,) = home.query_api("--min-score", "0", "--days", "60", days_ahead=40)["jobs"]
    assert job["pay"]["currency"] == "CAD"


def test_recruiters_job_stays_listed_after_expiry_until_marked(home):
    text = "My client is looking for a Python Developer in Leeds, £600 per day outside IR35. Would you be interested?"
    home.import_mails(build_reply("Python Developer - Leeds", text, "Jo Park <jo.park@agency.example>"))
    home.generate_report(days_ahead=40)
    (job,) = home.query_api("--min-score", "0", "--days", "60", days_ahead=40)["jobs"]
    assert home.read_page().select_one(".reply")["href"].startswith("mailto:jo.park@agency.example?")
    assert "Hi%20Jo" in home.read_page().select_one(".reply")["href"]
    home.run("popit3", "mark", "dismiss", job["group"], days_ahead=40)
    assert home.query_api("--min-score", "0", "--days", "60", days_ahead=40)["jobs"] == []
