"""The parsers' decisions in the log of `--verbose`."""

from tests.parsing.board_mails import LINKEDIN_SENDER, render_linkedin_html
from tests.support.mails import build_alert, build_job, build_mail, build_personal_mail, build_reply


def test_verbose_log_gives_route_board_evidence_and_votes_without_tracking_token(unscored_home):
    rejection = "Thank you for applying for the Data Engineer position at Acme. The role has been filled."
    mail_directory = unscored_home.write_mails(
        build_alert(build_job()),
        build_mail("3 new jobs", render_linkedin_html(), sender=LINKEDIN_SENDER),
        build_reply("Your application", rejection),
        build_personal_mail(),
    )
    stderr = unscored_home.run("process_emails", "--verbose", "--import", mail_directory).stderr
    for expected_text in (
        "Route: jobs, because no route matches",
        "Board: linkedin, by the sender",
        "Deletable only if all are true",
        "Classified as reply 1.00, vacancy 0.00",
        "Event kind: rejected",
        "Title: 'Data Engineer', with",
        "Employer: 'Acme', with",
        "Not a reply: ",
        "Result: IGNORED",
    ):
        assert expected_text in stderr
    assert "SECRET" not in stderr
