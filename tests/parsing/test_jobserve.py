"""Parsing of JobServe's alerts, digests, suggestions and application confirmations."""

import json
from html import escape
from urllib.parse import quote

import pytest

from tests.parsing.parsers import parse_jobs, parse_json_records
from tests.support import mails
from tests.support.home import APPLICATIONS_STORE, JOBS_STORE
from tests.support.mails import build_alert, build_job, build_job_url, build_mail, render_card, render_page

JOB_FIELDS = ("job_title", "company", "location", "salary", "work_type", "description", "ref", "posted")
DIGEST_SUBJECT = "Jobs for Monday, 5 January 2026 from JobServe"
HTML_LABELS = "Employment Agency: {company}<br>Ref: {ref}<br>Posted: {posted}"
HTML_CARD_TEMPLATES = {
    "divs": '<div><a href="{url}"><b>{job_title}</b></a></div><div>{location}</div><div>{salary}</div>'
    "<div>{work_type}</div><div>{description}</div><div>" + HTML_LABELS + '</div><a href="{apply_url}">Apply now</a>',
    "line breaks": '<p><a href="{url}">{job_title}</a><br>{location}<br>{salary}<br>{work_type}</p><p>{description}</p>' + HTML_LABELS,
    "one line": '<h3><a href="{url}">{job_title}</a></h3><p>{location} | {salary} | {work_type}</p>{description}<p>'
    "Company: {company} | Ref: {ref} | Posted: {posted}</p>",
    "spans": '<p><a href="{url}">{job_title}</a></p><div><span>{location}</span><span>{salary}</span>'
    "<span>{work_type}</span></div><p>{description}</p>" + HTML_LABELS,
    "label cells": '<table><tr><td><a href="{url}"><img src="logo.png"></a></td><td><a href="{url}">{job_title}</a></td></tr>'
    "<tr><td>{location}</td><td>{salary}</td><td>{work_type}</td></tr><tr><td>{description}</td></tr>"
    "<tr><th>Company:</th><td>{company}</td></tr><tr><th>Ref:</th><td>{ref}</td></tr>"
    "<tr><th>Posted:</th><td>{posted}</td></tr></table>",
    "button": "<h3>{job_title}</h3><p>{location}</p><p>{salary}</p><p>{work_type}</p><p>{description}</p>"
    + HTML_LABELS + '<p><a href="{url}">View job</a></p>',
    "apply on top": '<A HREF="{url}">{job_title}</A><H2>{location}</H2><H2>{salary}</H2><H2>{work_type}</H2>'
    '<p><a href="{apply_url}">Apply</a></p><p>{description}</p>' + HTML_LABELS,
    "labelled": '<p><a href="{url}">{job_title}</a></p><p>Location: {location}<br>Rate: {salary}<br>Type: {work_type}</p>'
    "<p>{description}</p>" + HTML_LABELS,
    "labels first": '<p><a href="{url}">{job_title}</a></p><p>{location}</p><p>{salary}</p><p>{work_type}</p><p>' + HTML_LABELS + "</p>{description}",
    "labels above location": '<p><a href="{url}">{job_title}</a></p>' + HTML_LABELS + "<p>{location}</p><p>{salary}</p><p>{work_type}</p>{description}",
    "badges": '<p><span>NEW</span> <a href="{url}">{job_title}</a></p><p>Featured</p><p>{location}</p><p>{salary}</p><p>{work_type}</p>'
    "<p>{description}</p>" + HTML_LABELS,
    "definition list": '<p><a href="{url}">{job_title}</a></p><dl><dt>Location<dd>{location}<dt>Rate:<dd>{salary}<dt>Job type<dd>{work_type}</dl>'
    "<p>{description}</p>" + HTML_LABELS,
    "safe links": '<p><a href="{safe_links_url}">{job_title}</a></p><h2>{location}</h2><h2>{salary}</h2><h2>{work_type}</h2>'
    "<p>{description}</p>" + HTML_LABELS,
}  # fmt: skip
TEXT_FIELDS = "{location}\n{salary}\n{work_type}\n\n{description}\n\nCompany: {company}\nRef: {ref}\nPosted: {posted}\n"
TEXT_CARD_TEMPLATES = {
    "link by title": "{job_title} <{url}>\n" + TEXT_FIELDS + "\n-----------\n",
    "link under title": "{job_title}\n{url}\n" + TEXT_FIELDS + "\n",
    "link last": "-----------\n{job_title}\n" + TEXT_FIELDS + "View job: {url}\n",
    "link last, no rules": "{job_title}\n" + TEXT_FIELDS + "{url}\n\n",
}
DIGEST_JOBS = [
    build_job(1, job_title="C# Developer | £600 Outside IR35", salary="£600 per day"),
    build_job(2, salary=None, work_type="Permanent", location="Zürich, Switzerland"),
    build_job(3, salary="Not specified", work_type="Contract", location="London x3 days - 2 remote"),
]


