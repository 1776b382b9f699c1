"""IMAP sync, against Dovecot."""

import re

import pytest

from tests.support import mails
from tests.support.home import JOBS_STORE, MAIL_INDEX_STORE, RAW_STORE, get_text
from tests.support.mails import build_alert, build_job, compute_past_time

EXPIRED_ALERT = build_alert(build_job(1), date=compute_past_time(20))
UNEXPIRED_ALERT = build_alert(build_job(2))
UTF8_BOM = b"\xef\xbb\xbf"


def remove_capabilities(proxy, *capabilities):
    """Make `proxy` remove `capabilities` from the server's CAPABILITY responses."""
    pattern = b"|".join(rb" %s\b" % name for name in capabilities)
    proxy.fault = lambda command, reply: re.sub(pattern, b"", reply) if b"CAPABILITY" in reply[:200] else None


@pytest.mark.usefixtures("scoring_disabled")
def test_sync_sets_no_flags_and_moves_only_expired_mail_to_trash(pop3_home, imap_proxy):
    malformed_mail = UTF8_BOM + b"Subject: odd\r\n\r\n.\r\n\xff {5}\r\n"
    flagged_mail = mails.build_personal_mail("Flagged as deleted by another program.")
    mailbox = pop3_home.mailbox
    mailbox.add_mails(EXPIRED_ALERT, UNEXPIRED_ALERT, malformed_mail)
    mailbox.add_mails(flagged_mail, flags="T")
    pop3_home.run_hourly()
    expected_mails = [EXPIRED_ALERT, UNEXPIRED_ALERT, malformed_mail, flagged_mail]
    assert sorted(pop3_home.read_raw_mails().values()) == sorted(expected_mails)

    assert "Would delete 1 expired mail" in pop3_home.run("popit3", "--dry-run").stdout
    assert len(mailbox.read_mails()) == 4

    pop3_home.run_hourly()
    assert mailbox.read_mails() == [UNEXPIRED_ALERT, malformed_mail, flagged_mail]
    assert mailbox.read_mails("Trash") == [EXPIRED_ALERT]
    maildir_flags = [path.name.partition(":")[2] for path in mailbox.list_files()]
    assert not any("S" in flags for flags in maildir_flags)
    assert imap_proxy.count_commands((b"EXPUNGE", b"CLOSE")) == 0
    assert "3 on the server" in pop3_home.run("popit3", "status").stdout


@pytest.mark.usefixtures("scoring_disabled")
def test_flagged_or_answered_mail_is_not_moved_to_trash(pop3_home, imap_proxy):
    def flag_last_mail_before_move(command, reply):
        if command.startswith(b"UID FETCH 3 (BODY.PEEK[HEADER"):
            path = pop3_home.mailbox.list_files()[-1]
            path.rename(f"{path}F")

    for flags in ("F", "R", ""):
        pop3_home.mailbox.add_mails(EXPIRED_ALERT, flags=flags)
    pop3_home.run_hourly()
    assert "Would delete 1 expired mail" in pop3_home.run("popit3", "--dry-run").stdout
    imap_proxy.fault = flag_last_mail_before_move
    pop3_home.run_hourly("--fetch-only")
    assert pop3_home.mailbox.read_mails("Trash") == []

    flagged_path = pop3_home.mailbox.list_files()[0]
    flagged_path.rename(str(flagged_path).removesuffix("F"))
    pop3_home.run_hourly("--fetch-only")
    assert pop3_home.mailbox.read_mails("Trash") == [EXPIRED_ALERT]


def test_id_is_sent_only_if_offered(pop3_home, imap_proxy):
    pop3_home.run_hourly("--fetch-only")
    assert imap_proxy.count_commands(b"ID") == 1
    remove_capabilities(imap_proxy, b"ID")
    pop3_home.run_hourly("--fetch-only")
    assert imap_proxy.count_commands(b"ID") == 1


def test_sync_without_new_mail_sends_no_uid_command(pop3_home, imap_proxy):
    pop3_home.mailbox.add_mails(*(mails.build_personal_mail(str(index)) for index in range(30)))
    pop3_home.run_hourly()
    imap_proxy.commands.clear()
    pop3_home.run_hourly()
    assert imap_proxy.count_commands(b"UID") == 0
    assert pop3_home.read_store(MAIL_INDEX_STORE)[" summary"]["on_server"] == []


