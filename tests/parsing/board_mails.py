"""Synthetic mail bodies in the formats that LinkedIn and Indeed send."""

import gzip
import json
from base64 import urlsafe_b64encode

LINKEDIN_SENDER = "LinkedIn <jobalerts-noreply@linkedin.com>"
INDEED_SENDER = "Indeed <donotreply@jobalert.indeed.com>"
# Each job is (title, company, location, salary).
SAMPLE_JOBS = [
    ("Data Engineer - Payments", "Acme, Inc", "Leeds", "£50,000 - £60,000 a year"),
    ("Ingénieur Python", "Studio 4", "Paris (75)", None),
    ("Tester", "G&T", "Remote", None),
]
FOOTER = "This email was intended for Alex Example (Engineer)\nUnsubscribe: https://www.example.org/stop?token=SECRET"
SNIPPET = "Work with a small team on a product that people like to use…"
INDEED_SPONSORED_URL = "https://uk.indeed.com/pagead/clk/dl?ad=SECRET"


def generate_jobs(job_count, first_number=0):
    """Return `job_count` jobs with distinct titles and companies."""
    numbers = range(first_number, first_number + job_count)
    return [(f"Welder {number}", f"Works {number} Ltd", "Leeds", None) for number in numbers]


def build_linkedin_url(job_id):
    return f"https://www.linkedin.com/comm/jobs/view/{job_id}/?midToken=SECRET&otpToken=SECRET"


def render_linkedin_text(
    jobs=SAMPLE_JOBS, header="Your job alert for python\nNew jobs match your preferences.\n", label="View job"
):
    blocks = []
    for index, (title, company, location, salary) in enumerate(jobs):
        salary_line = f"{salary}\n" if salary else ""
        link_line = f"{label}: {build_linkedin_url(index)}\n"
        blocks.append(f"{title}\n{company}\n{location}\n{salary_line}\n2 school alumni\n{link_line}\n{'-' * 40}\n")
    return header + "".join(blocks) + FOOTER


def render_linkedin_html(jobs=SAMPLE_JOBS):
    """Return a card for each of `jobs`, with the first card repeated at the end."""
    cards = (
        f'<a href="{build_linkedin_url(index)}"><img alt="{company}"></a>'
        f'<div><a href="{build_linkedin_url(index)}">{title}</a></div>'
        f"<p>{company} · {location} (Hybrid)</p><p>{salary or ''}</p><p>Actively recruiting</p>"
        for index, (title, company, location, salary) in [*enumerate(jobs), (0, jobs[0])]
    )
    return f'<p><a href="{build_linkedin_url(99)}">Empleos similares a Cook</a></p>{"".join(cards)}<p>{FOOTER}</p>'


def build_indeed_url(index):
    """Return a direct link for `index` 0, a redirect that encodes its target for 1, and a sponsored link for 2."""
    direct_url = f"https://uk.indeed.com/rc/clk/dl?jk={index:016x}&tk=SECRET"
    payload = gzip.compress(json.dumps({"u": direct_url}).encode(), mtime=0)
    redirect_url = f"https://cts.indeed.com/v3/{urlsafe_b64encode(payload).decode().rstrip('=')}/SECRET"
    return [direct_url, redirect_url, INDEED_SPONSORED_URL][index]


def render_indeed_text(link_prefix=""):
    header = "Hi Alex, your background could be a match - have a look.\nJobs are based on your profile\n\n"
    blocks = []
    for index, (title, company, location, salary) in enumerate(SAMPLE_JOBS):
        salary_line = f"{salary}\n" if salary else ""
        link_line = f"{link_prefix}{build_indeed_url(index)}\n"
        blocks.append(
            f"{title}\n{company} - {location}\n{salary_line}Easily apply\n{SNIPPET}\n1 day ago\n{link_line}\n"
        )
    return header + "".join(blocks) + FOOTER


def render_indeed_html():
    cards = (
        f'<h2><a href="{build_indeed_url(index)}">{title}</a></h2>'
        f"<table><tr><td>{company}</td><td><b>3.6</b></td></tr></table><p>{location}</p>"
        f"<p>{salary or ''}</p><p>Responsive employer</p><p>{SNIPPET}</p><p>Just posted</p>"
        for index, (title, company, location, salary) in enumerate(SAMPLE_JOBS)
    )
    return f"<p>Hi Alex,</p>{''.join(cards)}<p>{FOOTER}</p>"
