"""Push notifications for high-scoring jobs and for persistent failures."""

from tests.support import mails
from tests.support.home import get_text
from tests.support.mails import build_alert, build_job
from tests.support.shared_home import get_push_titles


def test_first_run_pushes_summary_and_later_runs_push_each_strong_job_once(pop3_home, ntfy_server):
    pop3_home.mailbox.add_mails(*(build_alert(build_job(number, model_score=9)) for number in range(3)))
    pop3_home.mailbox.add_mails(build_alert(build_job(4, model_score=7)))
    pop3_home.run_hourly()
    assert get_push_titles(ntfy_server) == ["3 strong jobs"]

    repost = build_job(1, model_score=9, jid="A" * 18, company="Other")
    applied_job = build_job(7, model_score=9)
    pop3_home.mailbox.add_mails(
        build_alert(build_job(5, model_score=8, job_title="Développeur £")),
        build_alert(build_job(6, model_score=10)),
        build_alert(repost),
        build_alert(applied_job),
        mails.build_confirmation(applied_job),
    )
    pop3_home.run_hourly()
    pop3_home.run_hourly("--reprocess")
    pop3_home.run_hourly()
    assert get_push_titles(ntfy_server)[1:] == ["10/10 Python Developer 6", "8/10 Développeur £"]
    request = ntfy_server.requests[1]
    assert request.method == "POST"
    assert request.path == "/secret-topic"
    assert "£500–600/day" in request.body.decode()
    assert request.headers["click"].endswith(build_job(6)["jid"])
    assert "authorization" not in request.headers


def test_long_non_ascii_title_is_sent_as_one_header_line(pop3_home, ntfy_server):
    job_title = "Développeur Python confirmé pour une équipe de données à Genève, en télétravail"
    pop3_home.mailbox.add_mails(build_alert(build_job(model_score=9, job_title=job_title)))
    pop3_home.run_hourly()
    assert get_push_titles(ntfy_server) == [f"9/10 {job_title}"]
    assert len(ntfy_server.requests[0].headers["title"].split()) == 1


def test_verbose_run_logs_push_decisions_without_topic(pop3_home, ntfy_server):
    pop3_home.mailbox.add_mails(build_alert(build_job(1, model_score=9)), build_alert(build_job(2, model_score=7)))
    stderr = pop3_home.run("popit3", "--verbose").stderr
    assert "(score 9, notify.min_score 8): it is a new strong match" in stderr
    assert "(score 7, notify.min_score 8): its score is too low" in stderr
    assert "secret-topic" not in stderr


def test_job_with_only_estimate_is_not_pushed(pop3_home, ntfy_server):
    pop3_home.set_settings("scoring", daily_limit=0)
    pop3_home.set_settings("notify", min_score=0)
    pop3_home.mailbox.add_mails(build_alert(build_job()))
    pop3_home.run_hourly()
    assert not ntfy_server.requests


def test_rejected_push_is_reported_and_retried_once(pop3_home, ntfy_server):
    pop3_home.mailbox.add_mails(build_alert(build_job(model_score=9)))
    ntfy_server.fault = lambda request: (500, {})
    stderr = pop3_home.assert_fails("popit3", expected_message="push was refused")
    assert "secret-topic" not in stderr
    assert "push was refused" in get_text(pop3_home.read_page().header)

    ntfy_server.fault = lambda request: None
    pop3_home.run_hourly()
    assert "All is well" in get_text(pop3_home.read_page().header)
    pop3_home.run_hourly()
    assert get_push_titles(ntfy_server) == ["9/10 Python Developer 1"] * 2


def test_failure_lasting_three_hours_is_pushed_once_per_day(pop3_home, ntfy_server):
    pop3_home.set_settings("mailbox", port=1)
    push_counts = []
    for hours_ahead in (0, 2, 3, 3.01, 27):
        pop3_home.run("popit3", status=1, days_ahead=hours_ahead / 24)
        push_counts.append(len(ntfy_server.requests))
    assert push_counts == [0, 0, 1, 1, 2]
    assert b"mailbox can't be reached" in ntfy_server.requests[0].body
