"""Benchmark scoring, embedding, and the hourly run on a year of mail."""

import itertools
import os
from functools import partial

from tests.benchmarks.baselines import build_parse_loop_command
from tests.benchmarks.harness import (
    delete_stores_and_site,
    measure_command,
    measure_interleaved,
    measure_median,
    measure_script,
    print_row,
)
from tests.benchmarks.sample_mail import build_sample_alert, build_sample_job, is_repost
from tests.support import mails
from tests.support.home import ROOT

ONE_PAGE_CV_PATH = ROOT / "tests/ranking/fields/accountant.txt"


def _create_home_with_200_new_jobs(context):
    home = context.create_home()
    home.use_webdav(context.apache)
    home.mailbox.add_mails(*(build_sample_alert(number) for number in range(222) if not is_repost(number)))
    return home


def run_scoring_concurrency_benchmark(context):
    home = _create_home_with_200_new_jobs(context)

    def measure_first_run(**scoring_settings):
        delete_stores_and_site(home)
        home.set_settings("scoring", **scoring_settings)
        context.model.requests.clear()
        measurement = measure_script(home, "popit3")
        assert len(context.model.requests) == 200
        assert (home.upload_directory / "JobAnalysis/index.html").exists()
        return measurement

    context.model.delay = 1
    default_run = measure_first_run()
    four_at_a_time = measure_first_run(concurrency=4)
    one_at_a_time = measure_first_run(concurrency=1)
    context.model.delay = 0
    for label, limited_run, min_speedup in (("one", one_at_a_time, 12), ("four", four_at_a_time, 3)):
        speedup = limited_run.seconds / default_run.seconds
        print_row(
            "200 new jobs, mailbox to page",
            f"{default_run}; {label} at a time {limited_run}: {speedup:.1f} times",
            f"{min_speedup} times",
            speedup >= min_speedup,
        )


def run_rate_limited_scoring_benchmark(context):
    """Measure scoring under a limit on tokens per minute, with a CV of realistic length."""
    home = _create_home_with_200_new_jobs(context)
    home.set_settings("scoring", cv=str(ONE_PAGE_CV_PATH))
    context.model.delay = 1
    context.model.tokens_per_minute = 200_000
    measurement = measure_script(home, "popit3")
    print_row(
        "200 new jobs, mailbox to page, at OpenAI's first tier",
        f"{measurement}; {len(context.model.requests)} requests",
    )


def run_embedding_benchmark(context):
    home = context.create_home()
    home.set_settings("scoring", daily_limit=0, cv="")
    home.import_mails(*(mails.build_alert(build_sample_job(number * 10)) for number in range(700)))
    home.set_settings("scoring", cv=str(ONE_PAGE_CV_PATH))
    measurement = measure_script(home, "newparser_jobserve")
    print_row(
        "Embedding 700 full adverts",
        f"{measurement}, {measurement.peak_memory_mb:.0f} MB",
        "30 s; 350 MB",
        measurement.seconds < 30 and measurement.peak_memory_mb < 350,
    )


def _create_year_homes(context):
    """Return a small and a large Home.

    Both mailboxes have 700 unexpired alerts and 1,300 newsletters. The large one also has 18,000 expired alerts.
    """
    newsletter_html = mails.render_page("<p>News.</p>" * 300, padded=True)
    retained_mails = [
        *map(build_sample_alert, range(700)),
        *(mails.build_mail(f"News {number}", newsletter_html, sender="news@example.net") for number in range(1300)),
    ]
    small_home, large_home = context.create_home(), context.create_home()
    large_home.mailbox.add_mails(
        *(
            mails.build_alert(build_sample_job(number), padded=True, date=mails.compute_past_time(15 + number % 350))
            for number in range(1000, 19_000)
        )
    )
    for home in (small_home, large_home):
        home.use_webdav(context.apache)
        home.mailbox.add_mails(*retained_mails)
    return small_home, large_home


