"""Extraction of the text of the user's CV from a text, Markdown, .docx or PDF file."""

import logging
import re
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from popit.errors import PopitError, SettingsError
from popit.text.cleaning import clean_line, decode_user_file
from popit.text.vocabulary import CV_TERMS

_MAX_FILE_MEGABYTES = 20
_MAX_FILE_BYTES = _MAX_FILE_MEGABYTES * 1024 * 1024
_MAX_TEXT_LENGTH = 60_000
_MAX_NUL_COUNT = 10  # A file with more NUL characters is binary.
_MAX_PDF_HEADER_BYTES = 1024
_ZIP_SIGNATURE = b"PK\3\4"
_FORMAT_REMEDY = "Save it as text, Markdown, .docx, or a PDF whose text can be selected"

# A PDF is rejected if its split dictionary words exceed both limits, because too many of the words that are not in
# the dictionary, and so can't be repaired, are then split too.
_MAX_SPLIT_WORD_COUNT = 2
_MAX_SPLIT_WORD_FRACTION = 0.1  # Of the dictionary words in the text.


class CvDocument(NamedTuple):
    """The text of a CV, before redaction."""

    text: str
    checksum: str  # SHA-256 of the file.


def _compile_split_word_pattern() -> re.Pattern[str]:
    """Return a pattern for any "unbroken word" of cv_terms.txt, in any case, with an optional space between letters."""
    words = sorted(CV_TERMS.sections["unbroken word"], key=len, reverse=True)
    return re.compile(rf"\b(?:{'|'.join(' ?'.join(word) for word in words)})\b", re.I)


def _repair_split_words(text: str, path: Path) -> str:
    """Return `text` without the spaces that PDF extraction put inside words, as in "Pyt hon".

    Only the "unbroken word" terms of cv_terms.txt are repaired. Raise PopitError, naming `path`, if too many are split.
    """
    pattern = _compile_split_word_pattern()
    # Upper-case headings are often letter-spaced by design, so they are not counted.
    dictionary_words = [word for word in pattern.findall(text) if not word.isupper()]
    split_words = [word for word in dictionary_words if " " in word]
    if len(split_words) > max(_MAX_SPLIT_WORD_COUNT, _MAX_SPLIT_WORD_FRACTION * len(dictionary_words)):
        cause = f"The CV's PDF text has spaces inside words, as in “{split_words[0]}”"
        raise PopitError(cause, "Save it as .docx or text", path)
    return pattern.sub(lambda match: match[0].replace(" ", ""), text)


def _is_pdf(path: Path, content: bytes) -> bool:
    """Return True if `content` has a PDF header, or `path` has the suffix .pdf."""
    return b"%PDF-" in content[:_MAX_PDF_HEADER_BYTES] or path.suffix.lower() == ".pdf"


def _extract_pdf_text(path: Path) -> str:
    """Return the text of every page of the PDF at `path`, joined by newlines.

    pypdf's exceptions propagate. Its log messages below CRITICAL are disabled for the rest of the process.
    """
    from pypdf import PdfReader  # Slow to import.

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It warns of harmless defects, which cron would mail.
    return "\n".join(page.extract_text() for page in PdfReader(path).pages)


def _extract_text_parts(path: Path, content: bytes) -> list[str]:
    """Return the text of the PDF, .docx or text file `path`, whose bytes are `content`.

    A .docx gives its body, then its headers, footers and notes. Any other gives one part. Parser errors propagate.
    """
    if _is_pdf(path, content):
        return [_extract_pdf_text(path)]
    if content.startswith(_ZIP_SIGNATURE) or path.suffix.lower() == ".docx":
        from popit.ranking import docx_text  # Defers python-docx and lxml.

        return docx_text.extract_docx_text(path)
    return [decode_user_file(content)]


def _validate_text(text: str, path: Path) -> None:
    """Raise PopitError, naming `path`, if `text` is binary, RTF, without words, or too long."""
    if text.count("\0") > _MAX_NUL_COUNT or text.startswith("{\\rtf") or not re.search(r"\w{2}", text):
        raise PopitError("The CV has no readable text", _FORMAT_REMEDY, path)
    if len(text) > _MAX_TEXT_LENGTH:
        raise PopitError(f"The CV is longer than the limit of {_MAX_TEXT_LENGTH:,} characters", "Shorten it", path)


def _normalize_text(text: str) -> str:
    """Return the cleaned, non-empty lines of `text`, with ligatures ("ﬂ") expanded and mojibake ("Â£") repaired."""
    from ftfy import fix_text  # Slow to import.

    repaired_text = fix_text(text, uncurl_quotes=False, unescape_html=False, remove_control_chars=False)
    return "\n".join(filter(None, map(clean_line, repaired_text.splitlines())))


def read_cv(cv_path: str) -> CvDocument:
    """Return the normalised, unredacted text and the checksum of the CV at `cv_path`.

    Raise SettingsError if it can't be opened, and PopitError if it is too large or its text is unusable.
    """
    path = Path(cv_path)
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            cause = f"The CV is larger than the limit of {_MAX_FILE_MEGABYTES} MB"
            raise PopitError(cause, "Save it without pictures", path)
        content = path.read_bytes()
    except OSError as error:
        remedy = "Correct its path in `scoring.cv`, CV_PATH or --cv"
        raise SettingsError("The CV can't be opened", remedy, error) from error
    try:
        parts = _extract_text_parts(path, content)
    except Exception as error:
        raise PopitError("The CV can't be read", _FORMAT_REMEDY, f"{path}: {error}") from error
    _validate_text("".join(parts), path)
    parts = [normalized_part for part in parts if (normalized_part := _normalize_text(part))]
    if _is_pdf(path, content):
        parts = [_repair_split_words(part, path) for part in parts]
    return CvDocument("\n".join(parts), sha256(content).hexdigest())
