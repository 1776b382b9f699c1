"""Normalising an alert's layout, so that each job is a title line in one style followed by its other fields.

Each step looks at all the lines of one style together, because one line alone is ambiguous.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from statistics import fmean

from popit.mail.html_text import Line
from popit.parsing.cards import classification
from popit.parsing.cards.classification import LocationScore, TextType
from popit.parsing.cards.fragments import SENTENCE_BOUNDARY, split_into_fragments
from popit.text.vocabulary import ALERT_TERMS

logger = logging.getLogger(__name__)

_MIN_TITLE_RATIO = 0.5  # Of the lines of a style that are titles, this fraction has an occupation.
_MAX_COMPANY_TITLE_RATIO = 0.25  # At most this fraction of company names has one.
_MIN_LINE_COUNT = 2
_MIN_LABELLED_COLUMN_COUNT = 3
_SIGNATURE_LINE_COUNT = 2  # The styles of this many lines after a title identify a card.
_MAX_HEADING_DISTANCE = 4  # In lines, from a company's heading to its first job.
# The styles of the lines that are made here. Any constants will do.
_TITLE_STYLE_ID = -1
_FIELD_STYLE_IDS = {"company": -2, "location": -3, "salary": -4}
_SENTENCE_STYLE_ID = -5

_COMPANY = r"(?P<company>[^,:|]{2,60}?(?:,? (?:Inc|LLC|Ltd)\.?)?)"
_DETAILS = r"(?: \((?P<location>[^()]+)\))?(?: (?P<salary>(?:c\. |up to |from )?[A-Z]{0,2}[£$€].*))?"
_PLACE = r"(?:(?: in | \((?=[^()]+\)))(?P<location>[A-Z][\w ,.-]*?)\)?)?"
_LATER_SENTENCES = r"(?:(?<=\w{3}|.\w\))\.(?: (?P<sentences>.+))?)?"
# A company, and then a title, in one line. The first pattern that fits a style applies.
_COMPOSITE_PATTERNS = (
    re.compile(
        rf"{_COMPANY} (?:is hiring|is looking for|is seeking|seeks):?(?: an?)? "
        rf"(?P<title>.+?){_PLACE}{_LATER_SENTENCES}[ :–-]*"
    ),
    re.compile(rf"{_COMPANY}: (?P<title>.+?){_DETAILS}"),
    re.compile(rf"{_COMPANY}(?:, | [-–—|] )(?P<title>.+?){_DETAILS}"),
)
_LIST_NUMBER = re.compile(r"\d{1,2}[.)] ")


def normalize_layout(lines: list[Line]) -> list[Line]:
    """Return an alert's `lines` rewritten so that each job is a title line in one style, followed by its other fields.

    A table row, or a line such as "Acme: Baker (Leeds)", becomes a title line and lines such as "company: Acme". A
    title whose style differs from the other titles' gets theirs. A heading that names the company of several jobs is
    replaced by a company line after each of their titles.
    """
    lines = _split_composite_lines(_label_table_cells(_restyle_numbered_lines(lines)))
    for title_indexes in _iter_title_groups(lines):
        return _move_company_headings(_restyle_odd_titles(lines, title_indexes), lines[title_indexes[0]].style_id)
    return lines


def group_by_style(lines: list[Line]) -> list[list[int]]:
    """Return the indexes of the `lines` of 1 to 200 characters, as one list for each style that two or more have."""
    indexes_by_style = defaultdict(list)
    for index, line in enumerate(lines):
        if 0 < len(line.text) <= classification.MAX_TITLE_LENGTH:
            indexes_by_style[line.style_id].append(index)
    return [indexes for indexes in indexes_by_style.values() if len(indexes) >= _MIN_LINE_COUNT]


def _iter_title_groups(lines: list[Line]) -> Iterator[list[int]]:
    """Yield the indexes of each style's HTML lines if they are mostly job titles, largest group first."""
    for indexes in sorted(group_by_style(lines), key=len, reverse=True):
        title_ratio = fmean(classification.is_job_title(lines[index].text) for index in indexes)
        if title_ratio >= _MIN_TITLE_RATIO and lines[indexes[0]].block_ids:
            yield indexes


def _restyle_numbered_lines(lines: list[Line]) -> list[Line]:
    """Return `lines` with a style of their own for the numbered items of a plain-text list, such as "3. Baker"."""
    return [
        replace(line, style_id=_TITLE_STYLE_ID) if not line.block_ids and _LIST_NUMBER.match(line.text) else line
        for line in lines
    ]


