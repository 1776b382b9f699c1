"""Segmentation of a body's lines into cards, given the line of each card's title.

A card's container is the HTML block that holds its title and no other title. Plain text has no containers.
"""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from popit.mail.html_text import Line
from popit.parsing.cards import classification
from popit.parsing.cards.classification import LocationScore, TextType
from popit.text.vocabulary import ALERT_TERMS

_MAX_LEADING_LINE_COUNT = 4  # Lines of a card above its title.
_MAX_TRAILING_LINE_COUNT = 24  # Lines of a card from its title onwards.
# Greater than `_MAX_LEADING_LINE_COUNT`, so that a container with too many leading lines is recognised.
_MAX_CONTAINER_LOOKBEHIND_LINE_COUNT = _MAX_LEADING_LINE_COUNT + 2
# The container of a single card holds its title and the first 2 lines with text among the next 5 lines.
_SINGLE_CARD_DETAIL_LINE_COUNT = 2
_SINGLE_CARD_LOOKAHEAD_LINE_COUNT = 5

_BUTTON_TYPES = (TextType.JOB_BUTTON, TextType.BUTTON, TextType.NON_JOB_BUTTON)
_DEFAULT_PROMINENCE = (0, False)  # No font size is given, and the text is not bold.


class CardSpan(NamedTuple):
    """The position of a card, which is `lines[start:end]`."""

    start: int
    title_index: int
    end: int


def classify_line(line: Line) -> TextType:
    """Return the type of the text of `line`. A link with no text, such as an image, is a BUTTON."""
    return classification.classify_text(line.text, bool(line.links)) if line.text else TextType.BUTTON


def segment_cards(lines: list[Line], title_indexes: list[int]) -> list[CardSpan]:
    """Return the span of the card at each of `title_indexes`, which are ascending and share one layout."""
    depth = _compute_container_depth(lines, title_indexes)
    containers = [_find_container(lines, title_index, depth) for title_index in title_indexes]
    starts = _find_card_starts(lines, title_indexes, containers)
    max_ends = [
        min(next_start, title_index + _MAX_TRAILING_LINE_COUNT)
        for title_index, next_start in zip(title_indexes, [*starts[1:], len(lines)], strict=True)
    ]
    repeated_style_ids = _find_repeated_styles(lines, title_indexes, max_ends) if len(title_indexes) > 1 else None
    spans = []
    for start, title_index, container, max_end in zip(starts, title_indexes, containers, max_ends, strict=True):
        end = _find_card_end(lines, title_index, container.stop, max_end, repeated_style_ids)
        spans.append(CardSpan(start, title_index, max(title_index + 1, end)))
    return spans


def _compute_container_depth(lines: list[Line], title_indexes: list[int]) -> int:
    """Return the nesting depth of the HTML blocks that contain the cards whose titles are at `title_indexes`.

    For several cards, it is the least depth at which no titles share a block. For one, it is that of the innermost
    block with both the title and the next two lines of text.
    """
    if len(title_indexes) > 1:
        return 1 + max(
            _count_common_ancestors(lines[first], lines[second]) for first, second in pairwise(title_indexes)
        )
    (title_index,) = title_indexes
    title_line = lines[title_index]
    next_lines = lines[title_index + 1 : title_index + 1 + _SINGLE_CARD_LOOKAHEAD_LINE_COUNT]
    detail_lines = [line for line in next_lines if line.text][:_SINGLE_CARD_DETAIL_LINE_COUNT]
    return min((_count_common_ancestors(title_line, line) for line in detail_lines), default=len(title_line.block_ids))


def _count_common_ancestors(first: Line, second: Line) -> int:
    """Return the number of HTML blocks that contain both `first` and `second`."""
    ancestor_count = 0
    for first_block_id, second_block_id in zip(first.block_ids, second.block_ids, strict=False):
        if first_block_id != second_block_id:
            break
        ancestor_count += 1
    return ancestor_count


def _find_container(lines: list[Line], title_index: int, depth: int) -> range:
    """Return the line indexes of the title's ancestor block at `depth`, or only `title_index` if it has none.

    The range is limited to a few lines above the title, and `_MAX_TRAILING_LINE_COUNT` below it.
    """
    start, end = title_index, title_index + 1
    if 0 < depth <= len(lines[title_index].block_ids):
        block_id = lines[title_index].block_ids[depth - 1]
        while (
            start > 0
            and title_index - start <= _MAX_CONTAINER_LOOKBEHIND_LINE_COUNT
            and block_id in lines[start - 1].block_ids
        ):
            start -= 1
        while end < len(lines) and end - title_index <= _MAX_TRAILING_LINE_COUNT and block_id in lines[end].block_ids:
            end += 1
    return range(start, end)


def _find_card_starts(lines: list[Line], title_indexes: list[int], containers: list[range]) -> list[int]:
    """Return the index of each card's first line, which is its title or a line shortly above, such as a company.

    `title_indexes` has each card's title, and `containers` the line indexes of the HTML block around each title.
    """
    if len(title_indexes) == 1:
        return [_find_single_card_start(lines, title_indexes[0], containers[0].start)]
    starts = [
        max(container.start, title_index - _MAX_LEADING_LINE_COUNT)
        for title_index, container in zip(title_indexes, containers, strict=True)
    ]
    is_flat_list = starts == title_indexes
    if is_flat_list and _has_name_above_each_title(lines, title_indexes):
        return [start - 1 for start in starts]
    return starts


