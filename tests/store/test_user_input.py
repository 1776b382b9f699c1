"""The user's input, which survives the loss of either of its two stores, and values that can't be decoded."""

import os
import shutil
from datetime import UTC, datetime

import pytest

from gdata import gdata_raw
from popit.store.schema import (
    ArchivedJob,
    ClusterEntry,
    ClusterIndex,
    ClusterMember,
    JobRecord,
    MarkField,
    Marks,
    RepostIdMapping,
)
from popit.store.state import StateStore
from popit.store.state_file import StateFile
from tests.support import mails
from tests.support.home import BOOKINGS_STORE, INPUT_STORE, JOBS_STORE, STATE_STORE, get_job_titles, get_text
from tests.support.mails import build_alert, build_job, compute_past_time

NOW = datetime.now(UTC)
DAMAGE_TYPES = ["deleted", "emptied", "truncated", "rolled back", "undecodable"]


def damage_store(path, damage_type, old_content=b""):
    """Apply `damage_type` to the store at `path`. A rollback writes `old_content`."""
    if damage_type == "deleted":
        path.unlink()
    elif damage_type in ("emptied", "truncated"):
        os.truncate(path, 0 if damage_type == "emptied" else path.stat().st_size - 100)
    elif damage_type == "rolled back":
        path.write_bytes(old_content)
    else:
        with gdata_raw(path) as db:
            db["marks"] = b'{"by_id": \xff'


def set_mark(state, job_id, value):
    state.update(Marks, lambda marks: marks.set_value([job_id], MarkField.MARK, value))


def load_marks(directory):
    """Return the mark of each id in the stores in `directory`."""
    marks = StateStore(directory / STATE_STORE).load(Marks)
    return {job_id: marks.get_value([job_id], MarkField.MARK) for job_id in marks.by_id}


def build_index(ids_by_key):
    entries = [ClusterEntry(ids, [ClusterMember(key, [], [])], [], []) for key, ids in ids_by_key.items()]
    return ClusterIndex("digest", entries)


@pytest.fixture
def state(tmp_path):
    return StateStore(tmp_path / STATE_STORE)


@pytest.mark.parametrize("damage_type", DAMAGE_TYPES)
@pytest.mark.parametrize("store_name", [STATE_STORE, INPUT_STORE])
def test_marks_can_be_read_and_written_after_damage_to_either_store(tmp_path, state, store_name, damage_type):
    set_mark(state, "a", "star")
    old_content = (tmp_path / store_name).read_bytes()
    set_mark(state, "a", "")
    set_mark(state, "b", "star")
    damage_store(tmp_path / store_name, damage_type, old_content)
    assert load_marks(tmp_path) == {"a": "", "b": "star"}

    set_mark(state, "c", "dismiss")
    (tmp_path / STATE_STORE).unlink()
    assert load_marks(tmp_path) == {"a": "", "b": "star", "c": "dismiss"}