def _build_field_line(title_line: Line, field: str, value: str) -> Line:
    """Return a line with the text "`field`: `value`", in the HTML blocks of `title_line` and with no links.

    `field` is "company", "location" or "salary", and determines the line's style.
    """
    text = f"{field}: {value}"
    return Line(text, text_nodes=[text], style_id=_FIELD_STYLE_IDS[field], block_ids=title_line.block_ids)


def _expand_match(line: Line, match: re.Match[str]) -> list[Line]:
    """Return the lines that replace `line`, whose text gave `match` for one of `_COMPOSITE_PATTERNS`.

    The title comes first, with the links of `line`. Then come labelled lines, such as "company: Acme", for the company
    and any location and salary, and a line for each sentence that follows them. If there is no salary, a matched
    location that doesn't resemble a place, as in "Baker (Nights)", stays in the title.
    """
    values = {field: value for field, value in match.groupdict().items() if value}
    title, location, sentences = values.pop("title"), values.get("location", ""), values.pop("sentences", "")
    is_qualifier = (
        not values.get("salary") and classification.score_location_likelihood(location) <= LocationScore.NEUTRAL
    )
    if location and is_qualifier and not classification.is_place_name(location):
        title = match.string[match.start("title") : match.end("location")]
        title += ")" * (title.count("(") - title.count(")"))
        del values["location"]
    title_line = replace(line, text=title, text_nodes=[title], links=dict.fromkeys(line.links, title))
    title_line.style_id = _TITLE_STYLE_ID
    return [
        title_line,
        *(_build_field_line(line, field, value) for field, value in values.items()),
        *(
            Line(text, text_nodes=[text], style_id=_SENTENCE_STYLE_ID, block_ids=line.block_ids)
            for text in filter(None, SENTENCE_BOUNDARY.split(sentences))
        ),
    ]


def _match_composite_lines(lines: list[Line], indexes: list[int]) -> dict[int, re.Match[str]]:
    """Return, by line index, the matches of the first of `_COMPOSITE_PATTERNS` that fits the `lines` at `indexes`.

    A pattern fits if it splits enough of them into a company and then a job title, as in "Acme: Baker". Lines that it
    doesn't split are omitted. Return {} if no pattern fits.
    """
    texts = {index: classification.strip_decorations(lines[index].text) for index in indexes}
    for pattern in _COMPOSITE_PATTERNS:
        matches = {
            index: match
            for index, text in texts.items()
            if (match := pattern.fullmatch(text))
            and not classification.get_label_field(match["company"])
            and not classification.is_headline(match["company"])
            and classification.classify_text(match["company"]) == TextType.NAME
        }
        is_mixed_text = not lines[indexes[0]].block_ids and pattern is not _COMPOSITE_PATTERNS[-1]
        if len(matches) < max(_MIN_LINE_COUNT, 0 if is_mixed_text else len(texts) * _MIN_TITLE_RATIO):
            continue
        title_ratio = fmean(classification.is_job_title(match["title"]) for match in matches.values())
        company_title_ratio = fmean(classification.contains_occupation(match["company"]) for match in matches.values())
        if title_ratio >= _MIN_TITLE_RATIO and company_title_ratio <= _MAX_COMPANY_TITLE_RATIO:
            logger.debug("%d lines have a company and then a title, as in %.80r", len(matches), texts[min(matches)])
            return matches
    return {}


def _split_composite_lines(lines: list[Line]) -> list[Line]:
    """Return `lines` with lines such as "Acme: Baker (Leeds) £30,000" replaced by a title line and a line per field.

    A line is split only if at least one other has the same form. In HTML, those lines must also share a linked or bold
    style, and be at least half of the lines in that style.
    """
    matches: dict[int, re.Match[str]] = {}
    is_plain_text = not any(line.block_ids for line in lines)
    for indexes in group_by_style([replace(line, style_id=0) for line in lines] if is_plain_text else lines):
        if is_plain_text or lines[indexes[0]].links or lines[indexes[0]].prominence[1]:
            matches |= _match_composite_lines(lines, indexes)
    if not matches:
        return lines
    expansions = (
        _expand_match(line, matches[index]) if index in matches else [line] for index, line in enumerate(lines)
    )
    return [line for expansion in expansions for line in expansion]