@pytest.mark.usefixtures("scoring_disabled")
def test_first_days_limits_only_mail_present_at_first_sync(pop3_home, imap_proxy):
    old_mail = mails.build_personal_mail("Old")
    moved_mail = mails.build_personal_mail("Moved in")
    pop3_home.mailbox.add_mails(old_mail, days_old=100)
    pop3_home.mailbox.add_mails(UNEXPIRED_ALERT)
    pop3_home.run_hourly()
    pop3_home.mailbox.add_mails(moved_mail, days_old=400)
    pop3_home.run_hourly()
    assert set(pop3_home.read_raw_mails().values()) == {UNEXPIRED_ALERT, moved_mail}
    pop3_home.set_settings("mailbox", first_days=120)
    pop3_home.run_hourly()
    assert set(pop3_home.read_raw_mails().values()) == {UNEXPIRED_ALERT, moved_mail, old_mail}


def test_new_uidvalidity_causes_no_loss_or_rescoring(pop3_home, imap_proxy, model_server):
    new_mail = mails.build_personal_mail()
    pop3_home.mailbox.add_mails(EXPIRED_ALERT, UNEXPIRED_ALERT)
    pop3_home.run_hourly()
    pop3_home.mailbox.list_files()[0].unlink()
    pop3_home.mailbox.add_mails(new_mail)
    pop3_home.mailbox.reset_uid_validity()
    pop3_home.run_hourly()
    pop3_home.run_hourly()
    assert pop3_home.mailbox.read_mails() == [UNEXPIRED_ALERT, new_mail]
    assert new_mail in pop3_home.read_raw_mails().values()
    assert len(pop3_home.read_store(JOBS_STORE)) == 1
    assert len(model_server.requests) == 1


def test_mail_moved_between_folders_is_scored_once_and_expires(pop3_home, imap_proxy, model_server):
    pop3_home.set_settings("mailbox", folders=["inbox", "Jobs é"])
    pop3_home.mailbox.add_mails(folder="Jobs &AOk-")
    pop3_home.mailbox.add_mails(UNEXPIRED_ALERT)
    pop3_home.run_hourly()
    pop3_home.mailbox.list_files()[0].unlink()
    pop3_home.mailbox.add_mails(UNEXPIRED_ALERT, folder="Jobs &AOk-")
    pop3_home.run_hourly()
    assert len(pop3_home.read_store(JOBS_STORE)) == 1
    assert len(model_server.requests) == 1
    pop3_home.run_hourly(days_ahead=15)
    assert pop3_home.mailbox.read_mails("Trash") == [UNEXPIRED_ALERT]
    assert not pop3_home.mailbox.read_mails("Jobs &AOk-")


def test_unknown_folder_is_reported_and_other_folders_are_synced(pop3_home, imap_proxy):
    mail = mails.build_personal_mail()
    pop3_home.set_settings("mailbox", folders=["Jbos", "INBOX"])
    pop3_home.mailbox.add_mails(folder="Jobs &AOk-")
    pop3_home.mailbox.add_mails(mail)
    stderr = pop3_home.assert_fails("popit3", "--fetch-only", expected_message="can't be opened", status=2)
    assert "Jobs é" in stderr
    assert mail in pop3_home.read_raw_mails().values()


def test_switch_from_pop3_to_imap_duplicates_no_job_score_or_notification(
    pop3_home, dovecot, model_server, ntfy_server
):
    alert_without_id = build_alert(build_job(3, model_score=9), Message_ID="")
    pop3_home.mailbox.add_mails(
        UNEXPIRED_ALERT, mails.build_confirmation(build_job(2)), mails.build_court_booking(), alert_without_id
    )
    pop3_home.run_hourly()
    expected_api_response = pop3_home.query_api()
    expected_request_count = len(model_server.requests)
    expected_notification_count = len(ntfy_server.requests)

    pop3_home.mailbox.list_files()[-1].unlink()
    pop3_home.mailbox.add_mails(UTF8_BOM + alert_without_id)
    pop3_home.use_imap(dovecot.imap_port)
    pop3_home.run_hourly()
    assert pop3_home.query_api() == expected_api_response
    assert len(model_server.requests) == expected_request_count
    assert len(ntfy_server.requests) == expected_notification_count
    assert len(pop3_home.read_raw_mails()) == 8


