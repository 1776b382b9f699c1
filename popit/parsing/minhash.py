"""Bottom-k MinHash over four-word shingles, for detecting reposted and copied adverts.

A signature holds the k smallest CRC-32 hashes of a description's shingles, from which the Jaccard similarity of two
descriptions can be estimated. Signatures are stored in job records, so a change to the tokenisation or the hashing
makes new signatures incomparable with stored ones.
"""

import re
from zlib import crc32

from popit.store.models import MinHashSignature
from popit.text.patterns import MONTH_NAMES, MONTH_PREFIX

SIGNATURE_SIZE = 16  # The k of bottom-k.
_SHINGLE_WORD_COUNT = 4
_MAX_LEGAL_SENTENCE_LENGTH = 400

# Phrases that identify the legal boilerplate that an agency adds to every advert.
_LEGAL_PHRASES = (
    "employment agency",
    "employment business",
    "equal opportunit",
    "privacy policy",
    "privacy notice",
    "by applying",
    "disability confident",
    "reasonable adjustment",
)
# A symbol, and any number that directly follows it: "£500-600", "/7".
_SYMBOL_OR_RATE = re.compile(r"[£$€/•–—’‘“”…](?:\d[\d,./k-]*)?")
# "6 months", "5th", and the 2 of "2 march".
_DATE_OR_DURATION = re.compile(rf"\d\d?(?: ?(?:month|week|mth)s?|st|nd|rd|th|(?= (?:{MONTH_PREFIX}|ju)))".encode())
_CALENDAR_WORDS = {
    *map(str.encode, MONTH_NAMES),
    *b"monday tuesday wednesday thursday friday asap".split(),
}
# A table for `bytes.translate`, which is much faster than a regular expression. It maps non-word bytes to a space.
_NON_WORD_TO_SPACE = bytes(
    byte if chr(byte).isalnum() or not chr(byte).isascii() or chr(byte) in "#+" else ord(" ") for byte in range(256)
)


def tokenize_advert(description: str) -> list[bytes]:
    """Return the lower-case UTF-8 words of `description`, without legal boilerplate or a posting's rates and dates.

    Only the first sentence with each legal phrase is removed.
    """
    text = description.lower()
    for phrase in _LEGAL_PHRASES:
        if (offset := text.find(phrase)) >= 0:
            text = _remove_legal_sentence(text, offset)
    encoded_text = _SYMBOL_OR_RATE.sub(" ", text).encode(errors="ignore").translate(_NON_WORD_TO_SPACE)
    return [word for word in _DATE_OR_DURATION.sub(b"", encoded_text).split() if word not in _CALENDAR_WORDS]


def compute_shingles(description: str) -> set[bytes]:
    """Return the four-word shingles of the tokenised `description`."""
    return _build_shingles(tokenize_advert(description))


def compute_signature(description: str | None) -> MinHashSignature:
    """Return the hash of the tokenised `description`, and the `SIGNATURE_SIZE` smallest hashes of its shingles.

    A description that is None or has fewer than four words has no shingles.
    """
    words = tokenize_advert(description or "")
    shingle_hashes = sorted(map(crc32, _build_shingles(words)))
    return MinHashSignature(text_hash=crc32(b" ".join(words)), min_hashes=shingle_hashes[:SIGNATURE_SIZE])


def _remove_legal_sentence(text: str, offset: int) -> str:
    """Return `text` without the sentence that contains `offset`, unless that is too long to be only boilerplate."""
    start = max(text.rfind(". ", 0, offset), text.rfind("\n", 0, offset)) + 1
    end_offsets = (text.find(". ", offset), text.find("\n", offset))
    end = min((end_offset for end_offset in end_offsets if end_offset >= 0), default=len(text))
    return text[:start] + text[end:] if end - start < _MAX_LEGAL_SENTENCE_LENGTH else text


def _build_shingles(words: list[bytes]) -> set[bytes]:
    """Return each sequence of `_SHINGLE_WORD_COUNT` consecutive `words`, joined by spaces."""
    shifted_words = (words[offset:] for offset in range(_SHINGLE_WORD_COUNT))
    return set(map(b" ".join, zip(*shifted_words, strict=False)))
