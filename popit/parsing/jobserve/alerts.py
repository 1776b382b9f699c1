"""The parser for JobServe's alerts, suggestions and digests.

The links to jobs locate each card's title, which may or may not be a link. A card extends to the next title, and has
a summary, label groups and a description (see `fields`).
"""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

from popit.mail import html_text
from popit.mail.html_text import BULLET, Line
from popit.parsing.cards import classification
from popit.parsing.jobserve import links
from popit.parsing.jobserve.fields import (
    MAX_TITLE_LENGTH,
    JobLink,
    LabelGroup,
    consume_summary,
    find_job_links,
    find_label_groups,
    starts_with_label,
)
from popit.store.models import Advert
from popit.text.cleaning import clean_line

logger = logging.getLogger(__name__)

_MAX_BADGE_LENGTH = 12  # Text up to this length on a title's line is a badge, such as "NEW".
_MAX_SUMMARY_LOOKAHEAD_LINE_COUNT = 15
_MIN_SINGLE_LINE_CARD_CELL_COUNT = 3
_MIN_CARD_LINE_COUNT = 2  # Leading buttons are not removed from a card that has only this many lines.
_MAX_LEADING_LABEL_LINE_COUNT = 6

# Text up to these lengths is too short to be a description.
_MAX_RESIDUE_LENGTH_AFTER_LEADING_LABELS = 10
_MAX_RESIDUE_LENGTH_AFTER_SINGLE_LABEL = 300  # A single label may be within the description, or may end the card.
_MAX_RESIDUE_LENGTH_WITHOUT_FIELDS = 80  # The description is then the only evidence that the card is a job.

_INTRODUCTION = re.compile(
    r"^(?:hi|hello|dear|good \w+)\b"  # "Good morning Alex"
    r"|\bjobs\b|\bjob (?:alert|suggestion)|\byour\b|jobserve|:$"  # "Here are your 3 jobs:"
    r"|^(?:from|to|sent|date):",  # "Sent: Monday", in a forwarded mail
    re.I,
)
# "• ", "12. " or "Job title: "
_TITLE_PREFIX = re.compile(r"^(?:• |\d{1,3}[.)] |(?:job )?title: )", re.I)


class _CardStart(NamedTuple):
    """The line index of a card's title, and a link to its job."""

    title_index: int
    link: JobLink


def parse_cards(lines: list[Line]) -> dict[str, Advert | None]:
    """Return the advert of each job in `lines` by job id, or None for a job that cannot be parsed.

    If a job has several cards, the one with the longest description is used. A job with labels but no recognised link
    is None under the key "line N". Raise `MailParseError` if there are too many jobs.
    """
    links_by_job_id = _group_links_by_job_id(lines)
    jobs: dict[str, Advert | None] = dict.fromkeys(links_by_job_id)
    starts = _find_card_starts(lines, links_by_job_id)
    ends = [start.title_index for start in starts[1:]] + [len(lines)]
    for (title_index, link), end in zip(starts, ends, strict=False):
        card_lines, unknown_job_groups = _split_off_unknown_jobs(lines[title_index + 1 : end])
        for group in unknown_job_groups:
            logger.debug("A job after line %d has labels but no recognised link, and counts as unparsed", title_index)
            jobs[f"line {title_index + group.start}"] = None
        advert = _parse_card(lines[title_index], link, card_lines)
        if advert and _has_longer_description(advert, jobs[link.job_id]):
            jobs[link.job_id] = advert
    return jobs


def _group_links_by_job_id(lines: list[Line]) -> dict[str, list[JobLink]]:
    """Return the job links in `lines` by job id, in order. Raise `MailParseError` if there are too many jobs."""
    links_by_job_id: dict[str, list[JobLink]] = {}
    for link in find_job_links(lines):
        links_by_job_id.setdefault(link.job_id, []).append(link)
    return links_by_job_id


def _split_off_unknown_jobs(lines: list[Line]) -> tuple[list[Line], list[LabelGroup]]:
    """Return the `lines` of one card, and the label groups of any following jobs whose links have an unknown form.

    Such a job appears as a link and then a second label group with a reference and a posted date.
    """
    complete_groups = [group for group in find_label_groups(lines) if group.values_by_field.keys() >= {"ref", "posted"}]
    if len(complete_groups) > 1:
        first_group, *later_groups = complete_groups
        if any(line.links for line in lines[first_group.end : later_groups[0].start]):
            return lines[: first_group.end], later_groups
    return lines, []


def _has_longer_description(advert: Advert, previous_advert: Advert | None) -> bool:
    """Return True if `previous_advert` is None or has a shorter description than `advert`."""
    return previous_advert is None or len(advert.description or "") > len(previous_advert.description or "")


