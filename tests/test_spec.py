"""Conformance to the architecture and storage specifications.

A minimal record has only the fields that the storage specification lists.
"""

import json
import shutil

import pytest

from gdata import gdata
from tests.support import mails
from tests.support.fake_servers import FakeModelServer, get_user_prompt
from tests.support.home import (
    APPLICATIONS_STORE,
    BOOKINGS_STORE,
    JOBS_STORE,
    RAW_STORE,
    Home,
    get_job_rows,
    get_job_titles,
    get_text,
)
from tests.support.mails import build_alert, build_job, compute_past_time

MINIMAL_JOB = {
    "subject": "Senior Python Engineer (London)",
    "date": compute_past_time(1).isoformat(),
    "job_type": "alert",
    "parsed_job": {
        "job_title": "Senior Python Engineer",
        "company": "TechCorp Inc",
        "location": "London, UK",
        "salary": "£100-130k + benefits",
        "work_type": "permanent",
        "description": "<html><p>First part.</p><p>Second &amp; last.</p></html>",
        "job_url": mails.build_job_url(build_job()),
        "ref": "TC-12345",
        "posted": "22/01/2026 18:24:45",
    },
    "scored_job": '{"score": 8, "reason": "Strong technical match"}',
    "score": 8,
    "score_reason": "Strong technical match",
}
MINIMAL_APPLICATION = {
    "subject": "JobServe Job Application Confirmation",
    "date": compute_past_time(1).isoformat(),
    "job_type": "application",
    "parsed_application": {"application_id": "APP-98765", "job_title": "Senior Engineer", "company": "TechCorp"},
}
MINIMAL_UNCLASSIFIED = {
    "subject": "Random email from JobServe",
    "date": compute_past_time(400).isoformat(),
    "unclassified": {},
}


@pytest.fixture
def minimal_home(home):
    """A home whose stores have one minimal record of each type."""
    with gdata(home / JOBS_STORE) as jobs, gdata(home / APPLICATIONS_STORE) as applications:
        jobs.update({"<1@x>": MINIMAL_JOB, "<2@x>": MINIMAL_UNCLASSIFIED})
        applications["<3@x>"] = MINIMAL_APPLICATION
    return home


@pytest.fixture(scope="module")
def imported_home(tmp_path_factory):
    """A home that has imported and scored one mail of each type, with CV_PATH set. Tests must not modify it."""
    mail_by_message_id = {
        b"<alert@x>": build_alert(build_job()),
        b"<suggestion@x>": mails.build_mail("A job suggestion", mails.render_card(build_job(2))),
        b"<unclassified@x>": mails.build_mail("Review Your Profile", "<p>Hi</p>"),
        b"<application@x>": mails.build_confirmation(build_job()),
    }
    with FakeModelServer() as model:
        home = Home(tmp_path_factory.mktemp("imported") / "home", model)
        (home / "other.md").write_text("An expert in COBOL.")
        home.import_mails(
            *(b"Message-ID: %s\r\n%s" % (message_id, mail) for message_id, mail in mail_by_message_id.items()),
            env={"CV_PATH": "~/other.md"},
        )
    return home


def test_sync_uses_xoauth2_uidl_and_list_and_keys_mail_by_uidl(outlook_home, pop3_proxy, sign_in_server):
    mail = mails.build_personal_mail("Café", cte="8bit")
    outlook_home.mailbox.add_mails(mail)
    outlook_home.run_hourly("--fetch-only")
    assert outlook_home.read_store(RAW_STORE) == {"1": {"size": len(mail), "mail": mail.decode("latin-1")}}
    assert {b"AUTH XOAUTH2", b"UIDL", b"LIST", b"RETR 1"} < set(pop3_proxy.commands)
    assert b"client_id=client-1" in sign_in_server.requests[-1].body


def test_default_mailbox_timeout_is_30_seconds(home):
    assert "mailbox.timeout = 30\n" in home.run("popit3", "--show").stdout


