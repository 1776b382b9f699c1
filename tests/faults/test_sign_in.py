"""Faults of the OAuth server and of ~/.netrc."""

import pytest

from tests.faults.conftest import SAMPLE_MAILS, clear_fault
from tests.support import mails


def test_rejected_access_token_leaves_netrc_unchanged(outlook_home, sign_in_server):
    token_response = (200, {"access_token": "wrong", "expires_in": 60})
    sign_in_server.fault = lambda request: token_response if request.method == "POST" else None
    original_netrc = (outlook_home / ".netrc").read_text()
    outlook_home.assert_fails("popit3", "--fetch-only", expected_message="The mailbox refused the login")
    assert (outlook_home / ".netrc").read_text() == original_netrc


@pytest.mark.parametrize(
    ("method", "response", "expected_message"),
    [
        pytest.param("GET", (503, "Unavailable"), "not answering properly", id="discovery 503"),
        pytest.param("POST", (503, "Unavailable"), "not answering properly", id="token 503"),
        pytest.param("POST", (200, "<html>Log in to the Wi-Fi</html>"), "not answering properly", id="captive portal"),
        pytest.param("POST", (429, {"error": "temporarily_unavailable"}), "not answering properly", id="token 429"),
        pytest.param("POST", (400, {"error": "invalid_grant"}), "popit3 login", id="invalid_grant"),
    ],
)
@pytest.mark.sampled(4)
def test_sync_recovers_from_oauth_error(
    outlook_home, sign_in_server, assert_recovers, method, response, expected_message
):
    outlook_home.mailbox.add_mails(*SAMPLE_MAILS)
    sign_in_server.fault = lambda request: response if request.method == method else None
    stderr = outlook_home.assert_fails("popit3", expected_message=expected_message)
    assert "refresh-0" not in stderr
    clear_fault(sign_in_server)
    assert_recovers(outlook_home)


def test_token_refresh_changes_only_token_in_netrc(outlook_home, sign_in_server):
    original_content = (
        "\ufeff#two words\r\n\r\n# machine localhost login old password old\r\n"
        "macdef init\r\nmachine localhost login macro password macro\r\n\r\n"
        f"MACHINE  LocalHost port 995 Login {outlook_home.mailbox.user} # mine\r\n"
        '\tpassword "refresh-0!*$"  account msal:client-1 \r\n'
        "default login пользователь password guest"
    ).encode() + b" # caf\xe9"
    symlink_target = outlook_home / "dotfiles"
    symlink_target.write_bytes(original_content)
    symlink_target.chmod(0o400)
    (outlook_home / ".netrc").unlink()
    (outlook_home / ".netrc").symlink_to(symlink_target)
    outlook_home.run_hourly("--fetch-only")
    assert symlink_target.read_bytes() == original_content.replace(b'"refresh-0!*$"', b"refresh-1!*$")
    assert (outlook_home / ".netrc").is_symlink()
    assert symlink_target.stat().st_mode & 0o777 == 0o400
    assert not any("authorization" in request.headers for request in sign_in_server.requests)


def test_default_netrc_entry_is_not_used_for_mailbox(pop3_home, pop3_proxy):
    (pop3_home / ".netrc").write_text("default login me password hunter2\n")
    pop3_home.set_settings("mailbox", port=pop3_proxy.port)
    pop3_home.assert_fails("popit3", "--fetch-only", expected_message="The mailbox has no login", status=2)
    assert not pop3_proxy.commands


def test_sync_continues_when_refresh_token_cannot_be_saved(outlook_home):
    outlook_home.mailbox.add_mails(mails.build_personal_mail())
    (outlook_home / ".netrc.new").mkdir()
    outlook_home.assert_fails("popit3", "--fetch-only", expected_message="refresh token can't be saved")
    assert len(outlook_home.read_raw_mails()) == 1