def _find_card_starts(lines: list[Line], links_by_job_id: dict[str, list[JobLink]]) -> list[_CardStart]:
    """Return the start of every card in `lines`, in order. A job may have several cards, or none."""
    starts = []
    previous_job_end = 0
    for job_links in links_by_job_id.values():
        first_link_index = job_links[0].line_index
        title_index = _find_title_index(lines, job_links, min(previous_job_end, first_link_index))
        if title_index is None:
            logger.debug("The job link on line %d has no title, and counts as unparsed", first_link_index)
        else:
            starts += _list_job_starts(lines, job_links, title_index)
        previous_job_end = job_links[-1].line_index + 1
    return sorted(starts)


def _list_job_starts(lines: list[Line], job_links: list[JobLink], title_index: int) -> list[_CardStart]:
    """Return a start at `title_index`, and at each of `job_links` that repeats the title, as a contents list does."""
    title = lines[title_index].text.removeprefix(BULLET)
    title_indexes = {title_index} | {link.line_index for link in job_links if link.text == title}
    first_link_by_line = {link.line_index: link for link in reversed(job_links)}
    return [_CardStart(index, first_link_by_line.get(index, job_links[0])) for index in title_indexes]


def _find_title_index(lines: list[Line], job_links: list[JobLink], min_index: int) -> int | None:
    """Return the line index of the title of the job with `job_links`, or None. The previous job ends at `min_index`."""
    for link in job_links:
        line = lines[link.line_index]
        if line.text and not links.is_button_line(line) and not links.SHOW_MORE_TEXT.search(line.text):
            return link.line_index if _is_title_link(line, link, is_first_link=link is job_links[0]) else None
    link_index = job_links[0].line_index
    if _is_url_below_title(lines, link_index, min_index):
        return link_index - 1
    return _find_title_above_button(lines, link_index, min_index)


def _is_title_link(line: Line, link: JobLink, *, is_first_link: bool) -> bool:
    """Return True if `link`, which is in `line`, is a title and not a few words in a sentence.

    It is if it has no text, is in a heading, or nearly fills `line`. The job's first link (`is_first_link`) may instead
    start `line`.
    """
    if line.is_heading or not link.text:
        return True
    fills_line = len(line.text) - len(link.text) <= _MAX_BADGE_LENGTH
    return fills_line or (is_first_link and line.text.startswith(link.text))


def _is_url_below_title(lines: list[Line], url_index: int, min_index: int) -> bool:
    """Return True if the line at `url_index` is a bare URL directly below a title, as in some plain-text cards.

    `min_index` is the first line after the previous job. The title must be there, or start a later paragraph.
    """
    if not min_index < url_index < len(lines) - 1:
        return False
    previous_line, url_line, next_line = lines[url_index - 1 : url_index + 2]
    if url_line.text or url_line.starts_paragraph or next_line.follows_rule or next_line.links:
        return False
    starts_paragraph = previous_line.starts_paragraph or url_index - 1 == min_index
    return starts_paragraph and not _INTRODUCTION.search(previous_line.text)


def _find_title_above_button(lines: list[Line], button_index: int, min_index: int) -> int | None:
    """Return the line index of the title of a card whose only link is its last line, at `button_index`, or None.

    The search starts at `min_index`, or at the last horizontal rule after that. The title is the first unlinked line
    that a summary (a work type, or a location and pay) follows. Failing that, it is the first unlinked line, if that is
    a heading or the search started at a rule.
    """
    start = max((index for index in range(min_index, button_index) if lines[index].follows_rule), default=min_index)
    candidate_indexes = [index for index in range(start, button_index) if _may_be_unlinked_title(lines[index])]
    for index in candidate_indexes:
        if _starts_with_summary(lines[index + 1 : min(button_index, index + 1 + _MAX_SUMMARY_LOOKAHEAD_LINE_COUNT)]):
            return index
    if candidate_indexes and (lines[start].follows_rule or lines[candidate_indexes[0]].is_heading):
        return candidate_indexes[0]
    return None


def _may_be_unlinked_title(line: Line) -> bool:
    """Return True if `line` has text and no link, and is neither a label nor part of the mail's introduction."""
    if not line.text or line.links:
        return False
    return not starts_with_label(line.text) and not _INTRODUCTION.search(line.text)


def _starts_with_summary(lines: list[Line]) -> bool:
    """Return True if `lines` start with a summary that has a work type, or both a location and pay."""
    advert = Advert()
    consume_summary(advert, lines)
    return bool(advert.work_type or (advert.location and advert.salary))


