"""Mail that is malicious, malformed or over a size limit."""

import csv
import io
import random
import re
from html import escape
from xml.etree import ElementTree

import pytest
import vobject
import yaml

from tests.faults.conftest import SAMPLE_MAILS
from tests.parsing import board_mails
from tests.support import mails
from tests.support.fake_servers import build_score_response
from tests.support.home import get_text
from tests.support.mails import build_alert, build_job
from tests.support.servers import require_program

INJECTION_TEXT = """=1+1;@x <img src=x onerror=alert(1)></script>"'&amp; {{ 7*7 }} {% x %} ]]> 日本語 עברית"""
CONTROL_CHARACTERS = "\x01\x1b\x7f\u202e\ufeff"


def test_markup_and_formulas_are_escaped_in_every_output(pop3_home, model_server, ntfy_server, open_page):
    payload = INJECTION_TEXT[:4] + CONTROL_CHARACTERS + INJECTION_TEXT[4:]
    model_server.fault = lambda request: build_score_response(9, payload + "\r\n\0", [payload], [payload])
    job = build_job(
        job_title=payload,
        company=payload,
        location=f"In {payload}",
        description=payload,
        ref=payload,
        salary=f"£500 {payload}",
    )
    pop3_home.mailbox.add_mails(
        mails.build_mail('"x" job alert', mails.render_page(mails.render_card(job))),
        mails.build_confirmation(build_job(2, job_title=payload, company="Other")),
        mails.build_mail(INJECTION_TEXT, "<p>Hi</p>"),
        mails.build_court_booking(Name=escape(payload), Club=escape(payload), Court=r"A\nEND:VEVENT; B, C"),
    )
    pop3_home.run_hourly()

    for page_name, expected_count in (("JobAnalysis/index.html", 24), ("DavidLloyd/timetable.html", 2)):
        page = open_page((pop3_home.site_directory / page_name).as_uri() + "?tab=jobs")
        assert page.locator("img").count() == 0
        assert page.locator("script").count() == 1
        assert page.text_content("main").count(INJECTION_TEXT) == expected_count

    feed = (pop3_home.site_directory / "DavidLloyd/timetable.ics").read_bytes().decode()
    (event,) = vobject.readOne(feed).vevent_list
    assert event.summary.value == INJECTION_TEXT
    assert "\n" not in event.location.value

    assert INJECTION_TEXT in ntfy_server.requests[0].body.decode()
    assert ntfy_server.requests[0].headers["title"].isascii()

    outputs = {name: pop3_home.run("job_api", "--format", name).stdout for name in ("csv", "yaml", "xml", "table")}
    # The slice skips the byte order mark that starts the CSV.
    assert not re.search(f"[{CONTROL_CHARACTERS}\0]", "".join(outputs.values())[1:])
    assert pop3_home.query_api()["jobs"][0]["job_title"] == INJECTION_TEXT
    assert yaml.safe_load(outputs["yaml"])["jobs"][0]["score_reason"] == INJECTION_TEXT
    assert ElementTree.fromstring(outputs["xml"]).findtext("jobs/job/company") == INJECTION_TEXT
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(outputs["csv"]), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_unencrypted_pages_omit_addresses_phone_numbers_and_tokens(home):
    home.set_settings("publish", seal=False)
    contacts = "agent@example.com 020 7946 0000 https://example.com/?t=SECRET"
    job = build_job(**dict.fromkeys(("job_title", "company", "location", "description", "ref"), f"Words {contacts}"))
    home.import_mails(
        build_alert(job),
        mails.build_confirmation(job),
        mails.build_mail(f"Ad response to: {contacts}", "<p>Hi</p>"),
        mails.build_court_booking(Coach=contacts, Name="Padel"),
    )
    home.run("popit3", status=2)
    for path in home.site_directory.rglob("*.*"):
        content = path.read_text()
        assert not re.search(r"@example|7946|SECRET|My CV|The Desk", content)
        assert "[email]" in content
    page_head = str(home.read_page().head)
    for directive in ("noindex", "no-referrer", "default-src 'none'"):
        assert directive in page_head


ALERT_HEADERS = b'From: a@apps.jobserve.com\r\nSubject: "x" job alert\r\n'
HTML_HEADERS = ALERT_HEADERS + b"Content-Type: text/html\r\n\r\n"
# Each key is the part of the error message that names the limit.
OVERSIZED_MAIL_BUILDERS = {
    "64 MB": lambda: HTML_HEADERS + b"x" * 65 * 2**20,
    "2 MB": lambda: HTML_HEADERS + b"x " * 2**21,
    "256 KB": lambda: ALERT_HEADERS + b"X: y\r\n" * 50_000 + b"\r\n",
    "a million lines": lambda: HTML_HEADERS + b"\n" * 5_000_000,
    "20,000 lines": lambda: HTML_HEADERS + b"x<br>" * 100_000,
    "MIME parts": lambda: ALERT_HEADERS
    + b"".join(b"Content-Type: multipart/mixed; boundary=%d\r\n\r\n--%d\r\n" % (depth, depth) for depth in range(5000)),
    "150 MIME parts": lambda: ALERT_HEADERS + b"Content-Type: message/rfc822\r\n\r\n" * 5000,
    "nested deeper": lambda: HTML_HEADERS + b"<div>" * 100_000,
    "500 jobs": lambda: HTML_HEADERS
    + b"".join(b'<a href="https://www.jobserve.com/x?jid=%d">A</a>' % job_id for job_id in range(5000)),
    "100,000 characters": lambda: build_alert(build_job(description="word " * 50_000)),
}


