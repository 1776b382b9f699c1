"""Synchronization of marks between browsers, the hourly run and the command line."""

import json
from contextlib import contextmanager
from datetime import timedelta

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from popit.store.schema import MarkEntry, Marks
from tests.support import mails, servers
from tests.support.home import JOBS_STORE, STATE_STORE, get_job_rows, get_text
from tests.support.mails import NOW, build_alert, build_job, compute_past_time
from tests.support.shared_home import copy_home, create_shared_home, get_report_url

SCORES_BY_TITLE = {"Alpha": 9, "Bravo": 8, "Charlie": 7, "Delta": 6, "Echo": 5}


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    jobs = [build_job(score, model_score=score, job_title=title) for title, score in SCORES_BY_TITLE.items()]
    with create_shared_home(tmp_path_factory) as home:
        home.import_mails(*map(build_alert, jobs))
        yield home


@pytest.fixture(scope="module")
def jobs_by_title(shared_home):
    return {job["job_title"]: job for job in shared_home.query_api()["jobs"]}


@pytest.fixture
def populated_home(home, shared_home):
    return copy_home(shared_home, home)


def publish_report(home, server):
    """Upload the report to the WebDAV `server`, and return its URL with the key."""
    home.use_webdav(server)
    home.generate_report()
    return home.get_links()["Report"]


def press_button(page, label):
    page.locator("#jobs-tab").press("Enter")
    page.locator("#jobs").get_by_label(label, exact=True).press("Enter")


@contextmanager
def expect_marks_upload(page):
    """On exit, wait for the response to a PUT of marks.txt from `page`."""
    with page.expect_response(lambda response: response.request.method == "PUT" and "marks.txt" in response.url):
        yield


def assert_page_marks(page, expected_marks):
    """Check that the starred and dismissed filters list the titles in `expected_marks`, a dict of title to mark."""
    page.locator("#jobs-tab").press("Enter")
    for filter_value, mark in (("starred", "star"), ("dismissed", "dismiss")):
        page.check(f"[name=show][value={filter_value}]")
        expected_titles = sorted(title for title in expected_marks if expected_marks[title] == mark)
        expect(page.locator("#jobs .job a")).to_have_text(expected_titles)


@pytest.mark.sampled(2)
def test_marks_from_two_browsers_and_cli_converge(populated_home, jobs_by_title, webdav_server, open_page):
    report_url = publish_report(populated_home, webdav_server)
    offline_page = open_page(report_url, http_credentials=servers.DAV_CREDENTIALS)
    online_page = open_page(report_url, http_credentials=servers.DAV_CREDENTIALS)
    offline_page.context.set_offline(True)
    for label in ("Star: Alpha", "Dismiss: Bravo", "Star: Charlie"):
        press_button(offline_page, label)
    expect(offline_page.locator("#sync-status")).to_contain_text("3 marks waiting in this browser")
    for label in ("Star: Delta", "Dismiss: Charlie"):
        with expect_marks_upload(online_page):
            press_button(online_page, label)
    populated_home.run("popit3", "mark", "dismiss", jobs_by_title["Echo"]["message_id"])
    populated_home.generate_report()
    with expect_marks_upload(offline_page):
        offline_page.context.set_offline(False)
    expect(offline_page.locator("#sync-status")).to_be_hidden()

    populated_home.generate_report()
    expected_marks = {"Alpha": "star", "Bravo": "dismiss", "Charlie": "dismiss", "Delta": "star", "Echo": "dismiss"}
    assert populated_home.get_marks() == expected_marks
    online_page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    for page in (offline_page, online_page, open_page(get_report_url(populated_home))):
        assert_page_marks(page, expected_marks)


