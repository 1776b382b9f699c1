"""`process_emails.py --explain`, which prints a mail's route, records and prompt."""

from tests.support.mails import build_alert, build_job, build_personal_mail


def explain_mail(home, key_or_path):
    return home.run("process_emails", "--explain", key_or_path).stdout


def test_explain_alert_prints_route_fields_and_prompt_without_calling_model(pop3_home, model_server):
    pop3_home.mailbox.add_mails(build_alert(build_job()))
    pop3_home.run_hourly("--fetch-only")
    stdout = explain_mail(pop3_home, "1")
    assert "Route:    jobs" in stdout
    assert "Class:    alert" in stdout
    assert '"ref": "JS-1/A B"' in stdout
    assert "Kafka and Docker" in stdout
    assert explain_mail(pop3_home, pop3_home.mailbox.list_files()[0]) == stdout
    assert not model_server.requests

    pop3_home.run_hourly()
    assert model_server.prompts[0] in stdout


def test_explain_personal_mail_prints_no_prompt(home, model_server):
    (home / "mail.eml").write_bytes(build_personal_mail())
    assert "Nothing would be sent" in explain_mail(home, "mail.eml")
    assert not model_server.requests


def test_explain_unknown_key_exits_with_usage_error(home):
    home.import_mails(build_personal_mail())
    home.assert_fails("process_emails", "--explain", "3", expected_message="neither a file", status=2)
