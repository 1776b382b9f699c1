"""Limits on what a sender can cause: shares of `daily_limit`, and quarantine of mail that fails DMARC."""

from tests.parsing.board_mails import LINKEDIN_SENDER, generate_jobs, render_linkedin_html
from tests.support.home import JOBS_STORE, get_text
from tests.support.mails import build_alert, build_board_alert, build_digest, build_job, build_mail, compute_past_time

DMARC_FAILURE = "mx.example.org; spf=fail smtp.mailfrom=example.net; dmarc=fail action=none header.from=linkedin.com"
DEFAULT_MODEL_SCORE = 7


def test_untrusted_senders_share_fifth_of_daily_limit_until_job_is_starred(home, model_server):
    home.set_settings("scoring", daily_limit=10)
    alerts = [
        build_board_alert(generate_jobs(24, 100 * index), sender=f"alerts@board{index}.example") for index in range(2)
    ]
    home.import_mails(*alerts)
    assert len(model_server.requests) == 2
    assert "have used their fifth" in get_text(home.generate_report())

    unscored_job = next(job for job in home.query_api("--min-score", "0")["jobs"] if job["scored_by"] == "estimate")
    home.run("popit3", "mark", "star", unscored_job["group"])
    home.run("process_emails")
    scores = {record["score"] for record in home.read_jobs().values() if record["source"] == unscored_job["source"]}
    assert scores == {DEFAULT_MODEL_SCORE}


def test_large_digest_leaves_daily_limit_for_older_alerts(home):
    home.set_settings("scoring", daily_limit=10)
    older_jobs = [build_job(number) for number in range(100, 108)]
    older_alerts = [build_alert(job, date=compute_past_time(2)) for job in older_jobs]
    home.import_mails(build_digest([build_job(number) for number in range(30)]), *older_alerts, status=1)
    scores = home.read_scores()
    assert {scores[job["job_title"]] for job in older_jobs} == {DEFAULT_MODEL_SCORE}


def test_mail_failing_dmarc_is_quarantined_unless_routed(home, model_server):
    html = render_linkedin_html(generate_jobs(500))
    forged_mail = build_mail("500 new jobs", html, sender=LINKEDIN_SENDER, Authentication_Results=DMARC_FAILURE)
    second_header = b"Authentication-Results: other.example; dmarc=pass\r\n"
    home.import_mails(forged_mail.replace(b"MIME-Version", second_header + b"MIME-Version"))
    assert not home.read_store(JOBS_STORE)
    assert not model_server.requests
    assert "1 mail quarantined" in get_text(home.generate_report())
    assert "1 mail quarantined" in home.run("popit3", "status").stdout

    home.set_settings("scoring", daily_limit=0)
    home.set_settings("route", [{"from": "*@linkedin.com", "handler": "jobs"}])
    home.run("process_emails")
    assert len(home.read_jobs()) == 500
    assert "quarantined" not in get_text(home.generate_report())


def test_newest_quarantined_mail_is_listed_by_sender_and_subject_only_in_private(pop3_home):
    home = pop3_home
    home.disable_ranking()
    html = render_linkedin_html(generate_jobs(2))
    headers = {"sender": LINKEDIN_SENDER, "Authentication_Results": DMARC_FAILURE}
    home.mailbox.add_mails(
        *(build_mail(f"<i>Jobs {age}</i>", html, date=compute_past_time(hours=age), **headers) for age in range(23))
    )
    home.run_hourly()

    items = [get_text(item) for item in home.read_page().select("#quarantine-notice li")]
    assert len(items) == 21
    assert "@linkedin.com : <i>Jobs 0</i>" in items[0]
    assert items[-1] == "3 more, not listed"
    for command in ("status", "check"):
        stdout = home.run("popit3", command, status=None).stdout
        assert "@linkedin.com: <i>Jobs 19</i>" in stdout
        assert "Jobs 20" not in stdout

    home.set_settings("publish", seal=False)
    assert "23 mails quarantined" in get_text(home.generate_report())
    page_source = (home.site_directory / "JobAnalysis/index.html").read_text()
    assert "Jobs 0" not in page_source
    assert "@linkedin.com" not in page_source
