"""Settings or flags that select the wrong mailbox or store path must neither lose data nor leak it."""

import shutil

import pytest

from tests.support import servers
from tests.support.home import JOBS_STORE, RAW_STORE, STATE_STORE, get_job_titles
from tests.support.mails import build_alert, build_job, compute_past_time

WRONG_OWNER_MESSAGE = "belong to another mailbox"
WRONG_LOCATION_MESSAGE = "stores are elsewhere"
MISSING_STORE_MESSAGE = "nothing is published"


def sync_one_alert(home):
    home.mailbox.add_mails(build_alert(build_job(1)))
    home.run_hourly()


@pytest.fixture
def scored_home(pop3_home):
    """A home that has synced and scored one job."""
    sync_one_alert(pop3_home)
    return pop3_home


@pytest.fixture
def unscored_home(pop3_home):
    """A home that has synced one job, with scoring disabled."""
    pop3_home.set_settings("scoring", daily_limit=0)
    sync_one_alert(pop3_home)
    return pop3_home


def add_second_mailbox(home, dovecot):
    """Create a mailbox with one alert, add its login to the netrc of `home`, and return it."""
    mailbox = dovecot.create_mailbox()
    mailbox.add_mails(build_alert(build_job(2)))
    with (home / ".netrc").open("a") as netrc:
        netrc.write(f'machine localhost login {mailbox.user} password "{servers.PASSWORD}"\n')
    return mailbox


def switch_to_second_config(home):
    """Make `home` use a copy of its settings file that has a different site directory."""
    home.config = home / "second.toml"
    home.environment["POPIT3_CONFIG"] = str(home.config)
    home.site_directory = home / "second-site"
    home.set_settings("publish", folder=str(home.site_directory))


@pytest.mark.parametrize("is_user_configured", [True, False], ids=["user in settings", "user in netrc only"])
def test_second_mailbox_needs_own_data_and_site_directories(unscored_home, dovecot, is_user_configured):
    home = unscored_home
    second_mailbox = add_second_mailbox(home, dovecot)
    switch_to_second_config(home)
    if is_user_configured:
        home.set_settings("mailbox", user=second_mailbox.user)
    for script in ("popit3", "process_emails", "job_analysis_report", "MyDavidLloydSchedule", "job_api"):
        home.assert_fails(script, expected_message=WRONG_OWNER_MESSAGE, status=2)
    assert not home.site_directory.exists()
    assert len(home.read_raw_mails()) == 1

    home.set_settings("data_dir", "~/second")
    home.set_settings("publish", folder="~/popit3-site")
    home.assert_fails("popit3", expected_message="Another mailbox's pages", status=2)
    home.set_settings("publish", folder=str(home.site_directory))
    home.run_hourly()
    assert get_job_titles(home.read_page()) == ["Python Developer 2"]


def test_mailbox_selected_by_user_flag_owns_stores(pop3_home, dovecot):
    pop3_home.set_settings("scoring", daily_limit=0)
    second_mailbox = add_second_mailbox(pop3_home, dovecot)
    pop3_home.run_hourly("--user", second_mailbox.user)
    assert get_job_titles(pop3_home.generate_report()) == ["Python Developer 2"]
    pop3_home.assert_fails("popit3", "--user", pop3_home.mailbox.user, expected_message=WRONG_OWNER_MESSAGE, status=2)


def test_new_address_flag_transfers_ownership(scored_home, dovecot, model_server):
    add_second_mailbox(scored_home, dovecot)
    scored_home.assert_fails("popit3", expected_message="login --new-address", status=2)
    assert "now belong" in scored_home.run("popit3", "login", "--new-address").stdout
    scored_home.run_hourly()
    assert len(get_job_titles(scored_home.read_page())) == 2
    assert len(model_server.requests) == 2


def test_mistyped_user_does_not_take_ownership(pop3_home):
    pop3_home.set_settings("scoring", daily_limit=0)
    pop3_home.run("popit3", "--user", "typo", status=None)
    sync_one_alert(pop3_home)


def test_mistyped_store_path_leaves_published_page_unchanged(unscored_home, apache):
    home = unscored_home
    home.use_webdav(apache)
    home.run_hourly()
    page_path = home.upload_directory / "JobAnalysis/index.html"
    original_page = page_path.read_bytes()
    for mistyped_path in (".jobserv.gdbm", f"nowhere/{JOBS_STORE}"):
        home.assert_fails(
            "job_analysis_report", "--db-path", home / mistyped_path, expected_message=MISSING_STORE_MESSAGE, status=2
        )
    home.assert_fails(
        "popit3", "--reprocess", "--dbfile", home / "typo.gdbm", expected_message=MISSING_STORE_MESSAGE, status=2
    )
    home.set_settings("data_dir", "~/typo")
    for script in ("job_analysis_report", "MyDavidLloydSchedule"):
        home.assert_fails(script, expected_message=MISSING_STORE_MESSAGE, status=2)
    assert page_path.read_bytes() == original_page
    assert not (home / "nowhere").exists()
    assert not (home / "typo").exists()


@pytest.mark.parametrize("is_location_recorded", [True, False], ids=["location recorded", "after upgrade"])
def test_new_data_directory_is_refused_until_all_stores_are_moved(scored_home, model_server, is_location_recorded):
    home = scored_home
    if not is_location_recorded:
        shutil.rmtree(home / ".local")
    home.mailbox.add_mails(build_alert(build_job(2), date=compute_past_time(30)))
    for mistyped_path in (f"other/{RAW_STORE}", ".email.mail.gdbm"):
        home.assert_fails("popit3", "--dbfile", home / mistyped_path, expected_message=WRONG_LOCATION_MESSAGE, status=2)
    home.set_settings("data_dir", "~/data")
    for command in (["popit3"], ["popit3", "status"], ["process_emails"]):
        home.assert_fails(*command, expected_message="move all the `.*.gdbm*` files", status=2)
    assert len(home.mailbox.list_files()) == 2
    assert not (home / "data").exists()

    (home / "data").mkdir()
    for path in home.directory.glob(".*.gdbm*"):
        if path.name != STATE_STORE:
            path.rename(home / "data" / path.name)
    if is_location_recorded:
        home.assert_fails("popit3", expected_message=WRONG_LOCATION_MESSAGE, status=2)
    (home / STATE_STORE).rename(home / "data" / STATE_STORE)
    home.run_hourly()
    assert len(model_server.requests) == 1


def test_backup_of_stores_is_readable_but_cannot_be_synced(unscored_home):
    home = unscored_home
    backup_directory = home / "backup"
    backup_directory.mkdir()
    for path in home.directory.glob(".*.gdbm"):
        shutil.copy(path, backup_directory)
    home.run_hourly()
    home.assert_fails(
        "popit3", "--dbfile", backup_directory / RAW_STORE, expected_message=WRONG_LOCATION_MESSAGE, status=2
    )
    assert get_job_titles(home.generate_report("--db-path", backup_directory / JOBS_STORE)) == ["Python Developer 1"]
    home.run_hourly()


def test_missing_data_directory_is_recreated_only_with_new_stores_flag(pop3_home, model_server):
    pop3_home.set_settings("data_dir", "~/disk/data")
    sync_one_alert(pop3_home)
    shutil.rmtree(pop3_home / "disk")
    pop3_home.assert_fails("popit3", expected_message="directory no longer exists", status=2)
    pop3_home.run_hourly("--new-stores")
    pop3_home.run_hourly()
    assert len(model_server.requests) == 2
