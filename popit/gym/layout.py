"""Layout analysis of a booking mail: splits its body into prose, blocks of session details, and superseded text.

Details are laid out as labelled rows (a label, then its value), or as a grid (a table with a header row, then a row
for each session).
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from bs4 import BeautifulSoup, Tag

from popit.mail import html_text
from popit.mail.html_text import Line
from popit.text.cleaning import clean_line
from popit.text.labels import Label, LabelSet

_MAX_ROW_CELL_COUNT = 50
_MAX_COLSPAN = 20
_MAX_SPAN_DIGIT_COUNT = 3  # Of a `rowspan` or `colspan` attribute.
_MIN_SESSION_VALUE_COUNT = 3  # A grid row with fewer distinct values is a note, or the reference.
_MAX_LABEL_VALUE_COUNT = 2  # The lines after one label: the old and the new value, or a start and an end.
_MAX_VALUE_LENGTH = 120
_MAX_LABELLED_ROW_LENGTH = 79  # A longer line is prose, even if it starts with a label's word.
_MAX_MEMBER_DETAIL_DISTANCE_LINES = 2  # A "Name" row this near to a member's details gives the member's name.
_MAX_STRIKETHROUGH_CLASS_COUNT = 20

_GRID_PLACEHOLDER = "\ufffc"  # Marks the position of a grid that has been extracted.

_IGNORED_FIELD = "ignored"
_OLD_VALUE_FIELD = "old"  # The field of a label such as "Previous time".
_LABEL_PATTERNS_BY_FIELD = {
    "club": "club",
    "date": "date|date (?:and|&) time|when",
    "time": "time|start time",
    "end": "(?:end|finish) time",
    "duration": "duration",
    "day": "day",
    "location": "court|venue|studio|location",
    "activity": "name|session|class|activity",
    "coach": "coach|instructor",
    "reference": r"(?:booking )?ref(?:erence)?\.?(?: no\.?| number)?",  # "Ref.", "Booking reference number"
    "status": "(?:booking )?status",
    _IGNORED_FIELD: "price|cost|total|players?|members?|booked by",
}
_LABELS = LabelSet(
    {field: f"(?:new |updated )?(?:{pattern})" for field, pattern in _LABEL_PATTERNS_BY_FIELD.items()}
    | {_OLD_VALUE_FIELD: f"(?:old|previous|original) (?:{'|'.join(_LABEL_PATTERNS_BY_FIELD.values())})"}
)

_SINGLE_TIME = re.compile(r"\d\d?[:.]\d\d")  # "18:00", "6.30"
# "Your previous booking:", "Was"
_OLD_HEADING = re.compile(r"(?:your )?(?:old|previous|original|before)(?: booking| session| details)*:?|was:?", re.I)
# "New details", "Now:"
_NEW_HEADING = re.compile(r"(?:your )?(?:new|updated|amended|after)(?: booking| session| details)*:?|now:?", re.I)
# "18:00 → 19:00", "was 18:00 (now 19:00)"
_CHANGE_SEPARATOR = re.compile(r"→|->|=>|\bnow\b:?", re.I)
# "Was: 18:00", "19:00 (was 18:00)"
_OLD_VALUE_CLAUSE = re.compile(r"(?:^|\()(?:was|previously|originally)\b[^)]*\)?", re.I)
# "Member no", or an email address
_MEMBER_DETAIL = re.compile(r"membership|member (?:no|number|id)|e-?mail:|\w@\w", re.I)
# "Hi Alex", "Dear Ms Lee"
_GREETING = re.compile(r"^(?:hi|hello|hey|dear) (?:(?:mrs?|ms|miss|dr)\.? )?(\w+)", re.I)
_PRICE = re.compile(r"[£€$]|\b(?:GBP|price|cost|total|fee)\b", re.I)
_CLASS_SELECTOR = re.compile(r"\.[a-zA-Z][\w-]*")  # ".old-time"
_STRIKETHROUGH_SELECTORS = ("s", "del", "strike", '[style*="line-through" i]')

type DetailBlock = dict[str, str]  # The values for one session, by field.


class BookingBody(NamedTuple):
    """The parts of a booking mail's body. Neither list of lines includes strikethrough text."""

    leading_lines: list[str]  # The lines before the first date or time field, which state what has happened.
    trailing_lines: list[str]  # The remaining lines, which end in advice and terms and conditions.
    blocks: list[DetailBlock]
    strikethrough_texts: list[str]  # Excludes prices.
    old_values: list[str]  # The strikethrough texts, and any other values that are shown as superseded.


