"""Parsing of LinkedIn and Indeed mail."""

import re

import pytest

from tests.parsing.board_mails import (
    FOOTER,
    INDEED_SENDER,
    INDEED_SPONSORED_URL,
    LINKEDIN_SENDER,
    SAMPLE_JOBS,
    SNIPPET,
    build_indeed_url,
    build_linkedin_url,
    render_indeed_html,
    render_indeed_text,
    render_linkedin_html,
    render_linkedin_text,
)
from tests.parsing.parsers import parse_jobs, parse_json_records, parse_mail
from tests.support.home import JOBS_STORE, get_job_rows, get_text
from tests.support.mails import build_alert, build_job, build_mail, compute_past_time

CARD_FIELDS = ("job_title", "company", "location", "salary")
PUBLIC_URLS = {
    "linkedin": [f"https://www.linkedin.com/jobs/view/{index}/" for index in range(3)],
    "indeed": [*(f"https://uk.indeed.com/viewjob?jk={index:016x}" for index in range(2)), INDEED_SPONSORED_URL],
}
DUTCH_HEADER = "Zoekopdracht voor python\n3 nieuwe vacatures voor u.\n"
# The MIME parts of each alert, by (source, format).
ALERT_BODIES = {
    ("linkedin", "plain"): {"plain": render_linkedin_text()},
    ("linkedin", "dutch"): {"plain": render_linkedin_text(header=DUTCH_HEADER, label="Vacature bekijken")},
    ("linkedin", "top picks"): {"plain": render_linkedin_text(header="Top job picks for Alex\n")},
    ("linkedin", "html"): {"html": render_linkedin_html()},
    ("linkedin", "multipart"): {"html": render_linkedin_html(), "plain": render_linkedin_text()},
    ("indeed", "plain"): {"plain": render_indeed_text()},
    ("indeed", "blank line before link"): {"plain": render_indeed_text(link_prefix="\n")},
    ("indeed", "html"): {"html": render_indeed_html()},
}


def build_sample_alert(source, body_format):
    body = ALERT_BODIES[source, body_format]
    if source == "linkedin":
        return build_mail("Data Engineer at Acme", sender=LINKEDIN_SENDER, **body)
    return build_mail("3 new jobs", sender=INDEED_SENDER, **body)


def assert_sample_jobs(records, source):
    """Assert that `records` are `SAMPLE_JOBS` from `source`, with no recipient name or tracking token."""
    jobs = [record["parsed_job"] for record in records]
    assert [tuple(job[name] for name in CARD_FIELDS) for job in jobs] == SAMPLE_JOBS
    assert [record["source"] for record in records] == [source] * len(SAMPLE_JOBS)
    assert [job["job_url"] for job in jobs] == PUBLIC_URLS[source]
    assert [job["link_is_personal"] for job in jobs] == ["SECRET" in url for url in PUBLIC_URLS[source]]
    assert [job["description"] for job in jobs] == [SNIPPET if source == "indeed" else None] * len(SAMPLE_JOBS)
    assert "SECRET" not in str(records).replace(INDEED_SPONSORED_URL, "")
    assert "Alex" not in str(records)


@pytest.mark.parametrize(("source", "body_format"), ALERT_BODIES)
def test_alert_in_each_format_yields_its_jobs(source, body_format):
    assert_sample_jobs(parse_json_records(build_sample_alert(source, body_format)), source)


@pytest.mark.parametrize(("source", "body_format"), [("linkedin", "multipart"), ("indeed", "html")])
def test_imported_alert_is_scored_and_published_without_personal_data(home, model_server, source, body_format):
    home.import_mails(build_sample_alert(source, body_format))
    assert_sample_jobs([record for _, record in sorted(home.read_store(JOBS_STORE).items())], source)
    assert model_server.prompts
    assert all("little or no advert text" in prompt for prompt in model_server.prompts)

    home.set_settings("publish", seal=False)
    prompts_and_page = f"{model_server.prompts}{home.generate_report()}"
    assert "SECRET" not in prompts_and_page
    assert "Alex" not in prompts_and_page
    assert prompts_and_page.count('class="listing"') == 3


def test_single_indeed_match_is_parsed_from_labelled_lines():
    url = build_indeed_url(1)
    text = (
        "Hi Alex,\n\nYour background in data could be a match.\n\nData Engineer\nAcme\nLeeds\n"
        "Salary: £55,000 a year\nJob type: Permanent\n\nBenefits:\n- Pension\n- Bicycle\n\n"
        f"View job: {url}\nApply now: {url}\n\n{FOOTER}"
    )
    expected = {
        "job_title": "Data Engineer",
        "company": "Acme",
        "location": "Leeds",
        "salary": "£55,000 a year",
        "work_type": "Permanent",
        "description": None,
    }
    (job,) = parse_jobs(build_mail("Data Engineer @ Acme", plain=text, sender="donotreply@match.indeed.com"))
    assert {name: job[name] for name in expected} == expected


@pytest.mark.parametrize(("part", "render_body"), [("plain", render_linkedin_text), ("html", render_linkedin_html)])
def test_boilerplate_words_in_title_company_or_subject_do_not_drop_job(part, render_body):
    expected_jobs = [
        ("Engineer, Recommendations", "Apply Digital", "Leeds", None),
        ("Hi-Fi Installer", "Bank of Here Inc.", "York", None),
    ]
    body = {part: render_body(expected_jobs)}
    jobs = parse_jobs(build_mail("Application Tooling Engineer at Acme", sender=LINKEDIN_SENDER, **body))
    assert [(job["job_title"], job["company"]) for job in jobs] == [job[:2] for job in expected_jobs]


