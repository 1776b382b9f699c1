"""Benchmark parsing and importing mail, against a loop that only parses its MIME and HTML."""

import os
from email.utils import format_datetime
from functools import partial
from pathlib import Path

from tests.benchmarks.baselines import build_parse_loop_command
from tests.benchmarks.harness import (
    delete_stores_and_site,
    measure_command,
    measure_interleaved,
    measure_median,
    measure_script,
    print_row,
)
from tests.benchmarks.sample_mail import build_sample_alert
from tests.support import mails
from tests.support.home import JOBS_STORE, ROOT

MAIL_COUNT = 2000


def _measure_import(home, path):
    delete_stores_and_site(home)
    return measure_script(home, "process_emails", "--import", path)


def _compare_with_parse_loop(workload, measure_popit3, mail_directory):
    results = measure_interleaved(
        round_count=3,
        popit3=measure_popit3,
        parse_loop=partial(measure_command, build_parse_loop_command(mail_directory)),
    )
    speedup = results["parse_loop"].seconds / results["popit3"].seconds
    measured = f"{results['popit3']}; the plain loop {results['parse_loop']}: {speedup:.1f} times"
    print_row(workload, measured, "2 times", speedup >= 2)


def run_jobserve_parsing_benchmark(context):
    home = context.create_home()
    home.set_settings("scoring", daily_limit=0, cv="")  # An empty `cv` disables ranking.
    home.mailbox.add_mails(*map(build_sample_alert, range(MAIL_COUNT)))

    def measure_parsing():
        delete_stores_and_site(home)
        measure_script(home, "popit3", "--fetch-only")
        measurement = measure_script(home, "process_emails")
        assert len(home.read_store(JOBS_STORE)) == MAIL_COUNT
        return measurement

    _compare_with_parse_loop(f"Reading {MAIL_COUNT:,} new alerts", measure_parsing, home.mailbox.maildir / "cur")
    results = measure_interleaved(
        round_count=3,
        one_mail=lambda: _measure_import(home, home.mailbox.list_files()[0]),
        all_mails=lambda: _measure_import(home, home.mailbox.maildir),
    )
    print_row(f"`--import` of 1 alert; of {MAIL_COUNT:,}", f"{results['one_mail']}; {results['all_mails']}")


def _build_mixed_alerts():
    """Return MAIL_COUNT copies of the .eml files in the directory $ALERTS, with unique Message-IDs."""
    sample_directory = Path(os.environ.get("ALERTS") or ROOT / "tests/parsing/alerts")
    samples = [path.read_bytes() for path in sorted(sample_directory.glob("*.eml"))]
    date = format_datetime(mails.compute_past_time(hours=1))
    header_template = f"Date: {date}\r\nMessage-ID: <%d@example.org>\r\n".encode()
    return [header_template % number + samples[number % len(samples)] for number in range(MAIL_COUNT)]


def _build_newsletters():
    html = mails.render_page("<p>The allotments are open again, and the café has a new menu.</p>" * 100, padded=True)
    html = html.replace("jobserve", "example").replace("JobServe", "News")
    return [mails.build_mail(f"News {number}", html, sender="news@example.net") for number in range(MAIL_COUNT)]


def run_mixed_board_parsing_benchmark(context):
    home = context.create_home()
    home.set_settings("scoring", daily_limit=0, cv="")
    alert_directory = home.write_mails(*_build_mixed_alerts())
    newsletter_directory = home.write_mails(*_build_newsletters())
    _compare_with_parse_loop(
        f"Storing, reading and grouping {MAIL_COUNT:,} mixed alerts",
        partial(_measure_import, home, alert_directory),
        alert_directory,
    )
    newsletter_import = measure_median(partial(_measure_import, home, newsletter_directory), round_count=3)
    ms_per_mail = newsletter_import.seconds * 1000 / MAIL_COUNT
    print_row("Storing and reading a 50 KB newsletter", f"{ms_per_mail:.1f} ms", "under 2 ms", ms_per_mail < 2)