class _Grid(NamedTuple):
    """The content of a table that has a header row and a row for each session."""

    blocks: list[DetailBlock]
    notes: list[str]  # The text of the rows that are not sessions.


class _Section(Enum):
    """The version of a booking that a run of labelled rows describes."""

    CURRENT = auto()
    OLD = auto()  # The details before a change.
    SIDE_BY_SIDE = auto()  # Each label has its old value, then its new value.


def parse_html_body(html: str) -> BookingBody:
    """Parse a booking mail's `html` into its lines of text, its sessions' details and the values that it supersedes.

    Raise MailParseError if it exceeds a size or depth limit.
    """
    html_text.parse_html(html)  # Rejects HTML that is nested too deeply to search.
    soup = BeautifulSoup(f"<html>{html}", "lxml")
    strikethrough_texts = _pop_strikethrough_texts(soup)
    grid_blocks = _pop_grid_blocks(soup)
    return _build_body(html_text.parse_html(str(soup)), grid_blocks, strikethrough_texts)


def parse_plain_body(text: str) -> BookingBody:
    """Parse a booking mail's plain `text` into its lines, its sessions' details and the values that it supersedes.

    Raise MailParseError if it exceeds the line limit.
    """
    return _build_body(html_text.parse_plain_text(text), grid_blocks=[], strikethrough_texts=[])


def _build_body(lines: list[Line], grid_blocks: list[DetailBlock], strikethrough_texts: list[str]) -> BookingBody:
    """Parse the labelled rows in `lines`, and combine them with the parts that were extracted from the HTML.

    A value in `grid_blocks` that shows a change gives its new part to `blocks` and its old part to `old_values`.
    """
    texts = [text for line in lines for text in _split_label_from_value(line) if text.strip(":")]
    details_index = _find_details_index(texts)
    old_values = strikethrough_texts + _find_old_values(texts)
    grid_blocks = [block.copy() for block in grid_blocks]
    for block in grid_blocks:
        for field, value in block.items():
            inline_old_values, block[field] = _split_old_and_new(value)
            old_values += inline_old_values
    return BookingBody(
        leading_lines=texts[:details_index],
        trailing_lines=texts[details_index:],
        blocks=_parse_labelled_rows(texts) + grid_blocks,
        strikethrough_texts=strikethrough_texts,
        old_values=old_values,
    )


def _split_label_from_value(line: Line) -> list[str]:
    """Return the label and value of `line` if only spans or wide spaces separate them, otherwise its whole text."""
    first_node = clean_line(next((node for node in line.text_nodes if node.strip()), ""))
    starts_with_label = _LABELS.parse_line(first_node) and line.text.startswith(first_node)
    if starts_with_label and not _LABELS.parse_line(line.text) and len(line.text) <= _MAX_LABELLED_ROW_LENGTH:
        return [first_node, line.text.removeprefix(first_node).strip()]
    return [line.text]


def _find_details_index(texts: list[str]) -> int:
    """Return the index of the first grid, date label or time label in `texts`, or `len(texts)` if there is none."""
    for index, text in enumerate(texts):
        if text == _GRID_PLACEHOLDER or _get_label_field(text) in ("date", "time"):
            return index
    return len(texts)


def _get_label_field(text: str) -> str | None:
    """Return the field that a label names, such as "location" for "Court: 3" or "Court", or None if `text` has none.

    The label is all of `text`, or precedes its first colon. A label such as "Previous time" gives "old", and one such
    as "Price" gives "ignored".
    """
    label = _LABELS.parse_line(text)
    return label.field if label else None


# Strikethrough text