def test_mail_routed_by_to_address_reaches_its_handlers_store(home):
    home.disable_ranking()
    home.set_settings(
        "route", [{"to": "jobs@example.org", "handler": "jobs"}, {"to": "me@example.org", "handler": "gym"}]
    )
    forwarded_booking = mails.build_court_booking().replace(b"bookings.davidlloyd.co.uk", b"example.org")
    home.import_mails(
        build_alert(build_job(), to="jobs@example.org"),
        mails.build_confirmation(build_job(2), to="jobs@example.org"),
        forwarded_booking,
    )
    for store_name in (JOBS_STORE, APPLICATIONS_STORE, BOOKINGS_STORE):
        assert len(home.read_store(store_name)) == 1, store_name


def test_jobs_store_is_keyed_by_message_id(imported_home):
    assert imported_home.read_store(JOBS_STORE).keys() == {"<alert@x>", "<suggestion@x>", "<unclassified@x>"}


@pytest.mark.parametrize("job_type", ["alert", "suggestion"])
def test_job_record_has_the_specified_fields(imported_home, job_type):
    record = imported_home.read_store(JOBS_STORE)[f"<{job_type}@x>"]
    assert record.keys() > MINIMAL_JOB.keys()
    assert record["parsed_job"].keys() > MINIMAL_JOB["parsed_job"].keys()
    assert record["job_type"] == job_type
    assert record["date"] == compute_past_time(hours=1).isoformat()
    assert "unclassified" not in record
    assert record["score"] == 7
    assert json.loads(record["scored_job"])["score"] == 7
    assert "Python" in record["parsed_job"]["skills"]


def test_unclassified_record_has_no_job_type(imported_home):
    record = imported_home.read_store(JOBS_STORE)["<unclassified@x>"]
    assert record["unclassified"] == {}
    assert "job_type" not in record


def test_application_record_has_the_specified_fields(imported_home):
    (record,) = imported_home.read_store(APPLICATIONS_STORE).values()
    assert record.keys() > MINIMAL_APPLICATION.keys()
    assert record["job_type"] == "application"
    assert record["parsed_application"].keys() > MINIMAL_APPLICATION["parsed_application"].keys()


def test_scoring_request_uses_gpt_4o_mini_cv_path_and_key_file(imported_home):
    requests = imported_home.model.requests
    (request,) = (request for request in requests if "Python Developer 1" in get_user_prompt(request))
    assert len(requests) == 2  # One for each job.
    assert b"gpt-4o-mini" in request.body
    assert b"COBOL" in request.body
    assert request.headers["authorization"] == f"Bearer {(imported_home / '.openai').read_text().strip()}"


def test_report_shows_minimal_records_in_three_tables(minimal_home):
    page = minimal_home.generate_report()
    jobs_table, applications_table, unclassified_table = page.select("table")
    assert "8 Senior Python Engineer £100k–130k/year" in get_text(jobs_table)
    assert "SECRET" not in str(page)
    assert jobs_table.select_one(".advert").string == "First part.\n\nSecond & last."
    assert "Senior Engineer" in get_text(applications_table)
    assert "Random email from JobServe" in get_text(unclassified_table)


def test_api_reads_minimal_records_from_db_path_or_jobserve_dbfile(minimal_home):
    (minimal_home / "elsewhere").mkdir()
    for store_name in (JOBS_STORE, APPLICATIONS_STORE):
        shutil.move(minimal_home / store_name, minimal_home / "elsewhere" / store_name)
    response = minimal_home.query_api("--db-path", f"elsewhere/{JOBS_STORE}")
    assert minimal_home.query_api(env={"JOBSERVE_DBFILE": f"~/elsewhere/{JOBS_STORE}"}) == response
    assert response["jobs"][0]["score"] == 8
    assert response["jobs"][0]["reference"] == "TC-12345"
    assert response["applications"][0]["reference"] == "APP-98765"


def test_report_migrates_minimal_records_once_and_keeps_the_originals(minimal_home):
    original_records = minimal_home.read_store(JOBS_STORE)
    original_response = minimal_home.query_api("--min-score", "0")
    minimal_home.generate_report()
    migrated_records = minimal_home.read_store(JOBS_STORE)
    assert {key: record["original"] for key, record in migrated_records.items()} == original_records
    assert all(record["source"] for record in migrated_records.values())
    minimal_home.generate_report()
    assert minimal_home.read_store(JOBS_STORE) == migrated_records
    assert minimal_home.query_api("--min-score", "0") == original_response