def _add_marks_and_replies(home):
    """Star 20 jobs, dismiss 180, and deliver 300 replies to applications."""
    group_ids = [job["group"] for job in home.query_api("--min-score", "0")["jobs"]]
    home.run("popit3", "mark", "star", *group_ids[:20])
    home.run("popit3", "mark", "dismiss", *group_ids[20:200])
    home.mailbox.add_mails(
        *(
            mails.build_reply(
                f"Thank you for applying to Firm {number}",
                f"We have your application for the Data Analyst position (R-{1000 + number}).",
                f"hr@firm{number}.example",
                date=mails.compute_past_time(number),
            )
            for number in range(300)
        )
    )


def _measure_run_with_five_new_jobs(home, job_numbers):
    home.mailbox.add_mails(*(build_sample_alert(10 * number) for number in itertools.islice(job_numbers, 5)))
    return measure_script(home, "popit3")


def _run_hourly_runs_benchmark(small_home, large_home):
    measure_functions = {
        "small": partial(_measure_run_with_five_new_jobs, small_home, itertools.count(5000)),
        "large": partial(_measure_run_with_five_new_jobs, large_home, itertools.count(5000)),
    }
    measure_interleaved(round_count=3, **measure_functions)  # Warm-up: the expired alerts are deleted from the server.
    assert len(large_home.mailbox.list_files()) == len(small_home.mailbox.list_files())
    results = measure_interleaved(**measure_functions)
    small_run, large_run = results["small"], results["large"]
    slowdown = large_run.seconds / small_run.seconds
    workload = "Hourly run, 5 new jobs, a year's store"
    print_row(
        workload,
        f"{large_run}; on 2,000 mails {small_run}: {slowdown:.2f} times as long",
        "1.5 times at most",
        slowdown <= 1.5,
    )
    print_row(workload, f"{large_run.written_mb:.1f} MB written", "under 20 MB", large_run.written_mb < 20)
    print_row(workload, large_run, "under 2 s", large_run.seconds < 2)
    idle_run = measure_median(partial(measure_script, large_home, "popit3"))
    print_row("Hourly run, nothing new, a year's store", idle_run, "under 0.6 s", idle_run.seconds < 0.6)


def _run_reprocess_benchmark(home, parse_loop):
    reprocess = measure_median(partial(measure_script, home, "process_emails", "--reprocess"), round_count=3)
    speedup = parse_loop.seconds / reprocess.seconds
    workload = "`--reprocess` of that year"
    print_row(workload, f"{reprocess}; the plain loop {parse_loop}: {speedup:.1f} times", "10 times", speedup >= 10)
    print_row(workload, f"{reprocess.peak_memory_mb:.0f} MB of memory", "under 200 MB", reprocess.peak_memory_mb < 200)


def run_year_of_mail_benchmark(context):
    """Measure the commands on a store of 20,000 mails, of which 2,000 remain on the server."""
    small_home, large_home = _create_year_homes(context)
    first_sync = measure_script(large_home, "popit3", "--fetch-only")
    print_row(
        "First sync, 20,000 mails",
        f"{first_sync}, {first_sync.peak_memory_mb:.0f} MB of memory",
        "under 80 MB",
        first_sync.peak_memory_mb < 80,
    )
    parse_loop = measure_command(build_parse_loop_command(large_home.mailbox.maildir / "cur"))
    measure_script(small_home, "popit3")
    print_row("First reading and scoring of those", measure_script(large_home, "popit3"))

    for home in (small_home, large_home):
        _add_marks_and_replies(home)
    _run_hourly_runs_benchmark(small_home, large_home)
    _run_reprocess_benchmark(large_home, parse_loop)
    print_row("`status` of that year", measure_script(large_home, "popit3", "status"))
    print_row("`--export` of that year", measure_script(large_home, "process_emails", "--export", os.devnull))