def _pop_strikethrough_texts(soup: BeautifulSoup) -> list[str]:
    """Remove all strikethrough text from `soup`, and return the texts that are not prices."""
    texts = []
    for tag in soup.select(", ".join([*_STRIKETHROUGH_SELECTORS, *_find_strikethrough_classes(soup)])):
        text = clean_line(tag.get_text(" "))
        if text and not _is_price(tag, text):
            texts.append(text)
        for element in tag.select("td, th") or [tag]:  # Empty cells remain, so that a grid's columns stay aligned.
            element.clear()
    return texts


def _find_strikethrough_classes(soup: BeautifulSoup) -> list[str]:
    """Return the class selectors, such as ".old-time", to which the style sheets of `soup` apply `line-through`.

    Only the first `_MAX_STRIKETHROUGH_CLASS_COUNT` are returned.
    """
    style_sheet = " ".join(style.get_text() for style in soup.select("style"))
    class_selectors = []
    for selector, declarations in html_text.iter_css_rules(style_sheet):
        if "line-through" in declarations:
            class_selectors += _CLASS_SELECTOR.findall(selector)
    return class_selectors[:_MAX_STRIKETHROUGH_CLASS_COUNT]


def _is_price(tag: Tag, text: str) -> bool:
    """Return True if `tag` has at most one cell, and its `text` contains a price or follows a price label."""
    if len(tag.select("td")) > 1:  # A whole row may hold a session as well as its price.
        return False
    preceding_text = tag.find_previous(string=re.compile(r"\S"))
    return bool(_PRICE.search(text) or _PRICE.fullmatch(str(preceding_text).strip(": \n")))


# Grids


def _pop_grid_blocks(soup: BeautifulSoup) -> list[DetailBlock]:
    """Remove each grid from `soup`, and return the sessions' details from all grids, one block for each session.

    A grid is a table whose header row has a date and a time label. It is replaced with a `_GRID_PLACEHOLDER` paragraph,
    followed by a paragraph for each row below the header that is not a session.
    """
    blocks: list[DetailBlock] = []
    tables_innermost_first = reversed(soup.select("table"))
    for table in tables_innermost_first:
        grid = _parse_grid(_expand_table(table))
        if grid is None:
            continue
        blocks = grid.blocks + blocks
        table.insert_after(*(soup.new_tag("p", string=note) for note in grid.notes))
        table.replace_with(soup.new_tag("p", string=_GRID_PLACEHOLDER))
    return blocks


def _parse_grid(rows: list[list[str]]) -> _Grid | None:
    """Parse a table's cell texts, `rows`, into a block for each session, which maps the header's fields to its values.

    Return None if there is no header row, which needs a date and a time label. Rows above the header are skipped. A row
    with under `_MIN_SESSION_VALUE_COUNT` distinct texts becomes a note instead of a block.
    """
    grid = _Grid(blocks=[], notes=[])
    column_fields: list[str] = []
    for row in rows:
        if header_fields := _parse_header_row(row):
            column_fields = header_fields
        elif not column_fields:
            continue
        elif len(set(row)) >= _MIN_SESSION_VALUE_COUNT:
            block = {field: text for field, text in zip(column_fields, row, strict=False) if field and text}
            _append_grid_block(grid.blocks, block)
        else:
            grid.notes.append(" ".join(dict.fromkeys(row)))
    return grid if column_fields else None


def _parse_header_row(row: list[str]) -> list[str] | None:
    """Return each cell's field ("" for none), or None unless `row` is mostly labels, including a date and a time."""
    fields = [_get_header_field(text) for text in row]
    known_fields = [field for field in fields if field]
    if "date" in known_fields and "time" in known_fields and len(known_fields) > len(fields) / 2:
        return fields
    return None


def _get_header_field(text: str) -> str:
    """Return the field that `text` names if it is a label with no value, otherwise ""."""
    label = _LABELS.parse_line(text)
    return label.field if label and not label.value else ""


def _append_grid_block(blocks: list[DetailBlock], block: DetailBlock) -> None:
    """Append `block` to `blocks`, or merge it into the last block if it only gives that session's end time."""
    if blocks and _is_end_time_row(block, blocks[-1]):
        blocks[-1]["time"] += f" - {block['time']}"
    else:
        blocks.append(block)


