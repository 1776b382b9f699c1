"""A state store that a later release wrote."""

import pytest

from gdata import gdata
from popit.store.migrations import SCHEMA_VERSION
from tests.support.home import STATE_STORE
from tests.support.mails import build_alert, build_job


@pytest.mark.parametrize("script", ["process_emails", "job_api"])
def test_later_schema_version_is_refused_and_store_is_unchanged(home, script):
    home.disable_ranking()
    home.import_mails(build_alert(build_job()))
    with gdata(home / STATE_STORE) as state:
        state["schema_version"] = {"version": SCHEMA_VERSION + 1}
    original_bytes = (home / STATE_STORE).read_bytes()

    home.assert_fails(script, expected_message="Upgrade PopIt3")

    assert (home / STATE_STORE).read_bytes() == original_bytes
