"""Faults of the IMAP server. Recovery from each must give the same snapshot as a POP3 run without faults."""

import re
import signal
from base64 import b64encode
from random import Random

import pytest

from gdata import gdata
from tests.faults.conftest import SAMPLE_MAILS, clear_fault, inject_fault, sync_first_mails
from tests.support import mails
from tests.support.home import MAIL_INDEX_STORE, get_text

# A failure of these commands concerns no one mail, and ends the sync.
SESSION_COMMAND_PREFIXES = [
    pytest.param(b"", id="greeting"),
    b"LOGIN",
    b"ID",
    b"EXAMINE",
    b"LIST",
    b"SELECT",
    b"UID FETCH 1 (FLAGS",
    b"UID MOVE",
]
MAIL_COMMAND_PREFIXES = [b"UID FETCH 5:*", b"UID FETCH 1 (RFC822", b"UID FETCH 1 (BODY", b"UID FETCH 5,6"]
THROTTLING_TEXTS = [
    b"Request is throttled. Suggested Backoff Time: 299961 milliseconds",
    b"Server Unavailable. 15",
    b"[UNAVAILABLE] Temporary failure",
    b"[ALERT] Too many simultaneous connections. (Failure)",
    b"[OVERQUOTA] Account exceeded command or bandwidth limits.",
]
NUMBERED_MAILS = [mails.build_personal_mail(f"Mail number {uid}.") for uid in range(1, 9)]
FAULTY_UID = 6
MEGABYTE = 1_000_000


@pytest.fixture
def partly_synced_home(pop3_home, imap_proxy):
    sync_first_mails(pop3_home)
    return pop3_home