def _is_end_time_row(block: DetailBlock, previous_block: DetailBlock) -> bool:
    """Return True if `block` only gives the end time of the session in `previous_block`.

    The "time" of each must be a single time, such as "18:00", and all their other fields must be equal.
    """
    start, end = previous_block.get("time", ""), block.get("time", "")
    if not (_SINGLE_TIME.fullmatch(start) and _SINGLE_TIME.fullmatch(end)):
        return False
    return previous_block == block | {"time": start}


def _expand_table(table: Tag) -> list[list[str]]:
    """Return the cell texts of `table` by row, repeating a cell in every row and column that it spans."""
    row_tags = table.select(":scope > tr, :scope > * > tr")
    sparse_rows: list[dict[int, str]] = [{} for _ in row_tags]  # For each row, its texts by column index.
    for row_index, row_tag in enumerate(row_tags):
        column_index = 0
        for cell in row_tag.select(":scope > td, :scope > th")[:_MAX_ROW_CELL_COUNT]:
            while column_index in sparse_rows[row_index]:
                column_index += 1
            rowspan = _parse_span(cell, "rowspan") or len(row_tags)  # In HTML, 0 spans all remaining rows.
            colspan = min(_parse_span(cell, "colspan") or 1, _MAX_COLSPAN)
            spanned_texts = dict.fromkeys(range(column_index, column_index + colspan), _get_cell_text(cell))
            for sparse_row in sparse_rows[row_index : row_index + rowspan]:
                sparse_row.update(spanned_texts)
            column_index += colspan
    return [_build_dense_row(sparse_row) for sparse_row in sparse_rows]


def _parse_span(cell: Tag, attribute: str) -> int:
    """Return the value of the "rowspan" or "colspan" `attribute` of `cell`, or 1 if it is missing or invalid."""
    digits = str(cell.get(attribute, "")).strip()[:_MAX_SPAN_DIGIT_COUNT]
    return int(digits) if digits.isdecimal() else 1


def _get_cell_text(cell: Tag) -> str:
    """Return the text of `cell`, or "" if it contains a table and is therefore page layout."""
    is_page_layout = cell.select_one("table table")
    return "" if is_page_layout else clean_line(cell.get_text(" "))


def _build_dense_row(texts_by_column: dict[int, str]) -> list[str]:
    """Return the values of `texts_by_column` in column order, with "" for each missing column."""
    column_count = max(texts_by_column, default=-1) + 1
    return [texts_by_column.get(column_index, "") for column_index in range(column_count)]


# Labelled rows


def _parse_labelled_rows(texts: list[str]) -> list[DetailBlock]:
    """Return the labelled values in `texts` as one block for each session. A repeated field starts a new block.

    A block maps fields of `_LABEL_PATTERNS_BY_FIELD`, such as "date", "time" and "activity", to their values. Values
    from before a change, ignored labels such as "Price", and a "Name" row that is not the activity are skipped.
    """
    blocks: list[DetailBlock] = [{}]
    section = _Section.CURRENT
    greeting_names: set[str] = set()
    has_activity_row = any(_get_label_field(text) == "activity" and not _is_name_row(text) for text in texts)
    for index, text in enumerate(texts):
        greeting_names.update(_GREETING.findall(text.lower()))
        section = _parse_section_heading(texts, index) or section
        label = _LABELS.parse_line(text)
        if not label or label.field in (_IGNORED_FIELD, _OLD_VALUE_FIELD) or section is _Section.OLD:
            continue
        value = label.value or _find_value_below(label, texts, index, section)
        if _is_name_row(text) and (has_activity_row or _is_member_name(value, greeting_names, texts, index)):
            continue
        if label.field in blocks[-1]:
            blocks.append({})
        blocks[-1][label.field] = _normalize_value(value, label, text)
    return [block for block in blocks if block]


