"""Notes, the login dialog, the sync status and key rotation, in Chromium against real WebDAV servers."""

import itertools
import os
import time
from base64 import b64encode
from email.utils import parsedate_to_datetime

import pytest
from playwright.sync_api import expect

from popit.store.schema import MarkEntry, Marks
from tests.output.test_marks import expect_marks_upload, press_button, publish_report
from tests.support import mails, servers
from tests.support.mails import build_alert, build_job
from tests.support.shared_home import copy_home, create_shared_home

SECONDS_PER_DAY = 86400


class PublicReadApache(servers.Apache):
    """Also listens without TLS, where only writes need a login. Chromium caches nothing from an untrusted TLS host."""

    def configure(self, directory):
        command = super().configure(directory)
        self.http_port = next(port for port in iter(servers.find_free_port, None) if port != self.port)
        with (directory / "httpd.conf").open("a") as config_file:
            config_file.write(f"""
Listen 127.0.0.1:{self.http_port}
<VirtualHost 127.0.0.1:{self.http_port}>
  SSLEngine off
  <Location />
    Require method GET
    Require valid-user
  </Location>
</VirtualHost>
""")
        return command

    def get_http_url(self, url):
        return url.replace(f"https://127.0.0.1:{self.port}/", f"http://127.0.0.1:{self.http_port}/")


@pytest.fixture(scope="module")
def apache(certificates):
    with PublicReadApache(certificates) as server:
        yield server


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    alerts = [build_alert(build_job(number)) for number in range(1, 7)]
    with create_shared_home(tmp_path_factory) as home:
        home.import_mails(*alerts, mails.build_confirmation(build_job(9, job_title="Baker")))
        yield home


@pytest.fixture
def populated_home(home, shared_home):
    return copy_home(shared_home, home)


@pytest.fixture
def report_url(populated_home, apache):
    return apache.get_http_url(publish_report(populated_home, apache))


@pytest.fixture
def open_notes(report_url, open_page):
    """A function that opens the report in a new browser context, with the application's details expanded."""

    def open_application():
        page = open_page(report_url, tab="applications", http_credentials=servers.DAV_CREDENTIALS)
        page.click("#applied summary")
        return page

    return open_application


