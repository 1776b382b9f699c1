"""GDBM files as mutable mappings, with crash-safe writes by copy-on-write and an atomic rename.

    with gdata("jobs.gdbm") as db:
        db["key"] = {"any": ["JSON"]}

An interrupted write corrupts a GDBM file, so the live file is never modified. Changes go to a working copy,
`FILE.new`, which `sync()` and `close()` atomically rename over the live file. To avoid copying a large file for each
commit, the replaced file is retained as a shadow copy, `FILE.spare`. A change log, `FILE.note`, lists the keys that
must be updated to turn the shadow copy into the next working copy.

The files and their locks are compatible with `dbm.gnu` and `gdbmtool`.
"""

import ctypes
import errno
import fcntl
import json
import os
import signal
import struct
import sys
import time
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

MIN_SHADOW_COPY_BYTES = 1 << 17  # A smaller store has no shadow copy.

_WORKING_COPY_SUFFIX = "new"
_SHADOW_COPY_SUFFIX = "spare"
_CHANGE_LOG_SUFFIX = "note"

_PRIVATE_PERMISSIONS = 0o600
_PERMISSION_BITS = 0o777
_COPY_CHUNK_BYTES = 1 << 30
_QUARANTINE_RETRY_SECONDS = 0.2

# Constants from gdbm.h.
_GDBM_READER, _GDBM_WRITER, _GDBM_NEWDB = 0, 1, 3
_GDBM_NOLOCK, _GDBM_NOMMAP, _GDBM_CLOERROR = 0x40, 0x80, 0x400
_GDBM_REPLACE = 1
_GDBM_ITEM_NOT_FOUND = 15
_GDBM_HEADER = struct.Struct("iiqiiiiq")  # The last field is the expected size of the file.


class GDataError(OSError):
    """A store cannot be used."""


class GDataLockedError(GDataError, BlockingIOError):
    """Another process holds the file's lock."""


class GDataDamagedError(GDataError):
    """The file is truncated, corrupt, or not a GDBM file."""


class GDataLibraryError(GDataError):
    """libgdbm is not installed."""


class _InputDatum(ctypes.Structure):
    """A libgdbm `datum` that is passed as an argument."""

    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_int))


class _OutputDatum(ctypes.Structure):
    """A libgdbm `datum` that is returned. The caller must free `data`."""

    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int))


@cache
def _load_library() -> ctypes.CDLL:
    """Load libgdbm and declare its function signatures. Raise GDataLibraryError if it is missing."""
    try:
        # PyDLL does not release the GIL. Otherwise a busy thread would delay each of these short calls.
        library = ctypes.PyDLL("libgdbm.so.6", use_errno=True)
    except OSError as error:
        raise GDataLibraryError("libgdbm is missing: install libgdbm6 (Debian) or gdbm-libs (Fedora)") from error
    c_void_p, c_int = ctypes.c_void_p, ctypes.c_int
    # Each signature is the return type, followed by the argument types.
    signatures: dict[str, tuple[Any, ...]] = {
        "gdbm_fd_open": (c_void_p, c_int, ctypes.c_char_p, c_int, c_int, c_void_p),
        "gdbm_close": (c_int, c_void_p),
        "gdbm_fetch": (_OutputDatum, c_void_p, _InputDatum),
        "gdbm_store": (c_int, c_void_p, _InputDatum, _InputDatum, c_int),
        "gdbm_delete": (c_int, c_void_p, _InputDatum),
        "gdbm_firstkey": (_OutputDatum, c_void_p),
        "gdbm_nextkey": (_OutputDatum, c_void_p, _InputDatum),
        "gdbm_count": (c_int, c_void_p, ctypes.POINTER(ctypes.c_ulonglong)),
        "gdbm_errno_location": (ctypes.POINTER(c_int),),
        "gdbm_strerror": (ctypes.c_char_p, c_int),
        "gdbm_check_syserr": (c_int, c_int),
        "free": (None, c_void_p),
    }
    for name, (return_type, *argument_types) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = return_type, argument_types
    return library


def get_library_version() -> str:
    """Return libgdbm's version string. Raise GDataLibraryError if libgdbm is missing."""
    return (ctypes.c_char_p.in_dll(_load_library(), "gdbm_version").value or b"").decode()


