"""Stores that are deleted, emptied, truncated, corrupted or rolled back to a backup."""

import os
import shutil

import pytest

from gdata import gdata_raw
from tests.faults.conftest import EXPIRED_MAIL_COUNT, SAMPLE_MAILS, SCORED_JOB_COUNT, capture_snapshot
from tests.support import mails
from tests.support.home import (
    APPLICATIONS_STORE,
    BOOKINGS_STORE,
    EVENTS_STORE,
    JOBS_STORE,
    MAIL_INDEX_STORE,
    RAW_STORE,
    STATE_STORE,
    get_text,
)

DAMAGE_TYPES = ["deleted", "emptied", "truncated", "rolled back"]
FIRST_BACKUP, SECOND_BACKUP = "first-backup", "second-backup"


def sync_and_damage_store(home, store_name, damage_type):
    """Sync SAMPLE_MAILS in two runs, back up `store_name` after each, and then apply `damage_type` to it."""
    store_path = home / store_name
    home.mailbox.add_mails(*SAMPLE_MAILS[:2])
    home.run_hourly()
    shutil.copy(store_path, home / FIRST_BACKUP)
    home.mailbox.add_mails(*SAMPLE_MAILS[2:])
    home.run_hourly()
    shutil.copy(store_path, home / SECOND_BACKUP)
    if damage_type == "deleted":
        store_path.unlink()
    elif damage_type == "emptied":
        os.truncate(store_path, 0)
    elif damage_type == "truncated":
        os.truncate(store_path, store_path.stat().st_size - 100)
    else:
        shutil.copy(home / FIRST_BACKUP, store_path)


def corrupt_file(path, old_bytes, new_bytes):
    """Replace `old_bytes` with `new_bytes` in `path` and preserve its mtime, as a disk error would."""
    original_stat = path.stat()
    path.write_bytes(path.read_bytes().replace(old_bytes, new_bytes))
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))


@pytest.fixture
def unscored_home(pop3_home):
    """A home with a POP3 mailbox and ranking disabled."""
    pop3_home.disable_ranking()
    return pop3_home


@pytest.fixture
def shadow_copy_home(unscored_home):
    """A home whose raw store has a shadow copy that contains SAMPLE_MAILS."""
    unscored_home.mailbox.add_mails(*SAMPLE_MAILS)
    unscored_home.run_hourly()
    unscored_home.mailbox.add_mails(mails.build_personal_mail())
    unscored_home.run_hourly()
    return unscored_home


@pytest.mark.parametrize("damage_type", DAMAGE_TYPES)
@pytest.mark.parametrize("store_name", [JOBS_STORE, APPLICATIONS_STORE, MAIL_INDEX_STORE, BOOKINGS_STORE, EVENTS_STORE])
@pytest.mark.usefixtures("protocol")
@pytest.mark.sampled(20)
def test_damaged_derived_store_is_rebuilt(pop3_home, assert_recovers, store_name, damage_type):
    sync_and_damage_store(pop3_home, store_name, damage_type)
    assert_recovers(pop3_home)


@pytest.mark.parametrize("damage_type", DAMAGE_TYPES)
@pytest.mark.sampled(4)
def test_damaged_state_store_is_reported_and_daily_limit_holds(pop3_home, assert_recovers, damage_type):
    pop3_home.set_settings("scoring", daily_limit=SCORED_JOB_COUNT)
    sync_and_damage_store(pop3_home, STATE_STORE, damage_type)
    server_mails = pop3_home.mailbox.read_mails()
    pop3_home.assert_fails("popit3", expected_message="The state store was lost")
    assert pop3_home.mailbox.read_mails() == server_mails
    assert "state store was lost" in get_text(pop3_home.read_page().header)
    assert_recovers(pop3_home)
    pop3_home.mailbox.add_mails(mails.build_alert(mails.build_job(50)))
    pop3_home.run_hourly()
    assert len(pop3_home.model.requests) == SCORED_JOB_COUNT


