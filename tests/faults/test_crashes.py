"""Runs that are killed, or that run out of disk space."""

import itertools
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.faults.conftest import SAMPLE_MAILS, SCORED_JOB_COUNT, assert_no_mail_lost
from tests.support.fake_servers import FakeModelServer
from tests.support.home import STATE_STORE, Home
from tests.support.servers import require_program

SCORING_CONCURRENCY = 2


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(100 if metafunc.config.getoption("--soak") else 2))


@pytest.fixture
def create_home(tmp_path, dovecot, sign_in_server):
    """A factory of homes with SAMPLE_MAILS on the server. Each call clears the model's request log."""
    home_indexes = itertools.count()
    with FakeModelServer() as model:

        def create_next_home(use_imap=False):
            model.requests.clear()
            home = Home(tmp_path / str(next(home_indexes)), model)
            home.use_mailbox(dovecot, sign_in_server)
            if use_imap:
                sign_in_server.protocol = "IMAP"
                home.use_imap(dovecot.imap_port)
                home.mailbox.add_mails(folder="Trash")
            home.set_settings("scoring", concurrency=SCORING_CONCURRENCY)
            home.mailbox.add_mails(*SAMPLE_MAILS)
            return home

        yield create_next_home


def count_unsaved_scores(home):
    """Return the number of model requests that have no score in the state store."""
    time.sleep(0.02)  # The server may still be reading a request from a killed process.
    saved_count = sum(key.startswith("score:") for key in home.read_store(STATE_STORE))
    return len(home.model.requests) - saved_count


def run_with_kill_timeout(home, timeout):
    """Run popit3, and send it SIGKILL after `timeout` seconds. Return True if it was killed."""
    with home.start("popit3") as process:
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
        process.kill()
        assert process.communicate() == ("", "")
    assert process.returncode in (0, -signal.SIGKILL)
    return process.returncode != 0


@pytest.mark.sampled(2)
def test_run_recovers_from_sigkill_at_random_times(create_home, assert_recovers, is_soak, seed):
    rng = random.Random(seed)
    use_imap = seed % 2 == 1
    remaining_kills = 10 if is_soak else 2

    home = create_home(use_imap)
    start_time = time.monotonic()
    home.run_hourly()
    run_duration = time.monotonic() - start_time

    while remaining_kills:
        home = create_home(use_imap)
        unsaved_count = completed_run_count = 0
        while completed_run_count < 2 and remaining_kills:  # The second complete run deletes the expired mail.
            max_timeout = run_duration * (0.5 if completed_run_count else 1.1)
            if run_with_kill_timeout(home, rng.uniform(0.03, max_timeout)):
                remaining_kills -= 1
            else:
                completed_run_count += 1
            assert_no_mail_lost(home)
            previous_unsaved_count, unsaved_count = unsaved_count, count_unsaved_scores(home)
            assert unsaved_count - previous_unsaved_count <= SCORING_CONCURRENCY
        assert_recovers(home, extra_requests=unsaved_count)


def build_fsync_fault_prefix(home, fault, call_range):
    """Return an strace command prefix that injects `fault` into the fsync calls in `call_range` ("3" or "3+")."""
    strace = require_program("strace", "strace")
    return [strace, "-o", home / "trace", "-e", "trace=fsync", "-e", f"inject=fsync:{fault}:when={call_range}"]


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.parametrize("shard", range(2))
@pytest.mark.sampled(4)
def test_run_recovers_from_sigkill_or_enospc_at_fsync(create_home, assert_recovers, is_soak, fault, shard):
    """With --soak, the shards cover each commit of a first run: token, raw store, records, scores and pages."""
    call_numbers = itertools.count(1 + shard, 2) if is_soak else itertools.count(19, 56)
    for call_number in call_numbers:
        home = create_home()
        result = home.run("popit3", prefix=build_fsync_fault_prefix(home, fault, f"{call_number}+"), status=None)
        if result.returncode == 0:  # The run made fewer than `call_number` fsync calls.
            assert call_number > 20
            assert "INJECTED" not in (home / "trace").read_text()
            return
        if "ENOSPC" in fault:
            assert result.returncode == 1
            assert "disk is full" in result.stderr
            request_counts_by_day = home.read_store(STATE_STORE).get("spend", {"days": {}})["days"]
            assert len(home.model.requests) <= request_counts_by_day.get(time.strftime("%F"), SCORED_JOB_COUNT)
        unsaved_count = count_unsaved_scores(home)
        assert unsaved_count <= SCORING_CONCURRENCY
        assert_recovers(home, extra_requests=unsaved_count)


@pytest.mark.soak_only
def test_sigkill_at_fsync_preserves_ranking_with_embeddings_and_marks(create_home, model_cache):
    def kill_and_repeat_run(home, call_number):
        if call_number:
            home.run("popit3", prefix=build_fsync_fault_prefix(home, "signal=KILL", call_number), status=None)
        home.run_hourly()

    def compute_ranking(call_number):
        home = create_home(use_imap=True)
        home.environment["HF_HUB_CACHE"] = model_cache
        kill_and_repeat_run(home, call_number)
        home.run("popit3", "mark", "star", home.query_api()["jobs"][-1]["group"])
        kill_and_repeat_run(home, call_number)
        jobs = home.query_api("--min-score", "0")["jobs"]
        return [{field: job[field] for field in ("job_title", "fit", "moved", "mark")} for job in jobs]

    expected_ranking = compute_ranking(call_number=None)
    assert any(job["moved"] for job in expected_ranking)
    for call_number in range(1, 60):
        assert compute_ranking(call_number) == expected_ranking, f"killed at fsync call {call_number}"


@pytest.mark.parametrize("max_file_bytes", [0, 10_000, 30_000, 600_000])
@pytest.mark.sampled(4)
def test_run_recovers_from_file_size_limit(pop3_home, assert_recovers, max_file_bytes):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    prefix = [require_program("prlimit", "util-linux"), f"--fsize={max_file_bytes}"]
    for _ in range(2):
        result = pop3_home.run("popit3", prefix=prefix, status=1)
        assert "disk is full" in result.stderr
    assert_recovers(pop3_home, extra_requests=count_unsaved_scores(pop3_home))