@pytest.mark.parametrize("connection_fault", ["cut", "stall"])
@pytest.mark.parametrize("command", SESSION_COMMAND_PREFIXES)
@pytest.mark.sampled(16)
def test_sync_recovers_from_disconnect_or_timeout(
    partly_synced_home, imap_proxy, assert_recovers, command, connection_fault
):
    def truncate_reply(reply):
        length = 2 if command == b"UID MOVE" else min(len(reply) // 2, 4000)
        return reply[:length], connection_fault

    partly_synced_home.set_settings("mailbox", timeout=1)
    inject_fault(imap_proxy, command, truncate_reply)
    partly_synced_home.assert_fails("popit3", "--fetch-only", expected_message="The mailbox")
    assert len(partly_synced_home.mailbox.read_mails()) == len(SAMPLE_MAILS)
    clear_fault(imap_proxy)
    partly_synced_home.set_settings("mailbox", timeout=30)
    assert_recovers(partly_synced_home)


def build_no_response(reply):
    """Return a NO response that has the tag of `reply` and contains a terminal escape sequence."""
    tag = reply.splitlines()[-1].split()[0]
    return tag + b" NO \x1b[31mNo.\r\n"


@pytest.mark.parametrize(
    ("command_pattern", "expected_message"),
    [
        pytest.param(rb"UID FETCH [\d,]*6[\d,]* \(BODY", "refused to send 1 mail", id="fetch"),
        pytest.param(rb"UID (FETCH 5:|SEARCH)", "refused to list", id="list"),
        pytest.param(rb"UID MOVE", "refused to delete", id="move"),
    ],
)
@pytest.mark.sampled(2)
def test_sync_recovers_from_no_response(
    partly_synced_home, imap_proxy, assert_recovers, command_pattern, expected_message
):
    imap_proxy.fault = lambda command, reply: build_no_response(reply) if re.match(command_pattern, command) else None
    stderr = partly_synced_home.assert_fails("popit3", expected_message=expected_message)
    assert "\x1b" not in stderr
    clear_fault(imap_proxy)
    assert_recovers(partly_synced_home)


def read_mail_set(home):
    return set(home.read_raw_mails().values())


def is_faulty_uid_requested(command, item_name=b"BODY.PEEK[]"):
    """Return True if `command` fetches `item_name` for a list of UIDs that includes FAULTY_UID."""
    match = re.match(rb"UID FETCH ([\d,]+) ", command)
    return bool(match) and b"%d" % FAULTY_UID in match[1].split(b",") and item_name in command


def replace_fetch_response(reply, uid, replacement=b""):
    """Return `reply` with `replacement` for the FETCH response of `uid`."""
    pattern = rb"\* \d+ FETCH \(UID %d\b.*?\)\r\n(?=\* \d+ FETCH|[A-P]{4}\d+ OK)" % uid
    return re.sub(pattern, replacement, reply, flags=re.S)


def assert_next_sync_fetches_all_mail(home, proxy):
    """Clear the fault of `proxy`, and assert that one more sync leaves all of NUMBERED_MAILS stored."""
    clear_fault(proxy)
    home.run_hourly("--fetch-only")
    assert read_mail_set(home) == set(NUMBERED_MAILS)


def omit_uid(proxy, uid, command_pattern):
    """Make `proxy` remove `uid` from the reply to each command that matches `command_pattern`."""

    def apply_fault(command, reply):
        if not re.search(command_pattern, command):
            return None
        if b"SEARCH" in command:
            return re.sub(rb"(?m)^(\* SEARCH.*?) %d\b" % uid, rb"\1", reply)
        return replace_fetch_response(reply, uid)

    proxy.fault = apply_fault


def add_numbered_mails(home, is_first_sync):
    """Put NUMBERED_MAILS on the server. Unless `is_first_sync`, sync the first four before adding the rest."""
    home.mailbox.add_mails(*NUMBERED_MAILS[:4])
    if not is_first_sync:
        home.run_hourly("--fetch-only")
    home.mailbox.add_mails(*NUMBERED_MAILS[4:])


def build_large_mail(megabytes):
    line = b64encode(Random(megabytes).randbytes(57)) + b"\r\n"
    return b"Subject: Large\r\n\r\n" + line * (megabytes * MEGABYTE // len(line))


@pytest.mark.parametrize("connection_fault", ["cut", "stall"])
@pytest.mark.parametrize("command", MAIL_COMMAND_PREFIXES)
@pytest.mark.sampled(8)
def test_one_disconnect_during_fetch_does_not_fail_run(
    partly_synced_home, imap_proxy, assert_recovers, command, connection_fault
):
    def truncate_reply_once(reply):
        clear_fault(imap_proxy)
        return reply[: min(len(reply) // 2, 4000)], connection_fault

    partly_synced_home.set_settings("mailbox", timeout=2)
    inject_fault(imap_proxy, command, truncate_reply_once)
    partly_synced_home.run_hourly("--fetch-only")
    assert read_mail_set(partly_synced_home) == set(SAMPLE_MAILS)
    partly_synced_home.set_settings("mailbox", timeout=30)
    assert_recovers(partly_synced_home)


@pytest.mark.parametrize("is_first_sync", [True, False], ids=["first", "later"])
@pytest.mark.parametrize("uid", [5, 6, 8])
@pytest.mark.parametrize("command_pattern", [rb"SEARCH", rb"RFC822.SIZE", rb",.*BODY"])
@pytest.mark.sampled(18)
def test_uid_omitted_from_one_response_is_fetched_in_same_run(
    pop3_home, imap_proxy, command_pattern, uid, is_first_sync
):
    add_numbered_mails(pop3_home, is_first_sync)
    omit_uid(imap_proxy, uid, command_pattern)
    pop3_home.run_hourly("--fetch-only")
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS)


@pytest.mark.parametrize("is_first_sync", [False, True], ids=["later", "first"])
@pytest.mark.parametrize("uid", [5, 6, 8])
@pytest.mark.sampled(6)
def test_uid_omitted_from_every_response_is_reported_and_fetched_later(pop3_home, imap_proxy, uid, is_first_sync):
    add_numbered_mails(pop3_home, is_first_sync)
    omit_uid(imap_proxy, uid, rb"SEARCH|FETCH")
    for _ in range(2):
        pop3_home.assert_fails("popit3", "--fetch-only", expected_message="counts more mail than it lists")
    assert len(read_mail_set(pop3_home)) == len(NUMBERED_MAILS) - 1
    assert_next_sync_fetches_all_mail(pop3_home, imap_proxy)


@pytest.mark.parametrize("is_first_sync", [False, True], ids=["later", "first"])
@pytest.mark.sampled(2)
def test_listed_mail_that_seems_to_leave_is_fetched_later(pop3_home, imap_proxy, is_first_sync):
    add_numbered_mails(pop3_home, is_first_sync)
    omit_uid(imap_proxy, FAULTY_UID, rb"SEARCH UID|FETCH [\d,]+ ")
    pop3_home.run_hourly("--fetch-only")
    assert_next_sync_fetches_all_mail(pop3_home, imap_proxy)


def test_deleted_uid_is_listed_once_more_and_causes_no_search(pop3_home, imap_proxy):
    add_numbered_mails(pop3_home, is_first_sync=False)
    pop3_home.run("popit3", "--dry-run")  # Dovecot assigns the UIDs.
    pop3_home.mailbox.list_files()[FAULTY_UID - 1].unlink()
    imap_proxy.commands.clear()
    for _ in range(3):
        pop3_home.run_hourly("--fetch-only")
    assert not [command for command in imap_proxy.commands if b"SEARCH" in command and b"ANSWERED" not in command]
    assert sum(b":*" in command for command in imap_proxy.commands) == 2


def test_mail_skipped_by_earlier_release_is_fetched_after_upgrade(pop3_home, imap_proxy):
    add_numbered_mails(pop3_home, is_first_sync=False)
    with gdata(pop3_home / MAIL_INDEX_STORE, "w") as store:
        metadata = store[" summary"]
        cursor = metadata["cursors"]["INBOX"]
        earlier_fields = {name: cursor[name] for name in ("validity", "first_day", "synced", "first_days")}
        store[" summary"] = metadata | {"cursors": {"INBOX": earlier_fields | {"next_uid": 9}}}
    pop3_home.run_hourly("--fetch-only")
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS)


def test_search_response_in_two_lines_is_read_in_full(pop3_home, imap_proxy):
    add_numbered_mails(pop3_home, is_first_sync=True)
    inject_fault(imap_proxy, b"UID SEARCH", lambda reply: reply.replace(b" 4 ", b" 4\r\n* SEARCH "))
    pop3_home.run_hourly("--fetch-only")
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS)


def replace_body(body):
    """Return a function that gives FAULTY_UID the IMAP string `body` in a reply."""
    return lambda reply: replace_fetch_response(reply, FAULTY_UID, b"* 6 FETCH (UID 6 BODY[] %s)\r\n" % body)


@pytest.mark.parametrize(
    "transform_reply",
    [
        pytest.param(lambda reply: (reply[: reply.index(b"Mail number 6")], "cut"), id="cut within"),
        pytest.param(lambda reply: (b"", "cut"), id="cut before"),
        pytest.param(lambda reply: (b"* BYE Internal error\r\n", "cut"), id="BYE"),
        pytest.param(lambda reply: (b"", "stall"), id="stall"),
        pytest.param(build_no_response, id="NO"),
        pytest.param(replace_body(b"{0}\r\n"), id="empty literal"),
        pytest.param(replace_body(b'""'), id="empty string"),
        pytest.param(replace_body(b"NIL"), id="NIL"),
        pytest.param(replace_body(b"{2}\r\n\r\n"), id="blank"),
        pytest.param(replace_body(b"(("), id="malformed"),
        pytest.param(lambda reply: replace_fetch_response(reply, FAULTY_UID), id="omitted"),
    ],
)
@pytest.mark.sampled(7)
def test_faulty_mail_fails_alone_and_is_named(pop3_home, imap_proxy, transform_reply):
    add_numbered_mails(pop3_home, is_first_sync=True)
    pop3_home.set_settings("mailbox", timeout=1)
    imap_proxy.fault = lambda command, reply: transform_reply(reply) if is_faulty_uid_requested(command) else None
    stderr = pop3_home.assert_fails("popit3", "--fetch-only", expected_message=" 1 mail ")
    assert ":6:INBOX, 'A private matter' from 'friend@example.net'" in stderr
    assert len(read_mail_set(pop3_home)) == len(NUMBERED_MAILS) - 1
    assert_next_sync_fetches_all_mail(pop3_home, imap_proxy)


@pytest.mark.parametrize("is_first_sync", [False, True], ids=["later", "first"])
@pytest.mark.sampled(2)
def test_mail_that_dovecot_cannot_read_fails_alone_until_removed(pop3_home, imap_proxy, is_first_sync):
    add_numbered_mails(pop3_home, is_first_sync)
    unreadable_path = pop3_home.mailbox.list_files()[FAULTY_UID - 1]
    unreadable_path.chmod(0)
    pop3_home.assert_fails("popit3", "--fetch-only", expected_message=":6:INBOX")
    assert len(read_mail_set(pop3_home)) == len(NUMBERED_MAILS) - 1
    assert re.search(r"Unfetched mail imap:\d+:6:INBOX", pop3_home.run("popit3", "status", status=1).stdout)
    unreadable_path.unlink()
    pop3_home.run_hourly("--fetch-only")


def test_mail_of_zero_bytes_does_not_fail_run(pop3_home, imap_proxy):
    pop3_home.mailbox.add_mails(b"", *NUMBERED_MAILS)
    pop3_home.run_hourly("--fetch-only")
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS)