@pytest.mark.parametrize("damage_type", ["deleted", "rolled back"])
@pytest.mark.soak_only
def test_rebuild_after_state_loss_requests_no_scores(pop3_home, assert_recovers, damage_type):
    sync_and_damage_store(pop3_home, STATE_STORE, damage_type)
    pop3_home.run("popit3", status=1)
    (pop3_home / JOBS_STORE).unlink()
    assert_recovers(pop3_home)


@pytest.mark.parametrize("damage_type", DAMAGE_TYPES)
@pytest.mark.usefixtures("protocol")
@pytest.mark.sampled(4)
def test_damaged_raw_store_suspends_deletion_until_mail_is_restored(pop3_home, assert_recovers, damage_type):
    sync_and_damage_store(pop3_home, RAW_STORE, damage_type)
    truncated_content = (pop3_home / RAW_STORE).read_bytes() if damage_type == "truncated" else None
    server_mails = pop3_home.mailbox.read_mails()
    assert "raw mail store has lost" in pop3_home.run("popit3", status=1).stderr
    assert pop3_home.mailbox.read_mails() == server_mails
    assert set(server_mails) <= set(pop3_home.read_raw_mails().values())
    if damage_type == "truncated":
        assert [path.read_bytes() for path in pop3_home.directory.glob("*.damaged-*")] == [truncated_content]
    if damage_type != "rolled back":  # The first mail is deleted from the server, so only a backup contains it.
        pop3_home.assert_fails("popit3", expected_message="has lost 1 mail,")
        assert pop3_home.mailbox.read_mails() == server_mails
        assert "nothing is being deleted" in get_text(pop3_home.read_page().header)
        pop3_home.run("process_emails", "--import", SECOND_BACKUP)
    assert_recovers(pop3_home)


def test_accept_loss_resumes_deletion(unscored_home):
    sync_and_damage_store(unscored_home, RAW_STORE, "deleted")
    unscored_home.run("popit3", status=1)
    unscored_home.run("process_emails", "--accept-loss")
    unscored_home.run_hourly()
    assert len(unscored_home.mailbox.read_mails()) == len(SAMPLE_MAILS) - EXPIRED_MAIL_COUNT


def delete_raw_store_and_index(home):
    for store_name in (RAW_STORE, MAIL_INDEX_STORE):
        (home / store_name).unlink()


def corrupt_first_mail(home):
    content = (home / RAW_STORE).read_bytes().replace(b"Python Developer 1<", b"Python Developer ?<")
    (home / RAW_STORE).write_bytes(content.replace(b"JS-1/A", b"JS-?/A"))


@pytest.mark.parametrize(
    ("damage_stores", "expected_message"),
    [(corrupt_first_mail, "has lost 1 mail"), (delete_raw_store_and_index, "--import")],
)
@pytest.mark.sampled(2)
def test_shadow_copy_is_preserved_when_raw_store_loses_mail(shadow_copy_home, damage_stores, expected_message):
    damage_stores(shadow_copy_home)
    assert expected_message in shadow_copy_home.run("popit3", status=1).stderr
    (rescued_path,) = shadow_copy_home.directory.glob("*.rescued-*")
    shadow_copy_home.run("process_emails", "--import", rescued_path)
    shadow_copy_home.run_hourly()
    assert set(SAMPLE_MAILS) < set(shadow_copy_home.read_raw_mails().values())


def test_copies_of_raw_and_state_stores_restore_all_other_stores(pop3_home, baseline_snapshot):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    pop3_home.run_hourly()
    backup_directory = pop3_home / "backup"
    backup_directory.mkdir()
    for store_name in (RAW_STORE, STATE_STORE):
        shutil.copy(pop3_home / store_name, backup_directory)
    for path in list(pop3_home.directory.glob(".*.gdbm*")):
        path.unlink()
    shutil.copytree(backup_directory, pop3_home.directory, dirs_exist_ok=True)
    pop3_home.run_hourly()
    pop3_home.run_hourly()
    assert capture_snapshot(pop3_home) == baseline_snapshot
    assert len(pop3_home.model.requests) == SCORED_JOB_COUNT


