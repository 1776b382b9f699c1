"""Splitting of a card's lines into fragments, each of which holds one value."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from popit.mail.html_text import Line
from popit.parsing.cards import classification
from popit.parsing.cards.classification import TextType
from popit.text.cleaning import clean_line

_MAX_VALUE_LINE_LENGTH = 200  # A longer line is prose.
_MAX_TRUNCATED_VALUE_LENGTH = 50  # A longer line that ends in an ellipsis is prose.
_MAX_VALUE_SENTENCE_WORD_COUNT = 5
_LOOKBEHIND_LENGTH = 20  # The number of trailing characters that decide whether the next text node continues a text.

# "...", "… Read more"
TRUNCATION_MARKER = re.compile(r"(\.\.\.|…) ?(?:(?:read |view |show |see )?more\W*)?$", re.I)
# Not after an abbreviation, as in "St. Louis".
SENTENCE_BOUNDARY = re.compile(r"(?<=[\w,)]{3}\.)(?<!Inc\.|Ltd\.) (?=[A-Z£$€])")
_SEPARATOR = re.compile(r"\s*[·•|∙⋅●▪‧｜\U0001f300-\U0001faff]\ufe0f?\s*| — ")
# These also occur within names.
_AMBIGUOUS_SEPARATOR = re.compile(r" (?:[-–/]|by) |, ")
# "Leeds, £500/day"
_SEPARATOR_BEFORE_PAY = re.compile(r"(?:,| [-–/]) (?=(?:up to |from |circa )?[£$€])", re.I)
# "£500/day - Leeds", but not "USD 5 - USD 6"
_SEPARATOR_AFTER_PAY = re.compile(r" [-–] (?=[^\W\d]{2})(?![A-Z]{1,3} ?[$\d])")
_AMOUNT = re.compile(r"[£$€]|\d[kK]|\d,\d")
_DISTANCE = re.compile(r"(?: ?-)? ?\(\d[\d.]* ?(?:miles?|mi|km)(?: away)?\)", re.I)
_STATE_CODE = re.compile("[A-Z]{2}")
# "Acme 3.6"
_RATING_AFTER_NAME = re.compile(r"(?: [1-5][.,]\d(?: ?★)?| \([1-5][.,]\d ?★?\)| ?★ ?[1-5][.,]\d)$")
_RATING_AFTER_NO_BREAK_SPACE = re.compile(r"\xa0\s*[1-5]\s*$")
# "at Acme", "in Leeds"
_LEADING_PREPOSITION = re.compile(
    r"(?:at|(?:Posted |Advertised )?by|with|bei|chez) (?=[A-Z\d])|(?P<location>in|à|en) (?=[A-Z])"
)
# The start of a text node that cannot start a value.
_CONTINUATION_START = re.compile(r"\s*(?:[a-z,/()&+.']|-\w|[-–]\s*\d)")
_RANGE_CONTINUATION = re.compile(r"\s*[-–]\s*(?:[£$€]|$)")
# The end of a text node that cannot end a value.
_INCOMPLETE_END = re.compile(r"(?:[,/(&:£$€]|\b(?:to|from|of|and|at|by|in)|[\dkK]\s*[-–])\s*$", re.I)


class Fragment(NamedTuple):
    """One value on a card, or one line of prose."""

    text: str
    text_type: TextType
    field: str | None = None  # The field that its label names, if it has a label.
    style_id: int = 0  # The `style_id` of its line.
    markup_hint: str = ""  # The CSS classes of its line, and the name of the preceding icon.


def split_into_fragments(lines: list[Line]) -> list[Fragment]:
    """Return the classified fragments of `lines`, all of which must have text.

    A label is not a fragment: it sets the `field` of the value after its colon or, if there is none, of the next text.
    """
    fragments: list[Fragment] = []
    pending_field = None
    for line in lines:
        values = _split_value_sentences(line.text)
        if not values and _is_prose(line):
            fragments.append(Fragment(line.text, TextType.PROSE))
            pending_field = None
            continue
        for text in values or _split_line(line):
            field, value, _ = classification.parse_field_label(text) or (None, "", False)
            if field and not value:
                pending_field = field
            elif field or pending_field:
                fragments.append(_build_labelled_fragment(value if field else text, field or pending_field, line))
                pending_field = None
            else:
                fragments += _iter_unlabelled_fragments(text, line)
    return fragments


def _build_labelled_fragment(value: str, field: str | None, line: Line) -> Fragment:
    """Return the fragment for `value`, which is in `line` and whose label names `field`.

    Under a title's label, "Permanent" gets the field "work_type" instead, and a workplace such as "Remote" gets none.
    """
    text_type = classification.classify_text(value)
    is_job_term = text_type in (TextType.WORK_TYPE, TextType.WORKPLACE)
    if field == "job_title" and is_job_term and not classification.contains_occupation(value):
        field = "work_type" if text_type == TextType.WORK_TYPE else None
    return Fragment(value, text_type, field, line.style_id)


def _split_value_sentences(text: str) -> list[str]:
    """Return the values in `text` if each is written as a sentence, as in "Leeds. £500 a day. Closes 5 May.", or [].

    There must be at least two sentences, each of up to five words, and the first must be a place name or pay.
    """
    if not text.endswith(".") or len(sentences := SENTENCE_BOUNDARY.split(text)) == 1:
        return []
    values = [sentence.removesuffix(".") for sentence in sentences]
    are_short = all(classification.count_words(value) <= _MAX_VALUE_SENTENCE_WORD_COUNT for value in values)
    return values if are_short and (classification.is_place_name(values[0]) or classification.is_pay(values[0])) else []


def _is_prose(line: Line) -> bool:
    """Return True if `line` is from an advert's description, whose labels and separators are not the card's.

    That is a line of over 200 characters, a sentence that is not pay, or a snippet that ends in an ellipsis.
    """
    is_sentence = (
        classification.is_sentence(line.text) and not line.text.endswith(":") and not _SEPARATOR.search(line.text)
    )
    may_be_snippet = len(line.text) > _MAX_TRUNCATED_VALUE_LENGTH or line.text[0].islower()
    is_truncated_snippet = may_be_snippet and bool(TRUNCATION_MARKER.search(line.text))
    return (
        len(line.text) > _MAX_VALUE_LINE_LENGTH
        or (is_sentence and not classification.is_pay(line.text))
        or is_truncated_snippet
    )


def _split_line(line: Line) -> Iterator[str]:
    """Yield the texts of `line`, split at element boundaries and at separators such as `|`."""
    for text in _merge_text_nodes(line):
        yield from filter(None, _SEPARATOR.split(text))


def _merge_text_nodes(line: Line) -> list[str]:
    """Return the text nodes of `line`, with each node that continues a value appended to the previous one.

    Return `line.text` as the only item if any result is not a substring of it.
    """
    texts: list[str] = []
    for raw_node in line.text_nodes:
        node = _RATING_AFTER_NO_BREAK_SPACE.sub("", raw_node)
        if texts and _is_continuation(texts[-1], node):
            texts[-1] += node
        elif len(texts) > 1 and _STATE_CODE.fullmatch(node.strip()) and texts[-1].strip() == "-":
            texts[-2:] = [f"{texts[-2]} - {node}"]
        else:
            texts.append(node)
    cleaned_texts = list(filter(None, map(clean_line, texts)))
    return cleaned_texts if all(text in line.text for text in cleaned_texts) else [line.text]


def _is_continuation(previous_text: str, node: str) -> bool:
    """Return True if the text node `node` belongs to the same value as `previous_text`, which precedes it.

    It does if it is whitespace, continues a pay range, or starts with a lower-case letter or punctuation such as ",",
    or if `previous_text` ends incompletely, as with "£" or "to".
    """
    previous_end = previous_text[-_LOOKBEHIND_LENGTH:]
    continues_range = _AMOUNT.search(previous_end) and _RANGE_CONTINUATION.match(node)
    return bool(
        node.isspace() or continues_range or _CONTINUATION_START.match(node) or _INCOMPLETE_END.search(previous_end)
    )


def _iter_unlabelled_fragments(text: str, line: Line) -> Iterator[Fragment]:
    """Yield the fragments of `text`, which is in `line`, without decorations, ratings and leading prepositions.

    A preposition of place, as in "in Leeds", sets the fragment's `field` to "location".
    """
    for value in _split_at_ambiguous_separators(text):
        text_type = classification.classify_text(value, bool(line.links))
        field = None
        if text_type == TextType.NAME:
            value = _RATING_AFTER_NAME.sub("", value)
        if text_type != TextType.PROSE:
            value = classification.strip_decorations(value)
        if text_type == TextType.NAME and (preposition := _LEADING_PREPOSITION.match(value)):
            value = value[preposition.end() :]
            field = "location" if preposition["location"] else None
        if value.strip("-–"):
            yield Fragment(value, text_type, field, line.style_id, line.markup_hint)


def _split_at_ambiguous_separators(text: str) -> list[str]:
    """Split `text` recursively at each dash, comma or "by" that is next to pay or another value that is not a name.

    Distances, such as "(3 miles)", are removed.
    """
    text = _DISTANCE.sub("", text)
    if (separator := _SEPARATOR_BEFORE_PAY.search(text)) and not _AMOUNT.search(text, 0, separator.start()):
        left, right = text[: separator.start()], text[separator.end() :]
        if classification.is_pay(right) and not classification.get_label_field(left):
            return [*_split_at_ambiguous_separators(left), *_split_at_ambiguous_separators(right)]
    text_type = classification.classify_text(text)
    if text_type == TextType.PAY and (separator := _SEPARATOR_AFTER_PAY.search(text)):
        left, right = text[: separator.start()], text[separator.end() :]
        if classification.is_pay(left):
            return [left, *_split_at_ambiguous_separators(right)]
    if text_type != TextType.NAME:
        return [text]
    for separator in reversed([*_AMBIGUOUS_SEPARATOR.finditer(text)]):
        left, right = text[: separator.start()], text[separator.end() :]
        if _are_separate_values(left, right):
            return [*_split_at_ambiguous_separators(left), *_split_at_ambiguous_separators(right)]
    return [text]


def _are_separate_values(left: str, right: str) -> bool:
    """Return True if `left` and `right`, the texts on either side of a separator, are not two parts of one name.

    That is so if either is a work type or a posting's age, or if `right` is pay without an amount, or a count such as
    "11-50 employees".
    """
    right_type = classification.classify_text(right)
    is_right_a_count = right_type == TextType.BADGE and right[0].isdigit() and " " in right  # "11-50 employees"
    return (
        is_right_a_count
        or right_type in (TextType.WORK_TYPE, TextType.AGE, TextType.PAY_WITHOUT_AMOUNT)
        or classification.classify_text(left) in (TextType.WORK_TYPE, TextType.AGE)
    )