class _GdbmFile:
    """A libgdbm handle on the open file `descriptor`, which the caller remains responsible for locking and closing.

    `path` is the name to use in errors. `access_mode` is `_GDBM_READER`, `_GDBM_WRITER` or `_GDBM_NEWDB`.
    """

    def __init__(self, descriptor: int, path: Path, access_mode: int) -> None:
        """Open a handle on a duplicate of `descriptor`, with `access_mode` and without locking. `path` is for errors.

        Raise GDataDamagedError if the file is truncated or not a GDBM file, unless `access_mode` is `_GDBM_NEWDB`.
        """
        self._library = _load_library()
        self._path = path
        if access_mode != _GDBM_NEWDB:
            header = os.pread(descriptor, _GDBM_HEADER.size, 0)
            if len(header) < _GDBM_HEADER.size or _GDBM_HEADER.unpack(header)[-1] > os.fstat(descriptor).st_size:
                raise GDataDamagedError(errno.EIO, "truncated, or not a GDBM file", str(path))
        os.lseek(descriptor, 0, os.SEEK_SET)
        ctypes.set_errno(0)
        flags = access_mode | _GDBM_NOLOCK | _GDBM_NOMMAP | _GDBM_CLOERROR
        self._handle = self._library.gdbm_fd_open(os.dup(descriptor), bytes(path), 0, flags, None)
        if not self._handle:
            raise self._build_last_error()

    def get_value(self, key: bytes) -> bytes | None:
        """Return the value of `key`, or None if it is absent."""
        return self._consume_datum(self._library.gdbm_fetch(self._handle, _InputDatum(key, len(key))))

    def set_value(self, key: bytes, value: bytes | None) -> None:
        """Store `value` under `key`. If `value` is None, delete `key` if it is present."""
        key_datum = _InputDatum(key, len(key))
        if value is None:
            if self._library.gdbm_delete(self._handle, key_datum):
                self._raise_unless_not_found()
        elif self._library.gdbm_store(self._handle, key_datum, _InputDatum(value, len(value)), _GDBM_REPLACE):
            raise self._build_last_error()

    def __iter__(self) -> Iterator[bytes]:
        """Yield every key, in libgdbm's hash order."""
        key = self._consume_datum(self._library.gdbm_firstkey(self._handle))
        while key is not None:
            yield key
            key = self._consume_datum(self._library.gdbm_nextkey(self._handle, _InputDatum(key, len(key))))

    def count_keys(self) -> int:
        """Return the number of keys in the file."""
        key_count = ctypes.c_ulonglong()
        if self._library.gdbm_count(self._handle, ctypes.byref(key_count)):
            raise self._build_last_error()
        return key_count.value

    def close(self) -> None:
        """Close the handle, if it is open. libgdbm calls fsync if it was open for writing."""
        handle, self._handle = self._handle, None
        if handle and self._library.gdbm_close(handle):
            raise self._build_last_error()

    def _consume_datum(self, datum: _OutputDatum) -> bytes | None:
        """Return a copy of the bytes of `datum` and free its buffer. Return None if libgdbm found no item."""
        if not datum.data:
            self._raise_unless_not_found()
            return None
        value = ctypes.string_at(datum.data, datum.size)
        self._library.free(datum.data)
        return value

    def _raise_unless_not_found(self) -> None:
        """Raise libgdbm's last error, unless it is GDBM_ITEM_NOT_FOUND."""
        if self._library.gdbm_errno_location()[0] != _GDBM_ITEM_NOT_FOUND:
            raise self._build_last_error()

    def _build_last_error(self) -> GDataError:
        """Build the exception for libgdbm's last error: GDataError for a system error, otherwise GDataDamagedError."""
        gdbm_errno, system_errno = self._library.gdbm_errno_location()[0], ctypes.get_errno()
        if self._library.gdbm_check_syserr(gdbm_errno) and system_errno not in (0, errno.EINVAL):
            return GDataError(system_errno, os.strerror(system_errno), str(self._path))
        return GDataDamagedError(errno.EIO, self._library.gdbm_strerror(gdbm_errno).decode(), str(self._path))


