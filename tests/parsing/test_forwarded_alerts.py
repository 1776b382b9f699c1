"""Alerts that are forwarded inline or as an attachment."""

from email import message_from_bytes
from email.message import EmailMessage
from email.policy import SMTP

import pytest

from tests.parsing.board_mails import (
    INDEED_SENDER,
    LINKEDIN_SENDER,
    SAMPLE_JOBS,
    render_indeed_html,
    render_linkedin_html,
    render_linkedin_text,
)
from tests.parsing.parsers import parse_json_records
from tests.support.mails import (
    build_alert,
    build_board_alert,
    build_job,
    build_mail,
    compute_past_time,
    render_card,
    render_page,
)


def build_attached_forward(original_mail):
    message = EmailMessage(SMTP)
    message["From"] = "me@example.net"
    message["To"] = "me@example.org"
    message["Subject"] = "Look"
    message["Date"] = compute_past_time(hours=1)
    message.set_content("See this.")
    message.add_attachment(message_from_bytes(original_mail, policy=SMTP))
    return message.as_bytes()


def build_inline_forward(original_sender, html=None, plain=None):
    header_lines = [
        "---------- Forwarded message ---------",
        f"From: {original_sender}",
        "Date: Monday",
        "Subject: 3 new jobs",
        "To: <me@example.net>",
    ]
    if html:
        header_html = "<br>".join(line.replace("<", "&lt;") for line in header_lines)
        html = f"<p>Any good?</p><div>{header_html}</div><br>{html}"
    if plain:
        plain = "\n".join([*header_lines, "", plain])
    return build_mail("Fwd: 3 new jobs", html, plain, sender="me@example.net")


FORWARDS = {
    "inline linkedin html": (build_inline_forward(LINKEDIN_SENDER, render_linkedin_html()), "linkedin"),
    "inline linkedin text": (build_inline_forward(LINKEDIN_SENDER, plain=render_linkedin_text()), "linkedin"),
    "inline indeed": (build_inline_forward(INDEED_SENDER, render_indeed_html()), "indeed"),
    "attached indeed": (
        build_attached_forward(build_mail("3 new jobs", render_indeed_html(), sender=INDEED_SENDER)),
        "indeed",
    ),
    "attached unknown board": (build_attached_forward(build_board_alert(SAMPLE_JOBS)), "workboard.example"),
}


@pytest.mark.parametrize(("raw_mail", "expected_source"), FORWARDS.values(), ids=FORWARDS)
def test_forward_yields_jobs_and_source_of_original(raw_mail, expected_source):
    records = parse_json_records(raw_mail)
    jobs = [record["parsed_job"] for record in records]
    assert [(job["job_title"], job["company"]) for job in jobs] == [job[:2] for job in SAMPLE_JOBS]
    assert {record["source"] for record in records} == {expected_source}


@pytest.mark.usefixtures("unscored_home")
def test_jobserve_alert_forwarded_or_with_unknown_subject_is_parsed_and_never_deleted(pop3_home):
    jobs = [build_job(1), build_job(2)]
    pop3_home.mailbox.add_mails(
        build_mail("JobServe Job Alert: Python Developer", render_page(render_card(jobs[0]))),
        build_attached_forward(build_alert(jobs[1])),
    )
    pop3_home.run_hourly()
    references = {title: record["parsed_job"]["ref"] for title, record in pop3_home.read_jobs().items()}
    assert references == {job["job_title"]: job["ref"] for job in jobs}

    pop3_home.run_hourly(days_ahead=16)
    assert len(pop3_home.mailbox.read_mails()) == 2
