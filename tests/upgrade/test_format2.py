"""Upgrading from storage format 2, as release 4844609 wrote it. make_format2.py describes the sample.

The tests use only the commands, the API and a browser, so they hold for any later layout of the stores.
"""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gdata import gdata_raw
from tests.support import servers
from tests.support.home import (
    APPLICATIONS_STORE,
    BOOKINGS_STORE,
    EVENTS_STORE,
    JOBS_STORE,
    MAIL_INDEX_STORE,
    STATE_STORE,
    get_text,
)
from tests.upgrade import make_format2, samples
from tests.upgrade.make_format2 import EXPIRED_JOBS, KEY_FILE_NAME, LIVE_JOBS, UNSEEN_JOB, build_trade_job

SAMPLE_DIRECTORY = Path(__file__).with_name("format2")
EXPECTED_RESPONSES = samples.read_json(SAMPLE_DIRECTORY, "api")
INSTALLATION = samples.read_json(SAMPLE_DIRECTORY, "installation")
UNSTABLE_FIELDS = {"fit", "rank_score", "requirements", "dismissal_reason"}
NEWER_APPLICATION_FIELDS = {"updated", "open_items", "interviews"}
VECTORS = ".popit3_vectors.gdbm"


def relocate(text, home):
    """Replace the sample's home directory and WebDAV URL in `text` with those of `home`."""
    text = text.replace(INSTALLATION["home"], str(home.directory))
    return text.replace(INSTALLATION["publish_url"], home.settings["publish"]["url"])


def relocate_state_store(home):
    with gdata_raw(home / STATE_STORE, "w") as store:
        for key, value in list(store.items()):
            store[key] = relocate(value.decode(), home).encode()


def restore_webdav_files(home):
    shutil.copytree(SAMPLE_DIRECTORY / "webdav", home.upload_directory)
    site_root = home.upload_directory.parent
    servers.chown_to_server_user(site_root, *site_root.rglob("*"))


@pytest.fixture
def upgraded_home(embedding_home, dovecot, sign_in_server, pop3_proxy, nginx, ntfy_server):
    """A home, mailbox and WebDAV site as the release left them, with the clock at UPGRADE_TIME."""
    home = embedding_home
    make_format2.configure_home(home, dovecot, sign_in_server, nginx)
    home.set_settings("mailbox", port=pop3_proxy.port)
    samples.restore_sample(home, SAMPLE_DIRECTORY)
    relocate_state_store(home)
    restore_webdav_files(home)
    key_path = home.config.with_name(KEY_FILE_NAME)
    shutil.copy(SAMPLE_DIRECTORY / KEY_FILE_NAME, key_path)
    key_path.chmod(0o600)
    make_format2.set_clock(home)
    return home


def get_old_link(home, label):
    """Return the address that the release's `popit3 link` printed under `label`."""
    return relocate(INSTALLATION["links"][label], home)


def get_old_feed_path(home):
    return home.upload_directory / INSTALLATION["links"]["Calendar"].removeprefix(INSTALLATION["publish_url"])


def select_stable_fields(response):
    """Return `response` with its jobs by key, and without the fields that are newer or come from the local ranker."""
    jobs_by_key = {}
    for job in response.get("jobs", []):
        estimated_fields = {"score", "score_reason"} if job["scored_by"] == "estimate" else set()
        if job["job_title"] == "Tree Surgeon":  # The release's wider kernel moved it for resembling "Marine Biologist".
            estimated_fields.add("moved")
        jobs_by_key[job["message_id"]] = {name: job[name] for name in job.keys() - UNSTABLE_FIELDS - estimated_fields}
    applications = [
        {name: item[name] for name in item.keys() - NEWER_APPLICATION_FIELDS} for item in response["applications"]
    ]
    # The sample's "Lunch on Friday?" is from example.net, which resembles its agency's name, so it is now a question.
    unplaced = [event | {"id": None} for event in response.get("unplaced", []) if event["company"] != "Example"]
    return response | {
        "jobs": jobs_by_key,
        "applications": applications,
        "unplaced": unplaced,
        "incomplete_alerts": None,
    }


def remove_external_job(response):
    jobs = [job for job in response["jobs"] if job["message_id"] != make_format2.EXTERNAL_RECORD_KEY]
    return response | {"jobs": jobs, "count": len(jobs)}


def assert_responses_match(home, expected_responses=EXPECTED_RESPONSES):
    for name, response in make_format2.query_all(home).items():
        assert select_stable_fields(response) == select_stable_fields(expected_responses[name]), name


