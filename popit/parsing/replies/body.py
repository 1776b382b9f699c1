"""Extracting the text that a reply's author wrote, without quoted history, disclaimers or suggested jobs."""

import re
from typing import NamedTuple

from popit.mail import html_text
from popit.mail.html_text import Line
from popit.mail.message import Mail
from popit.parsing.cards import classification
from popit.text.segmentation import split_sentences
from popit.text.vocabulary import REPLY_TERMS

_MAX_LINE_COUNT = 80
_MAX_ATTRIBUTION_LINE_COUNT = 2  # "On Monday, Alex wrote:" may be wrapped.
_MAX_LINE_LENGTH = 2000
_MAX_SENTENCE_LENGTH = 500
_MAX_HEADING_LENGTH = 79
_MAX_OPENING_LENGTH = 600
_MAX_UNWRAPPED_LINE_LENGTH = 45  # In plain text, a longer line may have been hard-wrapped.
_LEADING_PARAGRAPH_COUNT = 3  # These paragraphs may hold the greeting, and are never disclaimers.

_BARE_NAME = re.compile(r"[A-Z]\w+(?: [A-Z]\w+)?(?=,(?: |$))")  # In "Sam," or "Sam, are you free"
_QUOTED_SENTENCES = re.compile(r'(?<!\S)["“]\w[^"“”]{20,}[.!?]["”]')  # They are not the author's statements.


class ReplyBody(NamedTuple):
    """The paragraphs that a reply's author wrote, and the links among them."""

    paragraphs: list[str]
    urls: list[str]

    @property
    def sentences(self) -> list[str]:
        """The sentences of all paragraphs, except those in quotation marks, each truncated to 500 characters."""
        paragraphs = (_QUOTED_SENTENCES.sub("", paragraph) for paragraph in self.paragraphs)
        return [
            sentence[:_MAX_SENTENCE_LENGTH]
            for paragraph in paragraphs
            for sentence in split_sentences(paragraph, strict=True)
        ]

    @property
    def addressee(self) -> str:
        """The name that the author addresses, as in "Dear Sam," or "Sam, are you free", or "" if there is none.

        A greeting must start one of the first three paragraphs, and a bare name must start the first.
        """
        for index, paragraph in enumerate(self.paragraphs[:_LEADING_PARAGRAPH_COUNT]):
            first_clause = paragraph.partition(",")[0]
            if classification.is_greeting(f"{first_clause},"):
                return first_clause.partition(" ")[2].strip()
            if index == 0 and (match := _BARE_NAME.match(paragraph)):
                return match[0]
        return ""

    @property
    def opening(self) -> str:
        """The text without greetings and footers, truncated with an ellipsis to 600 characters."""
        text = " ".join(
            paragraph
            for paragraph in self.paragraphs
            if not (classification.is_greeting(paragraph) or classification.is_footer(paragraph))
        )
        return text if len(text) <= _MAX_OPENING_LENGTH else f"{text[: _MAX_OPENING_LENGTH - 1]}…"


def extract_body(mail: Mail) -> ReplyBody:
    """Return the text and links that the author of `mail` wrote, without quoted history or suggested jobs.

    The HTML part is used if it has more than greetings and footers, or else the plain part. If neither has, the body is
    empty. A part that exceeds a limit is skipped, and its `MailParseError` is added to `mail.skipped_part_errors`, or
    raised if it is the only part.
    """
    bodies = map(_build_body, html_text.iter_body_variants(mail))
    return next((body for body in bodies if body.opening), ReplyBody([], []))


def _remove_quotations(lines: list[Line]) -> list[Line]:
    """Return `lines` without the earlier mail that they quote.

    If that mail's lines are `is_quoted` (by ">" or <blockquote>), the author's inline replies between and below them
    are kept. If it only follows a marker such as "Original Message", everything from the marker on is removed.
    """
    quotation_index = next((index for index, line in enumerate(lines) if line.is_quoted), len(lines))
    leading_lines = html_text.strip_quoted_history(lines[:quotation_index])
    if quotation_index - len(leading_lines) > _MAX_ATTRIBUTION_LINE_COUNT:
        return leading_lines
    later_lines = [line for line in lines[quotation_index:] if not line.is_quoted]
    return leading_lines + html_text.strip_quoted_history(later_lines)


def _build_body(lines: list[Line]) -> ReplyBody:
    """Return the paragraphs and links of `lines`, without quoted mail, and up to any heading of suggested jobs.

    Only the first 80 unquoted lines are read. A disclaimer is omitted, unless it is among the first three paragraphs.
    """
    lines = _remove_quotations(lines)[:_MAX_LINE_COUNT]
    for index, line in enumerate(lines[1:], 1):
        if len(line.text) <= _MAX_HEADING_LENGTH and REPLY_TERMS.contains_phrase("suggested jobs", line.text):
            lines = lines[:index]
            break
    paragraphs = [
        paragraph
        for index, paragraph in enumerate(_join_wrapped_lines(lines))
        if index < _LEADING_PARAGRAPH_COUNT or not _is_disclaimer(paragraph)
    ]
    return ReplyBody(paragraphs, [url for line in lines for url in line.links])


def _join_wrapped_lines(lines: list[Line]) -> list[str]:
    """Return each non-empty text of `lines` as a paragraph, joining consecutive hard-wrapped lines of plain text.

    Curly apostrophes become ASCII, and each line is truncated to `_MAX_LINE_LENGTH` characters.
    """
    paragraphs: list[str] = []
    is_continuation = False
    for line in lines:
        text = line.text.replace("\u200c", "").replace("’", "'").strip()[:_MAX_LINE_LENGTH]
        if text and is_continuation and not line.starts_paragraph:
            paragraphs[-1] += f" {text}"
        elif text:
            paragraphs.append(text)
        is_continuation = not line.block_ids and len(text) > _MAX_UNWRAPPED_LINE_LENGTH
    return paragraphs


def _is_disclaimer(paragraph: str) -> bool:
    """Return True if `paragraph` starts with a disclaimer, such as a warning of fraudulent offers.

    Only the first sentence is tested, because an employer may append a disclaimer to the paragraph with its decision.
    """
    return REPLY_TERMS.contains_phrase("disclaimer", split_sentences(paragraph, strict=True)[0])
