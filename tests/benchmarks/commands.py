"""Benchmark the commands that present stored jobs, on 700 jobs and on 7,000."""

from functools import partial

from tests.benchmarks.harness import measure_interleaved, measure_median, measure_script, print_row
from tests.benchmarks.sample_mail import build_sample_job
from tests.support import mails

MAX_SLOWDOWN = 12  # With ten times as many jobs.
# The workload, the target in seconds for 700 jobs or None, and the command.
CASES = [
    ("Report", 0.5, ["job_analysis_report", "--no-deploy"]),
    ("API", 0.3, ["job_api"]),
    ("API, every job as JSON", 0.3, ["job_api", "--min-score", "0"]),
    ("API, as CSV", 0.3, ["job_api", "--format", "csv"]),
    ("API, as XML", 0.3, ["job_api", "--format", "xml"]),
    ("API, as YAML", 0.3, ["job_api", "--format", "yaml"]),
    ("`status`", None, ["popit3", "status"]),
    ("Timetable, a booking to ten jobs", None, ["MyDavidLloydSchedule", "--no-deploy"]),
]


def _create_populated_home(context, job_count):
    """Return a Home that has `job_count` jobs, and one gym booking for every ten jobs."""
    home = context.create_home()
    alerts = (
        mails.build_alert(build_sample_job(number), date=mails.compute_past_time(hours=number % 160))
        for number in range(job_count)
    )
    bookings = (
        mails.build_court_booking(f"DL-TEST-{number:04}", Date=mails.format_future_date(number % 60 - 30))
        for number in range(job_count // 10)
    )
    home.import_mails(*alerts, *bookings)
    return home


def run_commands_benchmark(context):
    small_home, large_home = _create_populated_home(context, 700), _create_populated_home(context, 7000)
    for workload, max_seconds, command in CASES:
        results = measure_interleaved(
            small=partial(measure_script, small_home, *command), large=partial(measure_script, large_home, *command)
        )
        small_run, large_run = results["small"], results["large"]
        target, is_target_met = "", None
        if max_seconds:
            target = f"under {max_seconds} s; {MAX_SLOWDOWN} times that"
            is_target_met = small_run.seconds < max_seconds and large_run.seconds <= MAX_SLOWDOWN * small_run.seconds
        print_row(f"{workload}: 700 jobs; 7,000", f"{small_run}; {large_run}", target, is_target_met)
    print_row("`popit3 --help`", measure_median(partial(measure_script, small_home, "popit3", "--help")))
