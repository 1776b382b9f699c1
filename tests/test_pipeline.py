"""The `popit3` command end to end, from the mailbox to the published page."""

import json
import os
import pty
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.support import mails
from tests.support.fake_servers import FakeModelServer, FakeSignInServer
from tests.support.home import (
    APPLICATIONS_STORE,
    JOBS_STORE,
    MAIL_INDEX_STORE,
    RAW_STORE,
    ROOT,
    STATE_STORE,
    Home,
    build_system_python_command,
    get_job_titles,
    get_text,
)
from tests.support.mails import build_alert, build_job, compute_past_time
from tests.support.proxy import FaultProxy

STORE_NAMES = [RAW_STORE, JOBS_STORE, APPLICATIONS_STORE, MAIL_INDEX_STORE, STATE_STORE]
# A byte order mark, lines that need dot-stuffing, control and 8-bit bytes, and an overlong line.
BINARY_MAIL = b"\xef\xbb\xbfSubject: odd\r\n\r\n.dot\r\n..\r\n.\r\n" + bytes(range(14, 256)) + b"x" * 5000 + b"\r\n"


def run_crontab_command(home):
    """Run the command in crontab.example as cron would, and assert that it succeeds with no output."""
    (entry,) = (line for line in (ROOT / "crontab.example").read_text().splitlines() if not line.startswith("#"))
    assert entry.split()[1:5] == ["*"] * 4
    environment = home.environment | {"SHELL": "/bin/sh", "LOGNAME": "user"}
    command = ["/bin/sh", "-c", entry.split(None, 5)[5]]
    result = subprocess.run(command, env=environment, cwd=home.directory, capture_output=True, text=True)
    assert result.stdout + result.stderr == ""
    assert result.returncode == 0


def read_all_files(home):
    return {path: path.read_bytes() for path in home.directory.rglob("*") if path.is_file()}


def get_failure_banner(page):
    return get_text(page.select_one("p.alert:not(#stale)"))


@pytest.fixture(scope="module")
def mailbox_contents():
    expired_alert = build_alert(build_job(1), date=compute_past_time(15))
    expired_confirmation = mails.build_confirmation(build_job(2), date=compute_past_time(29))
    retained_mails = [
        build_alert(build_job(3, model_score=9, salary="£400 per day"), date=compute_past_time(13)),
        mails.build_digest([build_job(4, model_score=2, salary="£900 per day"), build_job(5, model_score=6)]),
        mails.build_confirmation(build_job(6), date=compute_past_time(27)),
        mails.build_mail("Review Your Profile", "<p>Please do.</p>", date=compute_past_time(90)),
        mails.build_court_booking(date=compute_past_time(90)),
        mails.build_personal_mail(date=compute_past_time(400)),
        BINARY_MAIL,
    ]
    return SimpleNamespace(
        all_mails=[expired_alert, *retained_mails[:3], expired_confirmation, *retained_mails[3:]],
        retained_mails=retained_mails,
        expired_alert=expired_alert,
    )


@pytest.fixture(scope="module")
def cron_servers(certificates, dovecot):
    with (
        FakeModelServer() as model,
        FakeSignInServer(certificates.create_server_context()) as sign_in,
        FaultProxy(dovecot) as proxy,
    ):
        yield SimpleNamespace(model=model, sign_in=sign_in, proxy=proxy)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, dovecot, apache, cron_servers, mailbox_contents):
    """The first cron run on an Outlook-like mailbox. `snapshot` is a copy of `home` that `second_run` leaves intact."""
    directory = tmp_path_factory.mktemp("cron")
    home = Home(directory / "home", cron_servers.model)
    home.use_mailbox(dovecot, cron_servers.sign_in)
    home.set_settings("mailbox", port=cron_servers.proxy.port)
    home.use_webdav(apache)
    (home / "popit3").mkdir()
    (home / "popit3/.venv").symlink_to(sys.prefix)
    (home / "popit3/popit3.py").symlink_to(ROOT / "popit3.py")
    home.mailbox.add_mails(*mailbox_contents.all_mails)
    run_crontab_command(home)
    snapshot = Home(directory / "snapshot", cron_servers.model)
    shutil.copytree(home.directory, snapshot.directory, symlinks=True, dirs_exist_ok=True)
    return SimpleNamespace(
        home=home,
        snapshot=snapshot,
        model_request_count=len(cron_servers.model.requests),
        refresh_token=cron_servers.sign_in.refresh_tokens[-1],
    )


@pytest.fixture(scope="module")
def second_run(first_run, cron_servers):
    """The next cron run in the same home, with no new mail."""
    cron_servers.proxy.commands.clear()
    run_crontab_command(first_run.home)
    return SimpleNamespace(home=first_run.home)


@pytest.mark.parametrize("store_name", STORE_NAMES)
def test_first_run_writes_store_that_dbm_gnu_reads(first_run, store_name):
    code = "db = dbm.gnu.open(sys.argv[1]); print(json.dumps({k.decode(): json.loads(db[k]) for k in db.keys()}))"
    records = json.loads(subprocess.check_output([*build_system_python_command(code), first_run.snapshot / store_name]))
    assert records != {}
    assert records == first_run.snapshot.read_store(store_name)