def test_missing_jobs_store_leaves_published_page_unchanged(home):
    home.disable_ranking()
    home.import_mails(SAMPLE_MAILS[1])
    original_page = str(home.generate_report())
    (home / JOBS_STORE).unlink()
    home.assert_fails("job_analysis_report", expected_message="A store is missing")
    assert str(home.read_page()) == original_page


def test_corrupted_mail_is_fetched_again_before_deletion(pop3_home):
    pop3_home.disable_ranking()
    expired_alert = SAMPLE_MAILS[0]
    pop3_home.mailbox.add_mails(expired_alert)
    pop3_home.run_hourly()
    corrupt_file(pop3_home / RAW_STORE, b"Hi Alex", b"Hi Alix")
    pop3_home.run_hourly()
    assert pop3_home.mailbox.read_mails() == [expired_alert]
    assert pop3_home.read_raw_mails()["1"] == expired_alert


def test_import_recovers_mail_from_store_with_zeroed_header(unscored_home):
    unscored_home.mailbox.add_mails(*SAMPLE_MAILS)
    unscored_home.run_hourly()
    unscored_home.run_hourly()
    with (unscored_home / RAW_STORE).open("r+b") as raw_file:
        raw_file.write(bytes(4096))
    unscored_home.run("popit3", status=1)
    unscored_home.run("process_emails", "--import", *unscored_home.directory.glob("*.damaged-*"))
    unscored_home.run_hourly()
    assert sorted(unscored_home.read_raw_mails().values()) == sorted(SAMPLE_MAILS)


def test_loss_of_raw_store_and_index_is_reported(unscored_home):
    unscored_home.mailbox.add_mails(*SAMPLE_MAILS[:2])
    unscored_home.run_hourly()
    delete_raw_store_and_index(unscored_home)
    unscored_home.assert_fails("popit3", expected_message="has lost 2 mails")


@pytest.mark.soak_only
def test_restoring_state_backup_after_loss_does_not_reset_daily_limit(pop3_home):
    pop3_home.set_settings("scoring", daily_limit=SCORED_JOB_COUNT)
    sync_and_damage_store(pop3_home, STATE_STORE, "deleted")
    pop3_home.run("popit3", status=1)
    shutil.copy(pop3_home / FIRST_BACKUP, pop3_home / STATE_STORE)
    pop3_home.mailbox.add_mails(mails.build_alert(mails.build_job(50)))
    pop3_home.assert_fails("popit3", expected_message="older copy")
    assert len(pop3_home.model.requests) == SCORED_JOB_COUNT


@pytest.mark.soak_only
def test_corrupted_index_fails_one_run_and_is_rebuilt(pop3_home, assert_recovers):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    pop3_home.run_hourly()
    corrupt_file(pop3_home / MAIL_INDEX_STORE, b'"outcome":"application"', b"\0" * 23)
    pop3_home.assert_fails("popit3", expected_message="A store is damaged")
    assert_recovers(pop3_home)


def test_fragmented_store_is_compacted(pop3_home, assert_recovers):
    pop3_home.mailbox.add_mails(*SAMPLE_MAILS)
    pop3_home.run("popit3", "--fetch-only")
    for store_name in (MAIL_INDEX_STORE, STATE_STORE):
        with gdata_raw(pop3_home / store_name) as db:
            db["padding"] = bytes(3 * 2**20)
            del db["padding"]
    assert_recovers(pop3_home)
    for store_name in (MAIL_INDEX_STORE, STATE_STORE):
        assert (pop3_home / store_name).stat().st_size < 2**20
