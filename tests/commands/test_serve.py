"""`popit3 serve` without its key file, and with other stores."""

import re

import pytest
import requests

from tests.support.home import RAW_STORE, STATE_STORE
from tests.support.mails import build_alert, build_job


def assert_server_starts(home):
    with home.start("popit3", "serve", "--port", "0") as process:
        try:
            assert process.stdout.readline().startswith("Serving"), process.stderr.read()
        finally:
            process.terminate()


@pytest.fixture
def key_path(home):
    return home.config.with_name("config.toml.key")


def test_missing_key_that_no_link_has_is_replaced(home, key_path):
    assert_server_starts(home)
    key_path.unlink()
    assert_server_starts(home)
    key_path.unlink()
    home.set_settings("publish", url="https://127.0.0.1:1/")
    assert home.get_links()["Report"].endswith(key_path.read_text().strip())


@pytest.mark.parametrize("damaged_name", [".config/popit3/config.toml.key", STATE_STORE])
@pytest.mark.sampled(2)
def test_damaged_file_does_not_stop_server_and_is_not_replaced(home, damaged_name):
    assert_server_starts(home)
    (home / damaged_name).write_text("damaged")
    assert_server_starts(home)
    assert (home / damaged_name).read_text() == "damaged"


def test_missing_key_of_uploaded_pages_has_remedy_that_works(home, key_path, apache):
    home.use_webdav(apache)
    home.get_links()
    key_path.unlink()
    home.set_settings("publish", seal=False)
    assert_server_starts(home)
    home.set_settings("publish", seal=True)
    home.assert_fails("popit3", "serve", "--port", "0", expected_message="popit3 link --new")
    home.get_links("--new")
    assert_server_starts(home)


def test_api_serves_the_stores_that_dbfile_names(home):
    home.disable_ranking()
    (home / "other").mkdir()
    home.set_settings("data_dir", str(home / "other"))
    home.import_mails(build_alert(build_job()))
    home.set_settings("data_dir", str(home.directory))
    with home.start("popit3", "--dbfile", home / "other" / RAW_STORE, "serve", "--port", "0") as process:
        try:
            origin = re.search(r"http://[\d.:]+", process.stdout.readline())[0]
            assert requests.get(f"{origin}/jobs?min_score=0&format=json", timeout=30).json()["count"] == 1
        finally:
            process.terminate()
