"""Authentication with the mailbox and with a protected ntfy topic."""

import json
import subprocess
from base64 import b64encode, urlsafe_b64encode

import pytest

from tests.support import mails, servers
from tests.support.fake_servers import FakeHttpServer
from tests.support.mails import build_alert, build_job


@pytest.mark.parametrize(
    ("user", "netrc_password"),
    [
        pytest.param("app@example.org", "abcd efgh ijkl mnop", id="unquoted app password"),
        pytest.param("app@example.org", '"abcd\xa0efgh ijkl mnop"', id="app password with no-break space"),
        pytest.param("phrase@example.org", '"blue fish over moon"', id="passphrase"),
    ],
)
def test_password_with_spaces_is_accepted(pop3_home, dovecot, user, netrc_password):
    dovecot.create_mailbox(user).add_mails(mails.build_personal_mail())
    pop3_home.use_imap(dovecot.imap_port)
    (pop3_home / ".netrc").write_text(f"machine localhost password {netrc_password} login {user}\n")
    pop3_home.run_hourly("--fetch-only")
    assert len(pop3_home.read_raw_mails()) == 1


def run_login(home, password):
    """Run `popit3 login` with `password` on stdin, and return the completed process."""
    process = home.start("popit3", "login", stdin=subprocess.PIPE)
    stdout, stderr = process.communicate(f"{password}\n")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def test_login_saves_password_only_after_server_accepts_it(pop3_home):
    original_netrc = f"machine localhost login {pop3_home.mailbox.user} password old\n"
    (pop3_home / ".netrc").write_text(original_netrc)
    result = run_login(pop3_home, "wrong")
    assert result.returncode == 1
    assert "give the password again" in result.stderr
    assert (pop3_home / ".netrc").read_text() == original_netrc

    result = run_login(pop3_home, servers.PASSWORD)
    assert result.stderr == ""
    assert result.returncode == 0
    pop3_home.run_hourly("--fetch-only")


def test_login_rejects_token_for_different_account(outlook_home, sign_in_server):
    claims = {"preferred_username": "other@example.org", "aud": "client-1", "sub": "x", "iss": "x", "exp": 2**40}
    id_token = f"e30.{urlsafe_b64encode(json.dumps(claims).encode()).decode()}."
    tokens = {"access_token": "a", "refresh_token": "new", "expires_in": 60, "id_token": id_token}
    sign_in_server.fault = lambda request: (200, tokens) if b"device_code=" in request.body else None
    original_netrc = (outlook_home / ".netrc").read_text()
    outlook_home.assert_fails(
        "popit3", "login", "--user", outlook_home.mailbox.user, expected_message="Another account signed in", status=2
    )
    assert (outlook_home / ".netrc").read_text() == original_netrc


def test_authenticated_but_not_connected_error_suggests_enabling_pop3(outlook_home, pop3_proxy):
    error_response = b"-ERR User is authenticated but not connected.\r\n"
    pop3_proxy.fault = lambda command, reply: error_response if command.startswith(b"dXNl") else None
    stderr = outlook_home.assert_fails("popit3", "--fetch-only", expected_message="POP3 is turned on")
    assert "busy" not in stderr


def test_gmail_pop3_greeting_is_rejected_before_any_command(pop3_home, pop3_proxy):
    pop3_home.set_settings("mailbox", port=pop3_proxy.port)
    pop3_proxy.fault = lambda command, reply: None if command else b"+OK Gpop ready for requests\r\n"
    pop3_home.assert_fails("popit3", "--fetch-only", expected_message='protocol = "imap"', status=2)
    assert not pop3_proxy.commands


def test_gmail_pop3_host_is_rejected(pop3_home):
    # The netrc has no entry for this host, so no connection is made.
    pop3_home.set_settings("mailbox", host="pop.gmail.com")
    pop3_home.assert_fails("popit3", "--fetch-only", expected_message='protocol = "imap"', status=2)


@pytest.mark.parametrize(
    ("netrc_entry", "expected_header"),
    [
        pytest.param("login me password secret", f"Basic {b64encode(b'me:secret').decode()}", id="password"),
        pytest.param("password tk_abc", "Bearer tk_abc", id="token"),
    ],
)
def test_notification_authenticates_with_netrc_entry(pop3_home, netrc_entry, expected_header):
    with FakeHttpServer() as ntfy:
        ntfy.fault = lambda request: None if request.headers.get("authorization") == expected_header else (403, {})
        pop3_home.set_settings("notify", url=f"{ntfy.url}/topic")
        pop3_home.mailbox.add_mails(build_alert(build_job(model_score=9)))
        pop3_home.assert_fails("popit3", expected_message="login or token in ~/.netrc")
        with (pop3_home / ".netrc").open("a") as netrc:
            netrc.write(f"machine 127.0.0.1 {netrc_entry}\n")
        pop3_home.run_hourly()
        assert len(ntfy.requests) == 2


def test_new_address_flag_updates_user_setting(pop3_home, dovecot):
    pop3_home.set_settings("mailbox", user=pop3_home.mailbox.user)
    pop3_home.mailbox.add_mails(mails.build_personal_mail())
    pop3_home.run_hourly()
    new_user = dovecot.create_mailbox().user
    with (pop3_home / ".netrc").open("a") as netrc:
        netrc.write(f'machine localhost login {new_user} password "{servers.PASSWORD}"\n')
    pop3_home.run("popit3", "login", "--user", new_user, "--new-address")
    pop3_home.run_hourly()
    assert new_user in pop3_home.config.read_text()
