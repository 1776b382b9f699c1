"""`popit3 uninstall`."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import servers
from tests.support.home import FAKE_CRONTAB_SCRIPT, RAW_STORE, ROOT
from tests.support.mails import build_alert, build_job

OTHER_CRONTAB_LINES = (
    f"0 3 * * * backup\n17 * * * * POPIT3_CONFIG=/other.toml popit3\n17 * * * * python /srv{ROOT}/popit3.py\n"
)
CRONTAB = f"{OTHER_CRONTAB_LINES}17 * * * * python {ROOT}/popit3.py\n"


@pytest.fixture
def installed_home(pop3_home, apache):
    """`pop3_home` with a crontab line and uploaded pages."""
    (pop3_home / "crontab").write_text(FAKE_CRONTAB_SCRIPT)
    (pop3_home / "crontab").chmod(0o755)
    (pop3_home / "crontab.txt").write_text(CRONTAB)
    pop3_home.environment["PATH"] = f"{pop3_home.directory}:/usr/bin:/bin"
    pop3_home.use_webdav(apache)
    pop3_home.mailbox.add_mails(build_alert(build_job(1)))
    pop3_home.run_hourly()
    return pop3_home


def run_uninstall(home, answer):
    """Return the exit status and all the output of `popit3 uninstall`, given `answer`."""
    process = home.start("popit3", "uninstall", stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    output, _ = process.communicate(f"{answer}\n")
    return process.returncode, output


def list_uploads(home):
    return sorted(path.name for path in home.upload_directory.rglob("*.*"))


def test_uninstall_removes_own_line_and_uploads_only_when_confirmed(installed_home, open_page):
    (installed_home.upload_directory / "JobAnalysis/mine.txt").write_text("The user's own file.")
    page = open_page(installed_home.get_links()["Report"], http_credentials=servers.DAV_CREDENTIALS)
    with page.expect_response(lambda response: response.request.method == "PUT"):
        page.click("#picks .star")
    page.close()
    run_uninstall(installed_home, "")
    assert len(list_uploads(installed_home)) == 6

    status, output = run_uninstall(installed_home, "y")
    assert status == 0
    assert list_uploads(installed_home) == ["mine.txt"]
    assert (installed_home / "crontab.txt").read_text() == OTHER_CRONTAB_LINES
    assert installed_home.get_marks() == {"Python Developer 1": "star"}
    for expected_text in (RAW_STORE, "config.toml.key", ".openai", f"{servers.DAV_USER} at 127.0.0.1", "/other.toml"):
        assert expected_text in output
    assert servers.DAV_PASSWORD not in output
    assert "Stopped   by `popit3 uninstall`" in installed_home.run("popit3", "status", days_ahead=1).stdout


def test_unreachable_server_fails_uninstall_after_crontab_line_is_removed(installed_home):
    installed_home.set_settings("publish", url="https://127.0.0.1:1/")
    status, output = run_uninstall(installed_home, "y")
    assert status == 1
    assert "Run `popit3 uninstall` again" in output
    assert (installed_home / "crontab.txt").read_text() == OTHER_CRONTAB_LINES


def test_line_with_an_apostrophe_in_its_settings_path_is_removed(installed_home):
    config_path = installed_home.config.rename(installed_home.config.with_name("o'neil.toml"))
    installed_home.environment["POPIT3_CONFIG"] = str(config_path)
    crontab_line = installed_home.run("popit3", "init").stdout.splitlines()[-1]
    (installed_home / "crontab.txt").write_text(f"{OTHER_CRONTAB_LINES}{crontab_line}\n")
    run_uninstall(installed_home, "y")
    assert (installed_home / "crontab.txt").read_text() == OTHER_CRONTAB_LINES


def test_open_page_does_not_upload_marks_after_uninstall(installed_home, open_page):
    page = open_page(installed_home.get_links()["Report"], http_credentials=servers.DAV_CREDENTIALS)
    run_uninstall(installed_home, "y\n")
    page.locator("#picks [data-mark=star]").click()
    expect(page.locator("#sync-status")).to_contain_text("removed from the server")
    assert not any(path.is_file() for path in installed_home.upload_directory.rglob("*"))


def test_uninstall_lists_each_login_of_a_host_that_also_has_an_entry_without_one(installed_home):
    host = installed_home.settings["mailbox"]["host"]
    netrc_path = installed_home / ".netrc"
    netrc_path.write_text(f"machine {host} password token\n{netrc_path.read_text()}")
    _, output = run_uninstall(installed_home, "y")
    assert f"the login of {installed_home.mailbox.user} at {host}" in output