def _parse_card(title_line: Line, link: JobLink, lines: list[Line]) -> Advert | None:
    """Return the advert in `title_line` and the `lines` below it, or None if they do not describe a job."""
    title, remainder_lines = _split_title_line(title_line, link)
    lines = _strip_leading_noise([*remainder_lines, *lines], title)
    if not lines or _is_advert_terminator(lines[0]):
        logger.debug("Card %.80r rejected: it is only a link, as in a list of similar jobs", title)
        return None
    if len(title) > MAX_TITLE_LENGTH:
        logger.debug("Card %.80r rejected: its title exceeds %d characters", title, MAX_TITLE_LENGTH)
        return None

    advert = Advert(job_url=links.get_public_url(link.url))
    advert.job_title = title if title == link.text else _TITLE_PREFIX.sub("", title)
    lines = _consume_leading_labels(advert, lines)
    lines = consume_summary(advert, lines)
    lines = _consume_labels_around_description(advert, lines)
    advert.description = _build_description(lines)
    if not _has_enough_content(advert):
        logger.debug(
            "Card %.80r rejected: no fields, and a description of at most %d characters",
            title,
            _MAX_RESIDUE_LENGTH_WITHOUT_FIELDS,
        )
        return None
    logger.debug(
        "Accepted %.80r: its summary and labels give company %.80r, location %.80r, pay %.80r, work type %.80r",
        advert.job_title,
        advert.company,
        advert.location,
        advert.salary,
        advert.work_type,
    )
    return advert


def _split_title_line(line: Line, link: JobLink) -> tuple[str, list[Line]]:
    """Return the title in `line`, which has the job's `link`, and the rest of `line` as new lines of the card.

    The rest is the text after the title, or each further cell of a one-line plain-text card. Text as short as a badge
    ("NEW") is dropped.
    """
    title = line.links.get(link.url) or line.text
    remainder = line.text.partition(title)[2].strip(" -–|·")
    if len(remainder) > _MAX_BADGE_LENGTH:
        return title, [Line(remainder)]
    if not link.text:  # Plain text may have a whole card on one line.
        cells = [cell for cell in map(clean_line, line.text_nodes) if cell]
        if len(cells) >= _MIN_SINGLE_LINE_CARD_CELL_COUNT:
            return cells[0], [Line(cell) for cell in cells[1:]]
    return title, []


def _strip_leading_noise(lines: list[Line], title: str) -> list[Line]:
    """Return the `lines` that have text, without leading buttons and repetitions of `title`.

    The last two lines with text are never removed, even if they are buttons or the title.
    """
    lines = [line for line in lines if line.text]
    start = 0
    while len(lines) - start > _MIN_CARD_LINE_COUNT and (
        links.is_button_line(lines[start]) or lines[start].text == title
    ):
        start += 1
    return lines[start:]


def _consume_leading_labels(advert: Advert, lines: list[Line]) -> list[Line]:
    """Set the fields of `advert` from any label group at the start of `lines`, and return the remaining lines."""
    groups = find_label_groups(lines[:_MAX_LEADING_LABEL_LINE_COUNT])
    if not groups or groups[0].start > 0:
        return lines
    groups[0].copy_to(advert)
    return lines[groups[0].end :]


def _consume_labels_around_description(advert: Advert, lines: list[Line]) -> list[Line]:
    """Set the fields of `advert` from the label group before or after the description, and return the description.

    A description may contain labels too, so the largest group in `lines` is used, and the last in a tie. A single label
    that follows text and precedes over 300 characters is part of the description, and sets no field.
    """
    groups = find_label_groups(lines)
    if not groups:
        return _truncate_at_terminator(lines)
    group = max(reversed(groups), key=lambda group: len(group.values_by_field))
    trailing_lines = _truncate_at_terminator(lines[group.end :])
    trailing_length = sum(len(line.text) for line in trailing_lines)
    if group.start == 0:
        group.copy_to(advert)
        return trailing_lines if trailing_length > _MAX_RESIDUE_LENGTH_AFTER_LEADING_LABELS else []
    if len(group.values_by_field) == 1 and trailing_length > _MAX_RESIDUE_LENGTH_AFTER_SINGLE_LABEL:
        return _truncate_at_terminator(lines)  # The label is part of the description.
    group.copy_to(advert)
    return lines[: group.start]


def _truncate_at_terminator(lines: list[Line]) -> list[Line]:
    """Return the `lines` before the first that ends the advert."""
    for index, line in enumerate(lines):
        if _is_advert_terminator(line):
            return lines[:index]
    return lines


def _is_advert_terminator(line: Line) -> bool:
    """Return True if `line` is past the advert's text: buttons, a navigation link or a footer."""
    return (
        links.is_button_line(line)
        or any(map(links.is_navigation_url, line.links))
        or classification.is_footer(line.text)
    )


def _build_description(lines: list[Line]) -> str | None:
    """Return the text of `lines` without buttons and "Show more" links, or None if that is empty."""
    description_lines = [
        replace(line, text=clean_line(links.SHOW_MORE_TEXT.sub("", line.text)))
        for line in lines
        if not links.is_button_line(line)
    ]
    return html_text.join_lines(description_lines) or None


def _has_enough_content(advert: Advert) -> bool:
    """Return True if `advert` has a work type, salary, company, ref or location, or a long enough description."""
    values = (advert.work_type, advert.salary, advert.company, advert.ref, advert.location)
    return any(values) or len(advert.description or "") > _MAX_RESIDUE_LENGTH_WITHOUT_FIELDS