def _label_table_cells(lines: list[Line]) -> list[Line]:
    """Return `lines` with each row of a table of jobs as a title line and labelled company, location and pay lines.

    The table needs three known headings, one of them the title's. That row is dropped, as are the unlinked cells under
    any other heading.
    """
    result: list[Line] = []
    fields: list[str | None] = []
    for _, row_lines in groupby(lines, key=lambda line: line.block_ids[:-1]):
        cells = list(row_lines)
        headings = [classification.get_label_field(cell.text.partition(" (")[0]) for cell in cells]
        if "job_title" in headings and len(set(headings) - {None}) >= _MIN_LABELLED_COLUMN_COUNT:
            fields = headings
        elif fields and len(cells) >= len(fields) and all(cell.text for cell in cells[: len(fields)]):
            cell_by_field = dict(zip(fields, cells, strict=False))
            result.append(replace(cell_by_field["job_title"], style_id=_TITLE_STYLE_ID))
            result += [
                _build_field_line(cell, field, cell.text)
                for field, cell in cell_by_field.items()
                if field and field in _FIELD_STYLE_IDS
            ]
            result += cells[len(fields) :] or [
                cell for cell in cells if cell.links and cell is not cell_by_field["job_title"]
            ]
        else:
            result += cells
    return result


def _restyle_odd_titles(lines: list[Line], title_indexes: list[int]) -> list[Line]:
    """Return `lines` with any job title in an unusual style restyled like the titles at `title_indexes`.

    Such a line could be a title by its text. It also has the commonest layout of those titles, meaning whether it has a
    link and the styles of the next two lines. A line in one of those two styles is a card's detail, and is unchanged.
    """

    def get_signature(index: int) -> tuple[object, ...]:
        following_lines = lines[index + 1 : index + 1 + _SIGNATURE_LINE_COUNT]
        return bool(lines[index].links), *(line.style_id for line in following_lines)

    (signature, count), *_ = Counter(map(get_signature, title_indexes)).most_common()
    title_line = lines[title_indexes[0]]
    if count < _MIN_LINE_COUNT or title_line.style_id in signature or len(set(signature)) <= _SIGNATURE_LINE_COUNT:
        return lines
    return [
        replace(line, style_id=title_line.style_id)
        if line.style_id not in signature
        and get_signature(index) == signature
        and classification.may_be_title(line.text)
        else line
        for index, line in enumerate(lines)
    ]


def _is_company_heading(line: Line) -> bool:
    """Return True if `line` is bold or a heading, and its text may be a company's name.

    That is a name which is not a job title, probable location, department, news headline or heading of a job list.
    """
    _, is_bold = line.prominence
    return (
        (is_bold or line.is_heading)
        and classification.classify_text(line.text) == TextType.NAME
        and not (classification.is_headline(line.text) or classification.is_job_title(line.text))
        and classification.score_location_likelihood(line.text) < LocationScore.PROBABLE
        and not ALERT_TERMS.contains_phrase("announcement", line.text)
    )


def _has_own_company(lines: list[Line], title_index: int) -> bool:
    """Return True if the title at `title_index` contains " | ", or the next line has a name that may be a company's."""
    title_line, *next_lines = lines[title_index : title_index + 2]
    detail_lines = [line for line in next_lines if line.text and line.style_id != title_line.style_id]
    return " | " in title_line.text or any(
        fragment.field == "company"
        or (
            fragment.text_type == TextType.NAME
            and classification.score_location_likelihood(fragment.text) <= 0
            and not classification.is_place_name(fragment.text)
        )
        for fragment in split_into_fragments(detail_lines)
    )


def _move_company_headings(lines: list[Line], title_style_id: int) -> list[Line]:
    """Return `lines` with each heading that names the company of several titles replaced by a line after each title.

    The titles are the lines with `title_style_id`, and the new lines are like "company: Acme". The lines between a
    heading and its first title describe the company, and are dropped. Nothing changes if at least half of the titles
    appear to have their own company.
    """
    title_indexes = [index for index, line in enumerate(lines) if line.style_id == title_style_id and line.text]
    if fmean(_has_own_company(lines, index) for index in title_indexes) >= _MIN_TITLE_RATIO:
        return lines
    for heading_indexes in group_by_style(lines):
        first_titles = [next((index for index in title_indexes if index > heading), 0) for heading in heading_indexes]
        distances = [title - heading for heading, title in zip(heading_indexes, first_titles, strict=True)]
        if (
            len(set(first_titles)) == len(heading_indexes) < len(title_indexes)
            and first_titles[0] == title_indexes[0]
            and all(0 < distance <= _MAX_HEADING_DISTANCE for distance in distances)
            and all(_is_company_heading(lines[index]) for index in heading_indexes)
        ):
            break
    else:
        return lines
    logger.debug("%d headings name the companies of %d titles", len(heading_indexes), len(title_indexes))
    dropped_indexes = {index for pair in zip(heading_indexes, first_titles, strict=True) for index in range(*pair)}
    result, company = [], ""
    for index, line in enumerate(lines):
        company = line.text if index in heading_indexes else company
        if index not in dropped_indexes:
            result.append(line)
        if index in title_indexes:
            result.append(_build_field_line(line, "company", company))
    return result