def _find_single_card_start(lines: list[Line], title_index: int, container_start: int) -> int:
    """Return `container_start` if the lines from there to the title are a few short values, or else `title_index`."""
    leading_lines = lines[container_start:title_index]
    are_in_card = len(leading_lines) <= _MAX_LEADING_LINE_COUNT and all(map(_may_precede_title, leading_lines))
    return container_start if are_in_card else title_index


def _may_precede_title(line: Line) -> bool:
    """Return True if `line` may be above the title within a card, as a logo, a company or a badge may."""
    if line.is_heading:
        return False
    return not line.text or (
        classify_line(line) in (TextType.NAME, TextType.BADGE, TextType.AGE)
        and not classification.contains_job_count(line.text)
    )


def _has_name_above_each_title(lines: list[Line], title_indexes: list[int]) -> bool:
    """Return True if the line above each of `title_indexes` is a name, such as a company, that starts that card.

    The names must share a style that differs from the titles'. Return False if the first is the heading of the list, or
    if the last resembles a location, which would end the previous card.
    """
    if title_indexes[0] == 0:
        return False
    name_lines = [lines[title_index - 1] for title_index in title_indexes]
    first_line, last_line = name_lines[0], name_lines[-1]
    title_style_id = lines[title_indexes[0]].style_id
    have_same_style = all(line.style_id == first_line.style_id != title_style_id for line in name_lines)
    are_names = all(line.text and classify_line(line) == TextType.NAME for line in name_lines)
    is_list_heading = ALERT_TERMS.contains_phrase("announcement", first_line.text) or first_line.text.endswith(":")
    return (
        have_same_style
        and are_names
        and not is_list_heading
        and classification.score_location_likelihood(last_line.text) <= LocationScore.NEUTRAL
    )


def _find_repeated_styles(lines: list[Line], title_indexes: list[int], max_ends: list[int]) -> set[int]:
    """Return the style ids that occur in several cards, taking each card from its title to its entry in `max_ends`."""
    card_counts = Counter(
        style_id
        for title_index, max_end in zip(title_indexes, max_ends, strict=True)
        for style_id in {line.style_id for line in lines[title_index:max_end]}
    )
    return {style_id for style_id, card_count in card_counts.items() if card_count > 1}


def _find_card_end(
    lines: list[Line], title_index: int, container_end: int, max_end: int, repeated_style_ids: set[int] | None
) -> int:
    """Return the index after the last line of the card at `title_index`, which is at most `max_end`.

    The card extends at least to `container_end`, the end of its HTML block. It then ends after its closing buttons, or
    before boilerplate, a horizontal rule, another title or heading, or text whose style is not in `repeated_style_ids`,
    the styles that several cards share. That is None for a mail's only card, which may also end within its block.
    """
    title_line = lines[title_index]
    is_single_card = repeated_style_ids is None
    has_container_details = container_end - title_index > _SINGLE_CARD_DETAIL_LINE_COUNT
    has_details = has_closing_button = False
    for index in range(title_index + 1, max_end):
        line = lines[index]
        text_type = classify_line(line)
        is_button = text_type in _BUTTON_TYPES and bool(line.links) and bool(line.text or not line.block_ids)
        is_past_container = index >= container_end
        if is_past_container or is_single_card:
            is_html_prose = text_type == TextType.PROSE and bool(line.block_ids)
            is_external_prose = is_single_card and is_html_prose and is_past_container and has_container_details
            if is_external_prose or _is_card_boundary(line, title_line) or (has_closing_button and not is_button):
                return index
            is_unique_text = (
                repeated_style_ids is not None
                and line.style_id not in repeated_style_ids
                and text_type in (TextType.NAME, TextType.PROSE)
            )
            if has_details and ((is_unique_text and ":" not in line.text) or _is_section_heading(line, title_line)):
                return index
        has_closing_button = has_closing_button or (is_button and has_details)
        has_details = has_details or (bool(line.text) and not is_button)
    return max_end


def _is_card_boundary(line: Line, title_line: Line) -> bool:
    """Return True if `line` is past the end of the card whose title is `title_line`.

    It is if it follows a horizontal rule, is another job's title, or is boilerplate. Boilerplate that ends in an
    ellipsis does not count, because it may be a truncated description.
    """
    if classify_line(line) == TextType.BOILERPLATE and not line.text.endswith(("…", "...")):
        return True
    is_other_title = (
        (_is_as_prominent(line, title_line) or line.is_heading)
        and (_has_different_links(line, title_line) or not title_line.links)
        and classification.is_job_title(line.text)
    )
    return line.follows_rule or is_other_title


def _is_section_heading(line: Line, title_line: Line) -> bool:
    """Return True if `line` is a linked name that may head the next jobs, as a company's name does.

    It must be at least as prominent as `title_line`, the current card's title, and share no link with it.
    """
    return (
        _has_different_links(line, title_line)
        and classify_line(line) == TextType.NAME
        and _is_as_prominent(line, title_line)
    )


def _is_as_prominent(line: Line, title_line: Line) -> bool:
    """Return True if `title_line` has a font size or is bold, and `line` is at least as prominent."""
    return line.prominence >= title_line.prominence > _DEFAULT_PROMINENCE


def _has_different_links(line: Line, title_line: Line) -> bool:
    """Return True if `line` has links, and shares none with `title_line`."""
    return bool(line.links) and line.links.keys().isdisjoint(title_line.links)