def test_client_with_slow_clock_replaces_and_clears_marks(populated_home, jobs_by_title, apache, open_page):
    alpha_id, bravo_id = jobs_by_title["Alpha"]["group"], jobs_by_title["Bravo"]["group"]
    populated_home.run("popit3", "mark", "star", alpha_id, bravo_id)
    page = open_page(publish_report(populated_home, apache), http_credentials=servers.DAV_CREDENTIALS)
    page.clock.set_fixed_time(NOW - timedelta(days=400))
    for label in ("Star: Alpha", "Dismiss: Bravo"):
        with expect_marks_upload(page):
            press_button(page, label)
    populated_home.generate_report()
    assert populated_home.get_marks() == {"Bravo": "dismiss"}

    populated_home.run("popit3", "mark", "clear", bravo_id, days_ahead=-0.02)
    assert populated_home.get_marks() == {}


def test_mark_command_rejects_unknown_id(populated_home):
    populated_home.assert_fails("popit3", "mark", "star", "nothing", expected_message="No job has that id")


@pytest.mark.sampled(2)
def test_marks_made_at_read_only_url_can_be_saved_at_upload_url(populated_home, webdav_server, open_page):
    populated_home.use_webdav(webdav_server)
    upload_url = populated_home.settings["publish"]["url"]
    populated_home.set_settings(
        "publish", public_url=webdav_server.get_public_url(upload_url).replace("127.0.0.1", "localhost")
    )
    populated_home.generate_report()
    credentials = servers.DAV_CREDENTIALS | {"origin": upload_url.split("/user")[0]}
    page = open_page(populated_home.get_links()["Report"], http_credentials=credentials)
    press_button(page, "Star: Alpha")
    expect(page.locator("#sync-status")).to_contain_text("1 mark waiting in this browser")

    page.reload()
    with page.context.expect_event("response", lambda response: response.request.method == "PUT" and response.ok):
        page.click("text=Save them at the upload address")
    page.reload()
    assert_page_marks(page, {"Alpha": "star"})
    expect(page.locator("#sync-status")).to_be_hidden()
    populated_home.generate_report()
    assert populated_home.get_marks() == {"Alpha": "star"}


@pytest.mark.parametrize("first_reader", ["command", "browser"])
@pytest.mark.sampled(2)
def test_corrupt_marks_file_is_quarantined_and_rewritten(populated_home, apache, open_page, first_reader):
    page = open_page(publish_report(populated_home, apache), http_credentials=servers.DAV_CREDENTIALS)
    with expect_marks_upload(page):
        press_button(page, "Star: Alpha")
    populated_home.generate_report()
    marks_path = populated_home.upload_directory / "JobAnalysis/marks.txt"
    corrupt_content = marks_path.read_text()[:40] + "AAAA" + marks_path.read_text()[44:]
    if first_reader == "command":
        page.close()
        marks_path.write_text(corrupt_content)
        populated_home.assert_fails("job_analysis_report", expected_message="marks file on the server couldn't be read")
    else:
        marks_path.write_text(corrupt_content)
        with expect_marks_upload(page):
            page.reload()
        expect(page.locator("#sync-status")).to_contain_text("damaged or forged")
    assert [path.read_text() for path in marks_path.parent.glob("marks-unreadable-*")] == [corrupt_content]

    (populated_home / STATE_STORE).unlink()  # Leaves marks.txt as the only source of the mark.
    populated_home.generate_report(status=1)
    assert populated_home.get_marks() == {"Alpha": "star"}


def test_full_local_storage_shows_warning_and_keeps_mark(populated_home, open_page):
    populated_home.generate_report()
    page = open_page(get_report_url(populated_home))
    page.evaluate(
        """() => { for (let size = 1 << 22, index = 0; size; ) {
            try { localStorage.setItem(index++, "x".repeat(size)) } catch { size >>= 1 } } }"""
    )
    press_button(page, "Star: Alpha")
    expect(page.locator("#sync-status")).to_contain_text("storage is full")
    page.reload()
    assert_page_marks(page, {"Alpha": "star"})