def test_opaque_indeed_links_yield_jobs_with_personal_links():
    html = re.sub(
        r"https://\S+indeed.com[^\s\"]+",
        lambda match: f"https://engage.indeed.com/f/a/SECRET{len(match[0])}",
        render_indeed_html(),
    )
    jobs = parse_jobs(build_mail("1Password is hiring", html.replace("G&T", "See Tickets"), sender=INDEED_SENDER))
    assert [job["company"] for job in jobs] == ["Acme, Inc", "Studio 4", "See Tickets"]
    assert all(job["link_is_personal"] for job in jobs)


def test_footer_after_short_card_is_not_parsed_as_location():
    html = f'<p><a href="{build_linkedin_url(1)}">Tester</a></p><p>Acme</p><p>{FOOTER}</p>'
    (job,) = parse_jobs(build_mail("Tester at Acme", html, sender=LINKEDIN_SENDER))
    assert job["job_title"] == "Tester"
    assert job["location"] is None


def test_job_link_in_footer_yields_no_job():
    footer = f'<p>You are receiving Job Alert emails.</p><p><a href="{build_linkedin_url(7)}">Help</a></p>'
    result = parse_mail(build_mail("Jobs", render_linkedin_html(SAMPLE_JOBS[:1]) + footer, sender=LINKEDIN_SENDER))
    assert [record.parsed_job.job_title for record in result.records.values()] == [SAMPLE_JOBS[0][0]]


def test_application_receipt_with_job_cards_yields_no_job():
    receipt = build_mail("You’ve applied to Acme", render_linkedin_html(), sender="jobs-noreply@linkedin.com")
    assert parse_jobs(receipt) == []


def test_title_wrapped_over_two_lines_is_joined():
    title = "Senior Software Engineer, Machine Learning Infrastructure and Developer\nProductivity"
    text = f"{title}\nAcme - London\n1 day ago\n{build_indeed_url(0)}\n"
    (job,) = parse_jobs(build_mail("1 new job", sender=INDEED_SENDER, plain=text))
    assert job["job_title"] == title.replace("\n", " ")
    assert job["company"] == "Acme"


def test_non_alert_mail_is_ignored_even_when_routed(home, model_server):
    html = render_linkedin_html()
    receipt_sender = "jobs-noreply@linkedin.com"
    home.set_settings("route", [{"to": "me@example.org", "handler": "jobs"}])
    home.import_mails(
        build_mail("Alex, your application was sent to Acme", html, sender=receipt_sender),
        build_mail("Acme", html, sender=receipt_sender, X_LinkedIn_Template="email_application_confirmation"),
        build_mail("A message for you", html, sender="messages-noreply@linkedin.com"),
        build_mail("Sign in to Indeed with 123456", plain="123456", sender="login@indeed.com"),
        build_mail("Your job alert is now active", plain="Thanks.", sender=INDEED_SENDER),
    )
    assert len(home.read_raw_mails()) == 5
    assert not home.read_store(JOBS_STORE)
    assert not model_server.requests


@pytest.mark.usefixtures("unscored_home")
def test_expired_alert_loses_its_jobs_and_stays_on_server(pop3_home):
    alert = build_mail("Jobs", render_linkedin_html(), sender=LINKEDIN_SENDER, date=compute_past_time(13))
    pop3_home.mailbox.add_mails(alert)
    pop3_home.run_hourly()
    assert len(pop3_home.read_jobs()) == 3

    pop3_home.run_hourly(days_ahead=2)
    assert not pop3_home.read_jobs()
    assert len(pop3_home.mailbox.read_mails()) == 1


def test_job_on_three_boards_shows_posting_with_longest_description(home):
    full_posting = build_job(
        model_score=9,
        job_title=SAMPLE_JOBS[0][0],
        company="Acme Inc",
        location="Leeds, Yorkshire",
        salary=None,
        work_type="Permanent",
    )
    home.import_mails(
        build_alert(full_posting),
        build_mail("Jobs", render_linkedin_html(SAMPLE_JOBS[:1]), sender=LINKEDIN_SENDER),
        build_mail("Jobs", render_indeed_html(), sender=INDEED_SENDER),
    )
    first_row, *other_rows = get_job_rows(home.generate_report())
    assert len(other_rows) == 2
    assert get_text(first_row.select_one(".badge")) == "9"
    assert len(first_row.select("li a")) == 3
    assert "little text" not in get_text(first_row)
    assert first_row.select_one(".advert").string == full_posting["description"]


def build_sponsored_alert(*snippets):
    """Return an Indeed alert with a card for each of `snippets`, all with the same title, company and location."""
    cards = (
        f"Engineer\nAcme - Bristol\n{snippet}\n1 day ago\n{INDEED_SPONSORED_URL}{index}\n\n"
        for index, snippet in enumerate(snippets)
    )
    return build_mail("2 new jobs", sender=INDEED_SENDER, plain="".join(cards))


def test_sponsored_jobs_with_different_snippets_are_separate_rows(unscored_home):
    unscored_home.import_mails(
        build_sponsored_alert(SNIPPET, "Write embedded software for the sonar of submarines…"),
        build_sponsored_alert(SNIPPET),
    )
    rows = get_job_rows(unscored_home.generate_report())
    assert [get_text(row).count("Possibly a repeat") for row in rows] == [1, 1]