def _find_old_values(texts: list[str]) -> list[str]:
    """Return the parts of `texts` that give a booking's details from before a change.

    They are the whole lines in a section such as "Previous booking", the values of labels such as "Old time", the first
    value of each side-by-side pair, and the old part of a row such as "Time: 18:00 → 19:00".
    """
    old_values = []
    section = _Section.CURRENT
    for index, text in enumerate(texts):
        section = _parse_section_heading(texts, index) or section
        label = _LABELS.parse_line(text)
        if section is _Section.OLD:
            old_values.append(text)
        elif label and (label.field == _OLD_VALUE_FIELD or section is _Section.SIDE_BY_SIDE):
            old_values += [label.value] if label.value else texts[index + 1 : index + 2]
        elif label or (index and _LABELS.parse_line(texts[index - 1])) or _OLD_VALUE_CLAUSE.match(text):
            old_values += _split_old_and_new(text)[0]
    return old_values


def _split_old_and_new(value: str) -> tuple[list[str], str]:
    """Split a `value` that may show a change, such as "18:00 → 19:00", into its old values and its new value."""
    *old_values, new_value = _CHANGE_SEPARATOR.split(value)
    if old_values:
        return old_values, new_value.strip(" )")
    return _OLD_VALUE_CLAUSE.findall(value), _OLD_VALUE_CLAUSE.sub("", value).strip()


def _parse_section_heading(texts: list[str], index: int) -> _Section | None:
    """Return the version of the booking that the heading `texts[index]` introduces, or None if it is not a heading.

    A heading such as "Previous booking" gives OLD. One such as "New details" gives CURRENT, or SIDE_BY_SIDE if it
    directly follows an OLD heading.
    """
    if _OLD_HEADING.fullmatch(texts[index]):
        return _Section.OLD
    if not _NEW_HEADING.fullmatch(texts[index]):
        return None
    follows_old_heading = index > 0 and _OLD_HEADING.fullmatch(texts[index - 1])
    return _Section.SIDE_BY_SIDE if follows_old_heading else _Section.CURRENT


def _find_value_below(label: Label, texts: list[str], index: int, section: _Section) -> str:
    """Return the value of the `label` at `texts[index]` from the two lines after it, or "" if there is none.

    Two times after a time label are joined as a range. Otherwise the value is the first line, unless `section` is
    SIDE_BY_SIDE, in which the first line is the old value and the second is returned.
    """
    values = []
    for text in texts[index + 1 : index + 1 + _MAX_LABEL_VALUE_COUNT]:
        if _LABELS.parse_line(text) or len(text) > _MAX_VALUE_LENGTH:
            break
        values.append(text)
    if not values:
        return ""
    if label.field == "time" and all(map(_SINGLE_TIME.fullmatch, values)):
        return " - ".join(values)
    return values[-1] if section is _Section.SIDE_BY_SIDE else values[0]


def _is_name_row(text: str) -> bool:
    """Return True if `text` starts with "name" in any case. Such a row's value may be the activity or the member."""
    return text.lower().startswith("name")


def _is_member_name(value: str, greeting_names: set[str], texts: list[str], index: int) -> bool:
    """Return True if `value`, from the "Name" row at `texts[index]`, is the member's name and not the activity.

    It is if one of its words is in `greeting_names`, the lower-case names from greetings such as "Hi Alex", or if there
    is an email address or a term such as "Member no" within two lines of the row.
    """
    start_index = max(0, index - _MAX_MEMBER_DETAIL_DISTANCE_LINES)
    nearby_text = " ".join(texts[start_index : index + _MAX_MEMBER_DETAIL_DISTANCE_LINES + 1])
    return bool(_MEMBER_DETAIL.search(nearby_text) or greeting_names.intersection(value.lower().split()))


def _normalize_value(value: str, label: Label, row_text: str) -> str:
    """Return the `value` of the row with `label`, reduced to its new value if it shows a change, as "18:00 → 19:00".

    A location that is only a number is prefixed with the label's last word in `row_text`: "Court: 3" gives "Court 3".
    """
    new_value = _split_old_and_new(value)[1]
    if label.field == "location" and new_value.isdigit():
        location_type = row_text.partition(":")[0].split()[-1]
        return f"{location_type.capitalize()} {new_value}"
    return new_value