def quarantine_file(path: Path, label: str) -> Path:
    """Rename `path` to an unused name of the form `PATH.LABEL-TIMESTAMP`, and return the new path."""
    while (target_path := _append_suffix(path, f"{label}-{time.strftime('%Y%m%d-%H%M%S')}")).exists():
        time.sleep(_QUARANTINE_RETRY_SECONDS)
    return path.rename(target_path)


def delete_shadow_copy(gdbm_file: str | os.PathLike[str]) -> None:
    """Delete any shadow copy of `gdbm_file`. Use this only for a store whose contents can be rebuilt."""
    _append_suffix(Path(gdbm_file).resolve(), _SHADOW_COPY_SUFFIX).unlink(missing_ok=True)


def _append_suffix(path: Path, suffix: str) -> Path:
    """Return `path` with a dot and `suffix` appended to its name: "a.gdbm" and "new" give "a.gdbm.new"."""
    return path.with_name(f"{path.name}.{suffix}")


def _get_file_stamp(file: int | Path) -> list[int]:
    """Return the inode, size and mtime of `file`, a descriptor or a path. It is a list, as in the JSON change log."""
    file_stat = os.stat(file)
    return [file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns]


@contextmanager
def _open_unlocked_reader(path: Path) -> Iterator[_GdbmFile]:
    """Open the GDBM file at `path` for reading, without taking its lock."""
    with open(path, "rb") as stream:
        gdbm_file = _GdbmFile(stream.fileno(), path, _GDBM_READER)
        try:
            yield gdbm_file
        finally:
            gdbm_file.close()


