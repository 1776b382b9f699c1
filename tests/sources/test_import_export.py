"""Import and export of mail files."""

import mailbox

import pytest

from gdata import gdata_raw
from tests.support import mails
from tests.support.home import RAW_STORE, STATE_STORE
from tests.support.mails import build_alert, build_job, compute_past_time

pytestmark = pytest.mark.usefixtures("scoring_disabled")


def test_mail_from_each_file_format_survives_import_and_export(home):
    mbox_mail = b"Subject: in an mbox\n\nHello\n"
    personal_mails = [mails.build_personal_mail(f"From here\n>From there\n{index}") for index in range(5)]
    mbox = mailbox.mbox(home / "Inbox")
    mbox.add(mbox_mail)
    mbox.close()
    maildir = mailbox.Maildir(home / "Maildir")
    maildir.add(personal_mails[0])
    maildir.add_folder("Old").add(personal_mails[1])
    (home / "one.EML").write_bytes(personal_mails[2])
    for _ in range(2):
        home.run("process_emails", "--import", "Inbox", "Maildir", "one.EML", home.write_mails(*personal_mails[3:]))
    stored_mails = home.read_raw_mails()
    assert sorted(stored_mails.values()) == sorted([*personal_mails, mbox_mail])

    home.run("process_emails", "--export", "all.mbox")
    assert len(mailbox.mbox(home / "all.mbox")) == 6
    assert (home / "all.mbox").stat().st_mode & 0o777 == 0o600
    home.assert_fails("process_emails", "--export", RAW_STORE, expected_message="would overwrite", status=2)
    home.run("process_emails", "--dbfile", "new/raw.gdbm", "--import", "all.mbox")
    assert home.read_store("new/raw.gdbm").keys() == stored_mails.keys()


def test_invalid_file_does_not_stop_import_of_other_files(home):
    (home / "picture.png").write_bytes(b"\x89PNG\r\n")
    mail_directory = home.write_mails(build_alert(build_job()))
    home.assert_fails("process_emails", "--import", "picture.png", mail_directory, expected_message="picture.png")
    assert home.read_jobs()


def test_import_of_missing_path_is_usage_error(home):
    home.assert_fails("process_emails", "--import", "absent", expected_message="nothing to import", status=2)


def test_import_of_store_without_mail_fails(home):
    home.import_mails(build_alert(build_job()))
    home.assert_fails("process_emails", "--import", STATE_STORE, expected_message="holds no mail")


def test_raw_store_with_bare_message_values_is_parsed_without_download(outlook_home, pop3_proxy):
    expired_alert = build_alert(build_job(1), date=compute_past_time(20))
    unexpired_alert = build_alert(build_job(2))
    outlook_home.mailbox.add_mails(expired_alert, unexpired_alert)
    with gdata_raw(outlook_home / RAW_STORE) as db:
        db.update({b"1": expired_alert, b"2": unexpired_alert.replace(b"\r\n", b"\n")})
    outlook_home.run_hourly()
    outlook_home.run_hourly()
    assert list(outlook_home.read_jobs()) == ["Python Developer 2"]
    assert outlook_home.mailbox.read_mails() == [unexpired_alert]
    assert pop3_proxy.count_commands(b"RETR") == 0


def test_import_skips_mail_that_is_already_stored(pop3_home):
    pop3_home.mailbox.add_mails(build_alert(build_job(1)), b"\xef\xbb\xbf" + build_alert(build_job(2)))
    pop3_home.run_hourly()
    pop3_home.run("process_emails", "--export", "all.mbox")
    pop3_home.run("process_emails", "--import", "all.mbox")
    assert sorted(pop3_home.read_raw_mails()) == ["1", "2"]