def poll_server(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def get_editor(page, index):
    return page.locator("#applied textarea").nth(index)


def write_note(page, index, text):
    """Replace the text of the note editor at `index`, and wait for the upload."""
    with expect_marks_upload(page):
        get_editor(page, index).fill(text)


def reconnect(page):
    with expect_marks_upload(page):
        page.context.set_offline(False)


def assert_notes(page, *expected_texts):
    expect(page.locator("#applied .note")).to_have_text("\n".join(expected_texts))
    assert page.locator("#applied textarea").evaluate_all("all => all.map(t => t.value)") == [*expected_texts, ""]


def test_focused_note_follows_remote_edit_and_concurrent_edits_keep_every_text(populated_home, open_notes):
    phone, laptop = open_notes(), open_notes()
    write_note(phone, 0, "Ring Jo")
    poll_server(laptop)
    assert_notes(laptop, "Ring Jo")
    write_note(laptop, 0, "Ring Jo on Monday")
    poll_server(phone)
    assert_notes(phone, "Ring Jo on Monday")
    expect(get_editor(phone, 0)).to_be_focused()
    phone.click("h1")
    assert_notes(phone, "Ring Jo on Monday")

    phone.context.set_offline(True)
    get_editor(phone, 0).fill("Ring Jo on Tuesday")
    get_editor(phone, 1).fill("<b>Phone</b>")
    write_note(laptop, 0, "Ring Jo on Friday")
    write_note(laptop, 1, "Laptop")
    reconnect(phone)
    populated_home.generate_report()
    notes = populated_home.query_api("--applications")["applications"][0]["note"].split("\n")
    assert sorted(notes[:2]) == ["Ring Jo on Friday", "Ring Jo on Tuesday"]
    assert notes[2:] == ["<b>Phone</b>", "Laptop"]
    assert_notes(phone, *notes)


def test_note_survives_reload_closed_tab_and_concurrent_delete(report_url, open_notes):
    phone = open_notes()
    get_editor(phone, 0).press_sequentially("six jobs")
    phone.reload()
    phone.click("#applied summary")
    assert_notes(phone, "six jobs")
    get_editor(phone, 0).fill("Closed")
    phone.close()
    phone = phone.context.new_page()
    phone.goto(report_url)
    phone.click("#applications-tab")
    phone.click("#applied summary")
    assert_notes(phone, "Closed")

    write_note(phone, 0, "Synced")
    laptop = open_notes()
    assert_notes(laptop, "Synced")
    phone.context.set_offline(True)
    get_editor(phone, 0).fill("Synced, and more")
    with expect_marks_upload(laptop):
        laptop.click(".note-editor button:visible")
    assert_notes(laptop)
    reconnect(phone)
    assert_notes(phone, "Synced, and more")

    phone.click(".note-editor button:visible")
    assert_notes(phone)
    phone.click("#undo button")
    assert_notes(phone, "Synced, and more")


def test_list_notes_puts_format_2_note_first_and_omits_deleted_notes():
    first_fields = {"note:20-a": MarkEntry(21, "third"), "note:5-b": MarkEntry(5, "deleted")}
    second_fields = {"note:9-c": MarkEntry(30, "second"), "note:5-b": MarkEntry(6, ""), "note": MarkEntry(99, "first")}
    assert Marks({"a": first_fields, "b": second_fields}).list_notes(["a", "b"]) == ["first", "second", "third"]


class LoginDialog:
    """Holds the authentication challenges of `page` open through the DevTools protocol, as the login dialog does."""

    def __init__(self, page):
        self.page, self.session, self.request_ids = page, page.context.new_cdp_session(page), []
        self.session.on("Fetch.requestPaused", self._continue_request)
        self.session.on("Fetch.authRequired", lambda event: self.request_ids.append(event["requestId"]))
        self.session.send("Fetch.enable", {"handleAuthRequests": True})

    def _continue_request(self, event):
        self.session.send("Fetch.continueRequest", {"requestId": event["requestId"]})

    def wait_until_open(self):
        deadline = time.monotonic() + 20
        while not self.request_ids and time.monotonic() < deadline:
            self.page.wait_for_timeout(20)

    def answer(self, **response):
        self.wait_until_open()
        arguments = {"requestId": self.request_ids.pop(), "authChallengeResponse": response}
        self.session.send("Fetch.continueWithAuth", arguments)


def test_login_dialog_stays_open_and_waiting_mark_is_visible(populated_home, report_url, open_page, is_soak):
    page = open_page(report_url, tab="jobs")
    page.clock.install()
    dialog, status_bar = LoginDialog(page), page.locator("#sync-status")
    page.locator("#jobs .star").last.click()
    dialog.answer(response="CancelAuth")
    expect(status_bar).to_contain_text("1 mark waiting in this browser, because the server needs your login")
    expect(status_bar).to_be_in_viewport(ratio=1)
    page.locator("#undo button").click(trial=True)
    with expect_marks_upload(page):
        poll_server(page)
    assert dialog.request_ids == []

    page.get_by_role("button", name="Log in").click()
    dialog.wait_until_open()
    other_page = open_page(report_url, tab="jobs", http_credentials=servers.DAV_CREDENTIALS)
    with expect_marks_upload(other_page):
        other_page.locator("#jobs .star").first.click()
    other_page.close()
    page.clock.fast_forward(120_000)
    expect(page.locator("#jobs .star[aria-pressed=true]")).to_have_count(2)
    page.wait_for_timeout(17_000 if is_soak else 100)
    # The first upload predates the other page's mark, and the second restores it.
    upload_numbers = itertools.count(1)
    with page.expect_response(lambda response: response.request.method == "PUT" and next(upload_numbers) == 2):
        dialog.answer(response="ProvideCredentials", **servers.DAV_CREDENTIALS)
    expect(status_bar).to_be_hidden()
    populated_home.generate_report()
    assert list(populated_home.get_marks().values()) == ["star", "star"]


def test_unanswered_upload_is_shown_clear_of_focused_control_and_can_be_retried(report_url, open_page):
    page = open_page(report_url, tab="jobs", http_credentials=servers.DAV_CREDENTIALS)
    page.route("**/marks.txt", lambda route: None if route.request.method == "PUT" else route.continue_())
    star_button, status_bar = page.locator("#jobs .star").last, page.locator("#sync-status")
    star_button.scroll_into_view_if_needed()
    star_button.evaluate("button => scrollBy(0, button.getBoundingClientRect().bottom - innerHeight)")
    star_button.evaluate("button => { button.focus({preventScroll: true}); button.click() }")
    expect(status_bar).to_contain_text("1 mark waiting in this browser, because the server hasn’t answered")
    page.wait_for_function(
        "() => document.activeElement.getBoundingClientRect().bottom"
        " <= document.querySelector('#sync-status').getBoundingClientRect().top + 1"
    )
    page.route("**/marks.txt", lambda route: route.continue_())
    with expect_marks_upload(page):
        page.get_by_role("button", name="Try again").click()
    expect(status_bar).to_be_hidden()


def test_open_page_reports_replaced_key_and_new_link_sends_waiting_mark(populated_home, apache, report_url, open_page):
    page = open_page(report_url, http_credentials=servers.DAV_CREDENTIALS)
    new_url = apache.get_http_url(populated_home.get_links("--new")["Report"])
    poll_server(page)
    expect(page.locator("#sync-status")).to_contain_text("key has been replaced. Open the new link")
    press_button(page, "Star: Python Developer 1")
    with expect_marks_upload(page):
        page.goto(new_url)
    expect(page.locator("#sync-status")).to_be_hidden()
    expect(page.locator("#starred").get_by_label("Star: Python Developer 1")).to_have_attribute("aria-pressed", "true")


@pytest.mark.sampled(3)
@pytest.mark.parametrize("scenario", ["no stored key", "old key stored", "link pasted"])
def test_new_link_opens_despite_cached_page(populated_home, apache, report_url, open_page, scenario):
    # Without Cache-Control, a browser reuses a page for a tenth of its age.
    modified_time = time.time() - SECONDS_PER_DAY
    os.utime(populated_home.upload_directory / "JobAnalysis/index.html", (modified_time, modified_time))
    # Playwright's `http_credentials` disables the HTTP cache.
    login = b64encode(f"{servers.DAV_USER}:{servers.DAV_PASSWORD}".encode()).decode()
    page = open_page(report_url, extra_http_headers={"Authorization": f"Basic {login}"})
    page.context.set_offline(True)
    press_button(page, "Star: Python Developer 1")
    if scenario != "old key stored":
        page.evaluate("Object.keys(localStorage).forEach(name => name.includes(' key ') && delete localStorage[name])")
    page.goto("about:blank")
    page.context.set_offline(False)
    new_url = apache.get_http_url(populated_home.get_links("--new")["Report"])
    with expect_marks_upload(page):
        if scenario == "link pasted":
            page.goto(new_url.partition("#")[0])
            page.fill("input", new_url)
            page.click("button")
        else:
            cached_response = page.goto(new_url, wait_until="commit")
            assert parsedate_to_datetime(cached_response.headers["last-modified"]).timestamp() <= modified_time
    populated_home.generate_report()
    assert populated_home.get_marks() == {"Python Developer 1": "star"}
