"""Builders of synthetic mail, in the formats that JobServe and David Lloyd are known to send."""

import random
from datetime import UTC, datetime, timedelta
from email import message_from_bytes
from email.message import EmailMessage
from email.policy import SMTP
from hashlib import sha256
from html import escape

NOW = datetime.now(UTC).replace(microsecond=0)
JOBSERVE_SENDER = "JobServe <jobs@apps.jobserve.com>"
GYM_SENDER = "David Lloyd <noreply@bookings.davidlloyd.co.uk>"
TRACKING_QUERY = "alertid=I-SECRET1&src=SECRET2&pf=SECRET3&utm_source=00001"

_VERBS = [
    "design",
    "build",
    "test",
    "review",
    "operate",
    "improve",
    "document",
    "migrate",
    "monitor",
    "automate",
    "secure",
    "simplify",
]
_BUSINESS_AREAS = [
    "billing",
    "pricing",
    "search",
    "ledger",
    "claims",
    "routing",
    "reporting",
    "booking",
    "payroll",
    "stock",
    "fraud",
    "catalogue",
]
_COMPONENTS = [
    "services",
    "pipelines",
    "dashboards",
    "databases",
    "queues",
    "gateways",
    "libraries",
    "models",
    "portals",
    "feeds",
]
_TECHNOLOGIES = "Python SQL AWS Kafka Docker Terraform Java React Azure Spark Linux Airflow".split()


def compute_past_time(days=0, hours=0):
    return NOW - timedelta(days=days, hours=hours)


def build_mail(
    subject,
    html=None,
    plain=None,
    *,
    sender=JOBSERVE_SENDER,
    to="me@example.org",
    date=None,
    charset="utf-8",
    cte="quoted-printable",
    **headers,
):
    """Return a message as bytes. Underscores in the names of `headers` become hyphens; an empty header is omitted."""
    message = EmailMessage(SMTP)
    date = compute_past_time(hours=1) if date is None else date
    digest = sha256(f"{subject}{html}{plain}{date}".encode()).hexdigest()[:20]
    fields = {"From": sender, "To": to, "Subject": subject, "Date": date, "Message-ID": f"<{digest}@example.org>"}
    for name, value in (fields | {name.replace("_", "-"): value for name, value in headers.items()}).items():
        if value:
            message[name] = value
    message.set_content(plain or html, subtype="plain" if plain else "html", charset=charset, cte=cte)
    if plain and html:
        message.add_alternative(html, subtype="html", charset=charset, cte=cte)
        message.set_boundary(f"part-{digest}")
    return message.as_bytes()


def generate_description(seed, sentence_count=8):
    """Return a pseudo-random job description, determined by `seed`, in paragraphs of four sentences."""
    choose = random.Random(seed).choice
    generated_sentences = [
        f"You will {choose(_VERBS)} and {choose(_VERBS)} {choose(_BUSINESS_AREAS)} {choose(_COMPONENTS)}"
        f" in {choose(_TECHNOLOGIES)} for {choose(_BUSINESS_AREAS)} teams."
        for _ in range(sentence_count)
    ]
    return "\n\n".join(" ".join(generated_sentences[start : start + 4]) for start in range(0, sentence_count, 4))


def build_job(number=1, model_score=None, **fields):
    """Return the fields of a job. `model_score` is the score that FakeModelServer will give it."""
    return {
        "jid": f"{number:018X}",
        "job_title": f"Python Developer {number}",
        "company": "Example Talent Ltd",
        "location": "London",
        "salary": "£500 - £600 per day",
        "work_type": "Contract 6 months",
        "description": generate_description(number) + (f" fit-{model_score}" if model_score is not None else ""),
        "ref": f"JS-{number}/A B",
        "posted": "22/01/2026 18:24:45",
    } | fields


def build_job_url(job, page="jslinkj"):
    return f"https://www.jobserve.com/{page}.aspx?{TRACKING_QUERY}&jid={job['jid']}"