def assert_calendar_unchanged(home):
    expected_events = samples.read_calendar_events(SAMPLE_DIRECTORY / "timetable.ics")
    assert samples.read_calendar_events(home.site_directory / samples.FEED_PATH) == expected_events
    assert samples.read_calendar_events(get_old_feed_path(home)) == expected_events


def query_jobs_by_title(home):
    return {job["job_title"]: job for job in home.query_api("--min-score", "0", "--days", "30")["jobs"]}


def deliver_alerts(home, *jobs):
    home.mailbox.add_mails(*make_format2.build_alerts(jobs, days_before=0.01))


def test_api_before_first_run_matches_release_and_writes_nothing(upgraded_home):
    store_files = samples.read_store_files(upgraded_home)
    assert_responses_match(upgraded_home)
    assert samples.read_store_files(upgraded_home) == store_files


def test_status_before_first_run_reports_recorded_failure_and_spend(upgraded_home):
    stdout = upgraded_home.run("popit3", "status", status=1).stdout
    release_stdout = "\n".join(INSTALLATION["status"])
    for pattern in (r"since .*?\d\d:\d\d", r"localhost:1\b", r"\d+ requests, [\d,]+ tokens", r"\d+% of \d+ pairs"):
        expected_values = re.findall(pattern, release_stdout)
        assert expected_values != []
        assert re.findall(pattern, stdout) == expected_values


def test_runs_and_reprocess_preserve_data_and_repeat_no_request(upgraded_home, pop3_proxy, model_server, ntfy_server):
    raw_mails = upgraded_home.read_raw_mails()
    for arguments in ((), ("--reprocess",), ()):
        get_old_feed_path(upgraded_home).unlink()  # Each run must upload the feed to the same address.
        upgraded_home.run_hourly(*arguments)
        assert_responses_match(upgraded_home)
        assert_calendar_unchanged(upgraded_home)
        timetable_header = upgraded_home.read_page("DavidLloyd/timetable.html").header
        assert "cancellation couldn’t be placed" in get_text(timetable_header)
    samples.assert_no_repeated_requests(pop3_proxy, model_server, ntfy_server)
    assert upgraded_home.read_raw_mails() == raw_mails
    assert "Review Your Profile" in get_text(upgraded_home.read_page())
    assert upgraded_home.get_links() == {label: get_old_link(upgraded_home, label) for label in INSTALLATION["links"]}
    upgraded_home.run("popit3", "status", status=0)


@pytest.mark.parametrize(
    "lost_store", [JOBS_STORE, APPLICATIONS_STORE, EVENTS_STORE, BOOKINGS_STORE, VECTORS, MAIL_INDEX_STORE]
)
@pytest.mark.sampled(3)
def test_lost_store_is_rebuilt_and_no_request_is_repeated(
    upgraded_home, pop3_proxy, model_server, ntfy_server, lost_store
):
    expected_responses = dict(EXPECTED_RESPONSES)
    if lost_store == JOBS_STORE:  # No mail holds the record that another program wrote.
        expected_responses["jobs"] = remove_external_job(expected_responses["jobs"])
    (upgraded_home / lost_store).unlink()
    upgraded_home.run_hourly()
    assert_responses_match(upgraded_home, expected_responses)
    assert_calendar_unchanged(upgraded_home)
    samples.assert_no_repeated_requests(pop3_proxy, model_server, ntfy_server)


def test_reposts_of_expired_jobs_keep_ids_marks_and_scores(upgraded_home, model_server, ntfy_server):
    reposts = [job | {"jid": f"C{index:017}"} for index, job in enumerate(EXPIRED_JOBS.values())]
    deliver_alerts(upgraded_home, *reposts)
    upgraded_home.run_hourly()
    jobs = query_jobs_by_title(upgraded_home)
    for expired_job in samples.read_json(SAMPLE_DIRECTORY, "expired_jobs"):
        repost = jobs[expired_job["job_title"]]
        assert repost["message_id"] != expired_job["message_id"]
        for field in ("group", "mark", "applied", "score", "scored_by"):
            assert repost[field] == expired_job[field], (expired_job["job_title"], field)
    assert model_server.requests == []
    assert ntfy_server.requests == []


