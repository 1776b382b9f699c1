"""Decoding, normalisation and redaction of untrusted text, before it is stored or published."""

import re
import unicodedata
from functools import lru_cache

# ANSI colour codes, control characters, surrogates, non-characters, and zero-width and bidirectional formatting marks.
_NON_PRINTING = re.compile(
    "\x1b\\[[0-9;]*m|[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069"
    "\ud800-\udfff\ufeff\ufffe\uffff]"
)
_INNER_HYPHEN = re.compile(r"(?<=[a-z\d])-(?=[a-z])")
_ACCENTS = re.compile("[\u0300-\u036f]")
# "https://example.org/a?b", "www.example.org"
URL_PATTERN = re.compile(r"""(?:https?://|www\.)[^\s<>"\[\]]+""", re.I)
# "a.b@example.org", "a.b [at] example.org"
_EMAIL = re.compile(r"(?<![\w.+'-])[\w.+'-]++ ?(?:@|\[at\]|\(at\)) ?[\w-]++(?:\.[\w-]++)*\.[^\W\d_]{2,}\b")
_TOP_LEVEL_DOMAINS = ("com", "org", "uk", "io", "me", "dev", "ly", "eu", "co", "jobs", "info", "link", "de", "fr", "ie")
# "example.com/in/alex"
_LINK_WITHOUT_SCHEME = re.compile(rf"(?<![\w.-])(?:[a-z0-9-]++\.)+(?:{'|'.join(_TOP_LEVEL_DOMAINS)})/[^\s<>]+", re.I)
# A sequence of digits that is long enough to be part of a phone number: "7946 0000"
_PHONE_CANDIDATE = re.compile(r"[0-9][0-9 ().\xa0–-]{7,22}[0-9]")
_PHONE = re.compile(
    r"(?<![\w£$€/])(?<!\w-)(?:"
    r"(?:\+ ?|00)[1-9](?:[ ().\xa0–-]{0,3}\d){7,14}"  # International: "+44 20 7946 0000"
    r"|\(?0[1-9](?:[ ().\xa0–-]{0,2}\d){8,9}"  # With a trunk prefix: "020 7946 0000"
    r"|44 ?(?:\(0\) ?)?[1-9](?: ?\d){9}"  # British, with no plus: "44 (0)20 7946 0000"
    r"|\(?[2-9]\d\d(?:\) ?|[.-])\d{3}[.-]\d{4}"  # North American: "(212) 555-0100"
    r")(?!\d)"
)
# "01.02.2026" or "01-2026", which can start what looks like a phone number
_DATE = re.compile(r"\d\d([.-])(\d\d\1)?(19|20)\d\d\b")


def decode_text(content: bytes, charset: str | None = None) -> str:
    """Return `content` decoded as a browser would: by byte order mark, `charset` or <meta>, or else as UTF-8.

    An invalid byte becomes U+FFFD.
    """
    from w3lib.encoding import html_to_unicode  # Deferred, because it is slow to import.

    return html_to_unicode(f"charset={charset or ''}", content)[1]


def decode_user_file(content: bytes) -> str:
    """Return the text of a user's file, guessing whether `content` is UTF-8, UTF-16, or a Windows or Mac encoding."""
    from ftfy import guess_bytes  # Deferred, because it is slow to import.

    return guess_bytes(content)[0]


def clean_line(text: str) -> str:
    """Return `text` as one line in Unicode NFC, with whitespace collapsed and non-printing characters removed."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _NON_PRINTING.sub("", text))
    return " ".join(text.split()).strip("\u200c\u200d ")


def strip_accents(text: str) -> str:
    """Return `text` in Unicode NFKD, without combining diacritical marks."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text))


@lru_cache(maxsize=4096)
def fold_text(text: str) -> str:
    """Return `text` in lower case, without accents, with ASCII apostrophes, and with spaces for hyphens in words."""
    lower_text = text.lower().replace("’", "'")
    return _INNER_HYPHEN.sub(" ", lower_text if lower_text.isascii() else strip_accents(lower_text))


def redact_links_and_emails(text: str) -> str:
    """Return `text` with URLs and email addresses replaced by "[link]" and "[email]"."""
    # Each condition is a cheap prefilter for a slow pattern, because a page may contain megabytes of adverts.
    lower_text = text.lower()
    if "://" in text or "www." in lower_text:
        text = URL_PATTERN.sub("[link]", text)
    if "@" in text or "[at]" in text or "(at)" in text:
        text = _EMAIL.sub("[email]", text)
    if "/" in text and any(f".{domain}/" in lower_text for domain in _TOP_LEVEL_DOMAINS):
        text = _LINK_WITHOUT_SCHEME.sub("[link]", text)
    return text


def redact_contact_details(text: str) -> str:
    """Return `text` with URLs, email addresses and phone numbers replaced by "[link]", "[email]" and "[phone]".

    The result is hashed into the score cache's keys, so keep it byte-identical.
    """
    text = redact_links_and_emails(text)
    if _PHONE_CANDIDATE.search(text):
        text = _PHONE.sub(_redact_unless_date, text)
    return text


def _redact_unless_date(match: re.Match[str]) -> str:
    """Return "[phone]" for a `_PHONE` match, or the matched text if it starts with a date."""
    return match[0] if _DATE.match(match[0]) else "[phone]"