@pytest.mark.parametrize(
    ("max_megabytes", "mail_megabytes"), [(1, [0, 2, 0]), (10, [1] * 30), (10, [1, 11, 1]), (10, [1, 40, 1])]
)
@pytest.mark.sampled(4)
def test_link_that_drops_after_byte_limit_delivers_all_mail(pop3_home, imap_proxy, max_megabytes, mail_megabytes):
    sent_bytes = 0

    def drop_at_limit(command, reply):
        nonlocal sent_bytes
        sent_bytes = (sent_bytes if command else 0) + len(reply)
        excess_bytes = sent_bytes - max_megabytes * MEGABYTE
        return (reply[:-excess_bytes], "cut") if excess_bytes > 0 else None

    large_mails = [b"X-Index: %d\r\n" % index + build_large_mail(size) for index, size in enumerate(mail_megabytes)]
    pop3_home.mailbox.add_mails(*large_mails)
    imap_proxy.fault = drop_at_limit
    pop3_home.run_hourly("--fetch-only")
    assert read_mail_set(pop3_home) == set(large_mails)


def test_large_mail_under_memory_cap_fails_alone(pop3_home, protocol, is_soak):
    mail_megabytes, cap_megabytes = (191, 350) if is_soak else (50, 110)
    large_mail = build_large_mail(mail_megabytes)
    pop3_home.mailbox.add_mails(NUMBERED_MAILS[0], large_mail, NUMBERED_MAILS[1])
    memory_cap = ("prlimit", f"--data={cap_megabytes * MEGABYTE}")
    pop3_home.assert_fails("popit3", "--fetch-only", expected_message="'Large'", prefix=memory_cap)
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS[:2])
    pop3_home.run_hourly("--fetch-only")
    assert large_mail in read_mail_set(pop3_home)


