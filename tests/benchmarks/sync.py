"""Benchmark the mailbox sync against mpop, fetchmail, getmail6 and mbsync."""

import shutil
from functools import partial

from gdata import gdata_raw
from tests.benchmarks import baselines
from tests.benchmarks.harness import (
    delete_stores_and_site,
    measure_command,
    measure_interleaved,
    measure_script,
    print_row,
    start_latency_relay,
)
from tests.benchmarks.sample_mail import build_sample_alert
from tests.support.home import RAW_STORE
from tests.support.proxy import FaultProxy

MAIL_COUNT = 2000


def _measure_first_sync(home):
    delete_stores_and_site(home)
    measurement = measure_script(home, "popit3", "--fetch-only")
    with gdata_raw(home / RAW_STORE, "r") as raw_store:
        assert len(raw_store) == MAIL_COUNT
    return measurement


def _measure_baseline_first_sync(context, home, port, configure_baseline):
    directory = context.generate_directory_path()
    command = configure_baseline(directory, home.mailbox.user, port, context.dovecot.certificates.ca)
    measurement = measure_command(command)
    assert baselines.count_delivered_mails(directory) == MAIL_COUNT
    shutil.rmtree(directory)
    return measurement


def _compare_first_syncs(context, home, port, **configure_functions):
    """Return the Measurements of a first sync through `port`, for "popit3" and each name in `configure_functions`."""
    home.set_settings("mailbox", port=port)
    measure_functions = {
        name: partial(_measure_baseline_first_sync, context, home, port, configure_baseline)
        for name, configure_baseline in configure_functions.items()
    }
    return measure_interleaved(popit3=partial(_measure_first_sync, home), **measure_functions)


def _print_speedup(workload, results, baseline_name, min_speedup):
    speedup = results[baseline_name].seconds / results["popit3"].seconds
    measured = f"{results['popit3']}; {baseline_name} {results[baseline_name]}: {speedup:.2f} times its speed"
    print_row(workload, measured, f"{min_speedup:.2g} times", speedup >= min_speedup)


def _run_pop3_without_new_mail_benchmark(context, home):
    account = home.mailbox.user, context.dovecot.port, context.dovecot.certificates.ca
    getmail_command = baselines.configure_getmail(context.generate_directory_path(), *account)
    mpop_command = baselines.configure_mpop(context.generate_directory_path(), *account)
    for command in (getmail_command, mpop_command):
        measure_command(command)  # The first run fetches every mail.
    results = measure_interleaved(
        round_count=9,
        popit3=partial(measure_script, home, "popit3", "--fetch-only"),
        getmail6=partial(measure_command, getmail_command),
        mpop=partial(measure_command, mpop_command),
    )
    _print_speedup("Nothing new", results, "getmail6", min_speedup=1)
    print_row("Nothing new", f"mpop {results['mpop']}")


def run_pop3_sync_benchmark(context):
    home = context.create_home()
    home.mailbox.add_mails(*map(build_sample_alert, range(MAIL_COUNT)))
    _measure_first_sync(home)  # Warm-up: Dovecot builds its index.

    workload = f"First sync, {MAIL_COUNT:,} mails of {len(build_sample_alert(0)) / 1000:.0f} KB"
    results = _compare_first_syncs(
        context, home, context.dovecot.port, mpop=baselines.configure_mpop, getmail6=baselines.configure_getmail
    )
    _print_speedup(workload, results, "getmail6", min_speedup=10)
    _print_speedup(workload, results, "mpop", min_speedup=1 / 1.5)
    peak_memory_mb = results["popit3"].peak_memory_mb
    print_row(workload, f"{peak_memory_mb:.0f} MB of memory", "under 80 MB", peak_memory_mb < 80)

    _run_pop3_without_new_mail_benchmark(context, home)

    with start_latency_relay(context.dovecot.port) as port:
        results = _compare_first_syncs(
            context,
            home,
            port,
            mpop=baselines.configure_mpop,
            fetchmail=baselines.configure_fetchmail,
            getmail6=baselines.configure_getmail,
        )
    for baseline_name, min_speedup in (("mpop", 2), ("fetchmail", 10), ("getmail6", 10)):
        _print_speedup("First sync, 20 ms link", results, baseline_name, min_speedup)

    with FaultProxy(context.dovecot) as proxy, start_latency_relay(proxy.port) as port:
        results = _compare_first_syncs(context, home, port, mpop=partial(baselines.configure_mpop, pipelining="off"))
    _print_speedup("The same, no pipelining", results, "mpop", min_speedup=1)


def run_imap_sync_benchmark(context):
    home, large_home = context.create_home(), context.create_home()
    home.mailbox.add_mails(*map(build_sample_alert, range(MAIL_COUNT)))
    large_home.mailbox.add_mails(
        *(b"From: a@example.org\r\nSubject: %d\r\n\r\nHello\r\n" % number for number in range(49_300))
    )
    large_home.mailbox.add_mails(*map(build_sample_alert, range(700)))

    with start_latency_relay(context.dovecot.imap_port) as port:
        home.use_imap(port)
        large_home.use_imap(port)
        _measure_first_sync(home)  # Warm-up: Dovecot builds its index.
        measure_mbsync = partial(_measure_baseline_first_sync, context, home, port, baselines.configure_mbsync)
        pairs = [(_measure_first_sync(home), measure_mbsync()) for _ in range(9)]
        first_sync, mbsync = (sorted(measurements)[len(pairs) // 2] for measurements in zip(*pairs, strict=True))
        worst_ratio = max(own.seconds / other.seconds for own, other in pairs)
        print_row(
            f"IMAP: first sync of {MAIL_COUNT:,} mails, 20 ms link",
            f"{first_sync}, {first_sync.peak_memory_mb:.0f} MB; mbsync {mbsync}: at worst {worst_ratio:.2f} of its time",
            "0.9 in every run",
            worst_ratio <= 0.9,
        )

        print_row("IMAP: first run on 50,000 mails, 700 of them alerts", measure_script(large_home, "popit3"))
        results = measure_interleaved(
            fetch_only=partial(measure_script, large_home, "popit3", "--fetch-only"),
            full_run=partial(measure_script, large_home, "popit3"),
        )
        print_row(
            "IMAP: nothing new among 50,000, 20 ms link",
            f"{results['fetch_only']}; with the pages for 700 jobs {results['full_run']}",
            "under 0.5 s",
            results["fetch_only"].seconds < 0.5,
        )