def test_kill_between_writes_is_completed_by_synchronization(tmp_path, state, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    set_mark(state, "a", "star")
    with monkeypatch.context() as patch:
        patch.setattr(StateStore, "_update_replica", interrupt)
        with pytest.raises(KeyboardInterrupt):
            set_mark(state, "b", "star")
    state.synchronize_replica()
    (tmp_path / STATE_STORE).unlink()
    assert load_marks(tmp_path) == {"a": "star", "b": "star"}


def test_first_synchronization_replicates_unversioned_state(tmp_path, state):
    with gdata_raw(tmp_path / STATE_STORE) as db:
        db["marks"] = b'{"by_id": {"a": {"mark": [1, "star"]}}}'
    state.synchronize_replica()
    (tmp_path / STATE_STORE).unlink()
    assert load_marks(tmp_path) == {"a": "star"}


def test_inherited_id_of_marked_job_survives_state_rollback(tmp_path, state):
    state.save(build_index({"old": ["a"]}))
    old_content = state.path.read_bytes()
    state.save(build_index({"repost": ["a"], "unmarked": ["b"]}))
    set_mark(state, "a", "star")
    state.path.write_bytes(old_content)
    members = state.load(ClusterIndex).map_members_by_key()
    assert {key: entry.ids for key, (_, entry) in members.items()} == {"old": ["a"], "repost": ["a"]}


def test_mark_after_expiry_replicates_snapshot_and_repost_mapping(state):
    state.synchronize_replica()
    snapshots = {job_id: ArchivedJob(NOW, [job_id], "key", JobRecord(date=NOW.isoformat())) for job_id in "ab"}
    state.save(named=snapshots | {"repost key": RepostIdMapping(NOW, ["a"])})
    set_mark(state, "a", "dismiss")
    replica_keys = StateFile(state.path.with_name(INPUT_STORE), 0).read_values(None).keys()
    assert replica_keys == {"schema_version", "marks", "roster", "archive:a", "expired:repost key"}


def test_deleted_snapshot_is_not_restored_from_replica(state):
    set_mark(state, "a", "dismiss")
    state.save(named={"a": ArchivedJob(NOW, ["a"], "key", JobRecord(date=NOW.isoformat()))})
    state.delete_named(ArchivedJob, ["a"])
    assert state.load_named(ArchivedJob) == {}


@pytest.mark.parametrize("damage_type", ["truncated", "deleted", "rolled back", "emptied"])
@pytest.mark.sampled(2)
def test_expired_starred_and_applied_jobs_survive_state_loss(home, damage_type):
    home.disable_ranking()
    home.import_mails(*(build_alert(build_job(number), date=compute_past_time(13)) for number in (1, 2)))
    shutil.copy(home / STATE_STORE, home / "backup")
    home.run("popit3", "mark", "star", build_job(1)["ref"])
    home.run("popit3", "mark", "interview", build_job(2)["ref"])
    home.generate_report()
    home.clock_offset_days = 3
    home.generate_report()
    damage_store(home / STATE_STORE, damage_type, (home / "backup").read_bytes())

    (application,) = home.query_api("--applications")["applications"]
    assert (application["job_title"], application["stage"]) == ("Python Developer 2", "interview")
    home.assert_fails("job_analysis_report", expected_message="are restored from the input store")
    assert get_job_titles(home.read_page()) == ["Python Developer 1"]
    assert "Python Developer 2" in get_text(home.read_page().body)


def test_run_without_new_input_does_not_rewrite_private_input_store(home):
    home.disable_ranking()
    home.import_mails(build_alert(build_job(1)))
    home.run("popit3", "mark", "star", build_job(1)["ref"])
    home.run("process_emails")  # Adds the job's snapshot.
    original_stat = (home / INPUT_STORE).stat()
    home.import_mails(build_alert(build_job(2)))
    assert (home / INPUT_STORE).stat().st_mtime_ns == original_stat.st_mtime_ns
    assert original_stat.st_mode & 0o777 == 0o600

    for store_name in (STATE_STORE, INPUT_STORE):
        (home / store_name).unlink()
    home.assert_fails("job_analysis_report", expected_message="marks, stages and notes may be missing")


STATE_KEY_PREFIXES = ["score:", "marks", "roster", "health", "spend", "profiles", "feedback", "pushes", "archive:"]
STATE_KEY_PREFIXES += ["owner", "keys", "schema_version"]


@pytest.mark.parametrize("value", [b"\xff{", b"[1]"])
@pytest.mark.parametrize("key_prefix", STATE_KEY_PREFIXES)
@pytest.mark.sampled(24)
def test_undecodable_state_value_fails_one_run_and_costs_nothing(home, key_prefix, value):
    home.import_mails(build_alert(build_job(1)), build_alert(build_job(2)))
    home.run("popit3", "mark", "star", build_job(1)["ref"])
    home.run("process_emails")
    home.clock_offset_days = 1  # The daily maintenance reads every value.
    scores = home.read_scores()
    with gdata_raw(home / STATE_STORE) as db:
        key = next((key for key in map(bytes.decode, db) if key.startswith(key_prefix)), key_prefix)
        db[key] = value

    assert home.get_marks() == {"Python Developer 1": "star"}
    home.assert_fails("job_analysis_report", expected_message=key)
    home.run("process_emails", "--reprocess")
    assert home.read_scores() == scores
    assert len(home.model.requests) == len(scores)
    with gdata_raw(home / f"{STATE_STORE}.undecodable", "r") as db:
        assert db[key] == value


@pytest.mark.parametrize(("store_name", "value"), [(JOBS_STORE, b"\xff{"), (BOOKINGS_STORE, b"[1]")])
@pytest.mark.sampled(2)
def test_undecodable_record_is_named_and_parsed_again(pop3_home, store_name, value):
    home = pop3_home
    home.disable_ranking()
    home.mailbox.add_mails(build_alert(build_job(1)), build_alert(build_job(2)), mails.build_court_booking())
    home.run_hourly()
    records = home.read_store(store_name)
    with gdata_raw(home / store_name) as db:
        db[min(records)] = db["unparsed key"] = value

    assert home.query_api("--min-score", "0")["jobs"]
    home.assert_fails("popit3", expected_message="unparsed key")
    home.run_hourly()
    assert home.read_store(store_name) == records