def parse_html_digest(cards_html):
    return parse_jobs(build_mail(DIGEST_SUBJECT, render_page(cards_html)))


def run_alert_parser(home, file_name, content):
    """Write `content` to `file_name`, and return the jobs that `js_alert_parser.py` prints for it."""
    (home / file_name).write_bytes(content)
    return json.loads(home.run("js_alert_parser", file_name).stdout)


def select_job_fields(job):
    return {name: job[name] for name in JOB_FIELDS}


def assert_jobs_equal(actual_jobs, expected_jobs):
    """Assert that the jobs agree in `JOB_FIELDS`, and that each `job_url` has no tracking parameters."""
    assert list(map(select_job_fields, actual_jobs)) == list(map(select_job_fields, expected_jobs))
    expected_urls = [f"https://www.jobserve.com/gb/en/JobLanding.aspx?jid={job['jid']}" for job in expected_jobs]
    assert [job["job_url"] for job in actual_jobs] == expected_urls


def render_html_card(template, job):
    """Fill in `template` with `job`, and remove the separator that an empty salary leaves."""
    url = build_job_url(job)
    html = template.format(
        url=escape(url),
        apply_url=escape(build_job_url(job, "jslinka")),
        safe_links_url=f"https://eur01.safelinks.protection.outlook.com/?url={quote(url, safe='')}&amp;data=me%40example.org",
        **mails.escape_fields(job),
    )
    html = html.replace("|  |", "|").replace(f"<br><br>{job['work_type']}", f"<br>{job['work_type']}")
    return f"<div>{html}</div>"


@pytest.mark.parametrize("template", HTML_CARD_TEMPLATES.values(), ids=HTML_CARD_TEMPLATES)
def test_html_digest_in_each_layout_yields_its_jobs(template):
    cards_html = "".join(render_html_card(template, job) for job in DIGEST_JOBS)
    assert_jobs_equal(parse_html_digest(cards_html), DIGEST_JOBS)


@pytest.mark.parametrize("template", TEXT_CARD_TEMPLATES.values(), ids=TEXT_CARD_TEMPLATES)
def test_text_digest_in_each_layout_yields_its_jobs(template):
    cards = (template.format(url=build_job_url(job), **job).replace("\nNone\n", "\n") for job in DIGEST_JOBS)
    text = f"Hi Alex,\n\nHere are your 3 jobs:\n\n{''.join(cards)}\nUnsubscribe: https://www.jobserve.com/account\n"
    assert_jobs_equal(parse_jobs(build_mail(DIGEST_SUBJECT, plain=text)), DIGEST_JOBS)


@pytest.mark.parametrize(
    "missing_fields", [["salary"], ["location"], ["work_type"], ["salary", "work_type"], ["ref"]], ids="+".join
)
def test_missing_field_is_null_and_other_fields_are_unchanged(missing_fields):
    job = build_job(**dict.fromkeys(missing_fields))
    assert_jobs_equal(parse_jobs(build_alert(job)), [job])


NON_ASCII_JOB = build_job(location="Zürich – Süd", salary="€700 per day")