def test_new_jobs_are_ranked_by_feedback_on_expired_jobs(upgraded_home, model_server, ntfy_server):
    deliver_alerts(
        upgraded_home,
        build_trade_job(21, "Pastry Sous Chef", "Make desserts, tarts and bread for a restaurant.", score=9),
        build_trade_job(22, "Assistant Tax Accountant", "File personal tax returns for clients.", score=5),
        build_trade_job(23, "Senior Marine Biologist", "Lead research into coastal habitats.", score=5),
    )
    upgraded_home.run_hourly()
    jobs = query_jobs_by_title(upgraded_home)
    expected_explanations = {
        "Pastry Sous Chef": "Moved up for being like “Pastry Chef”, which you starred.",
        "Assistant Tax Accountant": "Moved down for being like “Tax Accountant”, which you dismissed.",
        "Senior Marine Biologist": "Moved up for being like “Marine Biologist”, which you applied for.",
    }
    assert {title: jobs[title]["moved"] for title in expected_explanations} == expected_explanations
    assert [request.headers["title"] for request in ntfy_server.requests] == ["9/10 Pastry Sous Chef"]
    # The release learnt that this model needs a high token limit, so no request is wasted on a low one.
    assert [make_format2.reject_low_token_limit(request) for request in model_server.requests] == [None] * 3


def test_old_link_opens_page_before_and_after_first_run(upgraded_home, open_page):
    page = open_page(get_old_link(upgraded_home, "Report"), http_credentials=servers.DAV_CREDENTIALS)
    expect(page.locator("#jobs")).to_contain_text(UNSEEN_JOB["job_title"])
    expect(page.locator("header")).not_to_contain_text("All is well")
    upgraded_home.run_hourly()
    page.evaluate("localStorage.clear()")  # Only the key in the link may decrypt the new page.
    page.goto("about:blank")
    page.goto(get_old_link(upgraded_home, "Report"))
    page.click("#jobs-tab")
    expect(page.locator("#jobs")).to_contain_text(UNSEEN_JOB["job_title"])
    expect(page.locator("header")).to_contain_text("All is well")


def test_browser_keeps_key_marks_notes_and_seen_jobs_and_syncs_them(upgraded_home, open_page):
    upgraded_home.run_hourly()
    report_url = get_old_link(upgraded_home, "Report").partition("#")[0]  # The browser has stored the key.
    page = open_page(report_url, http_credentials=servers.DAV_CREDENTIALS)
    expect(page.locator("#locked")).to_be_visible()
    page.evaluate("items => { Object.assign(localStorage, items) }", samples.read_json(SAMPLE_DIRECTORY, "browser"))
    with page.expect_response(lambda response: response.request.method == "PUT"):
        page.reload()

    page.click("#jobs-tab")
    new_rows = page.locator("#jobs tbody tr", has=page.locator(".tag.new"))
    expect(new_rows.locator(".job a")).to_have_text([UNSEEN_JOB["job_title"]])
    notes = {"Data Engineer": make_format2.SYNCED_NOTE, "Marine Biologist": make_format2.UNSYNCED_NOTE}
    for title, note in notes.items():
        expect(make_format2.find_application_row(page, title).locator(".note")).to_have_text(note)
    for view, titles in (
        ("starred", {"Starred Developer", "Pastry Chef"}),
        ("dismissed", {"Forklift Driver", "Dental Nurse"}),
    ):
        page.goto(f"{report_url}?show={view}")
        page.wait_for_selector("body.ready")
        assert set(page.locator("#jobs .job a").all_text_contents()) == titles

    upgraded_home.run_hourly()
    jobs = query_jobs_by_title(upgraded_home)
    assert jobs[LIVE_JOBS["dismissed offline"]["job_title"]]["mark"] == "dismiss"
    applications = upgraded_home.query_api("--applications")["applications"]
    assert {entry["job_title"]: entry["note"] for entry in applications if entry["note"]} == notes
    # This job had expired before its star was uploaded.
    (late_starred_job,) = upgraded_home.query_api("--show", EXPIRED_JOBS["starred offline"]["ref"])["jobs"]
    assert late_starred_job["mark"] == "star"
    assert late_starred_job["description"] == EXPIRED_JOBS["starred offline"]["description"]


def test_missing_key_file_is_reported_and_not_replaced(upgraded_home):
    key_path = upgraded_home.config.with_name(KEY_FILE_NAME)
    key_path.unlink()
    upgraded_home.assert_fails("popit3", "link", expected_message="key is missing")
    assert not key_path.exists()


def test_new_key_deletes_feed_at_old_address(upgraded_home):
    upgraded_home.run("popit3", "link", "--new")
    assert not get_old_feed_path(upgraded_home).exists()


def test_settings_for_another_mailbox_are_rejected(upgraded_home):
    upgraded_home.set_settings("mailbox", user="other@example.org")
    upgraded_home.assert_fails("popit3", "status", expected_message="another mailbox", status=2)