def build_prlimit_prefix(*limits):
    return [require_program("prlimit", "util-linux"), *limits]


@pytest.mark.parametrize("limit", OVERSIZED_MAIL_BUILDERS)
@pytest.mark.sampled(7)
def test_mail_over_limit_is_stored_but_not_parsed(home, limit):
    home.set_settings("scoring", daily_limit=0)
    mail = OVERSIZED_MAIL_BUILDERS[limit]()
    home.assert_fails(
        "process_emails",
        "--import",
        home.write_mails(mail, build_alert(build_job(2))),
        expected_message=limit,
        prefix=build_prlimit_prefix(f"--as={600 * 2**20}", "--cpu=10"),
    )
    assert mail in home.read_raw_mails().values()
    assert list(home.read_jobs()) == ["Python Developer 2"]
    home.run("process_emails")
    assert limit in get_text(home.generate_report().header)


@pytest.mark.parametrize("token", ["1", "1 ", "£1,", "a.", "a@", "-", "(", "<", "ir35 sc ", "&", "rate 5 "])
@pytest.mark.sampled(4)
def test_repeated_token_is_parsed_within_cpu_limit(home, token):
    home.set_settings("scoring", daily_limit=0)
    text = token * (90_000 // len(token))
    prefix = build_prlimit_prefix("--cpu=10")
    messages = [
        build_alert(build_job(description=text)),
        mails.build_confirmation(build_job(description=text)),
        mails.build_court_booking(introduction=escape(text)),
    ]
    for sender, url in (
        ("alert@indeed.com", "https://uk.indeed.com/viewjob?jk=0123456789abcdef"),
        ("jobs-noreply@linkedin.com", "https://www.linkedin.com/jobs/view/1"),
    ):
        messages.append(mails.build_mail("Jobs", plain=f"{text}\n{text}\n{text}\n{url}", sender=sender))
    assert home.import_mails(*messages, prefix=prefix, status=None).returncode in (0, 1)
    assert "Python Developer 1" in get_text(home.generate_report(prefix=prefix))


FUZZ_FRAGMENTS = [
    b"\0",
    b"\xff\xfe",
    b"\r\n",
    b"\n\n",
    b"=?utf-8?q?=0A?=",
    b"=?x?b?!?=",
    b"; name*",
    b"; charset*=x''%",
    b"<br>",
    b"</td>",
    b"<s>",
    b'"',
]


def build_fuzz_corpus():
    """Return well-formed mails that cover the JobServe, LinkedIn, Indeed and gym parsers."""
    linkedin_options = {"sender": board_mails.LINKEDIN_SENDER, "cte": "8bit"}
    indeed_options = {"sender": board_mails.INDEED_SENDER, "cte": "8bit"}
    class_rows = (
        f"<tr><td rowspan=2>9.00-10.00<td>{mails.format_future_date(1)}<td>Day<td>A<td>B<td>C"
        f"<tr><td>{mails.format_future_date(2)}<td><td>D<td>E"
    )
    return [
        *(mail for mail in SAMPLE_MAILS if len(mail) < 50_000),
        mails.build_mail("Jobs", board_mails.render_linkedin_html(), **linkedin_options),
        mails.build_mail("Jobs", plain=board_mails.render_linkedin_text(), **linkedin_options),
        mails.build_mail("Jobs", plain=board_mails.render_indeed_text(), **indeed_options),
        mails.build_mail("Jobs", board_mails.render_indeed_html(), **indeed_options),
        mails.build_class_booking(class_rows),
    ]


def mutate_mail(mail, rng):
    """Splice one to six FUZZ_FRAGMENTS into `mail`, about half of them into its first 350 bytes."""
    for _ in range(rng.randint(1, 6)):
        offset = rng.randrange(10, rng.choice([350, len(mail) + 11]))
        mail = mail[:offset] + rng.choice(FUZZ_FRAGMENTS) + mail[offset + rng.choice([0, 0, 3, 40]) :]
    return mail


def test_fuzzed_mail_causes_no_internal_error(home, is_soak):
    rng = random.Random(1)
    corpus = build_fuzz_corpus()
    fuzzed_mails = {mutate_mail(rng.choice(corpus), rng) for _ in range(20_000 if is_soak else 500)}
    home.set_settings("scoring", daily_limit=0)
    stderr = home.run("process_emails", "--verbose", "--import", home.write_mails(*fuzzed_mails), status=None).stderr
    assert "internal error" not in stderr, stderr[stderr.find("Traceback") :][:3000]
    assert set(home.read_raw_mails().values()) == fuzzed_mails
    home.generate_report()
    home.run("MyDavidLloydSchedule")
    ElementTree.fromstring(home.run("job_api", "--format", "xml", "--min-score", "0").stdout)