@pytest.mark.parametrize("charset", ["utf-8", "windows-1252"])
@pytest.mark.parametrize("transfer_encoding", ["base64", "quoted-printable", "8bit"])
def test_alert_with_byte_order_mark_is_decoded(charset, transfer_encoding):
    raw_mail = b"\xef\xbb\xbf" + build_alert(NON_ASCII_JOB, charset=charset, cte=transfer_encoding)
    assert_jobs_equal(parse_jobs(raw_mail), [NON_ASCII_JOB])


@pytest.mark.parametrize("charset", ["utf-8", "windows-1252"])
@pytest.mark.parametrize("transfer_encoding", ["base64", "quoted-printable", "8bit"])
def test_alert_with_wrong_charset_label_is_decoded(charset, transfer_encoding):
    raw_mail = build_alert(NON_ASCII_JOB, charset=charset, cte=transfer_encoding)
    mislabelled_mail = raw_mail.replace(b"windows-1252", b"iso-8859-1").replace(b'"utf-8"', b"unknown-8bit")
    assert_jobs_equal(parse_jobs(mislabelled_mail), [NON_ASCII_JOB])


def test_whitespace_after_soft_line_break_is_ignored():
    raw_mail = build_alert(build_job()).replace(b"=\r\n", b"= \t\r\n")
    assert_jobs_equal(parse_jobs(raw_mail), [build_job()])


def test_suggestion_description_joins_visible_and_hidden_spans():
    job = build_job(description="First half of a sentence that goes on here.")
    url = build_job_url(job)
    spans = (
        f'<span class="snippet">First half of a sente<a href="{url}">... Show more</a></span>'
        f'<span class="rest" style="display:none">nce that goes on here. <a href="{url}">... View on site</a></span>'
    )
    html = render_page(render_card(job).replace(job["description"], spans))
    (record,) = parse_json_records(build_mail("Python Developer 1 job suggestion", html))
    assert record["job_type"] == "suggestion"
    assert_jobs_equal([record["parsed_job"]], [job])


def test_labelled_lines_in_description_do_not_override_fields():
    labelled_lines = "Location: Leeds\nRate: £9 per day\nCompany: A bank\nRef: X1\nPosted: today"
    job = build_job(description=f"{labelled_lines}\n\n{mails.generate_description(1)}")
    assert_jobs_equal(parse_jobs(build_alert(job)), [job])


def test_table_of_contents_does_not_duplicate_jobs():
    items = "".join(f'<li><a href="{build_job_url(job)}">{escape(job["job_title"])}</a></li>' for job in DIGEST_JOBS)
    cards_html = "".join(map(render_card, DIGEST_JOBS))
    assert_jobs_equal(parse_html_digest(f"<ul>{items}</ul>{cards_html}"), DIGEST_JOBS)


def test_card_with_short_link_yields_url_without_query():
    short_url = "https://www.jobserve.com/WAB12CD34EF.jsjob"
    card = f'<p><a href="{short_url}?{mails.TRACKING_QUERY}">Tester</a></p><p>Leeds</p><p>Contract</p>'
    (job,) = parse_jobs(build_mail(DIGEST_SUBJECT, card + mails.FOOTER))
    assert job["job_url"] == short_url
    assert job["location"] == "Leeds"
    assert job["description"] is None


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"location": "Market Harborough", "salary": None}, id="location resembles salary"),
        pytest.param(
            {"description": "You will manage alerts in Splunk.\nAnd more."}, id="description resembles footer"
        ),
    ],
)
def test_value_resembling_another_field_is_kept(fields):
    job = build_job(**fields)
    assert_jobs_equal(parse_jobs(build_alert(job)), [job])


def test_footer_directly_after_description_is_excluded():
    card = f'<a href="{build_job_url(build_job())}">Tester</a><h2>Leeds</h2><h2>Contract</h2><p>Test things.</p>'
    footer = "<p>You are getting this because Alex set up a search.</p>"
    (job,) = parse_jobs(build_mail('"Tester" job alert', card + footer))
    assert job["description"] == "Test things."