@pytest.mark.parametrize("store_name", STORE_NAMES)
def test_first_run_creates_store_with_mode_600(first_run, store_name):
    assert (first_run.snapshot / store_name).stat().st_mode & 0o777 == 0o600


def test_first_run_stores_every_mail_byte_for_byte(first_run, mailbox_contents):
    assert first_run.snapshot.read_store(RAW_STORE) == {
        str(uidl): {"size": len(mail), "mail": mail.decode("latin-1")}
        for uidl, mail in enumerate(mailbox_contents.all_mails, 1)
    }


def test_first_run_saves_the_rotated_refresh_token(first_run):
    assert first_run.refresh_token in (first_run.snapshot / ".netrc").read_text()


def test_first_run_sends_one_model_request_per_unexpired_job(first_run):
    assert first_run.model_request_count == 3


def test_first_run_publishes_a_sortable_report_in_score_order(first_run, open_page):
    page = open_page(first_run.home.get_links()["Report"].replace("/user", "/public/user"), tab="jobs")
    assert page.locator("#jobs .job a").all_text_contents() == [f"Python Developer {number}" for number in (3, 5, 4)]
    assert page.locator("#jobs .badge").all_text_contents() == ["10", "7.9", "3.9"]  # Raised by an application.
    page.click("#jobs [data-sort=pay]")
    assert page.locator("#jobs .badge").all_text_contents() == ["3.9", "7.9", "10"]


def test_first_run_publishes_the_booking_in_the_calendar_feed(first_run):
    feed_path = next(first_run.home.upload_directory.glob("DavidLloyd/*.ics"))
    assert feed_path.read_bytes().count(b"BEGIN:VEVENT") == 1


def test_second_run_deletes_expired_mail_from_the_server_only(second_run, mailbox_contents):
    assert second_run.home.mailbox.read_mails() == mailbox_contents.retained_mails
    assert list(second_run.home.read_raw_mails().values()).count(mailbox_contents.expired_alert) == 1


def test_second_run_repeats_no_download_or_model_request(second_run, cron_servers):
    assert cron_servers.proxy.count_commands(b"RETR") == 0
    assert len(cron_servers.model.requests) == 3


def test_server_without_pipelining_gets_one_command_at_a_time(second_run, cron_servers):
    assert cron_servers.proxy.was_pipelined is False


def test_reprocess_rebuilds_deleted_jobs_store_without_mailbox_or_model(second_run, cron_servers):
    home = second_run.home
    jobs_before = home.read_store(JOBS_STORE)
    (home / JOBS_STORE).unlink()
    home.set_settings("mailbox", port=1)
    home.run_hourly("--reprocess")
    assert home.read_store(JOBS_STORE) == jobs_before
    assert len(cron_servers.model.requests) == 3


def test_fetch_only_stores_mail_and_defers_later_stages_to_the_next_run(pop3_home, model_server):
    pop3_home.mailbox.add_mails(build_alert(build_job()))
    pop3_home.run_hourly("--fetch-only")
    assert len(pop3_home.read_raw_mails()) == 1
    assert not pop3_home.read_jobs()
    assert not model_server.requests
    assert not pop3_home.site_directory.exists()
    pop3_home.run_hourly()
    assert pop3_home.read_scores() == {"Python Developer 1": 7}


@pytest.fixture
def dry_run_home(outlook_home):
    """A home whose mailbox has one expired alert and one unexpired alert."""
    outlook_home.mailbox.add_mails(build_alert(build_job(1), date=compute_past_time(20)), build_alert(build_job(2)))
    return outlook_home


def test_dry_run_before_first_sync_lists_downloads_and_changes_nothing(dry_run_home, model_server):
    files_before = read_all_files(dry_run_home)
    stdout = dry_run_home.run("popit3", "--dry-run").stdout
    assert "fetch 2 of the 2 mails" in stdout
    assert "up to 1 more" in stdout
    assert "1 new alert" in stdout
    assert read_all_files(dry_run_home) == files_before
    assert len(dry_run_home.mailbox.read_mails()) == 2
    assert not model_server.requests


def test_dry_run_after_sync_lists_deletions_and_scoring_and_changes_nothing(dry_run_home, model_server):
    dry_run_home.set_settings("scoring", daily_limit=0)
    dry_run_home.run_hourly()
    files_before = read_all_files(dry_run_home)
    stdout = dry_run_home.run("popit3", "--dry-run").stdout
    assert "fetch 0 of" in stdout
    assert "UIDL 1: alert" in stdout
    assert "score 1 job" in stdout
    assert read_all_files(dry_run_home) == files_before
    assert len(dry_run_home.mailbox.read_mails()) == 2
    assert not model_server.requests


