"""Retention of expired jobs in the job archive, tested through the commands."""

from tests.support.home import STATE_STORE, get_job_titles, get_text
from tests.support.mails import build_alert, build_job, compute_past_time

# Jobs expire after 14 days, and the archive's grace period is a further 35.
DAYS_UNTIL_EXPIRED = 16
DAYS_UNTIL_GRACE_PERIOD_ENDED = 51
DAYS_UNTIL_JUMP_CONFIRMED = 7

NURSING_JOB = build_job(
    1,
    job_title="Ward Nurse",
    description="You will care for patients on a surgical ward, give medication and keep clinical records.",
)


def query_only_job_id(home):
    (posting,) = home.query_api("--min-score", "0")["jobs"]
    return posting["group"]


def list_archived_ids(home):
    return [key.removeprefix("archive:") for key in home.read_store(STATE_STORE) if key.startswith("archive:")]


def confirm_clock_jump(home):
    """Apply retention daily, in one process, until the clock of `home` is trusted."""
    home.run_python(
        "from datetime import timedelta\n"
        "from popit import context, pipeline, settings\n"
        f"for days_ago in range({DAYS_UNTIL_JUMP_CONFIRMED}, -1, -1):\n"
        "    with context.open_locked_run(settings.load_settings()) as run:\n"
        "        run.now -= timedelta(days=days_ago, minutes=days_ago)\n"
        "        pipeline.delete_expired_records(run)\n"
    )


def test_starred_job_keeps_description_when_reprocess_is_first_run_after_expiry(pop3_home):
    """The mail must be on the server, because a rebuild parses expired mail only if it is."""
    pop3_home.set_settings("scoring", daily_limit=0)
    pop3_home.mailbox.add_mails(build_alert(NURSING_JOB))
    pop3_home.run_hourly()
    job_id = query_only_job_id(pop3_home)
    pop3_home.run("popit3", "mark", "star", job_id)

    pop3_home.run_hourly("--reprocess", days_ahead=DAYS_UNTIL_EXPIRED)

    assert pop3_home.read_jobs() == {}
    page = pop3_home.read_page()
    assert get_job_titles(page) == [NURSING_JOB["job_title"]]
    assert NURSING_JOB["description"] in get_text(page.select_one(f"#job-{job_id}"))


def test_dismissed_job_lowers_similar_new_job_after_grace_period(unscored_home):
    unscored_home.import_mails(build_alert(NURSING_JOB))
    job_id = query_only_job_id(unscored_home)
    unscored_home.run("popit3", "mark", "dismiss", job_id)
    unscored_home.run("process_emails")
    unscored_home.generate_report(days_ahead=DAYS_UNTIL_EXPIRED)

    unscored_home.clock_offset_days = DAYS_UNTIL_GRACE_PERIOD_ENDED
    confirm_clock_jump(unscored_home)  # Prunes the archive before the new jobs are ranked.
    similar_job = build_job(
        2,
        job_title="Senior Ward Nurse",
        company="Other Agency",
        description="Lead the care of patients on a medical ward, including medication and clinical records.",
    )
    alert_date = compute_past_time(-DAYS_UNTIL_GRACE_PERIOD_ENDED)
    unscored_home.import_mails(build_alert(similar_job, date=alert_date), build_alert(build_job(3), date=alert_date))
    page_text = get_text(unscored_home.generate_report())

    assert page_text.count("For being like") == 1
    assert "“Ward Nurse”, which you dismissed" in page_text


def test_unmarked_job_is_deleted_from_archive_once_clock_jump_past_grace_period_is_confirmed(unscored_home):
    unscored_home.import_mails(build_alert(NURSING_JOB))
    job_id = query_only_job_id(unscored_home)
    unscored_home.generate_report(days_ahead=DAYS_UNTIL_GRACE_PERIOD_ENDED)
    assert list_archived_ids(unscored_home) == [job_id]

    unscored_home.clock_offset_days = DAYS_UNTIL_GRACE_PERIOD_ENDED + DAYS_UNTIL_JUMP_CONFIRMED
    confirm_clock_jump(unscored_home)
    assert list_archived_ids(unscored_home) == []