def _open_and_lock(path: Path, open_flags: int, lock_type: int, permissions: int) -> int:
    """Open `path`, flock it with `lock_type`, and return the descriptor. Raise GDataLockedError instead of waiting.

    A commit can replace the file between the two steps, so they repeat until `path` names the locked file.
    """
    while True:
        descriptor = os.open(path, open_flags, permissions)
        try:
            fcntl.flock(descriptor, lock_type | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return os.dup(descriptor)
        except BlockingIOError:
            raise GDataLockedError(errno.EAGAIN, "locked by another process", str(path)) from None
        except FileNotFoundError:
            pass
        finally:
            os.close(descriptor)


def _rename_durably(source_path: Path, target_path: Path) -> None:
    """Atomically rename `source_path` over `target_path`, and fsync their directory."""
    source_path.replace(target_path)
    directory_descriptor = os.open(target_path.parent, os.O_RDONLY)
    try:
        os.fsync(directory_descriptor)
    finally:
        os.close(directory_descriptor)


def _copy_content(source_descriptor: int, target_descriptor: int) -> None:
    """Write the whole content of `source_descriptor` to `target_descriptor`."""
    offset = 0
    while byte_count := os.sendfile(target_descriptor, source_descriptor, offset, _COPY_CHUNK_BYTES):
        offset += byte_count


def _is_unshared(path: Path) -> bool:
    """Return True if `path` has no other hard link, and no process (such as a backup) has it open.

    Return False if that can't be determined, as when `path` is missing or the file system has no leases.
    """
    try:
        with open(path, "r+b") as stream:
            # The default signal for a broken lease, SIGIO, would terminate this process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            # A write lease is refused if the file is open elsewhere.
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            return os.fstat(stream.fileno()).st_nlink == 1
    except OSError:
        return False


class gdata_raw(MutableMapping[Any, Any]):
    """A mapping of bytes to bytes, stored in `gdbm_file`.

    `mode` is "r" (read), "w" (write), "c" (write, creating the file if necessary) or "n" (write, starting empty).
    `mask` gives the permissions of a new file.

    Opening never blocks: it raises GDataLockedError if the file is locked. A failed write closes the store, and leaves
    the file as it was at the last `sync()`.
    """

    def __init__(self, gdbm_file: str | os.PathLike[str], mode: str = "c", mask: int = 0o600) -> None:
        """Open and lock `gdbm_file`, or raise GDataLockedError without waiting. A new file gets the permissions `mask`.

        `mode` is "r" (read, with a shared lock), "w" (write), "c" (write, creating the file if necessary) or "n"
        (write, starting empty). Opening for writing also deletes or quarantines a stale shadow copy. Raise
        FileNotFoundError for a missing file in mode "r" or "w", and GDataDamagedError if it is not valid GDBM.
        """
        self._descriptors: list[int] = []  # The live file's, then any working copy's. Each holds a lock.
        self._live_file: _GdbmFile | None = None
        self._working_copy: _GdbmFile | None = None
        # The keys written since the last commit, or None if the store has been cleared since then.
        self._dirty_keys: set[bytes] | None = set()
        if mode not in ("r", "w", "c", "n"):
            raise ValueError(f"mode must be r, w, c or n, not {mode!r}")
        self._path = Path(gdbm_file).expanduser().resolve()
        self._working_copy_path = _append_suffix(self._path, _WORKING_COPY_SUFFIX)
        self._shadow_copy_path = _append_suffix(self._path, _SHADOW_COPY_SUFFIX)
        self._change_log_path = _append_suffix(self._path, _CHANGE_LOG_SUFFIX)
        self._mode = mode
        self._permissions = mask
        with self.transaction():
            self._open_live_file()

    def __getitem__(self, key: Any) -> Any:
        value = self._get_current_file().get_value(self._encode_key(key))
        if value is None:
            raise KeyError(key)
        return self._decode_value(value)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Set `key` to `value`, pending until `sync()` or `close()`. A failed write closes the store."""
        self._write_value(self._encode_key(key), self._encode_value(value))

    def __delitem__(self, key: Any) -> None:
        """Delete `key`, pending until `sync()` or `close()`. Raise KeyError if it is absent."""
        if key not in self:
            raise KeyError(key)
        self._write_value(self._encode_key(key), None)

    def __contains__(self, key: object) -> bool:
        return self._get_current_file().get_value(self._encode_key(key)) is not None

    def __iter__(self) -> Iterator[Any]:
        """Iterate over a snapshot of the keys, so that the caller may modify the store during iteration."""
        return iter([self._decode_key(key) for key in self._get_current_file()])

    def __len__(self) -> int:
        return self._get_current_file().count_keys()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Commit the pending changes and close the store, even if the block raised. See `transaction` for rollback."""
        self.close()

    def __del__(self) -> None:
        """Commit the pending changes and close the store, if it is still open."""
        if getattr(self, "_descriptors", None):
            self.close()

    @property
    def closed(self) -> bool:
        """True after `close()`, or after a failed transaction."""
        return not self._descriptors

    def scan(self) -> Iterator[tuple[Any, Any]]:
        """Yield each key and value in one pass, in hash order. The caller must not modify the store meanwhile."""
        current_file = self._get_current_file()
        for key in current_file:
            yield self._decode_key(key), self._decode_value(current_file.get_value(key) or b"")
            if current_file is not self._get_current_file():
                raise RuntimeError("the store changed during scan()")

    def clear(self) -> None:
        """Commit any pending changes, and then remove every key. The removal is committed by the next `sync()`."""
        self._require_writable()
        self.sync()
        with self.transaction():
            self._dirty_keys = None
            self._create_working_copy(is_empty=True)

    def sync(self) -> None:
        """Commit the pending changes: make them durable, and visible to the next process that opens the file.

        If the commit fails, the store is closed and the error is raised.
        """
        if not self._working_copy:
            return
        with self.transaction():
            self._working_copy.close()
            live_descriptor, working_descriptor = self._descriptors
            if self._dirty_keys is not None and os.fstat(working_descriptor).st_size >= MIN_SHADOW_COPY_BYTES:
                self._save_shadow_copy(live_descriptor, working_descriptor, self._dirty_keys)
            _rename_durably(self._working_copy_path, self._path)
            if self._live_file:
                self._live_file.close()
            os.close(self._descriptors.pop(0))
            self._working_copy, self._dirty_keys = None, set()
            self._live_file = _GdbmFile(working_descriptor, self._path, _GDBM_READER)

    def close(self) -> None:
        """Commit the pending changes and release the lock."""
        self.sync()
        self._close_without_commit()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Guard a block: if it raises, close the store and discard every change since the last `sync()`.

        A block that succeeds is not committed: `sync()` or `close()` does that.
        """
        try:
            yield
        except BaseException:
            self._close_without_commit()
            raise

    def _open_live_file(self) -> None:
        """Lock and open the live file, first creating or emptying it if the mode requires that.

        In a write mode, also delete or quarantine a stale shadow copy. Raise GDataLockedError if the lock is held.
        """
        _load_library()  # Fails before any file is created if libgdbm is missing.
        if self._mode in "cn" and not self._path.exists():
            self._create_live_file()
        open_flags, lock_type = (os.O_RDONLY, fcntl.LOCK_SH) if self._mode == "r" else (os.O_RDWR, fcntl.LOCK_EX)
        descriptor = _open_and_lock(self._path, open_flags, lock_type, self._permissions)
        self._descriptors.append(descriptor)
        if self._mode != "r":
            self._remove_stale_shadow_copy()
        if self._mode == "n" or (self._mode == "c" and not os.fstat(descriptor).st_size):
            self.clear()
            self.sync()
        else:
            self._live_file = _GdbmFile(descriptor, self._path, _GDBM_READER)

    def _create_live_file(self) -> None:
        """Atomically create an empty live file, unless another process has created one first."""
        descriptor = _open_and_lock(self._working_copy_path, os.O_RDWR | os.O_CREAT, fcntl.LOCK_EX, self._permissions)
        try:
            if not self._path.exists():
                os.ftruncate(descriptor, 0)
                _GdbmFile(descriptor, self._path, _GDBM_NEWDB).close()
                _rename_durably(self._working_copy_path, self._path)
        finally:
            os.close(descriptor)

    def _save_shadow_copy(self, live_descriptor: int, working_descriptor: int, dirty_keys: set[bytes]) -> None:
        """Write `dirty_keys` to the change log, and hard-link the live file as the shadow copy, before a commit.

        The log also gets the stamps of the files open as `live_descriptor` and `working_descriptor`, by which it is
        later validated. A failure to write the log or to create the link is ignored.
        """
        change_log = [
            _get_file_stamp(working_descriptor),
            _get_file_stamp(live_descriptor),
            [key.decode("latin-1") for key in dirty_keys],
        ]
        with suppress(OSError):  # The shadow copy is only an optimisation, and some file systems have no hard links.
            self._change_log_path.touch(_PRIVATE_PERMISSIONS)
            self._change_log_path.write_text(json.dumps(change_log))
            self._shadow_copy_path.hardlink_to(self._path)

    def _read_change_log(self) -> tuple[bool, list[bytes]]:
        """Return whether the change log is valid, and the keys that are out of date in the shadow copy.

        It is valid if neither the live file nor the shadow copy has changed since it was written.
        """
        with suppress(OSError, ValueError):
            live_stamp, shadow_stamp, keys = json.loads(self._change_log_path.read_bytes())
            current_stamps = [_get_file_stamp(self._path), _get_file_stamp(self._shadow_copy_path)]
            return [live_stamp, shadow_stamp] == current_stamps, [key.encode("latin-1") for key in keys]
        return False, []

    def _remove_stale_shadow_copy(self) -> None:
        """Delete or quarantine the shadow copy if the change log is invalid, as after an external modification.

        The shadow copy may then be the last intact copy of some records. It is deleted only if the live file has the
        same value for each of its keys that is not in the change log. Otherwise it is renamed to
        `FILE.spare.rescued-TIMESTAMP`, and a notice is printed on stderr.
        """
        is_log_valid, logged_keys = self._read_change_log()
        if is_log_valid or not self._shadow_copy_path.exists():
            return
        with (
            suppress(GDataDamagedError),
            _open_unlocked_reader(self._shadow_copy_path) as shadow_copy,
            _open_unlocked_reader(self._path) as live_file,
        ):
            stale_keys = set(logged_keys)
            if all(key in stale_keys or live_file.get_value(key) == shadow_copy.get_value(key) for key in shadow_copy):
                self._shadow_copy_path.unlink()
                return
        rescued_path = quarantine_file(self._shadow_copy_path, "rescued")
        print(
            f"gdata: {self._path} was modified externally; an earlier version is saved as {rescued_path}",
            file=sys.stderr,
        )

    def _create_working_copy(self, *, is_empty: bool = False) -> _GdbmFile:
        """Create, open and return the working copy, which has the live file's content unless `is_empty` is set.

        If the shadow copy is valid and unshared, the change log is replayed on it. Otherwise the live file is copied.
        """
        is_log_valid, stale_keys = self._read_change_log()
        self._working_copy_path.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self._shadow_copy_path.rename(self._working_copy_path)
        is_shadow_copy_reused = is_log_valid and not is_empty and _is_unshared(self._working_copy_path)
        if not is_shadow_copy_reused:
            self._working_copy_path.unlink(missing_ok=True)

        live_descriptor = self._descriptors[0]
        working_descriptor = _open_and_lock(
            self._working_copy_path, os.O_RDWR | os.O_CREAT, fcntl.LOCK_EX, _PRIVATE_PERMISSIONS
        )
        self._descriptors.append(working_descriptor)
        live_stat = os.fstat(live_descriptor)
        os.fchmod(working_descriptor, live_stat.st_mode & _PERMISSION_BITS)
        with suppress(PermissionError):
            os.fchown(working_descriptor, live_stat.st_uid, live_stat.st_gid)

        if not (is_shadow_copy_reused or is_empty):
            _copy_content(live_descriptor, working_descriptor)
        self._working_copy = _GdbmFile(working_descriptor, self._path, _GDBM_NEWDB if is_empty else _GDBM_WRITER)
        if self._live_file and is_shadow_copy_reused:
            for key in stale_keys:
                self._working_copy.set_value(key, self._live_file.get_value(key))
        return self._working_copy

    def _close_without_commit(self) -> None:
        """Close the files, delete any working copy, and release the locks."""
        open_files = (self._live_file, self._working_copy)
        self._live_file = self._working_copy = None
        for open_file in filter(None, open_files):
            with suppress(GDataError):
                open_file.close()
        has_working_copy = len(self._descriptors) > 1
        if has_working_copy:
            self._working_copy_path.unlink(missing_ok=True)
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _get_current_file(self) -> _GdbmFile:
        """Return the working copy if there is one, otherwise the live file. Raise GDataError if the store is closed."""
        if current_file := self._working_copy or self._live_file:
            return current_file
        raise GDataError(errno.EBADF, "the store is closed", str(self._path))

    def _require_writable(self) -> None:
        """Raise GDataError if the store is read-only or closed."""
        if self._mode == "r" or self.closed:
            raise GDataError(errno.EBADF, "the store is not open for writing", str(self._path))

    def _write_value(self, key: bytes, value: bytes | None) -> None:
        """Set `key` to `value`, or delete it if `value` is None, in the working copy, which the first write creates.

        Raise GDataError if the store is read-only or closed. A failed write closes it and discards the pending changes.
        """
        self._require_writable()
        with self.transaction():
            (self._working_copy or self._create_working_copy()).set_value(key, value)
            if self._dirty_keys is not None:
                self._dirty_keys.add(key)

    # Subclasses override the following methods to store other types.

    def _encode_key(self, key: Any) -> bytes:
        """Convert `key`, a string or a bytes-like object, to bytes. A string is encoded as UTF-8."""
        if isinstance(key, str):
            return key.encode()
        return key if type(key) is bytes else bytes(memoryview(key))

    def _decode_key(self, key: bytes) -> Any:
        """Return the stored `key` unchanged, as bytes. A subclass overrides this to return another type."""
        return key

    def _encode_value(self, value: Any) -> bytes:
        """Convert `value`, a string or a bytes-like object, to bytes, as `_encode_key` does."""
        return self._encode_key(value)

    def _decode_value(self, value: bytes) -> Any:
        """Decode the stored `value` as `_decode_key` does, which leaves it as bytes unless a subclass overrides it."""
        return self._decode_key(value)


class gdata_simple(gdata_raw):
    """A mapping of strings to strings, stored as UTF-8."""

    def _decode_key(self, key: bytes) -> Any:
        """Decode the stored `key` from UTF-8 to a string."""
        return key.decode()


class gdata(gdata_simple):
    """A mapping of strings to JSON values."""

    def _encode_value(self, value: Any) -> bytes:
        """Serialise `value` as JSON bytes."""
        return json.dumps(value).encode()

    def _decode_value(self, value: bytes) -> Any:
        """Parse the stored `value` as JSON."""
        return json.loads(value)
