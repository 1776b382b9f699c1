"""Fixtures that compare a home directory after a fault with a baseline from a run without faults."""

import re

import pytest

from tests.support import mails
from tests.support.fake_servers import FakeModelServer
from tests.support.home import APPLICATIONS_STORE, BOOKINGS_STORE, EVENTS_STORE, JOBS_STORE, Home
from tests.support.mails import build_alert, build_job, compute_past_time

SAMPLE_MAILS = [
    build_alert(build_job(1), date=compute_past_time(20)),
    build_alert(build_job(2, model_score=9), date=compute_past_time(3)),
    mails.build_digest([build_job(3, model_score=4), build_job(4), build_job(5, model_score=8)]),
    mails.build_confirmation(build_job(2, model_score=9), date=compute_past_time(2)),
    mails.build_confirmation(build_job(6), date=compute_past_time(30)),
    mails.build_court_booking(),
    mails.build_mail("Review Your Profile", "<p>Please do.</p>"),
    mails.build_personal_mail("Large enough that the raw store keeps a shadow copy.\n" * 21_000),
    build_alert(build_job(7, model_score=2)),
]
EXPIRED_MAIL_COUNT = 2
SCORED_JOB_COUNT = 5
# The parts of a page that differ between runs: generation time, API usage, mailbox id and feed URL.
_VOLATILE_PATTERN = r'<time[^>]*id="made".*?</time>|<p>In the last day: .*?</p>|"mailbox":"\w*"|https://[^<]*\.ics'
# Without these parts, an IMAP key equals the POP3 key, because Dovecot uses the UID as the UIDL.
_IMAP_KEY_AFFIX_PATTERN = r"imap:\d+:|:INBOX"


def capture_snapshot(home):
    """Return the stores, pages, calendar feed and server mailbox of `home`, without their volatile parts."""
    pages = [home.read_page(name) for name in ("JobAnalysis/index.html", "DavidLloyd/timetable.html")]
    return {
        "raw": {re.sub(_IMAP_KEY_AFFIX_PATTERN, "", key): mail for key, mail in home.read_raw_mails().items()},
        "records": [home.read_store(name) for name in (JOBS_STORE, APPLICATIONS_STORE, EVENTS_STORE, BOOKINGS_STORE)],
        "pages": [re.sub(_VOLATILE_PATTERN, "", str(page)) for page in pages],
        "feed": (home.site_directory / "DavidLloyd/timetable.ics").read_bytes(),
        "server": home.mailbox.read_mails(),
    }


@pytest.fixture(scope="session")
def baseline_snapshot(tmp_path_factory, dovecot):
    """The snapshot after two runs over SAMPLE_MAILS without faults."""
    with FakeModelServer() as model:
        home = Home(tmp_path_factory.mktemp("baseline"), model)
        home.use_mailbox(dovecot)
        home.mailbox.add_mails(*SAMPLE_MAILS)
        home.run_hourly()
        home.run_hourly()
        assert len(model.requests) == SCORED_JOB_COUNT
        assert len(home.mailbox.read_mails()) == len(SAMPLE_MAILS) - EXPIRED_MAIL_COUNT
        return capture_snapshot(home)


def assert_no_mail_lost(home):
    """Assert that each of SAMPLE_MAILS is on the server or in the raw store."""
    assert set(SAMPLE_MAILS) <= {*home.mailbox.read_mails(), *home.read_raw_mails().values()}


@pytest.fixture
def assert_recovers(baseline_snapshot):
    """A function that asserts that two runs restore the baseline, with at most `extra_requests` more model requests."""

    def assert_home_recovers(home, extra_requests=0):
        assert_no_mail_lost(home)
        home.run_hourly()
        home.run_hourly()
        assert capture_snapshot(home) == baseline_snapshot
        assert len(home.model.requests) <= SCORED_JOB_COUNT + extra_requests

    return assert_home_recovers


def sync_first_mails(home):
    """Sync the first four of SAMPLE_MAILS, and then add the rest to the server."""
    home.mailbox.add_mails(*SAMPLE_MAILS[:4])
    home.run_hourly()
    home.mailbox.add_mails(*SAMPLE_MAILS[4:])


def inject_fault(proxy, command_prefix, transform_reply):
    """Apply `transform_reply` to the reply to each command that starts with `command_prefix`.

    An empty `command_prefix` selects only the server's greeting.
    """

    def apply_fault(command, reply):
        is_selected = command.startswith(command_prefix) if command_prefix else not command
        return transform_reply(reply) if is_selected else None

    proxy.fault = apply_fault


def clear_fault(server):
    """Make `server`, a fault proxy or a fake HTTP server, respond normally."""
    server.fault = lambda *arguments: None


@pytest.fixture
def protocol(request, pop3_home, dovecot):
    """Switch `pop3_home` to IMAP if the parameter is "imap"."""
    if request.param == "imap":
        pop3_home.use_imap(dovecot.imap_port)
        pop3_home.mailbox.add_mails(folder="Trash")


def pytest_generate_tests(metafunc):
    """Parametrize `protocol`. Without --soak it is only IMAP, because the other fault tests use POP3."""
    if "protocol" in metafunc.fixturenames:
        protocols = ["pop3", "imap"] if metafunc.config.getoption("--soak") else ["imap"]
        metafunc.parametrize("protocol", protocols, indirect=True)