def test_large_mail_that_killed_run_is_skipped_by_next_run(pop3_home, imap_proxy):
    large_mail = build_large_mail(18)
    pop3_home.mailbox.add_mails(NUMBERED_MAILS[0], large_mail, NUMBERED_MAILS[1])
    imap_proxy.fault = lambda command, reply: process.kill() if b"<0." in command else None
    process = pop3_home.start("popit3", "--fetch-only")
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS[:2])
    clear_fault(imap_proxy)
    pop3_home.assert_fails("popit3", "--fetch-only", expected_message="killed while fetching 1 mail")
    pop3_home.run_hourly("--fetch-only")
    assert large_mail in read_mail_set(pop3_home)


def build_throttling_reply(reply, status, text):
    """Return a reply with `status` and `text` in place of `reply`. An untagged BYE also disconnects."""
    if status == b"BYE":
        return b"* BYE %s\r\n" % text, "cut"
    return b"%s %s %s\r\n" % (reply.splitlines()[-1].split()[0], status, text)


@pytest.mark.parametrize("status", [b"NO", b"BAD", b"BYE"])
@pytest.mark.parametrize(
    ("command_index", "command"), list(enumerate([*MAIL_COMMAND_PREFIXES[::-1], *SESSION_COMMAND_PREFIXES[1:]]))
)
@pytest.mark.sampled(33)
def test_throttling_ends_sync_and_is_quoted(pop3_home, imap_proxy, command_index, command, status):
    text = THROTTLING_TEXTS[command_index % len(THROTTLING_TEXTS)]
    pop3_home.disable_ranking()
    sync_first_mails(pop3_home)
    imap_proxy.commands.clear()
    inject_fault(imap_proxy, command, lambda reply: build_throttling_reply(reply, status, text))
    stderr = pop3_home.assert_fails("popit3", "--fetch-only", expected_message=text.decode())
    assert "Nothing needs changing" in stderr
    assert imap_proxy.count_commands(command) == 1
    assert imap_proxy.commands[-1].startswith(command)