def escape_fields(job):
    fields = {name: escape(value or "") for name, value in job.items()}
    return fields | {"description": fields["description"].replace("\n", "<br>")}


def render_card(job):
    return """<table><tr><td><a class="heading" href="{title_link}">{job_title}</a></td></tr>
<tr><td><h2>{location}</h2><h2>{salary}</h2><h2>{work_type}</h2></td></tr>
<tr><td>{description}</td></tr>
<tr><td>Employment Business: {company}<br>Ref: {ref}<br>Posted: {posted}<br>
<a href="mailto:agent@example.com">agent@example.com</a></td></tr>
<tr><td><a href="{apply}">Apply</a> <a href="{more}">More jobs like this</a></td></tr></table>""".format(
        title_link=escape(build_job_url(job)),
        apply=escape(build_job_url(job, "jslinka")),
        more=escape(build_job_url(job, "jslinks")),
        **escape_fields(job),
    )


FOOTER = f"""<table><tr><td>This email was sent to me@example.org.
<a href="https://www.jobserve.com/account?{TRACKING_QUERY}">Unsubscribe</a></td></tr></table>"""
_CELL_STYLE = "font-family:Arial,Helvetica,sans-serif;font-size:14px;line-height:20px;color:#333333;padding:0 12px;"
_SPACER_TABLE = f'<table width="100%" cellpadding="0" style="{_CELL_STYLE}"><tr><td style="{_CELL_STYLE}">&nbsp;</td></tr></table>\n'


def render_page(body, padded=False):
    """Return an alert's HTML around `body`. If `padded`, add tables to reach the 45 KB of a real alert."""
    padding = _SPACER_TABLE * 67 if padded else ""
    return f"""<html><head><title>JobServe</title><style>td {{ color: #333 }}</style></head>
<body><table><tr><td>{padding}<p>Hi Alex,</p>{body}{padding}{FOOTER}</td></tr></table></body></html>"""


def build_alert(job, padded=False, **options):
    return build_mail(
        f'"{job["job_title"].replace("£", "GBP")}" job alert', render_page(render_card(job), padded), **options
    )


def build_digest(jobs, **options):
    subject = f"{len(jobs)} Jobs for Wednesday, 24 December 2025 from JobServe"
    return build_mail(subject, render_page("".join(map(render_card, jobs))), **options)


def build_board_alert(jobs, subject="New jobs for you", sender="alerts@workboard.example", token="SECRET", **options):
    """Return an alert with opaque tracking links. `jobs` is a list of (title, company, location, pay) tuples."""
    cards = (
        f'<table><tr><td><a href="https://click.workboard.example/{token}{index}"><b>{escape(title)}</b></a></td></tr>'
        f"<tr><td><p>{escape(company)}</p><p>{escape(location)}</p><p>{pay or ''}</p><small>2 days ago</small></td></tr></table>"
        for index, (title, company, location, pay) in enumerate(jobs)
    )
    footer = '<p><a href="https://workboard.example/stop">Unsubscribe</a></p>'
    return build_mail(subject, f"<h1>Your job alert</h1>{''.join(cards)}{footer}", sender=sender, **options)


def build_confirmation(job, telephone="020 7946 0000", email="agent@example.com", **options):
    """Return JobServe's confirmation of an application for `job`, with its malformed From header."""
    rows = {
        "Reference": job["ref"],
        "Posted By": job["company"],
        "Contact": "The Desk",
        "Telephone": telephone,
        "Email": email,
    }
    cells = ["Dear Alex,", "You have applied for the job listed below.", "Your CV (My CV (2).pdf) was attached."]
    cells.append(f'<a href="{escape(build_job_url(job))}">View full job details</a>')
    cells += [escape_fields(job)[name] for name in ("job_title", "location", "work_type", "salary", "description")]
    body = "".join(f"<tr><td>{cell}</td></tr>" for cell in cells)
    body += "".join(f"<tr><td>{label}:</td><td>{escape(value)}</td></tr>" for label, value in rows.items())
    raw_mail = build_mail(
        "JobServe Job Application Confirmation", f"<table>{body}</table>{FOOTER}", sender="x@x.org", **options
    )
    return raw_mail.replace(b"x@x.org", b"Apply.Online@apps.jobserve.com <Apply.Online@apps.jobserve.com>", 1)