def test_minimal_record_keeps_its_score_after_reprocess_and_import_of_its_mail(minimal_home, model_server):
    minimal_home.run("process_emails", "--reprocess")
    assert minimal_home.read_scores() == {"Senior Python Engineer": 8}
    minimal_home.import_mails(b"Message-ID: <1@x>\r\n" + build_alert(build_job()))
    assert minimal_home.read_scores() == {"Python Developer 1": 8}
    assert not model_server.requests


def test_report_is_uploaded_with_netrc_credentials_unless_no_deploy(minimal_home, apache):
    minimal_home.use_webdav(apache)
    minimal_home.set_settings("publish", seal=False)
    minimal_home.generate_report("--no-deploy")
    assert not minimal_home.upload_directory.exists()
    minimal_home.generate_report()
    uploaded_page = (minimal_home.upload_directory / "JobAnalysis/index.html").read_bytes()
    assert uploaded_page == (minimal_home.site_directory / "JobAnalysis/index.html").read_bytes()


def test_process_job_analysis_deletes_expired_records_and_returns_their_uidls(pop3_home):
    pop3_home.disable_ranking()
    pop3_home.mailbox.add_mails(
        build_alert(build_job(1), date=compute_past_time(13)),
        mails.build_confirmation(build_job(2), date=compute_past_time(27)),
        build_alert(build_job(3), date=compute_past_time(1)),
        mails.build_confirmation(build_job(4), date=compute_past_time(20)),
        mails.build_mail("Review Your Profile", "<p>Hi</p>", date=compute_past_time(99)),
    )
    pop3_home.run_hourly()
    code = "import job_analysis_report; print(job_analysis_report.process_job_analysis())"
    assert pop3_home.run_python(code) == "[]\n"
    assert pop3_home.run_python(code, days_ahead=2) == "['1', '2']\n"
    assert len(pop3_home.read_store(JOBS_STORE)) == 2
    assert len(pop3_home.read_store(APPLICATIONS_STORE)) == 1
    assert len(pop3_home.read_raw_mails()) == 5


def test_report_filter_flags_delete_no_record(home):
    home.import_mails(
        build_alert(build_job(1, model_score=9), date=compute_past_time(5)),
        build_alert(build_job(2, model_score=3)),
        build_alert(build_job(3, model_score=8)),
    )
    assert get_job_titles(home.generate_report("--days", "2", "--min-score", "5")) == ["Python Developer 3"]
    assert len(get_job_rows(home.generate_report())) == 3


def test_reprocess_rebuilds_a_corrupt_jobs_store_equal_to_its_backup(home):
    home.import_mails(build_alert(build_job()))
    shutil.copy(home / JOBS_STORE, home / "backup")
    (home / JOBS_STORE).write_bytes(b"corrupt" * 999)
    home.assert_fails("job_api", expected_message="--reprocess")
    home.run("process_emails", "--reprocess")
    assert home.read_store(JOBS_STORE) == home.read_store("backup")


@pytest.mark.parametrize(
    "overrides",
    [
        {"score": 7.6, "scored_job": {"score": 8}},
        {"score": "8", "date": f"{compute_past_time(1):%a, %d %b %Y %H:%M:%S +0000}"},
        {"parsed_job": MINIMAL_JOB["parsed_job"] | {"ref": 12345, "skills": "Python, AWS", "job_title": "Lone \ud800"}},
    ],
    ids=["float_score_and_object_scored_job", "string_score_and_rfc_2822_date", "mistyped_parsed_job_fields"],
)
def test_minimal_record_with_unexpected_value_types_is_still_listed(minimal_home, overrides):
    with gdata(minimal_home / JOBS_STORE) as jobs:
        jobs.update({"<1@x>": MINIMAL_JOB | overrides, "<no date@x>": MINIMAL_JOB | {"date": None}})
    minimal_home.run("process_emails", "--reprocess")
    assert [job["score"] for job in minimal_home.query_api()["jobs"]] == [8]
    assert len(get_job_rows(minimal_home.generate_report())) == 1
    assert "<no date@x>" in minimal_home.read_store(JOBS_STORE)
