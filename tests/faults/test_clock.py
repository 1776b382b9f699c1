"""Recovery from a wrong system clock, and from a change of the `retention` settings."""

from datetime import UTC, datetime, timedelta

import pytest

from popit.store.clock import ClockHistory
from tests.faults.conftest import SAMPLE_MAILS, SCORED_JOB_COUNT, capture_snapshot
from tests.support.home import get_job_titles, get_text
from tests.support.mails import build_alert, build_job, compute_past_time

START_TIME = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def unscored_home(home):
    """A home with scoring disabled."""
    home.disable_ranking()
    return home


def query_job_states(home):
    """Return the id, mark and score of each job, by title."""
    jobs = home.query_api("--min-score", "0", "--days", "1000")["jobs"]
    return {job["job_title"]: (job["group"], job["mark"], job["score"]) for job in jobs}


def capture_local_snapshot(home):
    """Return a snapshot without the server, from which a run with a clock that is ahead deletes stored mail."""
    return capture_snapshot(home) | {"server": None}


@pytest.mark.sampled(12)
@pytest.mark.parametrize("script", ["popit3", "job_analysis_report"])
@pytest.mark.parametrize("days_ahead", [60, 20, 730, 5, -20, -730])
def test_run_after_wrong_clock_restores_jobs_without_request_or_push(pop3_home, ntfy_server, script, days_ahead):
    home = pop3_home
    home.mailbox.add_mails(*SAMPLE_MAILS)
    home.run_hourly()
    job_states = query_job_states(home)
    home.run("popit3", "mark", "star", job_states["Python Developer 3"][0])
    home.run("popit3", "mark", "dismiss", job_states["Python Developer 4"][0])
    home.run_hourly()
    expected_states, expected_snapshot = query_job_states(home), capture_local_snapshot(home)
    expected_push_count = len(ntfy_server.requests)

    home.run(script, days_ahead=days_ahead, status=None)  # The mail server's certificate may be invalid at that time.
    home.run_hourly()

    assert query_job_states(home) == expected_states
    assert capture_local_snapshot(home) == expected_snapshot
    assert len(home.model.requests) == SCORED_JOB_COUNT
    assert len(ntfy_server.requests) == expected_push_count


def test_mail_first_parsed_with_clock_ahead_is_listed_by_next_run(unscored_home):
    unscored_home.import_mails(build_alert(build_job(1)), days_ahead=730)
    assert not unscored_home.read_jobs()
    unscored_home.run("process_emails")
    assert list(unscored_home.read_jobs()) == ["Python Developer 1"]


def test_clock_behind_is_reported_and_does_not_restore_expired_job(unscored_home):
    unscored_home.import_mails(build_alert(build_job(1)), build_alert(build_job(2), date=compute_past_time(20)))
    page = unscored_home.generate_report(days_ahead=-30)
    assert get_job_titles(page) == ["Python Developer 1"]
    assert "The system clock is earlier than the stored mail" in get_text(page)


def test_stopped_hourly_run_is_reported_after_clock_correction(pop3_home):
    pop3_home.disable_ranking()
    pop3_home.mailbox.add_mails(build_alert(build_job(1)))
    pop3_home.run_hourly(days_ahead=20)
    assert "The hourly run has stopped" not in get_text(pop3_home.generate_report())
    assert "The hourly run has stopped" in get_text(pop3_home.generate_report(days_ahead=1))


def test_longer_retention_restores_expired_job_with_its_score_in_report(home):
    home.import_mails(build_alert(build_job(1, model_score=9), date=compute_past_time(10)))
    home.set_settings("retention", job_days=5)
    assert get_job_titles(home.generate_report()) == []
    home.set_settings("retention", job_days=30)
    assert get_job_titles(home.generate_report()) == ["Python Developer 1"]
    assert home.read_scores() == {"Python Developer 1": 9}
    assert len(home.model.requests) == 1


def test_requests_made_with_clock_ahead_count_against_limit_of_corrected_day(home):
    home.set_settings("scoring", daily_limit=1)
    home.import_mails(build_alert(build_job(1)), days_ahead=3)
    home.import_mails(build_alert(build_job(2)))
    assert len(home.model.requests) == 1


@pytest.mark.parametrize(
    ("run_days", "expected_day"),
    [
        pytest.param([5, 10, 15], 15, id="short gaps"),
        pytest.param([30], 0, id="one jump"),
        pytest.param([20, 60, 730], 0, id="successive jumps"),
        pytest.param([30 + hour / 24 for hour in range(7 * 24)], 0, id="jump not yet confirmed"),
        pytest.param([30 + hour / 24 for hour in range(7 * 24 + 1)], 37, id="jump confirmed by hourly runs"),
        pytest.param(range(30, 241, 30), 240, id="jump confirmed by monthly runs"),
        pytest.param([730, 1], 1, id="jump corrected"),
        pytest.param([-730, 1], 1, id="clock behind corrected"),
    ],
)
def test_pruning_time_follows_only_confirmed_clock(run_days, expected_day):
    clock = ClockHistory(trusted_time=START_TIME, last_run_time=START_TIME, newest_mail_date=START_TIME)
    for day in run_days:
        now = START_TIME + timedelta(days=day)
        clock.record_run(now)
    assert clock.get_pruning_time(now) == START_TIME + timedelta(days=expected_day)