def test_without_move_capability_only_copied_mail_is_expunged(pop3_home, imap_proxy):
    remove_capabilities(imap_proxy, b"MOVE")
    flagged_mail = mails.build_personal_mail()
    pop3_home.mailbox.add_mails(EXPIRED_ALERT)
    pop3_home.mailbox.add_mails(flagged_mail, flags="T")
    pop3_home.run_hourly()
    pop3_home.run_hourly()
    assert pop3_home.mailbox.read_mails() == [flagged_mail]
    assert pop3_home.mailbox.read_mails("Trash") == [EXPIRED_ALERT]
    assert imap_proxy.count_commands(b"UID MOVE") == 0


def assert_expired_mail_is_retained(home, expected_reason):
    """Assert that expired mail stays on the server, and that `status` and `--dry-run` print `expected_reason`."""
    home.mailbox.add_mails(EXPIRED_ALERT)
    home.run_hourly()
    home.run_hourly()
    assert home.mailbox.read_mails() == [EXPIRED_ALERT]
    assert expected_reason in home.run("popit3", "status").stdout
    assert expected_reason in home.run("popit3", "--dry-run").stdout
    assert "All is well" in get_text(home.read_page())


def test_without_trash_folder_expired_mail_is_retained(pop3_home, imap_proxy):
    (pop3_home.mailbox.maildir / ".Trash").rename(pop3_home.mailbox.maildir / ".Projects.Trash")
    assert_expired_mail_is_retained(pop3_home, "no Trash")


def test_without_move_and_uidplus_expired_mail_is_retained(pop3_home, imap_proxy):
    remove_capabilities(imap_proxy, b"MOVE", b"UIDPLUS")
    assert_expired_mail_is_retained(pop3_home, "can't move one mail")


def test_special_use_flag_overrides_trash_folder_name(pop3_home, imap_proxy):
    pop3_home.mailbox.add_mails(folder="Papierkorb")
    pop3_home.mailbox.add_mails(EXPIRED_ALERT)
    pop3_home.run_hourly()
    pop3_home.run_hourly()
    assert pop3_home.mailbox.read_mails("Papierkorb") == [EXPIRED_ALERT]


@pytest.mark.parametrize("store_name", [RAW_STORE, MAIL_INDEX_STORE])
@pytest.mark.usefixtures("scoring_disabled")
def test_deleted_store_is_restored_and_deletion_resumes(pop3_home, imap_proxy, store_name):
    pop3_home.mailbox.add_mails(UNEXPIRED_ALERT, mails.build_personal_mail())
    pop3_home.run_hourly()
    (pop3_home / store_name).unlink()
    pop3_home.run("popit3", status=None)
    pop3_home.run_hourly()
    pop3_home.run_hourly(days_ahead=15)
    assert len(pop3_home.read_raw_mails()) == 2
    assert pop3_home.mailbox.read_mails("Trash") == [UNEXPIRED_ALERT]


def test_check_and_sync_authenticate_with_xoauth2(home, dovecot, sign_in_server):
    sign_in_server.protocol = "IMAP"
    home.use_mailbox(dovecot, sign_in_server)
    home.use_imap(dovecot.imap_port)
    home.mailbox.add_mails(UNEXPIRED_ALERT)
    assert "1 mail, 1 to fetch" in home.run("popit3", "check").stdout
    home.run_hourly("--fetch-only")
    assert list(home.read_raw_mails().values()) == [UNEXPIRED_ALERT]


def test_server_with_unverified_certificate_receives_no_command(pop3_home, imap_proxy):
    pop3_home.assert_fails(
        "popit3", "--fetch-only", expected_message="certificate can't be verified", env={"SSL_CERT_FILE": ""}
    )
    assert not imap_proxy.commands
