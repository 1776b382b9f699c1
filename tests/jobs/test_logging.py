"""The decisions about postings and application events that `--verbose` logs."""

from tests.support.mails import build_alert, build_confirmation, build_job


def test_verbose_import_logs_each_decision_once_with_its_rule(unscored_home):
    original = build_job()
    repost = original | {"jid": "F" * 18}
    retitled = original | {"jid": "E" * 18, "job_title": f"Senior {original['job_title']}"}
    mail_directory = unscored_home.write_mails(
        *map(build_alert, (original, repost, retitled)), build_confirmation(build_job(2))
    )
    stderr = unscored_home.run("process_emails", "--verbose", "--import", mail_directory).stderr
    assert stderr.count("repost of the same text by the same company") == 1
    assert stderr.count("shared text, but a different title") == 1
    assert stderr.count("Started an application with applied event") == 1
