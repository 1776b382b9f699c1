"""Benchmark the encrypted report: its size, and its speed in Chromium with the CPU throttled four times."""

import itertools
import random
import re
import statistics
from functools import cache, partial
from pydoc_data.topics import topics

from playwright.sync_api import sync_playwright

from tests.benchmarks.harness import measure_median, measure_script, print_row
from tests.benchmarks.sample_mail import build_sample_job
from tests.support import mails
from tests.support.servers import CHROMIUM_FLAGS, DAV_CREDENTIALS, require_program

_PHONE_VIEWPORT = {"width": 360, "height": 740}
_NEXT_PAINT_TIME_JS = (
    "new Promise(resolve => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))"
)
_MEASURE_LOAD_JS = f"""async () => {{
  while (!document.querySelector("body.ready")) await new Promise(resolve => setTimeout(resolve, 10));
  return {_NEXT_PAINT_TIME_JS};
}}"""
_MEASURE_TAB_CHANGE_JS = f"""async () => {{
  const startTime = performance.now();
  document.querySelector("#jobs-tab").click();
  return await {_NEXT_PAINT_TIME_JS} - startTime;
}}"""
_MEASURE_FILTER_CHANGE_JS = f"""async ([name, value]) => {{
  const field = document.querySelector(`[name=${{name}}]`), startTime = performance.now();
  field.value = value;
  field.dispatchEvent(new Event("input", {{ bubbles: true }}));
  return await {_NEXT_PAINT_TIME_JS} - startTime;
}}"""
_FILTER_CHANGES = [
    ("q", "kafka"),
    ("q", ""),
    ("score", "8"),
    ("score", ""),
    ("ir35", "outside"),
    ("ir35", ""),
    ("pay", "600"),
    ("pay", ""),
]
_JOBS_PER_DIGEST = 50


@cache
def _load_manual_sentences():
    text = " ".join(" ".join(topics.values()).split())
    return sorted(set(re.findall(r"[A-Z][a-z ,’-]{40,200}\.", text)))


def _build_realistic_job(job_number):
    """Return a job with a description of 2.3 KB, the mean of real adverts.

    The sentences come from Python's manual, whose gzip compression ratio is close to that of real adverts.
    """
    random_generator, description = random.Random(job_number), ""
    while len(description) < 2300:
        description += f"{random_generator.choice(_load_manual_sentences())} "
    return build_sample_job(job_number) | {"description": f"{description}fit-{job_number % 11}"}


def _create_published_home(context, job_count):
    """Return a Home that has scored and published `job_count` jobs."""
    home = context.create_home()
    home.use_webdav(context.apache)
    home.set_settings("scoring", daily_limit=job_count + 100)
    digests = []
    for start in range(0, job_count, _JOBS_PER_DIGEST):
        job_numbers = range(start, min(job_count, start + _JOBS_PER_DIGEST))
        digests.append(mails.build_digest([_build_realistic_job(number) for number in job_numbers]))
    home.import_mails(*digests)
    home.run_hourly()
    return home


def _measure_page(browser, url):
    """Return the milliseconds until the page at `url` is usable, to open Jobs, and of its slowest filter change."""
    with browser.new_context(
        viewport=_PHONE_VIEWPORT, ignore_https_errors=True, http_credentials=DAV_CREDENTIALS
    ) as browser_context:
        page = browser_context.new_page()
        browser_context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": 4})
        page.wait_for_timeout(500)
        page.goto(url)
        load_ms = page.evaluate(_MEASURE_LOAD_JS)
        page.wait_for_timeout(3000)
        tab_ms = page.evaluate(_MEASURE_TAB_CHANGE_JS)
        page.wait_for_timeout(3000)
        return load_ms, tab_ms, max(page.evaluate(_MEASURE_FILTER_CHANGE_JS, change) for change in _FILTER_CHANGES)


def _measure_run_with_five_new_jobs(home, job_numbers):
    alerts = (mails.build_alert(_build_realistic_job(next(job_numbers)), padded=True) for _ in range(5))
    home.mailbox.add_mails(*alerts)
    return measure_script(home, "popit3")


def run_hourly_run_benchmark(context):
    home = _create_published_home(context, 700)
    busy_run = measure_median(partial(_measure_run_with_five_new_jobs, home, itertools.count(700)), round_count=7)
    idle_run = measure_median(partial(measure_script, home, "popit3"))
    workload = "Hourly run, 5 new jobs among 700"
    print_row(workload, busy_run, "1.5 s", busy_run.seconds <= 1.5)
    print_row(workload, f"{busy_run.peak_memory_mb:.0f} MB of memory", "174 MB", busy_run.peak_memory_mb <= 174)
    print_row(workload, f"{busy_run.written_mb:.1f} MB written", "4 MB", busy_run.written_mb <= 4)
    measured = f"{idle_run}, {idle_run.written_mb:.1f} MB written"
    print_row("The same with nothing new", measured, "1 MB", idle_run.written_mb <= 1)


def run_report_page_benchmark(context):
    for job_count, max_size_mb, max_load_seconds, max_memory_mb in ((700, 1, 0.6, None), (7000, 9, 2, 300)):
        home = _create_published_home(context, job_count)
        hourly_run = _measure_run_with_five_new_jobs(home, itertools.count(job_count))
        size_mb = (home.upload_directory / "JobAnalysis/index.html").stat().st_size / 1e6
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=require_program("chromium", "chromium"), args=CHROMIUM_FLAGS
            )
            timings = [_measure_page(browser, home.get_links()["Report"]) for _ in range(3)]
        load_ms, tab_ms, filter_ms = map(statistics.median, zip(*timings, strict=True))

        workload = f"The encrypted page, {job_count:,} jobs"
        measured = f"an hourly run with 5 new: {hourly_run}, {hourly_run.peak_memory_mb:.0f} MB of memory"
        if max_memory_mb:
            print_row(workload, measured, f"under {max_memory_mb} MB", hourly_run.peak_memory_mb < max_memory_mb)
        else:
            print_row(workload, measured)
        print_row(workload, f"{size_mb:.2f} MB uploaded", f"under {max_size_mb} MB", size_mb < max_size_mb)
        print_row(
            workload,
            f"decrypted and usable in {load_ms:.0f} ms",
            f"{max_load_seconds} s",
            load_ms < 1000 * max_load_seconds,
        )
        print_row(workload, f"the Jobs tab on screen in {tab_ms:.0f} ms")
        print_row(workload, f"slowest of {len(_FILTER_CHANGES)} filter changes on screen in {filter_ms:.0f} ms")
