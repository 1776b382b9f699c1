"""`popit3 check`."""

import pytest

from popit.output import hosting
from tests.support import mails
from tests.support.fake_servers import FakeHttpServer
from tests.support.home import RAW_STORE
from tests.support.mails import build_alert, build_job, compute_past_time

CHECK_NAMES = ["settings", "libgdbm", "stores", "sign-in", "mailbox", "routes", "CV", "model", "WebDAV", "privacy"]


def run_check(home, status=0):
    """Run `popit3 check`, and return its output lines by check name."""
    stdout = home.run("popit3", "check", status=status).stdout
    return {line[5:15].strip(): line for line in stdout.splitlines()}


def test_valid_setup_passes_every_check_without_side_effects(outlook_home, apache, pop3_proxy):
    outlook_home.use_webdav(apache)
    outlook_home.mailbox.add_mails(
        build_alert(build_job(1), date=compute_past_time(20)),
        build_alert(build_job(2)),
        mails.build_personal_mail(date=compute_past_time(99)),
    )
    lines = run_check(outlook_home)
    assert list(lines) == CHECK_NAMES
    assert all(line.startswith("ok") for line in lines.values())
    assert "up to 1 more" in lines["mailbox"]
    assert "The public can't read" in lines["privacy"]
    assert pop3_proxy.count_commands((b"RETR", b"DELE")) == 0
    assert not outlook_home.read_raw_mails()
    assert not list(outlook_home.upload_directory.rglob("popit3-check*"))


def test_check_reports_public_page_and_unmatched_route(outlook_home, apache):
    outlook_home.use_webdav(apache)
    outlook_home.mailbox.add_mails(build_alert(build_job()))
    outlook_home.set_settings(
        "publish", public_url=apache.get_public_url(outlook_home.settings["publish"]["url"]), seal=False
    )
    outlook_home.set_settings("route", [{"to": "typo@example.org", "handler": "jobs"}])
    lines = run_check(outlook_home)
    assert "Anyone can read" in lines["privacy"]
    assert "typo@example.org" in lines["routes"]


def test_check_continues_after_each_failure(outlook_home, sign_in_server):
    sign_in_server.refresh_tokens.clear()
    (outlook_home / ".openai").write_text("sk-wrong")
    (outlook_home / "cv.txt").write_text("")
    outlook_home.set_settings("publish", url="https://127.0.0.1:1/", seal=False)
    lines = run_check(outlook_home, status=1)
    failed_checks = [name for name, line in lines.items() if line.startswith("FAIL")]
    assert failed_checks == ["sign-in", "CV", "model", "WebDAV", "privacy"]
    assert "popit3 login" in lines["sign-in"]


def test_check_reports_lost_mail_and_readable_secrets_and_sends_notification(pop3_home, ntfy_server):
    pop3_home.mailbox.add_mails(mails.build_personal_mail())
    pop3_home.run_hourly()
    (pop3_home / RAW_STORE).unlink()
    (pop3_home / ".openai").chmod(0o644)
    lines = run_check(pop3_home, status=1)
    assert lines["stores"].startswith("FAIL")
    assert "has lost 1 mail" in lines["stores"]
    assert "chmod 600" in lines["secrets"]
    assert ntfy_server.requests[-1].body == b"Pushes work."


def test_probe_file_is_deleted_when_block_raises(home, apache):
    home.use_webdav(apache)
    code = f"""
from pathlib import Path
from popit.commands import service_checks
from popit.settings import load_settings
try:
    with service_checks.upload_probe_file(load_settings()):
        print(Path({str(home.upload_directory)!r}, service_checks.PROBE_PATH).exists())
        raise KeyboardInterrupt
except KeyboardInterrupt:
    print("propagated")"""
    assert home.run_python(code).split() == ["True", "propagated"]
    assert not list(home.upload_directory.rglob("popit3-check*"))


@pytest.mark.parametrize(
    ("status", "has_probe", "headers", "expected_text"),
    [
        (200, True, {"Content-Disposition": "attachment"}, "FAIL WebDAV    A browser can't show the pages"),
        (200, False, {}, "doesn't serve the published file"),
        (404, False, {}, "doesn't serve the published file"),
        (302, False, {"Location": "/"}, "doesn't serve the published file"),
        (401, False, {}, "needs a login"),
        (200, True, {}, "ok   WebDAV"),
    ],
)
@pytest.mark.sampled(6)
def test_check_requests_probe_page_from_public_url(home, apache, status, has_probe, headers, expected_text):
    def serve_page(request):
        body = (home.upload_directory / request.path[1:]).read_text() if has_probe and "html" in request.path else "Hi"
        return status, body, headers

    home.disable_ranking()
    home.use_webdav(apache)
    with FakeHttpServer() as host:
        host.fault = serve_page
        home.set_settings("publish", public_url=host.url)
        assert expected_text in run_check(home, status=None)["WebDAV"]
        assert not any("authorization" in request.headers for request in host.requests)


CSP = "Content-Security-Policy"
INLINE_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"


@pytest.mark.parametrize(
    ("headers", "expected_effect"),
    [
        ({"Content-Disposition": 'Attachment; filename="a.html"'}, "download"),
        ({"Content-Disposition": 'inline; filename="attachment.html"'}, None),
        ({"Content-Type": "text/plain"}, "not text/html"),
        ({"Content-Type": "application/octet-stream"}, "not text/html"),
        ({"Content-Type": "text/html; charset=ISO-8859-1"}, "charset"),
        ({"Content-Type": 'Text/HTML; charset="UTF-8"'}, None),
        ({"X-Content-Type-Options": "nosniff"}, "is missing"),
        ({CSP: "default-src 'self'"}, "inline scripts"),
        ({CSP: "script-src 'unsafe-inline' 'nonce-abc'"}, "inline scripts"),
        ({CSP: "frame-ancestors 'none', style-src 'self'"}, "inline styles"),
        ({CSP: "sandbox"}, "sandbox"),
        ({CSP: "sandbox allow-scripts"}, "allow-same-origin"),
        ({CSP: "require-trusted-types-for 'script'"}, "Trusted Types"),
        ({CSP: INLINE_POLICY}, "save marks"),
        ({CSP: f"{INLINE_POLICY}; connect-src https://*.example.org:443"}, None),
        ({CSP: "default-src * 'unsafe-inline'"}, None),
        ({CSP: "frame-ancestors 'none'; upgrade-insecure-requests"}, None),
        ({f"{CSP}-Report-Only": "default-src 'none'"}, None),
    ],
)
def test_only_headers_that_break_page_are_faults(headers, expected_effect):
    faults = list(hosting.iter_header_faults(headers, "https://pages.example.org/a.html", saves_marks=True))
    if expected_effect:
        assert expected_effect in faults[0][1]
    else:
        assert faults == []