def test_throttling_in_greeting_is_quoted(pop3_home, imap_proxy):
    inject_fault(imap_proxy, b"", lambda reply: (b"* BYE Too many simultaneous connections\r\n", "cut"))
    assert "Too many simultaneous" in pop3_home.assert_fails("popit3", "--fetch-only", expected_message="is busy")


def test_mail_that_always_gets_try_later_blocks_no_other(pop3_home, imap_proxy):
    def apply_fault(command, reply):
        return build_throttling_reply(reply, b"NO", b"[UNAVAILABLE]") if is_faulty_uid_requested(command) else None

    add_numbered_mails(pop3_home, is_first_sync=True)
    imap_proxy.fault = apply_fault
    for _ in range(5):
        pop3_home.assert_fails("popit3", "--fetch-only", expected_message="is busy")
    assert len(read_mail_set(pop3_home)) == len(NUMBERED_MAILS) - 1


def test_backlog_drains_newest_first_within_daily_limit_and_behind_new_mail(pop3_home, imap_proxy):
    imap_proxy.fault = lambda command, reply: re.sub(rb"RFC822.SIZE \d+", b"RFC822.SIZE 190000000", reply)
    pop3_home.disable_ranking()
    pop3_home.mailbox.add_mails(*NUMBERED_MAILS[:7])
    assert "leaves 2 mails (380.0 MB)" in pop3_home.run("popit3", "--dry-run").stdout
    pop3_home.run_hourly()
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS[2:7])
    assert "still to be fetched: 2 mails (380.0 MB)" in get_text(pop3_home.read_page())
    assert "2 mails (380.0 MB) still to be fetched" in pop3_home.run("popit3", "status").stdout

    pop3_home.mailbox.add_mails(NUMBERED_MAILS[7])
    pop3_home.run_hourly("--fetch-only")
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS[2:])
    pop3_home.run_hourly("--fetch-only", days_ahead=1.01)
    assert read_mail_set(pop3_home) == set(NUMBERED_MAILS)


def test_mail_that_first_sync_skipped_with_clock_ahead_is_fetched_later(pop3_home, imap_proxy):
    pop3_home.disable_ranking()
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS[1:3])
    pop3_home.run_hourly(days_ahead=100)
    pop3_home.run_hourly()
    assert set(pop3_home.read_raw_mails().values()) == set(SAMPLE_MAILS[1:3])