def test_show_prints_effective_settings_without_secrets(outlook_home, ntfy_server):
    stdout = outlook_home.run("popit3", "--show", "--port", "9950").stdout
    assert "mailbox.port = 9950" in stdout
    assert "client-1" in stdout
    for secret in ("refresh-0", "sk-test", "secret-topic"):
        assert secret not in stdout


def test_flags_override_host_port_and_store_path(pop3_home, dovecot):
    pop3_home.mailbox.add_mails(mails.build_personal_mail())
    pop3_home.set_settings("mailbox", host="127.0.0.1", port=1)
    pop3_home.run_hourly(
        "--fetch-only", "--machine", "localhost", "--port", str(dovecot.port), "--dbfile", "elsewhere/raw.gdbm"
    )
    assert len(pop3_home.read_store("elsewhere/raw.gdbm")) == 1
    assert (pop3_home / "elsewhere" / MAIL_INDEX_STORE).exists()


def test_unreachable_mailbox_still_publishes_stored_jobs_with_a_failure_banner(pop3_home):
    pop3_home.disable_ranking()
    pop3_home.mailbox.add_mails(build_alert(build_job()))
    pop3_home.run_hourly("--fetch-only")
    pop3_home.set_settings("mailbox", port=1)
    pop3_home.assert_fails("popit3", expected_message="The mailbox can't be reached")
    page = pop3_home.read_page()
    assert get_job_titles(page) == ["Python Developer 1"]
    banner = get_failure_banner(page)
    assert banner.startswith("Failing since")
    assert "localhost" not in banner
    assert "refused" not in banner

    # The banner keeps the time of the first failure.
    pop3_home.assert_fails("popit3", expected_message="The mailbox can't be reached", days_ahead=1)
    assert get_failure_banner(pop3_home.read_page()) == banner


def test_run_on_a_terminal_prints_one_summary_line(pop3_home):
    pop3_home.mailbox.add_mails(build_alert(build_job()))
    master_fd, slave_fd = pty.openpty()
    pop3_home.run("popit3", stdout=slave_fd)
    (line,) = os.read(master_fd, 1000).decode().splitlines()
    assert line.startswith("Done: 1 fetched, 1 read, 1 scored, 3 files written. The ranking model can't")


def test_old_mail_is_deleted_only_if_enabled_and_fully_parsed_from_a_board(pop3_home):
    pop3_home.disable_ranking()
    pop3_home.set_settings("route", [{"to": "jobs@example.org", "handler": "jobs"}])
    old_date = compute_past_time(40)
    unparsed_job_html = (
        f'<p>See also <a href="{mails.build_job_url(build_job(9))}">this role</a>, which we are still writing up.</p>'
    )
    partly_parsed_alert = mails.build_mail(
        "2 Jobs for Monday from JobServe",
        mails.render_page(mails.render_card(build_job(1)) + unparsed_job_html),
        date=old_date,
    )
    alert_without_jobs = mails.build_mail('"Nothing" job alert', "<p>No job here.</p>", date=old_date)
    routed_alert = build_alert(build_job(2), sender="me@example.org", to="jobs@example.org", date=old_date)
    lookalike_domain_alert = build_alert(build_job(3), sender="JobServe <x@notjobserve.com>", date=old_date)
    recently_received_alert = build_alert(
        build_job(4), date=old_date, Received=f"from a by b; {compute_past_time(1):%a, %d %b %Y %H:%M:%S +0000}"
    )
    retained_mails = [
        partly_parsed_alert,
        alert_without_jobs,
        routed_alert,
        lookalike_domain_alert,
        recently_received_alert,
    ]
    pop3_home.mailbox.add_mails(*retained_mails, build_alert(build_job(5), date=old_date))

    pop3_home.set_settings("mailbox", delete_expired=False)
    pop3_home.run_hourly()
    assert len(pop3_home.mailbox.read_mails()) == 6

    pop3_home.set_settings("mailbox", delete_expired=True)
    pop3_home.run_hourly()
    assert pop3_home.mailbox.read_mails() == retained_mails


def test_reprocess_with_longer_retention_restores_expired_job_and_its_score(pop3_home, model_server):
    pop3_home.mailbox.add_mails(build_alert(build_job(), date=compute_past_time(10)))
    pop3_home.run_hourly()
    pop3_home.set_settings("retention", job_days=5)
    pop3_home.run_hourly()
    assert not pop3_home.read_jobs()
    assert not pop3_home.mailbox.read_mails()
    pop3_home.set_settings("retention", job_days=14)
    pop3_home.run_hourly("--reprocess")
    assert pop3_home.read_scores() == {"Python Developer 1": 7}
    assert len(model_server.requests) == 1


def test_report_warns_of_stopped_hourly_run_until_the_next_run(pop3_home):
    pop3_home.run_hourly()
    pop3_home.run("job_analysis_report", days_ahead=3)
    assert "hourly run has stopped" in get_text(pop3_home.read_page().header)
    pop3_home.run_hourly(days_ahead=3)
    assert "All is well" in get_text(pop3_home.read_page().header)
