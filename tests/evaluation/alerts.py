"""Evaluate the alert parser.

Beside each NAME.eml, NAME.json lists the mail's jobs, each with `title`, `company`, `location` and `salary`.
Other keys are ignored. A mail with no JSON file must yield no job.
"""

import json
import re
from collections import Counter
from typing import NamedTuple

from popit.mail.forwarding import OriginalMessage
from popit.mail.message import Mail
from popit.parsing import router
from popit.parsing.alerts import parse_alert
from popit.parsing.coverage import find_unparsed_lines
from popit.settings import Settings
from tests.evaluation.results import Evaluation, Metric
from tests.evaluation.samples import list_mail_paths

FIELDS = ("company", "location", "salary")
# The parser moves this suffix to the workplace field.
_WORKPLACE_SUFFIX = re.compile(r" \((?:remote|hybrid|on-site)\)$", re.I)


class MailScore(NamedTuple):
    counts: Counter
    errors: list[str]


def parse_adverts(path):
    """Return the adverts that the parser extracts from the .eml file at `path`."""
    return router.parse_mail(Mail(path.read_bytes()), Settings()).adverts


def count_coverage_results(path):
    """Count how the coverage check treats the .eml file at `path`, as parsed and with each of its jobs withheld."""
    mail = Mail(path.read_bytes())
    result, expected_count = router.parse_mail(mail, Settings()), len(_load_expected_jobs(path))
    state = "incomplete" if len(result.adverts) < expected_count else "complete"
    counts = Counter({state: 1, f"{state}_reported": bool(result.incomplete_alert)})
    if result.sender and not result.incomplete_alert:
        lines = parse_alert(OriginalMessage(mail), None).lines
        for advert in result.adverts:
            other_adverts = [other for other in result.adverts if other is not advert]
            counts["withheld"] += 1
            counts["withheld_reported"] += find_unparsed_lines(mail.subject, lines, other_adverts) is not None
    return counts


def _load_expected_jobs(mail_path):
    label_path = mail_path.with_suffix(".json")
    return json.loads(label_path.read_text()) if label_path.exists() else []


def _normalize_value(value):
    return _WORKPLACE_SUFFIX.sub("", value or "")


def _find_wrong_fields(expected_job, advert):
    return [
        field
        for field in FIELDS
        if _normalize_value(expected_job.get(field)) != _normalize_value(getattr(advert, field))
    ]


def score_mail(path):
    """Compare the adverts in the .eml file at `path` with its labels, matching them by exact title."""
    counts, errors = Counter(), []
    unmatched_adverts = parse_adverts(path)
    for expected_job in _load_expected_jobs(path):
        title = expected_job["title"]
        counts["jobs_expected"] += 1
        candidates = [advert for advert in unmatched_adverts if advert.job_title == title]
        if not candidates:
            errors.append(f"missed {title!r}")
            continue
        advert = min(candidates, key=lambda candidate: len(_find_wrong_fields(expected_job, candidate)))
        unmatched_adverts.remove(advert)
        wrong_fields = _find_wrong_fields(expected_job, advert)
        counts["jobs_found"] += 1
        counts["fields_correct"] += len(FIELDS) - len(wrong_fields)
        if any(getattr(advert, field) for field in wrong_fields):  # An empty field is missing, not wrong.
            counts["jobs_with_wrong_value"] += 1
        for field in wrong_fields:
            errors.append(f"{title!r}: {field} is {getattr(advert, field)!r}, expected {expected_job.get(field)!r}")
    for advert in unmatched_adverts:
        counts["jobs_invented"] += 1
        errors.append(f"invented {advert.job_title!r}")
    return MailScore(counts, errors)


def evaluate_samples(directories):
    """Score every .eml file under `directories`."""
    counts, errors = Counter(), []
    for path in list_mail_paths(directories):
        mail_score = score_mail(path)
        counts += mail_score.counts + count_coverage_results(path)
        errors += [f"{path.name}: {error}" for error in mail_score.errors]
    metrics = [
        Metric("jobs_found", counts["jobs_found"], counts["jobs_expected"]),
        Metric("fields_correct", counts["fields_correct"], counts["jobs_found"] * len(FIELDS)),
        Metric("jobs_with_wrong_value", counts["jobs_with_wrong_value"], counts["jobs_found"]),
        Metric("jobs_invented", counts["jobs_invented"]),
        Metric("incomplete_mails_reported", counts["incomplete_reported"], counts["incomplete"]),
        Metric("complete_mails_reported", counts["complete_reported"], counts["complete"]),
        Metric("withheld_jobs_reported", counts["withheld_reported"], counts["withheld"]),
    ]
    return Evaluation(metrics, errors)
