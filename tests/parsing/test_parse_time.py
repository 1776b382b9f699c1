"""Parse time must stay linear in the length of the input, even when the input is highly repetitive."""

import time

import pytest

from tests.parsing.parsers import extract_attributes, parse_mail
from tests.support.mails import build_alert, build_job, build_mail

MAX_TEXT_LENGTH = 99_000
# The CPU limits are several times what any case needs.
MAX_CPU_SECONDS = 1.5
MAX_REPLY_CPU_SECONDS = 3
MAX_IMPORT_SECONDS = 20
JOB_URL_BY_SENDER = {
    "a@jobserve.com": "https://www.jobserve.com/jslinkj.aspx?jid=A1",
    "jobs-noreply@linkedin.com": "https://www.linkedin.com/jobs/view/1/",
    "alerts@example.org": "https://example.org/job/1",
}
ALERT_SUBJECT = "Your job alert: 3 new jobs"


def build_repetitive_text(token):
    return token * (MAX_TEXT_LENGTH // len(token))


def measure_cpu_seconds(function, *arguments, **keywords):
    start_time = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - start_time


@pytest.mark.parametrize(
    "token", ["£1 ", "£500pd or ", "1,", "clear", "sc or ", "outside ir35 ", "no remote ", "in office ", "go "]
)
def test_advert_of_repeated_token_parses_within_cpu_limit(token):
    assert measure_cpu_seconds(extract_attributes, description=build_repetitive_text(token)) < MAX_CPU_SECONDS


@pytest.mark.parametrize("line", ["New", "Tester", "A long sentence that goes on.", "£500 a day"])
@pytest.mark.parametrize("sender", JOB_URL_BY_SENDER)
def test_alert_of_repeated_line_parses_within_cpu_limit(sender, line):
    html = f"<p>{line}</p>" * 8000 + f'<a href="{JOB_URL_BY_SENDER[sender]}">Apply</a>'
    assert measure_cpu_seconds(parse_mail, build_mail(ALERT_SUBJECT, html, sender=sender)) < MAX_CPU_SECONDS


@pytest.mark.parametrize("sender", JOB_URL_BY_SENDER)
def test_alert_of_repeated_link_parses_within_cpu_limit(sender):
    html = f'<p><a href="{JOB_URL_BY_SENDER[sender]}">Tester</a></p>' * 5000
    assert measure_cpu_seconds(parse_mail, build_mail(ALERT_SUBJECT, html, sender=sender)) < MAX_CPU_SECONDS


@pytest.mark.parametrize("sender", JOB_URL_BY_SENDER)
def test_alert_with_repetitive_subject_parses_within_cpu_limit(sender):
    assert measure_cpu_seconds(parse_mail, build_mail("1 new " * 1000, "<p>Jobs</p>", sender=sender)) < MAX_CPU_SECONDS


@pytest.mark.parametrize("token", ["not ", "Acme ", "for the ", "your application for ", "position ", "A.", "R-123 "])
def test_reply_of_repeated_token_parses_within_cpu_limit(token):
    reply = build_mail(f"Your application {token * 1000}", f"<p>{token * 2000}</p>" * 100, sender="acm@myworkday.com")
    assert measure_cpu_seconds(parse_mail, reply) < MAX_REPLY_CPU_SECONDS


def test_import_of_long_repetitive_adverts_finishes_within_time_limit(home):
    description = build_repetitive_text("£1 ")
    alerts = [build_alert(build_job(number, salary="Competitive", description=description)) for number in range(19)]
    start_time = time.monotonic()
    home.import_mails(*alerts)
    assert time.monotonic() - start_time < MAX_IMPORT_SECONDS
    assert [record["parsed_job"]["pay"] for record in home.read_jobs().values()] == [None] * len(alerts)
