"""Evaluate which short personal mails reach Today, in a mailbox that has a receipt for each application.

Each .jsonl file is one mailbox, with a mail on each line: its `from`, `subject`, `body`, `kind` and `needs_reply`, and
the `applied_company` and `applied_title` of its application. A mail whose `kind` is null is about no application.
"""

import json
from collections import defaultdict
from email import message_from_bytes

from tests.evaluation.results import Evaluation, Metric
from tests.support.home import create_offline_home
from tests.support.mails import build_acknowledgement, build_reply, compute_past_time


def _query_outcomes(samples):
    """Import `samples`, and return for each the kind of its event, or None, and whether it is on Today."""
    mails = [  # Each has its own time, because a later mail can supersede an earlier one.
        build_reply(item["subject"], item["body"], item["from"], date=compute_past_time(hours=minute / 60))
        for minute, item in enumerate(samples)
    ]
    receipts = [
        build_acknowledgement(item["applied_title"], item["applied_company"], 9) for item in samples if item["kind"]
    ]
    with create_offline_home() as home:
        home.disable_ranking()
        home.import_mails(*receipts, *mails)
        response = home.query_api("--applications")
    applications, questions = response["applications"], response["unplaced"]
    events = [*questions, *(event for application in applications for event in application["events"])]
    items = [*questions, *(item for application in applications for item in application["open_items"])]
    kind_by_id = {event["message_id"]: event["kind"] for event in events}
    today_ids = {item["message_id"] for item in items}
    message_ids = (message_from_bytes(mail)["message-id"] for mail in mails)
    return [(kind_by_id.get(message_id), message_id in today_ids) for message_id in message_ids]


def evaluate_samples(directories):
    """Score every .jsonl file under `directories`."""
    outcomes, errors = defaultdict(list), []
    for path in (path for directory in directories for path in sorted(directory.rglob("*.jsonl"))):
        samples = list(map(json.loads, path.read_text().splitlines()))
        for number, (sample, (kind, is_on_today)) in enumerate(zip(samples, _query_outcomes(samples), strict=True), 1):
            if not sample["kind"]:
                outcomes["other_mail_on_today"].append(is_on_today)
            else:
                outcomes["kind_correct"].append(kind == sample["kind"])
                if sample["needs_reply"]:
                    outcomes["requests_on_today"].append(is_on_today)
            if kind != sample["kind"] or (kind and sample["needs_reply"] and not is_on_today):
                location = "on" if is_on_today else "not on"
                errors.append(f"{path.name}:{number}: kind is {kind}, expected {sample['kind']}; {location} Today")
    return Evaluation([Metric(name, sum(values), len(values)) for name, values in sorted(outcomes.items())], errors)
