"""The GDBM mapping: its API, locks, shadow copy and atomic commits."""

import os
import subprocess
import tempfile
from collections.abc import MutableMapping
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdata import MIN_SHADOW_COPY_BYTES, GDataDamagedError, GDataError, GDataLockedError, gdata, gdata_raw, gdata_simple
from tests.support.home import build_system_python_command
from tests.support.servers import require_program

LARGE_VALUE = b"x" * MIN_SHADOW_COPY_BYTES  # A store of this size keeps a shadow copy.
# "set" is repeated to make it the most frequent operation.
OPERATIONS = ["set", "set", "set", "set", "delete", "sync", "clear", "reopen"]


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / "store.gdbm"


def read_entries(store_path):
    with gdata_raw(store_path, "r") as db:
        return dict(db)


def commit_large_values(store_path, *keys):
    """Store LARGE_VALUE under each of `keys`, with one commit for each key."""
    for key in keys:
        with gdata_raw(store_path) as db:
            db[key] = LARGE_VALUE


def test_json_class_extends_string_and_bytes_classes():
    assert gdata.__mro__[1:4] == (gdata_simple, gdata_raw, MutableMapping)


def test_json_value_is_readable_as_string_as_bytes_and_by_gdbmtool(store_path):
    with gdata(gdbm_file=store_path, mode="c") as db:
        db["clé"] = {"a": [1, None]}
    with gdata_simple(store_path, "r") as db:
        assert dict(db) == {"clé": '{"a": [1, null]}'}
    assert read_entries(store_path) == {"clé".encode(): b'{"a": [1, null]}'}
    gdbmtool = require_program("gdbmtool", "gdbmtool")
    assert "clé" in subprocess.check_output([gdbmtool, "-r", store_path, "list"], text=True)


def test_mask_sets_file_permissions(store_path):
    with gdata(gdbm_file=store_path, mode="c", mask=0o640) as db:
        db["key"] = 1
    assert store_path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("mode", ["r", "w"])
def test_opening_missing_file_raises(store_path, mode):
    with pytest.raises(FileNotFoundError):
        gdata(store_path, mode)


def test_write_in_read_mode_raises(store_path):
    commit_large_values(store_path, b"a")
    with gdata_raw(store_path, "r") as db, pytest.raises(GDataError):
        db[b"b"] = b""


def test_access_after_close_raises(store_path):
    commit_large_values(store_path, b"a")
    db = gdata_raw(store_path, "r")
    db.close()
    with pytest.raises(GDataError):
        len(db)


def test_new_mode_discards_existing_entries(store_path):
    commit_large_values(store_path, b"a")
    gdata_raw(store_path, "n").close()
    assert read_entries(store_path) == {}


@settings(max_examples=40)
@given(st.booleans(), st.lists(st.tuples(st.sampled_from(OPERATIONS), st.binary(max_size=1), st.binary(max_size=9))))
def test_random_operations_match_dict(is_large, steps):
    with tempfile.TemporaryDirectory() as directory:
        store_path = Path(directory, "store.gdbm")
        expected = {b"large": LARGE_VALUE} if is_large else {}
        db = gdata_raw(store_path)
        db.update(expected)
        for operation, key, value in steps:
            if operation == "set":
                db[key] = expected[key] = value
            elif operation == "delete":
                assert db.pop(key, None) == expected.pop(key, None)
            elif operation == "sync":
                db.sync()
            elif operation == "clear" and not value:  # The condition on `value` makes clearing rare.
                db.clear()
                expected.clear()
            else:
                db.close()
                db = gdata_raw(store_path)
            assert len(db) == len(expected)
        db.close()
        assert read_entries(store_path) == expected


def test_locks_are_shared_with_dbm_gnu(store_path):
    commit_large_values(store_path, b"a")
    reader_command = [*build_system_python_command("dbm.gnu.open(sys.argv[1])"), store_path]
    with gdata_raw(store_path) as db:
        db[b"b"] = b"1"
        db.sync()
        assert b"Resource temporarily unavailable" in subprocess.run(reader_command, capture_output=True).stderr

    writer_command = build_system_python_command(
        "db = dbm.gnu.open(sys.argv[1], 'w'); db['c'] = '2'; print(flush=True); input(); db.close()"
    )
    with subprocess.Popen([*writer_command, store_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(GDataLockedError) as exception_info:
            gdata_raw(store_path, "r")
        assert isinstance(exception_info.value, BlockingIOError)
        writer.communicate(b"\n")
    commit_large_values(store_path, b"d")
    assert read_entries(store_path).keys() == {b"a", b"b", b"c", b"d"}


def test_commit_reuses_shadow_copy(store_path):
    commit_large_values(store_path, b"a")
    original_inode = store_path.stat().st_ino
    commit_large_values(store_path, b"b", b"c")
    assert store_path.stat().st_ino == original_inode


def test_commit_does_not_reuse_shadow_copy_that_is_open(store_path):
    commit_large_values(store_path, b"a", b"b", b"c")
    original_content = store_path.read_bytes()
    with store_path.open("rb") as open_file:
        commit_large_values(store_path, b"d", b"e", b"f")
        assert open_file.read() == original_content
    assert len(read_entries(store_path)) == 6


def test_commit_does_not_reuse_shadow_copy_that_has_hard_link(store_path):
    commit_large_values(store_path, b"a", b"b", b"c")
    link_path = store_path.with_name("snapshot")
    os.link(store_path, link_path)
    commit_large_values(store_path, b"d", b"e")
    assert len(read_entries(link_path)) == 3
    assert len(read_entries(store_path)) == 5


@pytest.mark.parametrize("damage_type", ["deleted", "emptied", "rolled back"])
def test_shadow_copy_of_damaged_store_is_preserved(store_path, damage_type, capsys):
    commit_large_values(store_path, b"a")
    backup_content = store_path.read_bytes()
    commit_large_values(store_path, b"b", b"c")
    if damage_type == "deleted":
        store_path.unlink()
    else:
        store_path.write_bytes(backup_content if damage_type == "rolled back" else b"")
    commit_large_values(store_path, b"d", b"e")
    (rescued_path,) = store_path.parent.glob("*.rescued-*")
    assert read_entries(rescued_path).keys() == {b"a", b"b"}
    assert str(rescued_path) in capsys.readouterr().err


@pytest.mark.parametrize("length", [10, 5000, MIN_SHADOW_COPY_BYTES])
def test_truncated_file_raises_and_is_not_modified(store_path, length):
    commit_large_values(store_path, b"a")
    os.truncate(store_path, length)
    with pytest.raises(GDataDamagedError):
        gdata_raw(store_path)
    assert store_path.stat().st_size == length


def test_failed_write_preserves_last_commit(home):
    code = """
import resource, gdata
with gdata.gdata("s.gdbm") as db:
    db["committed"] = 1
    db.sync()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    try:
        db["uncommitted"] = 2
        db["large"] = "x" * 200_000
    except OSError as error:
        print(error.strerror)
"""
    assert home.run_python(code) == "File too large\n"
    assert home.read_store("s.gdbm") == {"committed": 1}
