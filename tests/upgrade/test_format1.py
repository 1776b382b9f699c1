"""Upgrading from storage format 1, as release be10dea wrote it. make_format1.py describes the sample."""

from pathlib import Path

import pytest

from popit.ranking import prompt
from tests.support.home import APPLICATIONS_STORE, JOBS_STORE, MAIL_INDEX_STORE, get_text
from tests.support.mails import build_alert, build_job
from tests.upgrade import make_format1, samples

SAMPLE_DIRECTORY = Path(__file__).with_name("format1")
RELEASE_RESPONSE = samples.read_json(SAMPLE_DIRECTORY, "api")
RETENTION_DAYS = 36500  # The sample's mail has fixed dates, and must never expire.
PRESERVED_FIELDS = ("job_title", "company", "score", "score_reason", "scored_by", "date", "applied", "outdated")


@pytest.fixture
def upgraded_home(outlook_home, ntfy_server):
    """A home as the release left it, with its mail still on the server."""
    samples.restore_sample(outlook_home, SAMPLE_DIRECTORY)
    outlook_home.set_settings("retention", job_days=RETENTION_DAYS, application_days=RETENTION_DAYS)
    return outlook_home


def extract_preserved_fields(entries):
    return {entry["message_id"]: [entry.get(name) for name in PRESERVED_FIELDS] for entry in entries}


def assert_api_matches_release(home):
    response = home.query_api("--days", str(RETENTION_DAYS), "--min-score", "0")
    for section in ("jobs", "applications"):
        expected_fields = extract_preserved_fields(RELEASE_RESPONSE[section])
        assert expected_fields.items() <= extract_preserved_fields(response[section]).items()
    jobs_by_message_id = {job["message_id"]: job for job in response["jobs"]}
    for release_job in RELEASE_RESPONSE["jobs"]:
        job = jobs_by_message_id[release_job["message_id"]]
        if "/jobs?q=" not in release_job["job_url"]:  # The release gives a search URL for a job with no board id.
            assert job["job_url"] == release_job["job_url"]
        if "Ontario" not in release_job["location"]:  # The release wrongly groups this job with the London one.
            assert job["group"] == release_job["group"]


def build_repost_of_expired_job():
    return build_alert(make_format1.JOBS["expired"] | {"jid": "C" * 18})


def test_api_before_first_run_matches_release_and_writes_nothing(upgraded_home):
    store_files = samples.read_store_files(upgraded_home)
    assert_api_matches_release(upgraded_home)
    assert samples.read_store_files(upgraded_home) == store_files


@pytest.mark.parametrize("lost_store", [None, JOBS_STORE, APPLICATIONS_STORE, MAIL_INDEX_STORE])
def test_runs_and_reprocess_preserve_data_and_repeat_no_request(
    upgraded_home, pop3_proxy, model_server, ntfy_server, lost_store
):
    raw_mails = upgraded_home.read_raw_mails()
    expected_events = samples.read_calendar_events(SAMPLE_DIRECTORY / "timetable.ics")
    if lost_store:
        (upgraded_home / lost_store).unlink()
    for arguments in ((), ("--reprocess",), ()):
        upgraded_home.run_hourly(*arguments)
        assert_api_matches_release(upgraded_home)
        events = samples.read_calendar_events(upgraded_home.site_directory / samples.FEED_PATH)
        assert [event.uid for event in events] == [event.uid for event in expected_events]
        assert [event.start for event in events] == [event.start for event in expected_events]
    samples.assert_no_repeated_requests(pop3_proxy, model_server, ntfy_server)
    assert upgraded_home.read_raw_mails() == raw_mails
    report = upgraded_home.read_page()
    assert "All is well" in get_text(report.header)
    assert "Review Your Profile" in get_text(report)


def test_repost_of_expired_job_is_not_scored_or_pushed_again(upgraded_home, model_server, ntfy_server):
    upgraded_home.mailbox.add_mails(build_repost_of_expired_job(), build_alert(build_job(9, model_score=9)))
    upgraded_home.run_hourly()
    assert len(model_server.requests) == 1
    assert "Python Developer 9" in model_server.prompts[0]
    assert [request.headers["title"] for request in ntfy_server.requests] == ["9/10 Python Developer 9"]


def test_browser_keeps_stars_dismissals_and_seen_jobs(upgraded_home, open_page):
    upgraded_home.mailbox.add_mails(build_repost_of_expired_job())
    upgraded_home.run_hourly()
    upgraded_home.run_hourly("--reprocess")
    report_url = (upgraded_home.site_directory / samples.REPORT_PATH).as_uri()
    page = open_page(report_url)
    page.evaluate(
        "items => { localStorage.clear(); sessionStorage.clear(); Object.assign(localStorage, items) }",
        samples.read_json(SAMPLE_DIRECTORY, "browser"),
    )
    for _ in range(2):
        page.reload()
        for view, titles in (("dismissed", make_format1.DISMISSED_TITLES), ("starred", make_format1.STARRED_TITLES)):
            page.goto(f"{report_url}?show={view}")
            assert set(page.locator("#jobs .job a").all_text_contents()) == set(titles)
        page.goto(f"{report_url}?tab=jobs")
        assert page.locator(".tag.new").count() == 0


def test_changed_prompt_keeps_scores_but_changed_cv_rescores(upgraded_home, model_server):
    upgraded_home.run_python(
        f"import popit3, {prompt.__name__} as prompt; prompt.INSTRUCTIONS += ' Be brief.'; sys.exit(popit3.main([]))"
    )
    upgraded_home.run_hourly()
    assert model_server.requests == []
    with (upgraded_home / "cv.txt").open("a") as cv_file:
        cv_file.write("Rust and Go.\n")
    upgraded_home.run_hourly()
    assert model_server.requests != []
