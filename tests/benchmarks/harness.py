"""Measure whole processes, print the results, and create the home directories that they run in."""

import itertools
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from huggingface_hub.constants import HF_HUB_CACHE

from popit.ranking import model_files
from tests.support.home import Home
from tests.support.servers import require_program

MAX_REPEATED_SECONDS = 10


class Measurement(NamedTuple):
    seconds: float
    peak_memory_mb: float
    written_mb: float

    def __str__(self):
        return f"{self.seconds:.2f} s" if self.seconds < 10 else f"{self.seconds:.1f} s"


def measure_command(command, environment=None):
    """Run `command` under GNU time, assert that it succeeds, and return its Measurement."""
    with subprocess.Popen(
        [require_program("time", "time"), "-f", "%M %O", *command],
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        start_time = time.perf_counter()
        stderr = process.stderr.read()
        seconds = time.perf_counter() - start_time
    assert process.returncode == 0, stderr
    peak_memory_kib, written_block_count = stderr.splitlines()[-1].split()
    return Measurement(seconds, int(peak_memory_kib) * 1024 / 1e6, int(written_block_count) * 512 / 1e6)


def measure_script(home, script_name, *arguments):
    """Return the Measurement of the top-level script `script_name`, run in the environment of `home`."""
    return measure_command([sys.executable, home.checkout / f"{script_name}.py", *arguments], home.environment)


def measure_interleaved(round_count=5, **measure_functions):
    """Call `measure_functions` round-robin, and return the median Measurement of each by name.

    A function whose first measurement reaches MAX_REPEATED_SECONDS is called only once.
    """
    samples = {name: [] for name in measure_functions}
    for _ in range(round_count):
        for name, measure in measure_functions.items():
            if not samples[name] or samples[name][0].seconds < MAX_REPEATED_SECONDS:
                samples[name].append(measure())
    return {
        name: Measurement(*map(statistics.median, zip(*measurements, strict=True)))
        for name, measurements in samples.items()
    }


def measure_median(measure, round_count=5):
    """Return the median Measurement of up to `round_count` calls of `measure`."""
    return measure_interleaved(round_count, median=measure)["median"]


def print_row(workload, measured, target="", is_target_met=None):
    """Print one row of the Markdown table. The last column is empty if `is_target_met` is None."""
    status = {None: "", True: "met", False: "MISSED"}[is_target_met]
    print(f"| {workload} | {measured} | {target} | {status} |", flush=True)


def delete_stores_and_site(home):
    for path in home.directory.glob(".*.gdbm*"):
        path.unlink()
    shutil.rmtree(home.site_directory, ignore_errors=True)


@contextmanager
def start_latency_relay(target_port):
    """Yield a loopback port that relays to `target_port` with a 20 ms round trip."""
    command = [sys.executable, Path(__file__).with_name("latency_relay.py"), str(target_port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as relay:
        try:
            yield int(relay.stdout.readline())
        finally:
            relay.terminate()


class BenchmarkContext:
    """The servers and the temporary directory of one section."""

    def __init__(self, directory, dovecot, apache, model):
        self.directory = directory
        self.dovecot = dovecot
        self.apache = apache
        self.model = model
        self._directory_numbers = itertools.count()

    def generate_directory_path(self):
        """Return an unused path for a directory, without creating it."""
        return self.directory / str(next(self._directory_numbers))

    def create_home(self):
        """Return a new Home with a POP3 mailbox, the embedding model and a `daily_limit` that is never reached."""
        home = Home(self.generate_directory_path(), self.model)
        home.use_mailbox(self.dovecot)
        home.set_settings("scoring", daily_limit=100_000)
        model_files.fetch_model_files()
        home.environment["HF_HUB_CACHE"] = HF_HUB_CACHE
        return home