def test_command_prints_jobs_of_eml_file(home):
    raw_mail = b"\xef\xbb\xbf" + build_alert(NON_ASCII_JOB, charset="windows-1252")
    assert_jobs_equal(run_alert_parser(home, "mail.eml", raw_mail), [NON_ASCII_JOB])


def test_command_uses_generic_parser_for_html_card_with_unknown_link(home):
    unknown_card = render_card(build_job(2)).replace("jobserve.com", "example.org")
    html = render_page(render_card(build_job(1)) + unknown_card)
    first_job, second_job = run_alert_parser(home, "digest.html", html.encode())
    assert_jobs_equal([first_job], [build_job(1)])
    assert second_job["job_title"] == "Python Developer 2"
    assert second_job["location"] == "London"
    assert second_job["link_is_personal"] is True


def test_generic_parser_adds_more_jobs_than_the_board_parser_has_gaps(home):
    gap = f'<p><a href="{mails.build_job_url(build_job(4), "jslinka")}">Apply</a></p>'
    unknown_cards = "".join(
        f'<div><p><a href="https://example.org/job/{number}">{title}</a></p><p>Acme</p><p>Leeds</p><p>£500 per day</p></div>'
        for number, title in enumerate(["Data Engineer", "Test Analyst", "Scrum Master"], 1000)
    )
    html = render_page(render_card(build_job(1)) + gap + unknown_cards)
    titles = {job["job_title"] for job in run_alert_parser(home, "digest.html", html.encode())}
    assert titles == {"Python Developer 1", "Data Engineer", "Test Analyst", "Scrum Master"}


def test_command_exits_with_usage_error_for_missing_file(home):
    home.assert_fails("js_alert_parser", "nothing.eml", expected_message="no such file", status=2)


def test_digest_imported_twice_stores_each_job_once_without_tracking_tokens(unscored_home):
    digest = mails.build_digest(DIGEST_JOBS)
    unscored_home.import_mails(digest, b"X-Copy: 2\r\n" + digest)
    records = unscored_home.read_store(JOBS_STORE)
    assert sorted(key.partition(">")[2] for key in records) == ["#1", "#2", "#3"]
    assert "SECRET" not in json.dumps(records)


def assert_application_equal(application, job, blank_fields=()):
    assert_jobs_equal([application], [job])
    expected = {
        "application_id": job["ref"],
        "contact": "The Desk",
        "cv_file": "My CV (2).pdf",
        "telephone": "020 7946 0000",
        "email": "agent@example.com",
    } | dict.fromkeys(blank_fields)
    assert {name: application[name] for name in expected} == expected


@pytest.mark.parametrize("blank_fields", [[], ["telephone"], ["email"], ["telephone", "email"]], ids=str)
@pytest.mark.parametrize("salary", [None, "£550 per day", "Competitive"])
def test_confirmation_yields_application_with_blank_fields_null(blank_fields, salary):
    job = build_job(salary=salary, posted=None)
    (record,) = parse_json_records(mails.build_confirmation(job, **dict.fromkeys(blank_fields, "")))
    assert_application_equal(record["parsed_application"], job, blank_fields)


def test_imported_confirmation_is_stored_as_application(unscored_home):
    job = build_job(posted=None)
    unscored_home.import_mails(mails.build_confirmation(job))
    (record,) = unscored_home.read_store(APPLICATIONS_STORE).values()
    assert_application_equal(record["parsed_application"], job)


def test_non_alert_mail_is_stored_as_unclassified_and_not_scored(home, model_server):
    subjects = ["Review Your Profile", "Important information about your job alert", "Ad response to: Tester job alert"]
    html = render_page(render_card(build_job()))
    home.import_mails(*(build_mail(subject, html) for subject in subjects))
    records = home.read_store(JOBS_STORE).values()
    assert sorted(record["subject"] for record in records if record["unclassified"] == {}) == sorted(subjects)
    assert not model_server.requests
