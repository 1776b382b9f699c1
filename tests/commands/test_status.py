"""`popit3 status`."""

from tests.support import mails
from tests.support.fake_servers import count_prompt_tokens
from tests.support.mails import build_alert, build_job


def test_status_before_first_run_reports_no_run(pop3_home):
    assert "none yet" in pop3_home.run("popit3", "status").stdout


def test_status_reports_usage_after_success_and_causes_after_failure(pop3_home, model_server):
    pop3_home.mailbox.add_mails(build_alert(build_job(1)))
    pop3_home.run_hourly()
    stdout = pop3_home.run("popit3", "status").stdout
    assert ": ok" in stdout
    assert "1 of 500 model requests" in stdout
    assert f"{count_prompt_tokens(model_server.requests[0]) + 100} tokens" in stdout
    assert " MB" in stdout

    pop3_home.mailbox.add_mails(build_alert(build_job(2)), mails.build_mail('"Nothing" job alert', "<p>Nothing.</p>"))
    (pop3_home / ".openai").write_text("sk-wrong")
    pop3_home.run("popit3", status=1)
    stdout = pop3_home.run("popit3", "status", status=1, days_ahead=1).stdout
    assert "refused the key" in stdout
    assert "1 waiting for a score" in stdout
    assert "Some jobs weren't read from" in stdout
    assert "has stopped" in stdout


def test_status_reports_run_that_failed_on_one_mail(pop3_home):
    pop3_home.mailbox.add_mails(mails.build_mail('"Deep" job alert', "<div>" * 1000))
    pop3_home.run("popit3", status=1)
    assert ": failed in part" in pop3_home.run("popit3", "status").stdout


def test_status_without_key_has_no_queue_or_usage(home):
    (home / ".openai").unlink()
    home.import_mails(build_alert(build_job(1)))
    stdout = home.run("popit3", "status").stdout
    assert "ranked by estimates" in stdout
    assert "token" not in stdout
