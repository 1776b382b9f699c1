"""Jobs in a recruiter's personal mail."""

import pytest

from tests.parsing.parsers import parse_mail
from tests.support.home import get_job_rows, get_job_titles
from tests.support.mails import build_alert, build_job, build_mail, build_personal_mail

RECRUITER_TEXT = """Hi Alex,

My client is hiring a Platform Engineer in Bristol, at £550 per day outside IR35. Would you be interested? fit-9

Kind regards,
The Desk
020 7946 0000
"""
RECRUITER_MAIL = build_mail("Platform Engineer - Bristol", plain=RECRUITER_TEXT, sender="desk@agency.example")


def test_unrouted_recruiter_job_is_unscored_and_listed_only_on_encrypted_page(home, model_server, open_page):
    personal_mail = build_personal_mail("My client is late, so is the Head Chef. Lunch in Leeds?")
    home.import_mails(RECRUITER_MAIL, build_alert(build_job()), personal_mail)
    record = home.read_jobs()["Platform Engineer"]
    assert record["source"] == "recruiter"
    assert record["score"] is None
    assert record["parsed_job"]["pay"]["min"] == 550
    assert len(model_server.requests) == 1

    assert len(get_job_rows(home.generate_report())) == 2
    page = open_page((home.site_directory / "JobAnalysis/index.html").as_uri())
    assert "desk@agency.example" in page.inner_text("#offered")
    assert "Platform" not in page.inner_text("#picks")

    home.set_settings("publish", seal=False)
    unencrypted_page = home.generate_report()
    assert get_job_titles(unencrypted_page) == ["Python Developer 1"]
    assert "agency.example" not in str(unencrypted_page)


def test_routed_recruiter_job_is_scored(home):
    home.set_settings("route", [{"from": "*@agency.example", "handler": "jobs"}])
    home.import_mails(RECRUITER_MAIL)
    assert home.read_scores() == {"Platform Engineer": 9}


@pytest.mark.parametrize(
    ("subject", "text", "expected_title"),
    [
        ("Platform Engineer", "My client has a role that may suit.", "Platform Engineer"),
        ("DevOps contract - Bath", "My client needs a DevOps Engineer in Bath, at £600 a day.", "DevOps Engineer"),
        ("Data Engineer - Leeds", "My client is hiring.\nPosition: Permanent\nRate: £600 per day", "Data Engineer"),
        ("Data Engineer - Leeds", "My client is hiring.\nRole: Remote\nRate: £600 per day", "Data Engineer"),
        ("Data Engineer - Leeds", "My client is hiring.\nPosition: Immediate start\nRate: £600 a day", "Data Engineer"),
        ("Role for you", "Hi Sam,\n\nOur client needs a Cloud Engineer. Can we speak today?", "Cloud Engineer"),
    ],
)
def test_short_pitch_for_a_client_gives_a_job_and_no_application(subject, text, expected_title):
    result = parse_mail(build_mail(subject, plain=text, sender="jo@agency.example"))
    assert [record.parsed_job.job_title for record in result.records.values()] == [expected_title]
    assert result.event is None


def test_range_in_the_text_replaces_its_maximum_in_the_subject():
    text = "I have a Lead DevOps Engineer role with a client in London, hybrid, £85,000-£90,000, permanent."
    mail = build_mail("Lead DevOps Engineer - London - £90k", plain=text, sender="jo@agency.example")
    (advert,) = parse_mail(mail).adverts
    assert (advert.pay.min, advert.pay.max) == (85_000, 90_000)
