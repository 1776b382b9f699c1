"""`popit3 init` without a terminal."""

import subprocess
import tomllib

import pytest

from tests.support.mails import build_alert, build_job


def test_init_and_login_produce_working_crontab_line(outlook_home, sign_in_server, pop3_proxy, model_server):
    home = outlook_home
    config_path = home / "my 100% config.toml"
    original_netrc = "# mine\ndefault login anonymous password guest\n"
    (home / ".netrc").write_text(original_netrc)
    home.environment["POPIT3_CONFIG"] = str(config_path)
    crontab_line = home.run("popit3", "init", "--cv", "cv.txt").stdout.splitlines()[-1]
    assert f'\ncv = "{home / "cv.txt"}"\n' in config_path.read_text()

    mailbox_section = (
        f'[mailbox]\nhost = "localhost"\nport = {pop3_proxy.port}\nauthority = "{sign_in_server.url}/consumers"\n'
    )
    scoring_section = f'[scoring]\nbase_url = "{model_server.url}/v1"\n'
    edited_config = config_path.read_text().replace("[mailbox]\n", mailbox_section)
    edited_config = edited_config.replace("[scoring]\n", scoring_section)
    config_path.write_text(edited_config)
    assert "left as it is" in home.run("popit3", "init").stdout
    assert config_path.read_text() == edited_config

    home.assert_fails("popit3", "login", expected_message="--client-id", status=2)
    assert "ABC123" in home.run("popit3", "login", "--client-id", "client-1", "--user", home.mailbox.user).stdout
    home.run("popit3", "login")
    entry = f"machine localhost login {home.mailbox.user} account MSAL:client-1 password {sign_in_server.refresh_tokens[-1]}\n"
    assert (home / ".netrc").read_text() == original_netrc.replace("default", entry + "default")

    home.mailbox.add_mails(build_alert(build_job()))
    command = crontab_line.split(None, 5)[5].replace(r"\%", "%")
    result = subprocess.run(["/bin/sh", "-c", command], env={"HOME": str(home.directory)}, cwd="/", capture_output=True)
    assert result.stderr == b""
    assert result.returncode == 0
    assert home.read_scores() == {"Python Developer 1": 7}


@pytest.mark.parametrize(
    ("typed_path", "file_name"),
    [
        (r"CV\ \(1\).txt ", "CV (1).txt"),
        (r"'Jo'\''s CV.txt'", "Jo's CV.txt"),
        ("Jo's CV.txt", "Jo's CV.txt"),
        ("O'Neill's.txt", "O'Neill's.txt"),
    ],
)
def test_cv_path_is_accepted_as_typed_or_dropped_on_a_terminal(home, typed_path, file_name):
    (home / file_name).write_text((home / "cv.txt").read_text())
    home.config.unlink()
    home.run("popit3", "init", "--cv", typed_path)
    assert tomllib.loads(home.config.read_text())["scoring"]["cv"] == str(home / file_name)
