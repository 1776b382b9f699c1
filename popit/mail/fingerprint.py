"""SHA-256 digests that identify a raw mail. They are stored, so their inputs and lengths must not change."""

import re
from hashlib import sha256

BOM = b"\xef\xbb\xbf"
MAX_HEADER_BYTES = 256 * 1024
# The scan goes slightly beyond the limit, so that a caller can detect a header block that exceeds it.
_MAX_SCANNED_BYTES = MAX_HEADER_BYTES + 8
_FINGERPRINT_LENGTH = 24
_CHECKSUM_LENGTH = 16

_HEADER_END = re.compile(rb"\n\r?\n")
_IDENTIFYING_HEADER = re.compile(rb"\n(?:message-id|date|from|to|subject|received)[ \t]*:.*(?:\n[ \t].*)*", re.I)


def get_header_block(raw_mail: bytes) -> bytes:
    """Return the headers of `raw_mail`, without a byte order mark, truncated just beyond `MAX_HEADER_BYTES`."""
    prefix = raw_mail[:_MAX_SCANNED_BYTES].removeprefix(BOM).lstrip()
    end_match = _HEADER_END.search(prefix)
    return prefix[: end_match.start() + 1] if end_match else prefix


def compute_fingerprint(raw_mail: bytes) -> str:
    """Return a 24-digit hex digest of the Message-ID, Date, From, To, Subject and Received headers of `raw_mail`.

    If it has none of those, all its headers are used. Whitespace and the body are ignored, so the response to POP3's
    TOP command is sufficient input.
    """
    header_block = get_header_block(raw_mail)
    headers = b" ".join(_IDENTIFYING_HEADER.findall(b"\n" + header_block)) or header_block
    return sha256(b"".join(headers.split())).hexdigest()[:_FINGERPRINT_LENGTH]


def compute_checksum(raw_mail: bytes) -> str:
    """Return the first 16 hex digits of the SHA-256 digest of every byte of `raw_mail`."""
    return sha256(raw_mail).hexdigest()[:_CHECKSUM_LENGTH]


def build_content_key(raw_mail: bytes) -> str:
    """Return "sha256:" and the hex digest of the exact bytes of `raw_mail`: the store key for a mail with no UIDL.

    It has 71 characters, so no UIDL (at most 70) equals it.
    """
    return f"sha256:{sha256(raw_mail).hexdigest()}"


def normalize_line_endings(raw_mail: bytes) -> bytes:
    """Return `raw_mail` with CRLF line endings and no byte order mark. Copies of one mail may differ in both."""
    return raw_mail.removeprefix(BOM).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
