"""`popit3 init` on a terminal, run from an installed wheel by an unprivileged user."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pexpect
import pytest
from playwright.sync_api import expect

from tests.support import mails, servers
from tests.support.fake_servers import API_KEY, FakeHttpServer
from tests.support.home import CV, FAKE_CRONTAB_SCRIPT, ROOT
from tests.support.mails import build_alert, build_job, compute_past_time

CV_HEADER = "Sam Sample\n1 Example Road, Sacramento, CA 95814\nSenior Python Developer\n"


@pytest.fixture
def public_directory():
    """A temporary directory that every user can read."""
    with tempfile.TemporaryDirectory(prefix="popit3-setup-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def install_wheel(directory):
    """Build the wheel, and install it with a fake `crontab` in `directory`/installed."""
    source_directory, install_directory = directory / "source", directory / "installed"
    shutil.copytree(ROOT, source_directory, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "node_modules"))
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", directory, source_directory], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", install_directory, *directory.glob("*.whl")], check=True)
    shutil.rmtree(source_directory)
    (install_directory / "bin/crontab").write_text(FAKE_CRONTAB_SCRIPT)
    (install_directory / "bin/crontab").chmod(0o755)


def copy_if_inaccessible(path, destination, *excluded_patterns):
    """Return `path` if every user can traverse it. Otherwise copy it to `destination`, and return that."""
    if all(directory.stat().st_mode & 0o001 for directory in (path, *path.parents)):
        return path
    return shutil.copytree(path, destination, symlinks=True, ignore=shutil.ignore_patterns(*excluded_patterns))


def prepare_unprivileged_python(directory):
    """Return the environment variables and the interpreter path with which an unprivileged user can run the wheel."""
    if not servers.IS_ROOT:
        return {"PYTHONPATH": f"{directory}/installed"}, sys.executable
    base_prefix = Path(sys.base_prefix)
    prefix = copy_if_inaccessible(base_prefix, directory / "python", "site-packages", "test", "*.a", "share")
    site_packages = copy_if_inaccessible(
        Path(sysconfig.get_path("purelib")), directory / "libraries", "playwright", "mypy*", "sympy"
    )
    variables = {"PYTHONPATH": f"{directory}/installed:{site_packages}", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    return variables, str(prefix / Path(sys._base_executable).resolve().relative_to(base_prefix.resolve()))


def drop_privileges():
    os.setgid(servers.SERVER_USER.pw_gid)
    os.setuid(servers.SERVER_USER.pw_uid)


class Installation:
    """The installed wheel, and the home directory of an unprivileged user."""

    def __init__(self, directory, model, certificates):
        install_wheel(directory)
        self.home = directory / "home"
        self.home.mkdir()
        (self.home / "my cv.txt").write_text(f"{CV_HEADER}{CV}")
        (self.home / "crontab.txt").write_text("0 3 * * * backup\n")
        servers.chown_to_server_user(self.home, *self.home.iterdir())
        variables, self.python = prepare_unprivileged_python(directory)
        self.script = str(directory / "installed/bin/popit3")
        self.environment = variables | {
            "HOME": str(self.home),
            "PATH": f"{directory}/installed/bin:/usr/bin:/bin",
            "SSL_CERT_FILE": shutil.copy(certificates.ca, directory),
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "HF_HUB_OFFLINE": "1",
        }

    def run_init(self, *prompts_and_answers):
        """Run `popit3 init` on a pseudo-terminal, answer each prompt in order, and return the output."""
        process = pexpect.spawn(
            self.python,
            [self.script, "init"],
            env=self.environment,
            cwd=self.home,
            encoding="utf-8",
            timeout=60,
            preexec_fn=drop_privileges,
        )
        output = ""
        for prompt, answer in prompts_and_answers:
            process.expect(rf"{prompt}[^\n]*: $")
            output += process.before + process.after
            process.sendline(answer)
        output += process.read()
        assert process.wait() == 0, output
        return output


def test_guided_setup_publishes_report(public_directory, dovecot, apache, model_server, certificates, open_page):
    mailbox = dovecot.create_mailbox("app@example.org")
    mailbox.add_mails(
        build_alert(build_job(1), date=compute_past_time(20)),
        build_alert(build_job(2, model_score=9)),
        mails.build_personal_mail(),
    )
    mailbox.add_mails(folder="Trash")
    webdav_url, _ = apache.allocate_site()
    installation = Installation(public_directory, model_server, certificates)
    with FakeHttpServer() as ntfy:
        first_output = installation.run_init(
            ("address", "app@example.org"),
            ("IMAP server", f"localhost:{dovecot.imap_port}"),
            ("password", "wrong"),
            ("address", ""),
            ("IMAP server", ""),
            ("password", "abcd efgh ijkl mnop"),
            ("CV", "absent.pdf"),
            ("CV", r"~/my\ cv.txt"),
            (r"roles.*\[Senior Python Developer\]", ""),
            (r"lowest level.*\[senior\]", "-"),
            (r"Your town.*\[Sacramento, California, United States\]", "Springfield, USA"),
            ("Your town", "london, uk"),
            ("How far", "40mi"),
            (r"time zone \[Europe/London\]", ""),
            (r"currency.*\[GBP\]", ""),
            ("lowest pay", "£550 per day, 90k"),
            ("Workplaces", ""),
            ("Job types", "Contract"),
            ("IR35", "outside"),
            ("clearance", "none"),
            ("sponsorship", ""),
            ("OpenAI key", "sk-wrong"),
            ("OpenAI key", API_KEY),
            ("WebDAV", webdav_url),
            ("user name", servers.DAV_USER),
            ("password", servers.DAV_PASSWORD),
            ("ntfy topic", f"{ntfy.url}/topic"),
            ("To change an answer", ""),
            ("Delete expired", ""),
            ("crontab", ""),
        )
        for expected_message in (
            "refused the login",
            "can't be opened",
            "refused the key",
            "JobServe's expired",
            "up to 1 mail",
            "is ambiguous",
            "GBP 550/day or GBP 90,000/year",
        ):
            assert expected_message in first_output
        for secret in ("abcd", API_KEY, servers.DAV_PASSWORD):
            assert secret not in first_output
        page = open_page(re.search(r"Report: +(\S+)", first_output)[1], http_credentials=servers.DAV_CREDENTIALS)
        expect(page.locator("#picks")).to_contain_text("Python Developer 2")
        assert len(mailbox.read_mails()) == 3

        second_output = installation.run_init(
            ("To change an answer", "push"),
            ("ntfy topic", f"{ntfy.url}/other"),
            ("To change an answer", ""),
            ("Delete expired", "y"),
        )
    assert second_output.count("✓") == 7
    assert "/other" in (installation.home / ".config/popit3/config.toml").read_text()
    assert len(mailbox.read_mails()) == 2
    assert "# delete_expired" not in (installation.home / ".config/popit3/config.toml").read_text()
    existing_line, added_line = (installation.home / "crontab.txt").read_text().splitlines()
    assert existing_line == "0 3 * * * backup"
    assert added_line.endswith("installed/popit3.py")
    for name in (".netrc", ".openai", ".config/popit3/config.toml", ".email3.mail.gdbm"):
        file_stat = (installation.home / name).stat()
        assert file_stat.st_uid != 0
        assert file_stat.st_mode & 0o777 == 0o600


def test_address_selects_provider_and_interrupt_restores_settings(home):
    """The interrupt comes at the password prompt, before any connection is made."""
    original_config = "[mailbox]\ndelete_expired = false\n"
    home.config.write_text(original_config)
    process = pexpect.spawn(sys.executable, [str(ROOT / "popit3.py"), "init"], env=home.environment, encoding="utf-8")
    process.expect("address: ")
    process.sendline(" Someone@GMail.com ")
    process.expect("apppasswords.*app password: ")
    assert 'host = "imap.gmail.com"' in home.config.read_text()
    process.sendintr()
    assert "interrupted" in process.read()
    assert home.config.read_text() == original_config


def test_deletion_is_not_offered_without_jobserve_mail(pop3_home):
    pop3_home.mailbox.add_mails(mails.build_personal_mail())
    pop3_home.set_settings("requirements", ir35="outside")
    process = pexpect.spawn(sys.executable, [str(ROOT / "popit3.py"), "init"], env=pop3_home.environment)
    while process.expect([r"Enter[^\n]*: $", "Reading your mail"]) == 0:
        process.sendline()
    process.terminate()
    assert b"delete" not in process.before
    assert "delete_expired = false" in pop3_home.config.read_text()
