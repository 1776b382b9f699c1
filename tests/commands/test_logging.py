"""The decisions that `--explain` prints and `--verbose` logs."""

import re

from tests.support import servers
from tests.support.fake_servers import API_KEY
from tests.support.mails import build_alert, build_job, compute_past_time
from tests.support.servers import ACCESS_TOKEN


def explain_alert(home, *flags):
    """Run `--explain` with `flags` on an alert, and return the completed process."""
    (home / "alert.eml").write_bytes(build_alert(build_job()))
    return home.run("process_emails", "--explain", "alert.eml", *flags)


def test_explain_prints_decisions_between_summary_and_records(home):
    result = explain_alert(home)
    summary, decisions, record = result.stdout.split("\n\n")[:3]
    heading, *decision_lines = decisions.splitlines()
    assert summary.startswith("From:")
    assert heading == "Decisions"
    assert decision_lines
    assert all(re.fullmatch(r"  [\w.]+: .+", line) for line in decision_lines)
    assert record.startswith("Record ")
    assert result.stderr == ""


def test_explain_with_verbose_also_logs_decisions_on_stderr(home):
    result = explain_alert(home, "--verbose")
    assert "\nDecisions\n" in result.stdout
    assert "popit.parsing." in result.stderr


def test_verbose_run_logs_decisions_and_no_secret(outlook_home, sign_in_server, apache, ntfy_server):
    outlook_home.use_webdav(apache)
    outlook_home.set_settings("notify", url=f"{ntfy_server.url}/secret-topic")
    outlook_home.mailbox.add_mails(build_alert(build_job(model_score=9)))
    stderr = outlook_home.run("popit3", "--verbose").stderr
    page_key = re.search(r"#(\S+)", outlook_home.run("popit3", "link").stdout)[1]
    assert "1 to fetch" in stderr
    assert "popit.parsing." in stderr
    for secret in (
        API_KEY,
        ACCESS_TOKEN,
        servers.DAV_PASSWORD,
        page_key,
        "secret-topic",
        *sign_in_server.refresh_tokens,
    ):
        assert secret not in stderr


def test_verbose_sync_logs_plan_and_reason_for_suspended_deletion(pop3_home):
    pop3_home.set_settings("mailbox", delete_expired=False)
    pop3_home.mailbox.add_mails(build_alert(build_job(), date=compute_past_time(20)))
    pop3_home.run_hourly()
    stderr = pop3_home.run("popit3", "--fetch-only", "--verbose").stderr
    assert "1 listed, 0 to fetch, 1 verified by their headers, 0 to delete" in stderr
    assert "Deletion is suspended, because `mailbox.delete_expired` is false" in stderr
    assert servers.PASSWORD not in stderr
