"""Checking whether an alert lists more jobs than were parsed, by signs that the card parser doesn't depend on.

The signs are the count that the mail announces, its repeated links, what its sender usually gives, and lines that are
in no parsed job but name occupations or have the shape of the parsed titles.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from popit.mail import urls
from popit.mail.html_text import Line
from popit.parsing.cards import classification
from popit.parsing.cards.classification import TextType
from popit.store.models import Advert
from popit.store.schema import UnparsedLine
from popit.text.cleaning import fold_text
from popit.text.vocabulary import ALERT_TERMS

logger = logging.getLogger(__name__)

_MIN_LIST_LENGTH = 3
_MAX_LISTED_LINE_COUNT = 30
_MAX_LISTED_LINE_LENGTH = 300
_IMAGE_LINK_TEXT = "A link with no text"
_MAX_LINK_DISTANCE = 4  # A job's link may be this many lines below its title.
_MAX_URL_LENGTH = 2000
_HEADING_LINE_COUNT = 8
_MAX_TRUSTED_COUNT = 25  # A larger count is usually that of all the search results.
_MORE_RESULTS = re.compile(r"\b(?:see|view|show|browse|search)\b.{0,20}\b(?:all|more|jobs|results)\b", re.I)
_PAY_AMOUNT = re.compile(r"[£$€]\d")
_LIST_MARKER = re.compile(r"[-*•] |\d{1,2}(?=[.)] )")
_FIELD_SEPARATOR = re.compile(r": | (?:at|@|is hiring|[-–—|]) ")
_ANNOUNCED_COUNT = re.compile(
    r"\b(\d{1,3}) (?:[^\W\d]+ ){0,2}(?:jobs?|vacancies|roles|matches|positions|postings|openings|adverts)\b"
)


def find_announced_count(subject: str, lines: Sequence[Line]) -> int:
    """Return the first number of jobs that `subject` or the first eight non-empty `lines` announce, or 0."""
    heading = [line.text for line in lines if line.text][:_HEADING_LINE_COUNT]
    matches = (_ANNOUNCED_COUNT.search(fold_text(text)) for text in (subject, *heading))
    return next((int(match[1]) for match in matches if match), 0)


def find_line_url(lines: Sequence[Line], index: int, title_indexes: Collection[int] = ()) -> str | None:
    """Return the first web link in the line at `index` or the next four, or None.

    The search stops before any line in `title_indexes`, which are the indexes of the parsed jobs' titles.
    """
    indexes = takewhile(lambda other: other not in title_indexes, range(index, len(lines))[: 1 + _MAX_LINK_DISTANCE])
    links = (url for other in indexes for url in lines[other].links)
    return next((url for url in links if urls.split_url(url).hostname and len(url) <= _MAX_URL_LENGTH), None)


def _may_be_job(line: Line) -> bool:
    """Return True if `line` is short, and is no sentence, button, footer or heading of a list."""
    text = classification.strip_decorations(line.text)
    return (
        0 < len(text) <= classification.MAX_TITLE_LENGTH
        and classification.classify_text(text, bool(line.links)) in (TextType.NAME, TextType.PAY)
        and not text.startswith(tuple("£$€"))
        and not ALERT_TERMS.contains_phrase("list of jobs", text)
    )


def _names_job(line: Line) -> bool:
    """Return True if `line` has an occupation and doesn't read as a news headline.

    If it contains " is hiring", only the text after that is examined.
    """
    text = line.text.rpartition(" is hiring")[2]
    return classification.contains_occupation(text) and not classification.is_headline(text)


def _describes_job(line: Line) -> bool:
    """Return True if `line` is a linked sentence with an occupation and pay, such as "Acme needs a Baker on £30k."."""
    text = line.text[: 2 * classification.MAX_TITLE_LENGTH]
    is_prose = bool(line.links) and not classification.may_be_title(text) and not classification.is_boilerplate(text)
    return is_prose and classification.contains_occupation(text) and bool(_PAY_AMOUNT.search(text))


def _count_repeated_links(lines: Sequence[Line]) -> int:
    """Return the largest number of distinct URLs that have one label, such as "Details", that is no occupation."""
    links = {(label.strip(), url) for line in lines for url, label in line.links.items() if label.strip()}
    counts = Counter(label for label, _ in links if not classification.contains_occupation(label))
    return max(counts.values(), default=0)


def _count_non_job_lines(lines: Sequence[Line]) -> int:
    """Return the number of `lines` with a term of an article, a course or a product, such as "min read"."""
    return sum(ALERT_TERMS.contains_phrase("non-job term", line.text) for line in lines)


def _lists_every_job(lines: Sequence[Line]) -> bool:
    """Return True if at least two of `lines` name occupations, and none links to further results."""
    has_more_results = any(line.links and _MORE_RESULTS.search(line.text) for line in lines)
    return not has_more_results and sum(map(_names_job, lines)) > 1


def _find_title_indexes(lines: Sequence[Line], adverts: Sequence[Advert]) -> set[int]:
    """Return the indexes of the `lines` that equal a title of `adverts`, or contain one that no line equals."""
    titles = {advert.job_title for advert in adverts if advert.job_title}
    embedded_titles = titles.difference(line.text for line in lines)
    return {
        index
        for index, line in enumerate(lines)
        if line.text in titles or any(title in line.text for title in embedded_titles)
    }


def _get_shape(lines: Sequence[Line], index: int) -> tuple[object, ...]:
    """Return a value that is equal for the line at `index` and the corresponding line of another card.

    In HTML that is its style and the next line's. Plain text has only a list marker, or a separator between fields.
    """
    line = lines[index]
    if line.block_ids:
        return line.style_id, next((item.style_id for item in lines[index + 1 : index + 3] if item.text), None)
    marker, separator = _LIST_MARKER.match(line.text), _FIELD_SEPARATOR.search(line.text)
    return (marker[0].strip("0123456789"),) if marker else (line.style_id, separator and separator[0])


def _iter_title_shaped_indexes(
    lines: Sequence[Line], adverts: Sequence[Advert], title_indexes: set[int]
) -> Iterator[int]:
    """Yield the indexes of the `lines` near a link that are in none of `adverts`, but have the shape of their titles.

    `title_indexes` are the indexes of those titles, at least two of which must share the shape (see `_get_shape`). This
    finds a single lost job, even one whose title names no occupation.
    """
    shapes = [_get_shape(lines, index) for index in range(len(lines))]
    line_counts, title_counts = Counter(shapes), Counter(shapes[index] for index in title_indexes)
    title_shapes = {shape for shape, count in title_counts.items() if count > 1 and count * 2 >= line_counts[shape]}
    for index, line in enumerate(lines):
        if shapes[index] in title_shapes and index not in title_indexes and _may_be_job(line):
            is_heading = classification.is_headline(line.text) and not _names_job(line)
            if find_line_url(lines, index) and not (is_heading or _is_in_adverts(line, adverts)):
                yield index


def _is_in_adverts(line: Line, adverts: Sequence[Advert]) -> bool:
    """Return True if the text of `line` is part of the company, location, salary or description of any of `adverts`."""
    return any(
        line.text in (text or "")
        for advert in adverts
        for text in (advert.company, advert.location, advert.salary, advert.description)
    )


def _iter_unparsed_indexes(
    lines: Sequence[Line], adverts: Sequence[Advert], title_indexes: set[int], *, is_short: bool
) -> Iterator[int]:
    """Yield the indexes of the `lines` that seem to be jobs other than `adverts`, whose titles are at `title_indexes`.

    Such a line has the style of a parsed title, or of several lines that mostly name occupations. `is_short` is True
    if there is other evidence that jobs are missing, and then weaker signs count.
    """
    indexes_by_style = defaultdict(list)
    for index, line in enumerate(lines):
        if _may_be_job(line):
            indexes_by_style[line.style_id if line.block_ids else 0].append(index)
    for style_id, indexes in indexes_by_style.items():
        other_indexes = [index for index in indexes if index not in title_indexes]
        parsed_count = len(indexes) - len(other_indexes)
        other_indexes = [index for index in other_indexes if not _is_in_adverts(lines[index], adverts)]
        job_indexes = [index for index in other_indexes if _names_job(lines[index])]
        is_title_style = parsed_count * 2 > len(adverts)
        is_own_list = len(job_indexes) >= _MIN_LIST_LENGTH and (not style_id or len(job_indexes) * 2 >= len(indexes))
        if is_title_style:
            yield from other_indexes if is_short and style_id and parsed_count * 2 > len(indexes) else job_indexes
        elif is_own_list and (is_short or len(job_indexes) > len(adverts)):
            yield from other_indexes if style_id else job_indexes


def find_unparsed_lines(
    subject: str,
    lines: Sequence[Line],
    adverts: Sequence[Advert],
    *,
    is_known_incomplete: bool = False,
    is_below_usual: bool = False,
) -> list[UnparsedLine] | None:
    """Return up to 30 `lines` that seem to be jobs other than the parsed `adverts`, or None if none seems missing.

    Without such a line, the alert is still incomplete if `is_known_incomplete` is set, if `subject` or its first lines
    credibly announce more jobs, or if a link label such as "Details" occurs somewhat more often than there are adverts.
    The result is then the lines near a link that may be jobs, and may be []. `is_below_usual` is True if the sender
    usually gives far more jobs, which makes weaker signs count.
    """
    if not (adverts or is_known_incomplete) and _count_non_job_lines(lines) >= _MIN_LIST_LENGTH:
        return None
    announced_count = find_announced_count(subject, lines)
    has_surplus_links = _MIN_LIST_LENGTH <= len(adverts) < _count_repeated_links(lines) < 2 * len(adverts)
    is_short = is_known_incomplete or is_below_usual or has_surplus_links or announced_count > len(adverts)
    title_indexes = _find_title_indexes(lines, adverts)
    other_indexes = [index for index in range(len(lines)) if index not in title_indexes]
    indexes = {
        *_iter_unparsed_indexes(lines, adverts, title_indexes, is_short=is_short),
        *_iter_title_shaped_indexes(lines, adverts, title_indexes),
    }
    if is_short or not adverts:
        indexes.update(
            index
            for index in other_indexes
            if _describes_job(lines[index]) and not _is_in_adverts(lines[index], adverts)
        )
    is_count_missed = len(adverts) < announced_count <= _MAX_TRUSTED_COUNT and _lists_every_job(lines)
    has_lost_all = is_below_usual and not adverts and ALERT_TERMS.contains_phrase("announcement", subject)
    if not (indexes or is_known_incomplete or has_surplus_links or is_count_missed or has_lost_all):
        return None
    logger.debug("Incomplete: %d announced, %d parsed, %d line(s) left", announced_count, len(adverts), len(indexes))
    if not indexes:
        return _list_linked_lines(lines, adverts, title_indexes)
    return [
        UnparsedLine(lines[index].text[:_MAX_LISTED_LINE_LENGTH], find_line_url(lines, index, title_indexes))
        for index in sorted(indexes)[:_MAX_LISTED_LINE_COUNT]
    ]


def _list_linked_lines(lines: Sequence[Line], adverts: Sequence[Advert], title_indexes: set[int]) -> list[UnparsedLine]:
    """Return up to 30 `lines` that may be jobs other than `adverts`, each with the link in it or just below it.

    `title_indexes` are the indexes of the titles of `adverts`: those lines are omitted, and end the search for a link.
    If `adverts` is empty, lines with no text, such as linked images, are listed too, as "A link with no text".
    """
    linked_lines = [
        UnparsedLine(line.text or _IMAGE_LINK_TEXT, url)
        for index, line in enumerate(lines)
        if (url := find_line_url(lines, index, title_indexes))
        and (_may_be_job(line) and not _is_in_adverts(line, adverts) if line.text else not adverts)
    ]
    return linked_lines[:_MAX_LISTED_LINE_COUNT]
