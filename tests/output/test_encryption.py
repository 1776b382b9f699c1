"""Encrypted pages, the encryption key and the calendar feed's secret URL, on real WebDAV servers."""

import json
import re
import stat
import subprocess
from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import expect

from tests.support import mails, servers
from tests.support.home import STATE_STORE
from tests.support.mails import build_alert, build_job
from tests.support.shared_home import copy_home, create_shared_home

PRIVATE_TEXTS = ("Python Developer", "Example Talent", "Exampleton", "Padel", "Review Your Profile", "stand-in")
# A SOCKS proxy on a closed loopback port blocks all of Firefox's external traffic.
FIREFOX_OFFLINE_PREFERENCES = {
    "network.proxy.type": 1,
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks_port": 1,
    "network.proxy.socks_remote_dns": True,
    "network.proxy.failover_direct": False,
}


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    with create_shared_home(tmp_path_factory) as home:
        home.import_mails(
            build_alert(build_job(1)),
            mails.build_confirmation(build_job(2)),
            mails.build_court_booking(),
            mails.build_mail("Review Your Profile", "<p>Hi</p>"),
        )
        yield home


@pytest.fixture
def populated_home(home, shared_home):
    return copy_home(shared_home, home)


def publish_report(home, server):
    """Set the upload URL and the public URL to those of the WebDAV `server`, and upload the report."""
    home.use_webdav(server)
    home.set_settings("publish", public_url=server.get_public_url(home.settings["publish"]["url"]))
    home.generate_report()


def publish_site(home, server):
    """Upload the report, the timetable and the feed to the WebDAV `server`."""
    publish_report(home, server)
    home.run("MyDavidLloydSchedule")


def send_anonymous_request(server, url, method="GET"):
    session = requests.Session()
    session.trust_env = False
    return session.request(method, url, verify=server.certificates.ca)


def list_uploaded_feeds(home):
    return [path.name for path in home.upload_directory.glob("DavidLloyd/*.ics")]


def get_feed_name(links):
    return links["Calendar"].rsplit("/", 1)[1]


def get_file_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def call_bidi_method(socket, method, **params):
    """Send a WebDriver BiDi command over `socket`, and return its result."""
    socket.send(json.dumps({"id": 1, "method": method, "params": params}))
    return json.loads(socket.recv(60))["result"]


@pytest.fixture(scope="module", params=["apache", "nginx"])
def shared_server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def published_home(tmp_path_factory, shared_home, shared_server):
    with create_shared_home(tmp_path_factory) as home:
        publish_site(copy_home(shared_home, home), shared_server)
        yield home


@pytest.fixture(scope="module")
def links(published_home):
    return published_home.get_links()


def test_uploaded_pages_contain_no_plaintext_or_key(published_home, links):
    key = links["Report"].split("#")[1]
    for path in published_home.upload_directory.rglob("*.*"):
        if path.suffix != ".ics":
            assert [text for text in (*PRIVATE_TEXTS, key) if text in path.read_text()] == [], path


def test_feed_is_readable_only_at_unlisted_random_url(published_home, shared_server, links):
    directory_url, feed_name = links["Calendar"].rsplit("/", 1)
    assert list_uploaded_feeds(published_home) == [feed_name]
    assert re.fullmatch(r"[0-9a-f]{32}\.ics", feed_name)
    assert b"Padel" in send_anonymous_request(shared_server, links["Calendar"]).content
    for method in ("GET", "PROPFIND"):
        assert feed_name not in send_anonymous_request(shared_server, f"{directory_url}/", method).text


def test_only_correct_key_decrypts_report_and_is_remembered_for_both_pages(links, open_page):
    url_without_key = links["Report"].split("#")[0]
    page = open_page(url_without_key)
    assert "doesn’t have its key" in page.inner_text("body")
    assert [text for text in PRIVATE_TEXTS if text in page.content()] == []

    page.fill("input", f"{url_without_key}#{'A' * 43}")
    page.click("button")
    expect(page.locator("#error-message")).to_contain_text("key is wrong")
    page.fill("input", f" {links['Report']}\n")
    page.click("button")
    expect(page.locator("#picks")).to_contain_text("Python Developer 1")

    page.goto(url_without_key)
    expect(page.locator("main")).to_contain_text("Review Your Profile")
    page.goto(links["Timetable"].split("#")[0])
    expect(page.locator("main")).to_contain_text("Padel")
    assert page.get_attribute("#subscribe", "href") == links["Calendar"].replace("https:", "webcal:")


