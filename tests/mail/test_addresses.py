"""Parsing of the From and To headers, which determine a mail's route and whether it may be deleted."""

import pytest

from popit.mail.message import Mail
from tests.support.mails import JOBSERVE_SENDER, build_alert, build_job, compute_past_time
from tests.support.servers import require_program

JOBSERVE_ADDRESS = "jobs@jobserve.com"
OTHER_ADDRESS = "evil@example.org"
MALFORMED_TO_HEADER = (
    '"x@example.org, Jr" <A@example.org>,\r\n Team: b@example.org c@example.org;, "Odd (name <d@example.org>'
)


def build_alert_with_headers(from_header=JOBSERVE_SENDER, to_header="me@example.org", job_number=1, **options):
    """Return an alert with `from_header` and `to_header` inserted verbatim, even if they are malformed."""
    raw_mail = build_alert(build_job(job_number), sender=None, to=None, **options)
    return f"From: {from_header}\r\nTo: {to_header}\r\n".encode() + raw_mail


def parse_sender(from_header):
    return Mail(build_alert_with_headers(from_header)).sender


@pytest.mark.parametrize(
    ("from_header", "expected_sender"),
    [
        ("Apply.Online@apps.jobserve.com <Apply.Online@apps.jobserve.com>", "apply.online@apps.jobserve.com"),
        ("Acme, Inc <a@b.c>", "a@b.c"),
        (f"{JOBSERVE_ADDRESS} (JobServe)", JOBSERVE_ADDRESS),
        (f"JobServe {JOBSERVE_ADDRESS}", JOBSERVE_ADDRESS),
        (f"JobServe\r\n\t<{JOBSERVE_ADDRESS}>", JOBSERVE_ADDRESS),
        (f'"JobServe <{JOBSERVE_ADDRESS}>', JOBSERVE_ADDRESS),
        (f"JobServe (UK <{JOBSERVE_ADDRESS}>", JOBSERVE_ADDRESS),
        (f"JobServe [UK <{JOBSERVE_ADDRESS}>", JOBSERVE_ADDRESS),
        (f"JobServe <UK <{JOBSERVE_ADDRESS}>", JOBSERVE_ADDRESS),
    ],
)
def test_irregular_from_header_yields_sender_address(from_header, expected_sender):
    assert parse_sender(from_header) == expected_sender


@pytest.mark.parametrize(
    "display_name", [JOBSERVE_ADDRESS, f'"{JOBSERVE_ADDRESS}"', f"<{JOBSERVE_ADDRESS}>", f'<{JOBSERVE_ADDRESS}> "']
)
def test_address_in_display_name_is_not_the_sender(display_name):
    assert parse_sender(f"{display_name} <{OTHER_ADDRESS}>") == OTHER_ADDRESS


def test_explain_prints_sender_and_recipients_of_malformed_headers(home):
    from_header = f"{JOBSERVE_ADDRESS} <{OTHER_ADDRESS}>"
    (home / "mail.eml").write_bytes(build_alert_with_headers(from_header, MALFORMED_TO_HEADER))
    lines = home.run("process_emails", "--explain", "mail.eml").stdout.splitlines()
    assert f"From:     {OTHER_ADDRESS}" in lines
    assert "To:       a@example.org, b@example.org, c@example.org, d@example.org" in lines


def test_expired_alert_is_deleted_only_if_sender_is_jobserve(pop3_home):
    spoofed_headers = [
        f"{JOBSERVE_ADDRESS} <{OTHER_ADDRESS}>",
        f'"{JOBSERVE_ADDRESS}" <{OTHER_ADDRESS}>',
        f'"{JOBSERVE_ADDRESS}" <>',
        f"{OTHER_ADDRESS} (<{JOBSERVE_ADDRESS}>)",
        f"{OTHER_ADDRESS}, {JOBSERVE_ADDRESS}",
        f"{OTHER_ADDRESS}@, {JOBSERVE_ADDRESS}",
        f"{OTHER_ADDRESS}@jobserve.com",
        f"{OTHER_ADDRESS}!.jobserve.com",
        f"{OTHER_ADDRESS}(x).jobserve.com",
        f"{OTHER_ADDRESS} .jobserve.com",
        "jobs@job serve.com",
    ]
    date = compute_past_time(13)
    spoofed_alerts = [
        build_alert_with_headers(header, job_number=number, date=date)
        for number, header in enumerate(spoofed_headers, 2)
    ]
    pop3_home.set_settings("scoring", daily_limit=0)
    pop3_home.set_settings("route", [{"to": "me@example.org", "handler": "jobs"}])
    pop3_home.mailbox.add_mails(build_alert_with_headers(JOBSERVE_ADDRESS, date=date), *spoofed_alerts)
    pop3_home.run_hourly()
    assert len(pop3_home.read_jobs()) == len(spoofed_alerts) + 1
    assert len(pop3_home.mailbox.read_mails()) == len(spoofed_alerts) + 1

    pop3_home.run_hourly(days_ahead=2)
    assert sorted(pop3_home.mailbox.read_mails()) == sorted(spoofed_alerts)


def test_long_and_nested_headers_are_routed_within_cpu_limit(home):
    tokens = ["(", "(a@b", "()", ":", "a@b:", "<", "<@", "@", '"', "[", "a.", "a@b,", "\\"]
    long_headers = [token * (100_000 // len(token)) for token in tokens]
    malformed_alerts = [
        build_alert_with_headers(header, header, number) for number, header in enumerate(long_headers, 2)
    ]
    nested_comments = "(" * 5000
    routable_alert = build_alert_with_headers(
        f"{nested_comments} <{JOBSERVE_ADDRESS}>", f"{nested_comments} <jobs@example.org>"
    )
    home.set_settings("scoring", daily_limit=0)
    home.set_settings("route", [{"to": "jobs@example.org", "handler": "jobs"}])
    home.import_mails(*malformed_alerts, routable_alert, prefix=[require_program("prlimit", "util-linux"), "--cpu=10"])
    assert len(home.read_raw_mails()) == len(malformed_alerts) + 1
    trusted_titles = [title for title, record in home.read_jobs().items() if not record["from_a_stranger"]]
    assert trusted_titles == ["Python Developer 1"]
