"""Atomic file replacement: after a crash, a file has either its old content or its new content."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

_PERMISSION_BITS = 0o777
_SECTOR_BYTES = 512  # A disk writes one sector atomically.


def write_atomically(path: Path, content: bytes | Iterable[bytes], mode: int, *, keep_mode: bool = True) -> None:
    """Write `content` to a temporary file, and rename it over `path`, or over its target if it is a symlink.

    A new file has the permissions `mode`. An existing file keeps its owner and, if `keep_mode` is set, its permissions.
    """
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name.lstrip('.')}.new")
    temporary_path.unlink(missing_ok=True)
    try:
        with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            with suppress(FileNotFoundError, PermissionError):
                old_stat = path.stat()
                os.fchmod(stream.fileno(), old_stat.st_mode & _PERMISSION_BITS if keep_mode else mode)
                os.fchown(stream.fileno(), old_stat.st_uid, old_stat.st_gid)
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def patch_one_sector(path: Path, chunks: Sequence[bytes]) -> bool:
    """Make `path` hold the joined `chunks` in place and return True, if at most one sector of `chunks[0]` differs.

    If the size or a later chunk differs too, or `path` can't be opened or has another hard link, change nothing and
    return False.
    """
    head, *other_chunks = chunks
    with suppress(FileNotFoundError, PermissionError), open(path, "r+b") as stream:
        file_stat = os.fstat(stream.fileno())
        if file_stat.st_nlink > 1 or file_stat.st_size != sum(map(len, chunks)):
            return False
        sectors = ((offset, head[offset : offset + _SECTOR_BYTES]) for offset in range(0, len(head), _SECTOR_BYTES))
        changed_sectors = [(offset, sector) for offset, sector in sectors if stream.read(len(sector)) != sector]
        if len(changed_sectors) > 1 or any(stream.read(len(chunk)) != chunk for chunk in other_chunks):
            return False
        for offset, sector in changed_sectors:
            os.pwrite(stream.fileno(), sector, offset)
        os.fsync(stream.fileno())
        return True
    return False
