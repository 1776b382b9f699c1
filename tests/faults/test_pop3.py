"""Faults of the POP3 server."""

import pytest

from tests.faults.conftest import SAMPLE_MAILS, clear_fault, inject_fault, sync_first_mails
from tests.support import mails
from tests.support.mails import build_alert, build_job, compute_past_time

COMMAND_PREFIXES = [
    pytest.param(b"", id="greeting"),
    b"AUTH",
    pytest.param(b"dXNlcj", id="XOAUTH2 credentials"),
    b"CAPA",
    b"UIDL",
    b"LIST",
    b"RETR 6",
    b"DELE",
    b"QUIT",
]


@pytest.mark.parametrize(
    ("connection_fault", "expected_message"),
    [pytest.param("cut", "connection broke", id="cut"), pytest.param("stall", "timed out", id="stall")],
)
@pytest.mark.parametrize("command", COMMAND_PREFIXES)
@pytest.mark.sampled(15)
def test_sync_resumes_after_disconnect_or_timeout(
    outlook_home, pop3_proxy, assert_recovers, command, connection_fault, expected_message
):
    sync_first_mails(outlook_home)
    outlook_home.set_settings("mailbox", timeout=1)
    inject_fault(pop3_proxy, command, lambda reply: (reply[: len(reply) // 2], connection_fault))
    outlook_home.assert_fails("popit3", "--fetch-only", expected_message=expected_message)
    deleted_count = 1 if command.startswith(b"RETR") else 0  # That mail fails alone, so the sync finishes.
    assert len(outlook_home.mailbox.read_mails()) == len(SAMPLE_MAILS) - deleted_count
    clear_fault(pop3_proxy)
    outlook_home.set_settings("mailbox", timeout=30)
    assert_recovers(outlook_home)
    repeated_download_count = 2 if command.startswith(b"RETR") else 0
    assert pop3_proxy.count_commands(b"RETR") == len(SAMPLE_MAILS) + repeated_download_count


@pytest.mark.parametrize("pipelining", [False, True], ids=["sequential", "pipelined"])
@pytest.mark.parametrize(
    ("command", "expected_message", "expected_stored_count"),
    [
        pytest.param(b"RETR 6", "refused to send 1 mail", 8, id="RETR"),
        pytest.param(b"QUIT", "didn't finish", 9, id="QUIT"),
        pytest.param(b"DELE", "refused to delete", 9, id="DELE"),
        pytest.param(b"UIDL", "refused to list", 4, id="UIDL"),
    ],
)
@pytest.mark.sampled(5)
def test_sync_recovers_from_error_response(
    outlook_home, pop3_proxy, assert_recovers, command, expected_message, expected_stored_count, pipelining
):
    pop3_proxy.pipelining = pipelining
    sync_first_mails(outlook_home)
    inject_fault(pop3_proxy, command, lambda reply: b"-ERR \x1b[31mNo.\r\n")
    stderr = outlook_home.assert_fails("popit3", expected_message=expected_message)
    assert "\x1b" not in stderr
    assert len(outlook_home.read_raw_mails()) == expected_stored_count
    assert pop3_proxy.was_pipelined == pipelining
    clear_fault(pop3_proxy)
    assert_recovers(outlook_home)


@pytest.mark.parametrize("pipelining", [True, False], ids=["pipelined", "sequential"])
@pytest.mark.parametrize(
    "transform_reply",
    [
        pytest.param(lambda reply: (reply[:40], "cut"), id="cut"),
        pytest.param(lambda reply: b"+OK\r\n.\r\n", id="empty"),
        pytest.param(lambda reply: b"Internal error\r\n", id="no status line"),
    ],
)
@pytest.mark.sampled(6)
def test_faulty_mail_fails_alone_and_is_named(pop3_home, pop3_proxy, transform_reply, pipelining):
    pop3_proxy.pipelining = pipelining
    pop3_home.set_settings("mailbox", port=pop3_proxy.port)
    personal_mails = [mails.build_personal_mail(str(index)) for index in range(5)]
    pop3_home.mailbox.add_mails(*personal_mails)
    inject_fault(pop3_proxy, b"RETR 2", transform_reply)
    pop3_home.assert_fails("popit3", "--fetch-only", expected_message="mail 2, 'A private matter'")
    assert sorted(pop3_home.read_raw_mails()) == ["1", "3", "4", "5"]
    clear_fault(pop3_proxy)
    pop3_home.run_hourly("--fetch-only")
    assert set(pop3_home.read_raw_mails().values()) == set(personal_mails)


def test_disconnect_at_stored_mails_headers_blocks_no_new_mail(pop3_home, pop3_proxy):
    pop3_home.set_settings("mailbox", port=pop3_proxy.port)
    pop3_home.mailbox.add_mails(mails.build_personal_mail("Old"))
    pop3_home.run_hourly("--fetch-only")
    pop3_home.mailbox.add_mails(mails.build_personal_mail("New"))
    inject_fault(pop3_proxy, b"TOP", lambda reply: (b"", "cut"))
    pop3_home.run_hourly("--fetch-only")
    assert len(pop3_home.read_raw_mails()) == 2


def test_throttling_ends_sync_and_is_quoted(outlook_home, pop3_proxy):
    outlook_home.mailbox.add_mails(*SAMPLE_MAILS[:4])
    inject_fault(pop3_proxy, b"RETR 2", lambda reply: b"-ERR Server Unavailable. 15\r\n")
    outlook_home.assert_fails("popit3", "--fetch-only", expected_message="Server Unavailable. 15")
    assert pop3_proxy.count_commands(b"RETR") == 2


@pytest.mark.soak_only
def test_sync_tolerates_changed_sizes_without_top_or_capa(outlook_home, pop3_proxy, assert_recovers):
    def apply_fault(command, reply):
        if command.startswith((b"TOP", b"CAPA")):
            return b"-ERR Unknown\r\n"
        if command == b"LIST":
            return reply.replace(b"\r\n2 ", b"\r\n2 9")
        return None

    outlook_home.mailbox.add_mails(*SAMPLE_MAILS)
    outlook_home.run_hourly()
    pop3_proxy.fault = apply_fault
    assert_recovers(outlook_home)


@pytest.mark.parametrize("is_last_mail_unchanged", [False, True], ids=["all changed", "last unchanged"])
def test_reused_uidls_cause_no_loss_or_deletion(pop3_home, is_last_mail_unchanged):
    pop3_home.set_settings("scoring", daily_limit=0)
    old_mails = [
        build_alert(build_job(1), date=compute_past_time(20)),
        mails.build_personal_mail("One"),
        mails.build_personal_mail("Last"),
    ]
    pop3_home.mailbox.add_mails(*old_mails)
    pop3_home.run_hourly()
    new_mails = [
        build_alert(build_job(2), date=compute_past_time(1)),
        mails.build_personal_mail("Two"),
        old_mails[2] if is_last_mail_unchanged else mails.build_personal_mail("Next"),
    ]
    pop3_home.mailbox.reset()
    pop3_home.mailbox.add_mails(*new_mails)
    pop3_home.run_hourly()
    pop3_home.run_hourly()
    stored_mails = pop3_home.read_raw_mails()
    assert pop3_home.mailbox.read_mails() == new_mails
    assert [stored_mails[uidl] for uidl in "123"] == new_mails
    assert set(stored_mails.values()) == {*old_mails, *new_mails}
    assert list(pop3_home.read_jobs()) == ["Python Developer 2"]


def test_duplicate_uidl_stores_both_mails_and_deletes_only_expired(outlook_home, pop3_proxy):
    expired_alert = build_alert(build_job(1), date=compute_past_time(20))
    personal_mail = mails.build_personal_mail()
    outlook_home.mailbox.add_mails(expired_alert, personal_mail)
    inject_fault(pop3_proxy, b"UIDL", lambda reply: reply.replace(b"2 2\r\n", b"2 1\r\n"))
    outlook_home.run_hourly()
    outlook_home.run_hourly()
    assert sorted(outlook_home.read_raw_mails().values()) == sorted([expired_alert, personal_mail])
    assert outlook_home.mailbox.read_mails() == [personal_mail]


@pytest.mark.soak_only
def test_large_mailbox_with_large_mails_is_stored_intact(pop3_home, is_soak):
    pop3_home.set_settings("scoring", daily_limit=0)
    small_mail_count = 20_000 if is_soak else 2500
    attachment = (
        b"Content-Type: application/pdf\r\nContent-Transfer-Encoding: base64\r\n\r\n"
        + (b"QUJD" * 19 + b"\r\n") * 615_000
    )
    multipart_alert = build_alert(build_job(), plain="See the HTML.")
    closing_boundary = multipart_alert[multipart_alert.rindex(b"\r\n--") :]
    large_mails = [
        multipart_alert.replace(closing_boundary, closing_boundary[:-4] + b"\r\n" + attachment + closing_boundary),
        b"Subject: long\r\n\r\n" + b"x" * 2**20 + b"\r\n",
    ]
    small_mails = [b"Subject: %d\r\n\r\nHello\r\n" % index for index in range(small_mail_count)]
    pop3_home.mailbox.add_mails(*large_mails, *small_mails)
    pop3_home.run_hourly()
    stored_mails = pop3_home.read_raw_mails()
    assert len(stored_mails) == small_mail_count + 2
    assert [stored_mails["1"], stored_mails["2"]] == large_mails
    assert pop3_home.read_jobs()


def test_password_is_sent_only_after_certificate_is_verified(pop3_home, pop3_proxy):
    pop3_home.set_settings("mailbox", port=pop3_proxy.port)
    pop3_home.assert_fails(
        "popit3", "--fetch-only", expected_message="certificate can't be verified", env={"SSL_CERT_FILE": ""}
    )
    assert not pop3_proxy.commands
    pop3_home.run_hourly(
        "--fetch-only", env={"SSL_CERT_FILE": "", "REQUESTS_CA_BUNDLE": pop3_home.environment["SSL_CERT_FILE"]}
    )
