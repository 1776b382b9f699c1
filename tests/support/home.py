"""A temporary home directory in which the real commands run. Every address in its settings is on loopback."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from bs4 import BeautifulSoup

from gdata import gdata
from tests.support import servers
from tests.support.fake_servers import API_KEY

ROOT = Path(__file__).parents[2]
RAW_STORE, JOBS_STORE, APPLICATIONS_STORE = ".email3.mail.gdbm", ".jobserve.gdbm", ".jobserve_applications.gdbm"
BOOKINGS_STORE, MAIL_INDEX_STORE, STATE_STORE = ".davidlloyd.gdbm", ".popit3_ledger.gdbm", ".popit3_state.gdbm"
EVENTS_STORE, INPUT_STORE = ".popit3_events.gdbm", ".popit3_input.gdbm"
CV = "Alex Example\nalex@example.org, 07700 900123, https://example.org/alex\nPython, SQL, AWS, Kafka and Docker.\n"
# Replaces the `crontab` program, so that a test doesn't modify the system's crontab.
FAKE_CRONTAB_SCRIPT = """#!/bin/sh
if [ "$1" = -l ]; then cat "$HOME/crontab.txt"; else cat > "$HOME/crontab.txt"; fi
"""
_FAKETIME_ENVIRONMENT = {
    "NO_FAKE_STAT": "1",
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME_FORCE_MONOTONIC_FIX": "0",
}


def _format_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_format_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


class Home:
    """Runs the scripts in `checkout` with HOME set to `directory`, and with `model` as the scoring server."""

    def __init__(self, directory, model, checkout=ROOT):
        self.directory, self.model, self.checkout = directory, model, checkout
        self.config = directory / ".config/popit3/config.toml"
        self.config.parent.mkdir(parents=True)
        self.site_directory = directory / "popit3-site"
        self.environment = {"HOME": str(directory), "PATH": "/usr/bin:/bin", "HF_HUB_OFFLINE": "1"}
        self.settings = {}
        self.clock_offset_days = 0  # Added to `days_ahead` for every command.
        (directory / "cv.txt").write_text(CV)
        (directory / ".openai").touch(0o600)
        (directory / ".openai").write_text(f"{API_KEY}\n")
        self.set_settings("mailbox", host="localhost", port=1, authority="https://127.0.0.1:1/consumers")
        self.set_settings("scoring", cv="~/cv.txt", base_url=f"{model.url}/v1")

    def __truediv__(self, name):
        return self.directory / name

    def set_settings(self, section, *replacement, **values):
        """Merge `values` into the settings table `section`, or replace `section` with the positional argument."""
        self.settings[section] = replacement[0] if replacement else self.settings.get(section, {}) | values
        self.config.write_text("".join(f"{name} = {_format_toml(value)}\n" for name, value in self.settings.items()))

    def disable_ranking(self):
        """Turn off model requests and CV similarity, whose libraries are slow to import."""
        self.set_settings("scoring", daily_limit=0, cv="")

    def _add_to_netrc(self, line):
        (self / ".netrc").touch(0o600)
        with (self / ".netrc").open("a") as netrc:
            netrc.write(line)

    def use_mailbox(self, dovecot, sign_in=None, user=None):
        """Create an empty mailbox and configure its login: XOAUTH2 with a `sign_in` server, otherwise a password."""
        self.mailbox = dovecot.create_mailbox(user)
        self.environment["SSL_CERT_FILE"] = str(dovecot.certificates.ca)
        self.set_settings("mailbox", port=dovecot.port)
        credentials = f'password "{servers.PASSWORD}"'
        if sign_in:
            self.set_settings("mailbox", authority=f"{sign_in.url}/consumers")
            credentials = f"account MSAL:client-1 password {sign_in.refresh_tokens[0]}"
        self._add_to_netrc(f"machine localhost login {self.mailbox.user} {credentials}\n")

    def use_imap(self, port):
        self.set_settings("mailbox", protocol="imap", port=port)

    def use_webdav(self, server):
        url, self.upload_directory = server.allocate_site()
        self.environment["SSL_CERT_FILE"] = str(server.certificates.ca)
        self.set_settings("publish", url=url)
        self._add_to_netrc(f"machine 127.0.0.1 login {servers.DAV_USER} password {servers.DAV_PASSWORD}\n")

    def _build_python_arguments(self, script, arguments):
        if script == "-c":
            return ["-c", f"import sys; sys.path[0] = {str(self.checkout)!r}\n{arguments[0]}"]
        return [self.checkout / f"{script}.py", *arguments]

    def start(self, script, *arguments, prefix=(), days_ahead=0, env=(), **options):
        """Start `script` and return its Popen.

        Args:
            script: A script's name without ".py", or "-c" to run the code in `arguments[0]`.
            prefix: A command that wraps the interpreter. Ignored if the clock is offset.
            days_ahead: The offset of the process's clock, in days.
            env: Additional environment variables.
            options: Passed to Popen.
        """
        environment = self.environment | dict(env)
        offset_days = self.clock_offset_days + days_ahead
        if offset_days:
            prefix = (servers.require_program("faketime", "faketime"), "-m", "-f", f"{round(offset_days * 86400):+}")
            environment |= _FAKETIME_ENVIRONMENT
        command = [*prefix, sys.executable, *self._build_python_arguments(script, arguments)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(command, env=environment, cwd=self.directory, encoding="utf-8", **streams)

    def run(self, script, *arguments, status=0, **options):
        """Run `script` to completion. Assert that it exits with `status`, unless `status` is None."""
        process = self.start(script, *arguments, **options)
        stdout, stderr = process.communicate(timeout=300)
        assert status is None or process.returncode == status, f"exit {process.returncode}\n{stdout}{stderr}"
        assert "Traceback" not in stderr or "--verbose" in arguments, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run_hourly(self, *arguments, **options):
        """Run `popit3`, and assert that it exits with 0 and prints nothing."""
        result = self.run("popit3", *arguments, **options)
        assert result.stdout + result.stderr == ""

    def assert_fails(self, script, *arguments, expected_message, status=1, **options):
        """Assert that `script` exits with `status` and one stderr line containing `expected_message`. Return stderr."""
        stderr = self.run(script, *arguments, status=status, **options).stderr
        assert expected_message in stderr, stderr
        assert len(stderr.splitlines()) == 1, stderr
        return stderr

    def run_python(self, code, **options):
        return self.run("-c", code, **options).stdout

    def write_mails(self, *mails):
        """Write `mails` as .eml files in a new directory, and return its path."""
        directory = self / f"mail-{len(list(self.directory.glob('mail-*')))}"
        directory.mkdir()
        for index, mail in enumerate(mails):
            (directory / f"{index:05}.eml").write_bytes(mail)
        return directory

    def import_mails(self, *mails, **options):
        return self.run("process_emails", "--import", self.write_mails(*mails), **options)

    def read_store(self, name):
        if not (self / name).exists():
            return {}
        with gdata(self / name, "r") as store:
            return dict(store.scan())

    def read_raw_mails(self):
        return {key: value["mail"].encode("latin-1") for key, value in self.read_store(RAW_STORE).items()}

    def read_jobs(self):
        """Return the job records by title."""
        records = self.read_store(JOBS_STORE).values()
        return {record["parsed_job"]["job_title"]: record for record in records if "parsed_job" in record}

    def read_scores(self):
        return {title: record["score"] for title, record in self.read_jobs().items()}

    def read_page(self, name="JobAnalysis/index.html"):
        """Parse the page at `name` in the site directory, with its scripts and styles emptied."""
        soup = BeautifulSoup((self.site_directory / name).read_text(), "lxml")
        for tag in soup.select("script, style"):
            tag.clear()
        return soup

    def generate_report(self, *arguments, **options):
        self.run("job_analysis_report", *arguments, **options)
        return self.read_page()

    def get_links(self, *arguments):
        """Return the URLs that `popit3 link` prints, by label."""
        stdout = self.run("popit3", "link", *arguments).stdout
        return dict(re.findall(r"^([\w ]+): +(\S+)$", stdout, re.M))

    def get_marks(self):
        """Return the mark of each marked job, by title."""
        jobs = self.query_api("--min-score", "0", "--days", "1000")["jobs"]
        return {job["job_title"]: job["mark"] for job in jobs if job["mark"]}

    def query_api(self, *arguments, **options):
        return json.loads(self.run("job_api", *arguments, **options).stdout)


def get_text(tag):
    return " ".join(tag.get_text(" ").split())


def get_job_rows(page):
    return page.select("#jobs tbody tr")


def get_job_titles(page):
    return [get_text(row.select_one(".job a") or row.select_one(".job")) for row in get_job_rows(page)]


def build_system_python_command(code):
    """Return the command that runs `code` in the system Python, which has dbm.gnu."""
    if subprocess.run(["sh", "-c", "/usr/bin/python3 -c 'import dbm.gnu'"], capture_output=True).returncode:
        servers.require_program("python3 with dbm.gnu", "python3-gdbm")
    return ["/usr/bin/python3", "-c", f"import dbm.gnu, json, sys\n{code}"]


def build_pdf(text):
    """Return a one-page PDF that contains `text`."""
    stream = f"BT /F1 12 Tf 50 700 Td ({text}) Tj ET"
    font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "<</Type/Pages/Kids[3 0 R]/Count 1>>"]
    objects += [f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources{font}/Contents 4 0 R>>"]
    objects += [f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream"]
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R/Size 5>>\nstartxref\n1\n%%EOF\n".encode()


@contextmanager
def create_offline_home():
    """Yield a Home in a temporary directory that sends no scoring request."""
    with tempfile.TemporaryDirectory() as directory:
        home = Home(Path(directory), SimpleNamespace(url="http://127.0.0.1:1"))
        home.set_settings("scoring", daily_limit=0)
        yield home