def build_reply(subject, body, sender="talent@acme.example", calendar=None, **options):
    """Return a plain-text mail from an employer, with `calendar` as a text/calendar part if it is given."""
    raw_mail = build_mail(subject, plain=body, sender=sender, **options)
    if not calendar:
        return raw_mail
    message = message_from_bytes(raw_mail, policy=SMTP)
    message.add_alternative(calendar, subtype="calendar")
    message.set_boundary("calendar-part")
    return message.as_bytes()


def build_calendar(start, uid="m1", sequence=0, method="REQUEST", vtimezone=""):
    """Return an iCalendar with one event.

    `start` is the text after "DTSTART", such as ":20260105T100000Z". `vtimezone` is an optional component that defines its time zone.
    """
    event = (
        f"BEGIN:VEVENT\nUID:{uid}\nSEQUENCE:{sequence}\nDTSTART{start}\nDURATION:PT1H\nLOCATION:Room 4\nEND:VEVENT\n"
    )
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nMETHOD:{method}\n{vtimezone}{event}END:VCALENDAR\n"


def format_future_date(days_ahead):
    return f"{NOW + timedelta(days=days_ahead):%A %-d %B %Y}"


_CANCELLATION_POLICY = """<p>Need to cancel? If your booking has been cancelled with less than 24 hours' notice, a fee applies.
See our cancellation policy.</p>"""


def build_court_booking(
    reference="DL-7K2Q-93XA", subject="Booking confirmation", introduction="Your court is booked.", date=None, **rows
):
    """Return a court booking mail. `introduction` is its opening sentence; `rows` overrides, adds or (if None) omits rows."""
    rows = {
        "Club": "Exampleton",
        "Date": format_future_date(2),
        "Time": "18:00 - 19:00",
        "Court": "Court 3",
        "Name": "Padel",
    } | rows
    rows["Booking ref"] = reference
    table = "".join(f"<tr><td>{label}</td><td>{value}</td></tr>" for label, value in rows.items() if value)
    return build_mail(
        subject,
        f"<p>Hi Alex,</p><p>{introduction}</p><table>{table}</table>{_CANCELLATION_POLICY}",
        sender=GYM_SENDER,
        date=date,
    )


def build_class_booking(
    rows, reference="DL-CL45-0001", subject="Your class booking", introduction="You're booked in.", date=None
):
    """Return a class booking mail. `rows` is the HTML of the table's rows, and `introduction` is the opening sentence."""
    header_cells = "".join(f"<th>{name}</th>" for name in ("Time", "Date", "Day", "Coach", "Venue", "Session"))
    html = f"<p>{introduction} See you at David Lloyd Exampleton.</p><p>Booking reference: {reference}</p>"
    return build_mail(
        subject,
        f"<table><tr><td>{html}<table><tr>{header_cells}</tr>{rows}</table>{_CANCELLATION_POLICY}</td></tr></table>",
        sender=GYM_SENDER,
        date=date,
    )


def build_cancellation(reference="DL-7K2Q-93XA", date=None):
    return build_mail(
        "Your booking", f"<p>Your booking {reference} has been cancelled.</p>", sender=GYM_SENDER, date=date
    )


def build_personal_mail(text="Lunch on Friday?", **options):
    return build_mail("A private matter", plain=text, sender="friend@example.net", **options)


def build_acknowledgement(title, company, days_ago, suffix="", sender="no-reply@us.greenhouse-mail.io"):
    """Return a mail that acknowledges an application. `suffix` follows the position's name."""
    body = (
        f"We have received your application for the {title} position{suffix}. If you are not selected, we will say so."
    )
    return build_reply(f"Thank you for applying to {company}", body, sender, date=compute_past_time(days_ago))
