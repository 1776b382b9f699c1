"""Differences between model providers: rate limits, token limits and error formats."""

import json

import pytest

from popit.ranking import api_key
from popit.ranking.llm_client import LlmClient
from popit.settings import Scoring
from tests.ranking.helpers import assert_import_fails, parse_request_body
from tests.support import mails
from tests.support.fake_servers import build_completion, count_prompt_tokens
from tests.support.mails import build_alert, build_job


def test_client_obeys_rate_limit_and_does_not_count_429_responses(home, model_server):
    model_server.tokens_per_minute = 60_000
    model_server.fault = lambda request: (429, {}, {"retry-after-ms": 10}) if len(model_server.requests) < 3 else None
    home.set_settings("scoring", daily_limit=62)
    home.import_mails(*(build_alert(build_job(number)) for number in range(62)))
    assert set(home.read_scores().values()) == {7}
    assert model_server.rate_limited_count == 0
    assert "62 of 62 model requests" in home.run("popit3", "status").stdout


def test_truncated_reasoning_raises_max_tokens_for_later_runs(home, model_server):
    usage = {"prompt_tokens": 900, "completion_tokens": 1000, "completion_tokens_details": {"reasoning_tokens": 1000}}
    truncated_response = build_completion("", "length", usage)
    model_server.fault = (
        lambda request: truncated_response if parse_request_body(request)["max_tokens"] < 5000 else None
    )
    home.import_mails(build_alert(build_job(1)), build_alert(build_job(2)))
    home.import_mails(build_alert(build_job(3)))
    assert set(home.read_scores().values()) == {7}
    assert len(model_server.requests) == 4


def test_rejected_max_tokens_is_retried_as_max_completion_tokens(home, model_server):
    error = {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}
    model_server.fault = (
        lambda request: (400, {"error": error}) if "max_tokens" in parse_request_body(request) else None
    )
    home.import_mails(build_alert(build_job()))
    assert home.read_scores() == {"Python Developer 1": 7}


def test_openai_url_with_trailing_slash_is_recognised():
    assert api_key.is_openai(Scoring(base_url="https://api.openai.com/v1/"))


def test_client_for_openai_url_uses_max_completion_tokens(monkeypatch):
    monkeypatch.setattr(api_key, "OPENAI_URL", "http://127.0.0.1:1/v1")
    assert LlmClient(Scoring(base_url="http://127.0.0.1:1/v1/"), "key").uses_max_completion_tokens


@pytest.mark.parametrize(
    ("status", "body", "expected_message"),
    [
        pytest.param(400, [{"error": {"code": 400, "message": "API key not valid."}}], "refused the key", id="bad key"),
        pytest.param(404, [{"error": {"message": "No such model here"}}], "No such model here", id="unknown model"),
        pytest.param(200, {"error": {"code": 402, "message": "Top up"}}, "no credit", id="error in 200 response"),
        pytest.param(
            200, {"choices": [{"error": {"code": 400, "message": "Too odd"}}]}, "Too odd", id="error in choice"
        ),
    ],
)
def test_provider_error_is_reported_with_its_cause(home, model_server, status, body, expected_message):
    model_server.fault = lambda request: (status, body)
    assert_import_fails(home, build_alert(build_job()), expected_message=expected_message)


def test_score_for_truncated_prompt_is_discarded(home, model_server):
    answer = json.dumps({"reason": "Fine.", "score": 9})
    model_server.fault = lambda request: build_completion(
        answer, usage={"prompt_tokens": min(2048, count_prompt_tokens(request))}
    )
    long_job = build_job(2, description=mails.generate_description(2, 150))
    assert_import_fails(home, build_alert(build_job(1)), build_alert(long_job), expected_message="truncated the prompt")
    assert home.read_scores() == {"Python Developer 1": 9, "Python Developer 2": None}
