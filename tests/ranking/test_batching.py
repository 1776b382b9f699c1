"""Scoring of several jobs with one model request."""

import json

import pytest

from tests.ranking.helpers import parse_request_body
from tests.support import mails
from tests.support.fake_servers import build_completion, get_user_prompt
from tests.support.mails import build_alert, build_job


def build_snippet_alert(job_count, first_number=0):
    """Return an alert with `job_count` jobs without descriptions. The fake model scores job N as N % 11."""
    numbers = range(first_number, first_number + job_count)
    jobs = [(f"Welder {number}", f"Works {number} fit-{number % 11}", "Leeds", None) for number in numbers]
    return mails.build_board_alert(jobs, sender="alerts@reed.co.uk")


def test_snippets_are_batched_and_scored_individually(home, model_server):
    home.import_mails(build_snippet_alert(24), build_alert(build_job()))
    assert home.read_scores() == {f"Welder {number}": number % 11 for number in range(24)} | {"Python Developer 1": 7}
    schemas = [
        parse_request_body(request)["response_format"]["json_schema"]["schema"] for request in model_server.requests
    ]
    assert sorted(len(schema["required"]) for schema in schemas) == [4, 12, 12]
    assert "minimum" not in str(schemas)


def test_job_missing_or_invalid_in_batch_response_is_retried_alone(home, model_server):
    partial_answer = json.dumps(
        {"job_1": {"reason": "Fine.", "score": 3}, "job_2": {"reason": "Too high.", "score": 11}}
    )
    model_server.fault = lambda request: build_completion(partial_answer) if len(model_server.requests) == 1 else None
    home.import_mails(build_snippet_alert(3, first_number=5))
    assert len(model_server.requests) == 3
    assert None not in home.read_scores().values()


def test_postings_of_same_job_share_one_request(home, model_server):
    original = build_job(
        model_score=9, job_title="Welder 0", company="Works 0 fit-0", work_type="", location="Leeds", salary=None
    )
    duplicate = original | {
        "jid": "A" * 18,
        "company": "Another Agency",
        "description": original["description"].replace("You will", "", 1),
    }
    home.import_mails(build_alert(original), build_alert(duplicate))
    home.import_mails(build_snippet_alert(1))
    assert [posting["score"] for posting in home.query_api("--min-score", "0")["jobs"]] == [9, 9, 9]
    assert len(model_server.requests) == 1


@pytest.mark.parametrize("error", [{"message": "Your input was flagged", "code": 403}, {}], ids=["flagged", "empty"])
def test_403_for_one_advert_does_not_block_other_jobs(home, model_server, error):
    model_server.fault = lambda request: (403, {"error": error}) if "Welder 3" in get_user_prompt(request) else None
    home.import_mails(build_snippet_alert(5), *(build_alert(build_job(number)) for number in range(3)), status=1)
    assert [title for title, score in home.read_scores().items() if score is None] == ["Welder 3"]
