"""Evaluate the parser of replies to applications.

Beside each NAME.eml, NAME.json gives the mail's `kind`, `company` and `title`. Other keys are ignored.
A mail whose `kind` is null must yield no event. A .jsonl file has a mail on each line, with those keys and `from`,
`subject`, `body` and, for a mail in an application's thread, `is_linked`.
"""

import json
from collections import defaultdict

from popit.mail.message import Mail
from popit.parsing import router
from popit.settings import Settings
from popit.text import normalization
from tests.evaluation.results import Evaluation, Metric, SampleError
from tests.evaluation.samples import list_mail_paths
from tests.support.mails import build_reply

METRIC_NAMES = (
    "kind_correct",
    "company_correct",
    "title_correct",
    "invitations_and_offers_found",
    "rejections_found",
    "false_rejections",
)


def parse_reply(raw_mail, *, is_linked=False):
    """Return the `kind`, `company` and `title` of the event in `raw_mail`: all None if it is absent or ambiguous."""
    event = router.parse_mail(Mail(raw_mail), Settings(), is_linked=is_linked).event
    if not (event and (event.is_unambiguous or is_linked)):
        return {"kind": None, "company": None, "title": None}
    return {"kind": event.kind, "company": event.advert.company, "title": event.advert.job_title}


def find_wrong_fields(expected, actual):
    """Return the names of the fields that differ. Company names are compared without their legal form."""
    normalizers = {"kind": str, "company": normalization.build_company_key, "title": str}
    return [field for field, normalize in normalizers.items() if normalize(expected[field]) != normalize(actual[field])]


def _load_labels(mail_path):
    label_path = mail_path.with_suffix(".json")
    if not label_path.exists():
        raise SampleError(f"{mail_path} has no label file {label_path.name}.")
    return {"company": None, "title": None} | json.loads(label_path.read_text())


def _iter_samples(directories):
    """Yield the name, the labels and the bytes of each mail under `directories`."""
    for directory in directories:
        set_paths = sorted(directory.rglob("*.jsonl"))
        for path in set_paths:
            for number, sample in enumerate(map(json.loads, path.read_text().splitlines()), 1):
                raw_mail = build_reply(sample["subject"], sample["body"], sample["from"])
                yield f"{path.name}:{number}", {"company": None, "title": None} | sample, raw_mail
        for path in [] if set_paths else list_mail_paths([directory]):
            yield path.name, _load_labels(path), path.read_bytes()


def evaluate_samples(directories):
    """Score every mail under `directories`. A company or title counts only where its label is not null."""
    outcomes, errors = defaultdict(list), []
    for name, expected, raw_mail in _iter_samples(directories):
        actual = parse_reply(raw_mail, is_linked=expected.get("is_linked", False))
        wrong_fields = [
            field for field in find_wrong_fields(expected, actual) if field == "kind" or not expected.get("is_linked")
        ]
        if expected["kind"] in ("interview", "offer"):
            outcomes["invitations_and_offers_found"].append("kind" not in wrong_fields)
        errors += [f"{name}: {field} is {actual[field]}, expected {expected[field]}" for field in wrong_fields]
        outcomes["kind_correct"].append("kind" not in wrong_fields)
        for field in ("company", "title"):
            if expected[field]:
                outcomes[f"{field}_correct"].append(field not in wrong_fields)
        rejection_metric = "rejections_found" if expected["kind"] == "rejected" else "false_rejections"
        outcomes[rejection_metric].append(actual["kind"] == "rejected")
    return Evaluation([Metric(name, sum(outcomes[name]), len(outcomes[name])) for name in METRIC_NAMES], errors)