def test_tab_links_keep_key_in_url(links, open_page):
    page = open_page(links["Report"])
    page.click("#applications-tab")
    assert page.url == links["Report"].replace("#", "?tab=applications#")
    page.click("#timetable-tab")
    assert page.url == links["Timetable"]


def test_corrupt_ciphertext_shows_error(populated_home, apache, open_page):
    publish_report(populated_home, apache)
    report_url = populated_home.get_links()["Report"]
    report_path = populated_home.upload_directory / "JobAnalysis/index.html"
    report_path.write_text(re.sub(r'(id="encrypted-page">.{100}).{4}', r"\1AAAA", report_path.read_text()))
    assert "damaged" in open_page(report_url).inner_text("#error-message")


def test_firefox_decrypts_report(populated_home, apache, tmp_path):
    """Uses WebDriver BiDi directly, because Playwright supports only its own Firefox build."""
    from websockets.sync.client import connect

    publish_report(populated_home, apache)
    report_url = populated_home.get_links()["Report"]
    (tmp_path / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(value)});\n' for name, value in FIREFOX_OFFLINE_PREFERENCES.items())
    )
    command = [servers.require_program("firefox-esr", "firefox-esr"), "--headless", "--profile", tmp_path]
    options = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True, "env": {"HOME": str(tmp_path)}}
    read_picks_script = """new Promise(resolve => setInterval(() => document.querySelector("body.ready") &&
        resolve(document.querySelector("#picks").innerText), 50))"""
    with subprocess.Popen([*command, "--remote-debugging-port", "0"], **options) as firefox:
        try:
            websocket_url = next(line.split()[-1] for line in firefox.stderr if "listening on ws://" in line)
            with connect(f"{websocket_url}/session", proxy=None) as socket:
                call_bidi_method(socket, "session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
                tab = call_bidi_method(socket, "browsingContext.create", type="tab")["context"]
                call_bidi_method(socket, "browsingContext.navigate", context=tab, url=report_url, wait="interactive")
                evaluation = call_bidi_method(
                    socket, "script.evaluate", expression=read_picks_script, target={"context": tab}, awaitPromise=True
                )
        finally:
            firefox.terminate()
    assert "Python Developer 1" in evaluation["result"]["value"]


def test_encryption_makes_local_files_private_and_stores_key_only_in_key_file(populated_home, apache):
    report_path = populated_home.site_directory / "JobAnalysis/index.html"
    populated_home.set_settings("publish", seal=False)
    populated_home.generate_report()
    assert get_file_mode(report_path) == 0o644

    populated_home.set_settings("publish", seal=True)
    publish_site(populated_home, apache)
    key = populated_home.get_links()["Report"].split("#")[1]
    key_path = populated_home.config.with_name("config.toml.key")
    assert get_file_mode(key_path) == 0o600
    assert key in key_path.read_text()
    for path in populated_home.site_directory.rglob("*.*"):
        assert get_file_mode(path) == 0o600, path
        assert key not in path.read_text(), path
    assert key not in str(populated_home.read_store(STATE_STORE))
    assert key not in populated_home.run("popit3", "--show").stdout

    populated_home.set_settings("publish", seal=False)
    populated_home.generate_report()
    assert get_file_mode(report_path) == 0o644


@pytest.mark.parametrize("key_content", [None, "", "B" * 43], ids=["missing", "empty", "different key"])
@pytest.mark.sampled(3)
def test_invalid_key_file_blocks_upload_until_link_new(populated_home, apache, open_page, key_content):
    publish_site(populated_home, apache)
    old_links = populated_home.get_links()
    key_path = populated_home.config.with_name("config.toml.key")
    report_path = populated_home.upload_directory / "JobAnalysis/index.html"
    original_report = report_path.read_bytes()
    if key_content is None:
        key_path.unlink()
    else:
        key_path.write_text(key_content)
    populated_home.assert_fails("job_analysis_report", expected_message="popit3 link --new")
    populated_home.assert_fails("popit3", "link", expected_message="popit3 link --new")
    assert report_path.read_bytes() == original_report
    assert key_path.exists() == (key_content is not None)

    new_links = populated_home.get_links("--new")
    assert new_links["Report"] != old_links["Report"]
    assert "Python Developer 1" in open_page(new_links["Report"]).inner_text("#picks")
    populated_home.generate_report()


@pytest.mark.sampled(2)
def test_key_rotation_invalidates_old_links_and_keeps_marks(populated_home, webdav_server, open_page):
    publish_site(populated_home, webdav_server)
    old_links = populated_home.get_links()
    old_page = open_page(old_links["Save marks"], http_credentials=servers.DAV_CREDENTIALS)
    with old_page.expect_response(lambda response: response.request.method == "PUT"):
        old_page.click("#picks .star")
    new_links = populated_home.get_links("--new")
    assert populated_home.get_marks() == {"Python Developer 1": "star"}
    assert list_uploaded_feeds(populated_home) == [get_feed_name(new_links)]
    assert "key is wrong" in open_page(old_links["Report"]).inner_text("#error-message")
    assert open_page(new_links["Report"]).get_attribute("#starred .star", "aria-pressed") == "true"

    marks_path = populated_home.upload_directory / "JobAnalysis/marks.txt"
    reencrypted_marks = marks_path.read_bytes()
    old_page.click("#starred .dismiss")
    expect(old_page.locator("#sync-status")).to_contain_text("key has been replaced")
    assert marks_path.read_bytes() == reencrypted_marks


def test_plaintext_is_uploaded_only_while_seal_is_false(populated_home, webdav_server):
    populated_home.set_settings("publish", seal=False)
    publish_site(populated_home, webdav_server)
    report_url = populated_home.get_links()["Report"]
    upload_directory = populated_home.upload_directory
    for name in ("JobAnalysis/index.html", "DavidLloyd/timetable.html", "DavidLloyd/timetable.ics"):
        assert (upload_directory / name).read_bytes() == (populated_home.site_directory / name).read_bytes()
    public_html = send_anonymous_request(webdav_server, report_url).text
    assert "#" not in report_url
    assert "Python Developer 1" in public_html
    assert "Review Your Profile" not in public_html
    assert not (upload_directory / "JobAnalysis/marks.txt").exists()

    populated_home.set_settings("publish", seal=True)
    populated_home.run("MyDavidLloydSchedule")
    assert list_uploaded_feeds(populated_home) == [get_feed_name(populated_home.get_links())]


def test_upload_deletes_legacy_feed(home, webdav_server):
    home.use_webdav(webdav_server)
    home.generate_report()
    (home.upload_directory / "DavidLloyd").mkdir()
    (home.upload_directory / "DavidLloyd/timetable.ics").write_text("Padel")
    servers.chown_to_server_user(home.upload_directory / "DavidLloyd")
    home.run("MyDavidLloydSchedule")
    (feed_name,) = list_uploaded_feeds(home)
    assert feed_name != "timetable.ics"


def test_feed_is_deleted_when_its_directory_is_publicly_listable(populated_home, webdav_server):
    publish_site(populated_home, webdav_server)
    listable_url = populated_home.settings["publish"]["public_url"].replace("/public/", "/listed/")
    populated_home.set_settings("publish", public_url=listable_url)
    populated_home.assert_fails("MyDavidLloydSchedule", expected_message="an anonymous client can list its directory")
    assert list_uploaded_feeds(populated_home) == []
    assert (populated_home.upload_directory / "DavidLloyd/timetable.html").exists()


def test_public_url_without_https_is_rejected(home, apache):
    home.use_webdav(apache)
    # "127.1" resolves to 127.0.0.1 but isn't recognised as loopback, so it is validated like a remote host.
    home.set_settings("publish", public_url=f"http://127.1:{urlsplit(home.settings['publish']['url']).port}/")
    home.assert_fails("job_analysis_report", expected_message="only over https", status=2)
    assert not home.upload_directory.exists()
