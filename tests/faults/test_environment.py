"""Interference from the run's environment: signals, concurrent processes and symlinks."""

import shutil
import signal
import subprocess
import threading

import pytest

from tests.faults.conftest import SAMPLE_MAILS, SCORED_JOB_COUNT
from tests.support import mails
from tests.support.home import APPLICATIONS_STORE, JOBS_STORE, MAIL_INDEX_STORE, RAW_STORE, STATE_STORE

LOCKING_SCRIPTS = ("popit3", "process_emails", "job_analysis_report", "newparser_jobserve", "MyDavidLloydSchedule")


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
@pytest.mark.sampled(2)
def test_run_holds_lock_during_scoring_until_signal_stops_it(pop3_home, model_server, assert_recovers, stop_signal):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    last_request_received, response_released = threading.Event(), threading.Event()

    def block_last_request(request):
        if len(model_server.requests) == SCORED_JOB_COUNT:
            last_request_received.set()
            response_released.wait(20)

    model_server.fault = block_last_request
    with pop3_home.start("popit3") as process:
        assert last_request_received.wait(30)
        for script in LOCKING_SCRIPTS:
            pop3_home.assert_fails(script, expected_message="Another run is in progress", status=75)
        # The API can read, because no store is locked during a model request.
        assert pop3_home.query_api("--min-score", "0")["count"] == SCORED_JOB_COUNT
        process.send_signal(stop_signal)
        _, stderr = process.communicate(timeout=10)
    response_released.set()
    assert process.returncode == 1
    assert "interrupted" in stderr
    assert len(stderr.splitlines()) == 1
    assert_recovers(pop3_home, extra_requests=1)


def assert_copy_is_readable(home, store_name):
    result = subprocess.run(["cp", home / store_name, home / "copy"], capture_output=True, text=True)
    if result.returncode == 0:
        assert home.read_store("copy")
    else:  # cp skips a file that is replaced between its stat and open calls.
        assert "replaced while being copied" in result.stderr


@pytest.mark.soak_only
def test_stores_copied_during_run_are_readable(pop3_home, is_soak):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    pop3_home.run_hourly()
    copy_count = 0
    for run_index in range(30 if is_soak else 2):
        pop3_home.mailbox.add_mails(
            mails.build_alert(mails.build_job(100 + run_index)),
            mails.build_personal_mail(f"{run_index} words\n" * 20_000),
        )
        with pop3_home.start("popit3") as process:
            while process.poll() is None:
                for store_name in (RAW_STORE, JOBS_STORE, APPLICATIONS_STORE, MAIL_INDEX_STORE, STATE_STORE):
                    assert_copy_is_readable(pop3_home, store_name)
                    copy_count += 1
            assert process.communicate() == ("", "")
    assert copy_count > 10


@pytest.mark.soak_only
def test_commit_preserves_symlinks_to_stores(pop3_home, assert_recovers):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS[:8])
    pop3_home.run_hourly()
    (pop3_home / "disk").mkdir()
    for path in list(pop3_home.directory.glob(".*.gdbm")):
        path.symlink_to(shutil.move(path, pop3_home / "disk" / path.name[1:]))
    pop3_home.mailbox.add_mails(SAMPLE_MAILS[8])
    assert_recovers(pop3_home)
    assert all(path.is_symlink() for path in pop3_home.directory.glob(".*.gdbm"))
