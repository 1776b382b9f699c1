"""Selection of a mail's handler by the `route` setting."""

from tests.support.home import JOBS_STORE, get_text
from tests.support.mails import build_alert, build_job, build_job_url, build_personal_mail

MATCHING_TO_HEADERS = {
    "Upper Case": b"JOBS@Example.ORG",
    "Quoted Comma": b'"Jobs, Mine" <jobs@example.org>',
    "Folded List": b"a@b.org,\r\n Acme, Inc <jobs@example.org>",
    "Unencoded Name": "Zoë <jobs@example.org>".encode(),
}


def test_to_route_matches_recipient_in_any_header_format(unscored_home):
    routes = [{"to": "Jobs@*", "handler": "jobs"}, {"from": "*@*.jobserve.com", "handler": "ignore"}]
    matching_alerts = [
        build_alert(build_job(number, job_title=title)).replace(b"To: me@example.org", b"To: " + header)
        for number, (title, header) in enumerate(MATCHING_TO_HEADERS.items(), 10)
    ]
    unscored_home.set_settings("route", routes)
    unscored_home.import_mails(*matching_alerts, build_alert(build_job(2)), build_alert(build_job(3), to=""))
    assert unscored_home.read_jobs().keys() == MATCHING_TO_HEADERS.keys()


def test_changed_route_applies_to_stored_mail_only_after_reprocess(unscored_home):
    unscored_home.import_mails(build_alert(build_job()))
    unscored_home.set_settings("route", [{"to": "me@example.org", "handler": "ignore"}])
    unscored_home.run("process_emails")
    assert unscored_home.read_jobs()

    unscored_home.run("process_emails", "--reprocess")
    assert not unscored_home.read_jobs()


def test_personal_mail_is_stored_but_neither_scored_nor_published(home, model_server):
    home.set_settings("route", [{"to": "jobs@example.org", "handler": "jobs"}])
    text = f"Between ourselves: {build_job_url(build_job())}\nLondon\nContract"
    home.import_mails(build_personal_mail(text), build_personal_mail(text + ".", to="jobs@example.org"))
    home.set_settings("publish", seal=False)
    page_text = get_text(home.generate_report())
    assert len(home.read_raw_mails()) == 2
    assert len(home.read_store(JOBS_STORE)) == 1
    assert not model_server.requests
    assert "subject is withheld" in page_text
    assert "private matter" not in page_text
    assert "ourselves" not in page_text
