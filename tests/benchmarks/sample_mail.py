"""Deterministic synthetic jobs and alerts."""

import random
from functools import cache

from tests.support import mails

_JOB_TITLES = [
    f"{seniority}{specialism} {occupation}"
    for seniority in ("", "Senior ", "Lead ")
    for specialism in ("Python", "Data", "Cloud", "Java", "Test")
    for occupation in ("Developer", "Analyst")
]
_BOILERPLATE = "We act as an employment business for this vacancy. We welcome everyone, and reply within a week to all whom we shortlist."


def is_repost(job_number):
    return job_number % 10 == 9


def build_sample_job(job_number):
    """Return a job with a 2.5 KB description. Titles, locations and agencies recur, and one job in ten is a repost."""
    seed = job_number - 7 if is_repost(job_number) else job_number
    choose = random.Random(seed).choice
    return mails.build_job(
        job_number,
        job_title=choose(_JOB_TITLES),
        company=f"Agency {choose(range(40))}",
        location=choose(["London", "London", "Leeds", "Bristol", "Remote"]),
        salary=choose(
            [f"£{choose(range(400, 800, 25))} per day {choose(['Inside', 'Outside'])} IR35", "£70k - £80k", None]
        ),
        description=f"{mails.generate_description(seed, 32)}\n\n{_BOILERPLATE} fit-{choose(range(11))}",
    )


@cache
def build_sample_alert(job_number, max_age_days=13):
    """Return a 45 KB alert for the job `job_number`, dated within the last `max_age_days`."""
    age_hours = job_number * 7919 % (max_age_days * 24)
    return mails.build_alert(build_sample_job(job_number), padded=True, date=mails.compute_past_time(hours=age_hours))
