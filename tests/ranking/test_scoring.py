"""Scoring by the model: request content, the score cache, the daily limit and the API key."""

import pytest

from tests.ranking.helpers import get_system_prompt, parse_request_body
from tests.support import mails
from tests.support.fake_servers import build_score_response
from tests.support.home import APPLICATIONS_STORE, CV, JOBS_STORE, get_text
from tests.support.mails import build_alert, build_job, compute_past_time
from tests.support.shared_home import copy_home, create_shared_home


@pytest.fixture(scope="module")
def scored_home(tmp_path_factory):
    """Yield a home with two scored jobs. One advert and the model's reason both contain contact details."""
    contact_details = "Call 020 7946 0000, mail agent@example.com or see https://example.com/?t=TOKEN."
    description = f"{mails.generate_description(1)} {contact_details}"
    reason = "Alex Example (alex@example.org) fits;\n Alex knows SQL."
    with create_shared_home(tmp_path_factory) as home:
        home.model.fault = lambda request: build_score_response(8, reason)
        home.set_settings("scoring", preferences="Outside IR35 only.")
        home.import_mails(build_alert(build_job(1, description=description)), build_alert(build_job(2)))
        yield home


def test_requests_share_system_prompt_with_cv_and_preferences(scored_home):
    first_request, second_request = scored_home.model.requests
    assert parse_request_body(first_request)["messages"][0] == parse_request_body(second_request)["messages"][0]
    assert "Kafka and Docker" in get_system_prompt(first_request)
    assert "Outside IR35 only." in get_system_prompt(first_request)


def test_request_uses_default_model_and_strict_schema(scored_home):
    request_body = parse_request_body(scored_home.model.requests[0])
    assert request_body["model"] == "gpt-4o-mini"
    json_schema = request_body["response_format"]["json_schema"]
    expected_fields = ["reason", "matches", "gaps", "score"]
    assert json_schema["strict"]
    assert json_schema["schema"]["required"] == expected_fields
    assert list(json_schema["schema"]["properties"]) == expected_fields


@pytest.mark.parametrize("private_text", ["@example", "900123", "7946", "http", "TOKEN", "SECRET", "JS-1", "22/01"])
def test_requests_omit_contact_details_and_identifiers(scored_home, private_text):
    request_bodies = b"".join(request.body for request in scored_home.model.requests).decode()
    assert private_text not in request_bodies


def test_stored_reason_is_single_line_with_email_redacted(scored_home):
    reason = scored_home.read_jobs()["Python Developer 1"]["score_reason"]
    assert reason == "Alex Example ([email]) fits; Alex knows SQL."


def test_reposts_reuse_cached_score(home, model_server):
    home.import_mails(build_alert(build_job(1)), build_alert(build_job(1, jid="A" * 18)))
    home.import_mails(
        build_alert(build_job(1, jid="B" * 18, ref="JS", company="Another Agency", posted="20 Oct 2025 09:22"))
    )
    assert [record["score"] for record in home.read_store(JOBS_STORE).values()] == [7, 7, 7]
    assert len(model_server.requests) == 1


def test_daily_limit_defers_lowest_fit_jobs_to_next_day(home, model_server):
    home.set_settings("scoring", daily_limit=3)
    alerts = [build_alert(build_job(number), date=compute_past_time(hours=number)) for number in range(1, 6)]
    assert "daily limit" in home.import_mails(*alerts, status=1).stderr
    records_by_fit = sorted(home.read_jobs().values(), key=lambda record: (record["fit"], record["date"]), reverse=True)
    assert [record["score"] for record in records_by_fit] == [7, 7, 7, None, None]

    assert home.run("newparser_jobserve").stderr == ""
    assert len(model_server.requests) == 3
    assert "daily limit" in get_text(home.generate_report().header)

    home.run("newparser_jobserve", days_ahead=1)
    assert set(home.read_scores().values()) == {7}
    assert len(model_server.requests) == 5


def test_changed_cv_rescores_after_new_jobs_within_half_daily_limit(home, model_server):
    home.import_mails(*(build_alert(build_job(number)) for number in range(5)))
    (home / "cv.txt").write_text(CV + "Rust.")
    home.set_settings("scoring", daily_limit=4, concurrency=1)
    model_server.fault = lambda request: build_score_response(2)
    home.import_mails(build_alert(build_job(9), date=compute_past_time(5)), days_ahead=1)
    assert "Python Developer 9" in model_server.prompts[5]
    assert len(model_server.requests) == 8
    assert sorted(home.read_scores().values()) == [2, 2, 2, 7, 7, 7]
    assert get_text(home.generate_report()).count("Scored for an earlier CV") == 3

    (home / "cv.txt").write_text(CV)
    home.run("newparser_jobserve", days_ahead=2)
    assert sorted(home.read_scores().values()) == [2, 7, 7, 7, 7, 7]
    assert len(model_server.requests) == 9


@pytest.fixture(scope="module")
def paused_home(tmp_path_factory):
    """Yield a home with one job scored by the model, and one imported after scoring was paused."""
    with create_shared_home(tmp_path_factory) as home:
        home.import_mails(build_alert(build_job(1, model_score=1)))
        home.set_settings("scoring", daily_limit=0)
        result = home.import_mails(build_alert(build_job(2, description="Python, SQL, AWS, Kafka and Docker")))
        assert result.stderr == ""
        yield home


def test_estimate_ranks_by_its_number_and_is_not_stored_as_score(paused_home):
    jobs = paused_home.query_api("--min-score", "0")["jobs"]
    assert [(job["score"], job["scored_by"]) for job in jobs] == [(10, "estimate"), (1, "gpt-4o-mini")]
    assert paused_home.read_scores()["Python Developer 2"] is None


def test_missing_api_key_fails_after_recent_scoring(home, paused_home):
    copy_home(paused_home, home)
    home.set_settings("scoring", daily_limit=9)
    (home / ".openai").unlink()
    home.assert_fails("newparser_jobserve", expected_message="key is gone")


def test_missing_api_key_is_only_notice_before_any_scoring(home, model_server):
    (home / ".openai").unlink()
    assert home.import_mails(build_alert(build_job(1)), build_alert(build_job(2))).stderr == ""
    assert len(model_server.requests) == 1  # The server answers the first request with 401.
    assert "no OpenAI key" in get_text(home.generate_report().footer)


def test_rebuilt_application_keeps_score_and_advert_of_expired_job(home, model_server):
    job = build_job(model_score=9)
    home.import_mails(
        build_alert(job, date=compute_past_time(10)),
        mails.build_confirmation(job | {"description": "See the site."}, date=compute_past_time(9)),
    )
    (home / APPLICATIONS_STORE).unlink()
    home.run("process_emails", "--reprocess", days_ahead=15)
    (row,) = home.generate_report(days_ahead=15).select("[aria-labelledby=applications] tbody tr")
    assert get_text(row.select_one(".badge")) == "9"
    assert row.select_one(".advert").string == job["description"]
    assert not home.read_jobs()
    assert len(model_server.requests) == 1
