"""Faults of the scoring model's API."""

import time

import pytest

from tests.faults.conftest import SAMPLE_MAILS, SCORED_JOB_COUNT, clear_fault
from tests.support.fake_servers import build_completion, build_score_response, get_user_prompt
from tests.support.home import get_text
from tests.support.mails import build_alert, build_job

SERVER_ERROR_RESPONSE = (500, "Oops", {"Retry-After": 0})
NO_RESPONSE = object()  # The server stalls for longer than `scoring.timeout`.


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(build_completion(None, refusal="I can't help with that."), id="refusal"),
        pytest.param(build_completion('{"reason": "Go', "length"), id="truncated"),
        pytest.param(build_completion("Score: 8"), id="not JSON"),
        pytest.param(build_score_response(11), id="score out of range"),
        pytest.param(build_score_response(True), id="boolean score"),
        pytest.param((200, "<html>Hello</html>"), id="HTML"),
        pytest.param((200, {}), id="no choices"),
        pytest.param((400, {"error": {"message": "Too long"}}), id="bad request"),
    ],
)
@pytest.mark.sampled(8)
def test_invalid_response_leaves_job_unscored(pop3_home, model_server, assert_recovers, response):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    model_server.fault = lambda request: response if "Developer 4" in get_user_prompt(request) else None
    pop3_home.assert_fails("popit3", expected_message="unusable reply")
    unscored_titles = [title for title, score in pop3_home.read_scores().items() if score is None]
    assert unscored_titles == ["Python Developer 4"]
    clear_fault(model_server)
    assert_recovers(pop3_home, extra_requests=1)


def assert_outage_is_reported(home, expected_message, expected_request_count):
    """Assert that a run reports `expected_message`, on stderr and the page, after `expected_request_count` requests."""
    stderr = home.assert_fails("popit3", expected_message=expected_message)
    assert "sk-te" not in stderr
    assert len(home.model.requests) == expected_request_count
    assert expected_message in get_text(home.read_page().header)


@pytest.mark.parametrize(
    ("response", "expected_message", "expected_request_count"),
    [
        pytest.param((401, {"error": {"message": "Incorrect API key: sk-te***89"}}), "refused the key", 1, id="401"),
        pytest.param((429, {"error": {"code": "insufficient_quota"}}), "no credit", 1, id="no quota"),
        pytest.param((404, {"error": {"code": "model_not_found"}}), "isn't available", 1, id="404"),
        pytest.param((429, {}, {"Retry-After": 3600}), "rate limit", 1, id="429 with long delay"),
        pytest.param((429, {}, {"Retry-After": 0}), "rate limit", 8, id="429 without delay"),
        pytest.param(SERVER_ERROR_RESPONSE, "server is failing", 5, id="500"),
        pytest.param(NO_RESPONSE, "timed out", 2, id="timeout"),
    ],
)
@pytest.mark.sampled(7)
def test_api_error_stops_scoring_early(
    pop3_home, model_server, assert_recovers, response, expected_message, expected_request_count
):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    pop3_home.set_settings("scoring", timeout=1 if response is NO_RESPONSE else 60)
    model_server.fault = lambda request: time.sleep(3) if response is NO_RESPONSE else response
    assert_outage_is_reported(pop3_home, expected_message, expected_request_count)
    pop3_home.set_settings("scoring", timeout=60)
    clear_fault(model_server)
    assert_recovers(pop3_home, extra_requests=expected_request_count)


def test_rate_limited_request_is_retried_after_delay(home, model_server):
    request_times = []

    def reject_first_and_fourth_requests(request):
        request_times.append(time.monotonic())
        if len(request_times) in (1, 4):
            return 429, {"error": {"code": "rate_limit_exceeded"}}, {"Retry-After": 1}
        return None

    model_server.fault = reject_first_and_fourth_requests
    result = home.import_mails(*(build_alert(build_job(number)) for number in range(8)))
    assert result.stderr == ""
    assert set(home.read_scores().values()) == {7}
    assert len(request_times) == 10
    assert request_times[1] - request_times[0] >= 1


@pytest.mark.parametrize(
    ("response", "requests_per_run"),
    [pytest.param(build_score_response(11), 1, id="invalid score"), pytest.param(SERVER_ERROR_RESPONSE, 3, id="500")],
)
@pytest.mark.soak_only
def test_job_that_fails_three_runs_is_retried_daily(home, model_server, response, requests_per_run):
    model_server.fault = lambda request: response
    home.import_mails(build_alert(build_job()), status=1)
    for expected_status in (1, 1, 0, 0):
        home.run("newparser_jobserve", status=expected_status)
    assert len(model_server.requests) == 3 * requests_per_run
    assert "keeps failing on 1 job" in get_text(home.generate_report().header)
    for expected_status in (1, 0):
        home.run("newparser_jobserve", status=expected_status, days_ahead=1)


@pytest.mark.soak_only
def test_jobs_that_failed_during_outage_are_scored_after_it(home, model_server):
    model_server.fault = lambda request: (503, "Down", {"Retry-After": 0})
    home.import_mails(build_alert(build_job(1)), status=1)
    for _ in range(2):
        home.run("newparser_jobserve", status=1)
    clear_fault(model_server)
    home.import_mails(build_alert(build_job(2)))
    assert list(home.read_scores().values()) == [7, 7]


@pytest.mark.soak_only
def test_scoring_recovers_from_refused_connection(pop3_home, model_server, assert_recovers):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    pop3_home.assert_fails(
        "popit3", expected_message="The model can't be reached", env={"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}
    )
    assert_recovers(pop3_home)
    assert len(model_server.requests) == SCORED_JOB_COUNT
