"""The raw store, which holds the exact bytes of every mail. No mail in it is ever deleted or overwritten."""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path

import msgspec

from gdata import gdata_raw
from popit.errors import JSON_DECODE_ERRORS
from popit.mail import fingerprint
from popit.store import database

_CONTENT_KEY_LENGTH = 71  # One more than the longest UIDL.
_ENCODING_CHUNK_BYTES = 1024 * 1024
_IMAP_KEY = re.compile(r"imap:\d+:\d+:")
_INTACT_VALUE = re.compile(rb'\{"size": ?(\d+), ?"mail": ?"(?:[^"\\\0]++|\\.)*+"\}')


class _StoredMail(msgspec.Struct):
    mail: str  # The bytes, decoded as Latin-1.


_decoder = msgspec.json.Decoder(_StoredMail | str)


def is_server_key(key: str) -> bool:
    """Return True if `key` is a UIDL or an IMAP key, and not a hash of the content."""
    return not (len(key) == _CONTENT_KEY_LENGTH and key.startswith("sha256:"))


def build_imap_key(folder: str, uid_validity: int, uid: int) -> str:
    """Return the key of an IMAP message. A UID is unique only within one folder and UIDVALIDITY."""
    return f"imap:{uid_validity}:{uid}:{folder}"


def is_imap_key(key: str) -> bool:
    """Return True if `key` has the form that `build_imap_key` gives."""
    return bool(_IMAP_KEY.match(key))


def parse_imap_key(key: str) -> tuple[str, int, int]:
    """Return the folder, UIDVALIDITY and UID in an IMAP key."""
    _, uid_validity, uid, folder = key.split(":", 3)
    return folder, int(uid_validity), int(uid)


def _encode_value(mail: bytes) -> bytes:
    """Return the value to store for `mail`: a JSON object with its `size`, and its bytes as the Latin-1 text `mail`.

    A large mail is encoded in chunks, which uses less memory, and raises MemoryError where msgspec would crash.
    """
    if len(mail) <= _ENCODING_CHUNK_BYTES:
        return msgspec.json.encode({"size": len(mail), "mail": mail.decode("latin-1")})
    value = BytesIO()
    value.write(b'{"size":%d,"mail":"' % len(mail))
    for start in range(0, len(mail), _ENCODING_CHUNK_BYTES):
        chunk = mail[start : start + _ENCODING_CHUNK_BYTES].decode("latin-1")
        value.write(msgspec.json.encode(chunk)[1:-1])  # Without the quotes.
    value.write(b'"}')
    return value.getvalue()


def _decode_value(value: bytes) -> bytes | None:
    """Return the mail in a stored value, which may be JSON or the bare mail. Return None if it is corrupt."""
    try:
        decoded = _decoder.decode(value)
        return (decoded if isinstance(decoded, str) else decoded.mail).encode("latin-1")
    except JSON_DECODE_ERRORS:
        return None if value.startswith((b'{"', b"\0")) else value


def _get_mail(db: gdata_raw, key: str) -> bytes | None:
    """Return the mail under `key`, or None if it is absent or corrupt."""
    value = db.get(key)
    return None if value is None else _decode_value(value)


def put_mail(db: gdata_raw, key: str, mail: bytes) -> dict[str, bytes]:
    """Store `mail` under `key`, and return the mails written, by key: none if `key` already has this mail.

    A different value under `key` is first moved to the key "sha256:<its digest>". It is returned too, unless it is
    corrupt.
    """
    moved_mails = {}
    if (value := db.get(key)) is not None:
        existing_mail = _decode_value(value)
        if existing_mail == mail:
            return {}
        content_key = fingerprint.build_content_key(value if existing_mail is None else existing_mail)
        db[content_key] = value
        if existing_mail is not None:
            moved_mails[content_key] = existing_mail
    db[key] = _encode_value(mail)
    return moved_mails | {key: mail}


def salvage_mails(path: Path) -> Iterator[bytes]:
    """Yield the intact mails of the damaged raw store at `path`, by scanning its bytes instead of using its hash table.

    Only values in the form that `_encode_value` writes are found. A mail may be yielded more than once.
    """
    with path.open("rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as content:
        for start, end, size in [(*match.span(), int(match[1])) for match in _INTACT_VALUE.finditer(content)]:
            if (mail := _decode_value(content[start:end])) is not None and len(mail) == size:
                yield mail


def iter_mails(path: Path, keys: Iterable[str] | None = None) -> Iterator[tuple[str, bytes]]:
    """Yield (key, mail) from the raw store at `path` for each of `keys`, or for all mails if `keys` is None.

    Absent and corrupt mails are skipped, and a missing store yields nothing.
    """
    if not path.exists():
        return
    with database.open_store(path, "r") as db:
        if keys is None:
            mails = ((key.decode(errors="replace"), _decode_value(value)) for key, value in db.scan())
        else:
            mails = ((key, _get_mail(db, key)) for key in keys)
        yield from ((key, mail) for key, mail in mails if mail is not None)
