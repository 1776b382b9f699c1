"""Faults of the WebDAV server."""

import time

import pytest

from tests.faults.conftest import SAMPLE_MAILS
from tests.support.fake_servers import FakeHttpServer
from tests.support.home import get_text

NETRC_WITHOUT_WEBDAV_ENTRY = (
    "machine 127.0.0.1 login me account MSAL:x password token\ndefault login me password other\n"
)


@pytest.mark.sampled(2)
def test_upload_recovers_from_rejected_login_and_creates_directories(pop3_home, webdav_server, assert_recovers):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    pop3_home.use_webdav(webdav_server)
    valid_netrc = (pop3_home / ".netrc").read_text()
    (pop3_home / ".netrc").write_text(valid_netrc.replace("dav-s", "wrong"))
    pop3_home.assert_fails("popit3", expected_message="refused the login (HTTP 401)")
    assert "refused the login" in get_text(pop3_home.read_page().header)
    (pop3_home / ".netrc").write_text(valid_netrc)
    assert_recovers(pop3_home)
    uploaded_suffixes = sorted(path.suffix for path in pop3_home.upload_directory.rglob("*.*"))
    assert uploaded_suffixes == [".html", ".html", ".html", ".ics", ".txt"]


@pytest.mark.parametrize(
    ("server_name", "url_path", "expected_message"),
    [
        ("nginx", "small", "too large"),
        ("nginx", "full", "is full"),
        ("nginx", "found", "redirects"),
        ("nginx", "welcome", "didn't store the page (HTTP 200)"),
        ("apache", "moved", "redirects"),
    ],
)
def test_upload_fails_when_server_does_not_store_page(home, request, server_name, url_path, expected_message):
    server = request.getfixturevalue(server_name)
    home.use_webdav(server)
    home.set_settings("publish", url=f"https://127.0.0.1:{server.port}/{url_path}", seal=False)
    home.assert_fails("job_analysis_report", expected_message=expected_message)


@pytest.mark.soak_only
def test_upload_is_retried_with_backoff_after_503(home):
    put_times = []

    def reject_first_three_puts(request):
        if request.method == "PUT":
            put_times.append(time.monotonic())
        status = 503 if 0 < len(put_times) < 4 else 201
        return status, {}

    with FakeHttpServer() as server:
        server.fault = reject_first_three_puts
        home.set_settings("publish", url=server.url, seal=False)
        home.generate_report()
    assert len(put_times) == 4
    assert put_times[2] - put_times[1] >= 1
    assert put_times[3] - put_times[2] >= 2


def test_timeout_is_retried_once_and_reported(home):
    with FakeHttpServer() as server:
        server.fault = lambda request: time.sleep(2)
        home.set_settings("publish", url=server.url, timeout=0.3)
        home.assert_fails("job_analysis_report", expected_message="isn't responding")
        assert len(server.requests) == 4  # Two attempts for the marks file, and two for the page.


def test_truncated_marks_file_is_reported_as_server_failure(home):
    truncated_response = 200, iter([b"partial"]), {"Content-Length": 1000, "Connection": "close"}
    with FakeHttpServer() as server:
        server.fault = lambda request: truncated_response if request.method == "GET" else (201, {})
        home.set_settings("publish", url=server.url)
        home.assert_fails("job_analysis_report", expected_message="The WebDAV server isn't responding")


def test_oauth_and_default_netrc_entries_are_not_sent(home):
    (home / ".netrc").write_text(NETRC_WITHOUT_WEBDAV_ENTRY)
    with FakeHttpServer() as server:
        server.fault = lambda request: (201, {})
        home.set_settings("publish", url=server.url)
        home.generate_report()
        assert not any("authorization" in request.headers for request in server.requests)


def test_password_over_http_to_remote_host_is_refused(home):
    # 127.1 resolves to 127.0.0.1 but isn't recognised as loopback, so it simulates a remote host.
    (home / ".netrc").write_text("machine 127.1 login me password hunter2\n")
    with FakeHttpServer() as server:
        home.set_settings("publish", url=f"http://127.1:{server.server_port}/")
        home.assert_fails("job_analysis_report", expected_message="would be sent unencrypted", status=2)


def test_server_with_unverified_certificate_receives_no_request(home, certificates):
    with FakeHttpServer(certificates.create_server_context()) as server:
        home.set_settings("publish", url=server.url)
        home.assert_fails("job_analysis_report", expected_message="certificate can't be verified")
        assert not server.requests


def test_http_requests_to_loopback_bypass_proxy(home, model_server):
    with FakeHttpServer() as proxy, FakeHttpServer() as server:
        server.fault = lambda request: (201, {})
        home.set_settings("publish", url=server.url)
        home.environment["http_proxy"] = proxy.url
        home.import_mails(SAMPLE_MAILS[1])
        home.generate_report()
        assert server.requests
        assert model_server.requests
        assert not proxy.requests
