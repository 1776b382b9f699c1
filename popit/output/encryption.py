"""Authenticated encryption of the pages and the marks file (gzip, then AES-256-GCM), and storage of its key.

A payload is the base64 of the bytes "PS1", the key's fingerprint, a nonce, and the ciphertext with its authentication
tag. `templates/scripts/encryption.js` implements the same format in the browser.
"""

import binascii
import hmac
import logging
import secrets
import zlib
from base64 import b64decode, b64encode, urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

from popit.errors import PopitError
from popit.settings import Settings
from popit.store.schema import IssuedKey, IssuedKeys
from popit.store.state import StateStore
from popit.system import files

logger = logging.getLogger(__name__)

_MAGIC = b"PS1"
_KEY_BYTES, _FINGERPRINT_BYTES, _NONCE_BYTES = 32, 9, 12
_GZIP_WBITS = 16 + zlib.MAX_WBITS  # Selects the gzip container.
_MAX_MEMORY_LEVEL = 9
_MAX_PLAINTEXT_BYTES = 32 * 1024 * 1024
_RESTORE_KEY_REMEDY = "Restore it from a backup, or run `popit3 link --new` and open the new link on each device"


class PayloadType(Enum):
    """The associated data of a payload. It is authenticated, so one type can't be substituted for another."""

    PAGE = b"page"
    MARKS = b"marks"


class DecryptionError(Exception):
    """A payload is corrupt, forged, or encrypted with another key."""


class PageKey(NamedTuple):
    """A 256-bit symmetric key."""

    secret: bytes

    @classmethod
    def generate(cls) -> Self:
        """Return a random key."""
        return cls(secrets.token_bytes(_KEY_BYTES))

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Return the key whose unpadded base64url encoding is `text`, or None if `text` is not a key."""
        with suppress(ValueError):
            if len(secret := urlsafe_b64decode(text.strip() + "=")) == _KEY_BYTES:
                return cls(secret)
        return None

    def __repr__(self) -> str:
        return "PageKey(<redacted>)"

    @property
    def encoded(self) -> str:
        """The unpadded base64url encoding, as in the key file and in a link's fragment."""
        return urlsafe_b64encode(self.secret).decode().rstrip("=")

    @property
    def fingerprint(self) -> bytes:
        """A prefix of the key's SHA-256 digest, which identifies the key without revealing it."""
        return sha256(self.secret).digest()[:_FINGERPRINT_BYTES]

    def derive_key(self, label: str) -> "PageKey":
        """Return the subkey for `label`, by HMAC-SHA256. This key can't be recovered from it."""
        return PageKey(hmac.digest(self.secret, label.encode(), "sha256"))

    def encrypt(self, chunks: Iterable[bytes], payload_type: PayloadType) -> bytes:
        """Compress and encrypt the concatenation of `chunks`, and return the base64 payload.

        `payload_type` is authenticated as associated data, so `decrypt` must be given the same one.
        """
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # Deferred, because it is slow to import.

        compressor = zlib.compressobj(wbits=_GZIP_WBITS, memLevel=_MAX_MEMORY_LEVEL)
        compressed = b"".join([*map(compressor.compress, chunks), compressor.flush()])
        nonce = secrets.token_bytes(_NONCE_BYTES)
        ciphertext = AESGCM(self.secret).encrypt(nonce, compressed, payload_type.value)
        return b64encode(_MAGIC + self.fingerprint + nonce + ciphertext)

    def decrypt(self, payload: bytes, payload_type: PayloadType) -> bytes:
        """Return the decompressed plaintext of the base64 `payload`, truncated to `_MAX_PLAINTEXT_BYTES`.

        Raise DecryptionError if it is corrupt, or was encrypted with another key or another `payload_type`.
        """
        # Deferred, because it is slow to import.
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        try:
            body = b64decode(payload)[len(_MAGIC) + _FINGERPRINT_BYTES :]
            nonce, ciphertext = body[:_NONCE_BYTES], body[_NONCE_BYTES:]
            compressed = AESGCM(self.secret).decrypt(nonce, ciphertext, payload_type.value)
            return zlib.decompressobj(_GZIP_WBITS).decompress(compressed, _MAX_PLAINTEXT_BYTES)
        except (binascii.Error, ValueError, InvalidTag, zlib.error):
            raise DecryptionError from None


def get_key_path(settings: Settings) -> Path:
    """Return the path of the key file: that of the settings file, followed by ".key"."""
    assert settings.file_path
    return settings.file_path.with_name(f"{settings.file_path.name}.key")


def generate_key(settings: Settings) -> PageKey:
    """Return a new key, after overwriting the key file with it and recording its fingerprint in the state."""
    key, key_path = PageKey.generate(), get_key_path(settings)
    key_path.parent.mkdir(parents=True, exist_ok=True)
    files.write_atomically(key_path, f"{key.encoded}\n".encode(), 0o600, keep_mode=False)
    _record_issued_key(settings, key)
    logger.debug("Wrote a new encryption key to %s", key_path)
    return key


def load_or_create_key(settings: Settings) -> PageKey:
    """Return the key in the key file, generating it if none was ever issued, and record its fingerprint in the state.

    Raise PopitError if the file of an issued key is missing, or if the file is invalid or has a different key.
    """
    key_path, issued_key = get_key_path(settings), _find_issued_key(settings)
    if not key_path.exists():
        if issued_key:
            raise PopitError("The encryption key is missing, so nothing is uploaded", _RESTORE_KEY_REMEDY, key_path)
        return generate_key(settings)
    key = PageKey.parse(key_path.read_text(encoding="utf-8-sig", errors="replace"))
    if not key or (issued_key and issued_key.fingerprint != key.fingerprint):
        raise PopitError("The encryption key file has changed, so nothing is uploaded", _RESTORE_KEY_REMEDY, key_path)
    _record_issued_key(settings, key)
    return key


def _find_issued_key(settings: Settings) -> IssuedKey | None:
    """Return the record of the key issued for this settings file, or else of any with its `publish.url`, or None."""
    issued_keys = StateStore(settings.paths.state).load(IssuedKeys).by_settings_path
    same_site_keys = (issued for issued in issued_keys.values() if issued.url == settings.publish.url)
    return issued_keys.get(str(settings.file_path)) or next(same_site_keys, None)


def _record_issued_key(settings: Settings, key: PageKey) -> None:
    """Store the fingerprint of `key` and `publish.url` for this settings file, unless they are already stored."""
    state = StateStore(settings.paths.state)
    issued_keys, issued_key = state.load(IssuedKeys), IssuedKey(key.fingerprint, settings.publish.url)
    if issued_keys.by_settings_path.get(str(settings.file_path)) != issued_key:
        issued_keys.by_settings_path[str(settings.file_path)] = issued_key
        settings.paths.state.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        state.save(issued_keys)