def test_mark_in_older_tab_keeps_mark_from_newer_tab(populated_home, open_page):
    populated_home.set_settings("publish", seal=False)
    populated_home.generate_report()
    older_tab = open_page(get_report_url(populated_home))
    newer_tab = older_tab.context.new_page()
    newer_tab.goto(older_tab.url)
    press_button(newer_tab, "Star: Alpha")
    press_button(older_tab, "Dismiss: Bravo")
    older_tab.reload()
    for page in (older_tab, newer_tab):
        assert_page_marks(page, {"Alpha": "star", "Bravo": "dismiss"})


def test_serve_accepts_marks_only_from_own_origin(populated_home, open_page):
    populated_home.generate_report()
    with populated_home.start("popit3", "serve", "--port", "0") as process:
        try:
            report_url = process.stdout.readline().split()[-1]
            server_origin = report_url.split("/Job")[0]
            marks_url = report_url.replace("index.html", "marks.txt")
            page = open_page(server_origin)
            with expect_marks_upload(page):
                press_button(page, "Star: Alpha")
            session = requests.Session()
            session.trust_env = False
            assert [job["mark"] for job in session.get(f"{server_origin}/jobs?q=Alpha").json()["jobs"]] == ["star"]

            valid_body = session.get(marks_url).content
            assert session.put(marks_url, valid_body).status_code == 403
            assert session.put(marks_url, valid_body, headers={"Origin": "http://localhost:1"}).status_code == 403
            assert session.put(marks_url, "{}", headers={"Origin": server_origin}).status_code == 400
            assert session.get(report_url, headers={"Host": "other.example"}).status_code == 400
            assert session.get(f"{server_origin}/..%2f.netrc").status_code == 404
        finally:
            process.terminate()
    assert populated_home.get_marks() == {"Alpha": "star"}


@pytest.mark.parametrize("is_expired", [False, True], ids=["starred before expiry", "starred after expiry"])
@pytest.mark.sampled(2)
def test_starred_job_keeps_advert_after_expiry_until_cleared(home, apache, open_page, model_server, is_expired):
    home.import_mails(*(build_alert(build_job(number), date=compute_past_time(13)) for number in (1, 2)))
    page = open_page(publish_report(home, apache), http_credentials=servers.DAV_CREDENTIALS)
    if is_expired:
        assert get_job_rows(home.generate_report(days_ahead=2)) == []
    with expect_marks_upload(page):
        press_button(page, "Star: Python Developer 1")
    home.generate_report(days_ahead=3)
    (row,) = get_job_rows(home.generate_report(days_ahead=100))
    assert "Old" in get_text(row.select_one(".job"))
    assert get_text(row.select_one(".advert")) == " ".join(mails.generate_description(1).split())
    assert home.read_store(JOBS_STORE) == {}
    assert len(model_server.requests) == 2

    home.run("popit3", "mark", "clear", row["id"].removeprefix("job-"), days_ahead=100)
    assert get_job_rows(home.generate_report(days_ahead=100)) == []


def test_dismissal_suppresses_push_and_is_omitted_from_unencrypted_page(pop3_home, ntfy_server):
    pop3_home.import_mails(build_alert(build_job(1, model_score=9)))
    pop3_home.run("popit3", "mark", "dismiss", pop3_home.query_api()["jobs"][0]["group"])
    pop3_home.set_settings("publish", seal=False)
    pop3_home.run_hourly()
    assert not ntfy_server.requests
    assert not json.loads(pop3_home.read_page().select_one("#job-table-container")["data-page"])["marks"]


ENTRY_STRATEGY = st.builds(MarkEntry, st.integers(0, 3), st.sampled_from(["", "star", "dismiss"]))
FIELDS_STRATEGY = st.dictionaries(st.sampled_from(["mark", "note"]), ENTRY_STRATEGY, min_size=1)


@given(st.lists(st.dictionaries(st.sampled_from("abc"), FIELDS_STRATEGY), max_size=4), st.randoms())
def test_merging_marks_is_order_independent(updates, random_generator):
    replicas = [Marks(), Marks()]
    for replica in replicas:
        for update in random_generator.sample(updates * 2, len(updates) * 2):
            replica.merge(Marks(update))
    assert replicas[0] == replicas[1]
