"""Parsing of a job alert: the choice of parser and body variant, each job's URL, and the jobs that cannot be parsed.

The board's parser, if it has one, precedes the generic parser. Each tries the HTML body and then the plain-text body.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

from popit.mail import html_text, urls
from popit.mail.forwarding import OriginalMessage
from popit.mail.html_text import Line
from popit.parsing.attributes import extraction
from popit.parsing.cards import classification, detection, employer, layout
from popit.parsing.cards.classification import TextType
from popit.parsing.cards.fields import Card
from popit.parsing.cards.segmentation import classify_line
from popit.parsing.models import Board, BoardParser
from popit.store.models import Advert
from popit.text.vocabulary import ALERT_TERMS

logger = logging.getLogger(__name__)

_MAX_HEADING_LINE_COUNT = 8
# The text below a single card is its full description if it has this length, and this many bullets of this size.
_MIN_FULL_DESCRIPTION_LENGTH = 500
_MIN_BULLET_COUNT = 2
_MIN_BULLET_WORD_COUNT = 6  # Including the bullet character.

# Every job in a mail, by a key that is unique within the mail. The value is None if the job cannot be parsed.
JobsByKey = dict[str, Advert | None]
# Returns the public URL of the job that a link leads to, or None if that is unknown.
PublicUrlResolver = Callable[[str], str | None]


class ParsedAlert(NamedTuple):
    """The result of parsing an alert, or one of its body variants."""

    jobs: JobsByKey
    is_from_board_parser: bool = False  # True if the generic parser contributed nothing.
    has_job_wording: bool = False  # True if the heading announces jobs, or a card has a button such as "Apply".
    has_saved_searches: bool = False
    lines: Sequence[Line] = ()  # Of the body variant that the generic parser used.

    @property
    def adverts(self) -> list[Advert]:
        """The jobs that were parsed."""
        return [advert for advert in self.jobs.values() if advert]

    @property
    def has_unparsed_jobs(self) -> bool:
        """True if a link or a button shows that there is a job that was not parsed."""
        return not all(self.jobs.values())


def count_parsed_jobs(jobs: JobsByKey) -> int:
    """Return the number of `jobs` that have an advert. The value of a job that could not be parsed is None."""
    return len([advert for advert in jobs.values() if advert])


def parse_alert(message: OriginalMessage, board: Board | None) -> ParsedAlert:
    """Return the jobs in `message`, with their attributes extracted. `board` is None if the sender is unknown.

    The board's dedicated parser, if any, runs first, and the generic parser only if that finds no job or leaves one
    unparsed. The board's default terms, such as an IR35 status, apply where an advert states none. If an unknown sender
    is an employer, it becomes each advert's company. Raise `MailParseError` if the mail exceeds a limit, such as
    `detection.MAX_JOB_COUNT`.
    """
    if board and board.parser:
        alert = _run_board_parser(message, board.name, board.parser)
        if not alert.jobs or alert.has_unparsed_jobs:
            alert = _fill_unparsed_jobs(alert, _run_generic_parser(message, board))
    else:
        alert = _run_generic_parser(message, board)
    if not board:
        employer.assign_employer(alert.adverts, message.mail.subject, alert.lines)
    for advert in filter(None, alert.jobs.values()):
        extraction.extract_attributes_within_limit(advert)
        if board:
            board.default_terms.fill_advert(advert)
    return alert


def _run_board_parser(message: OriginalMessage, board_name: str, parser: BoardParser) -> ParsedAlert:
    """Return the result of `parser` for the HTML body of `message`, or for its plain-text body if that is better.

    The plain text is tried only if the HTML gives no job or leaves one unparsed. `board_name` is only for the log.
    """

    def parse_body(lines: list[Line]) -> ParsedAlert:
        return ParsedAlert(parser.parse_cards(lines), is_from_board_parser=True)

    return _parse_best_variant(message, board_name, parse_body, parser.shown_classes)


def _run_generic_parser(message: OriginalMessage, board: Board | None) -> ParsedAlert:
    """Return the best result of the generic parser on the body variants of `message`. `board` resolves its links."""
    get_public_url: PublicUrlResolver = cache(board.get_public_url) if board else lambda url: None
    is_announced = ALERT_TERMS.contains_phrase("announcement", message.mail.subject)
    parse_body = partial(_parse_generic_body, get_public_url=get_public_url, is_announced=is_announced)
    return _parse_best_variant(message, "generic", parse_body)


def _parse_best_variant(
    message: OriginalMessage,
    parser_name: str,
    parse_body: Callable[[list[Line]], ParsedAlert],
    visible_classes: Collection[str] = (),
) -> ParsedAlert:
    """Apply `parse_body` to the HTML and then the plain-text body of `message`, and return the better result.

    The plain text is tried only if the HTML gives no job or leaves one unparsed. It is used if it has more parsed jobs,
    or the HTML has no job at all. Any surplus jobs in the HTML are then added as unparsed. Text with a CSS class in
    `visible_classes` is included even if it is hidden. `parser_name` is only for the log.
    """
    best_alert = ParsedAlert({})
    for variant_index, lines in enumerate(message.iter_body_variants(visible_classes)):
        variant_name = "HTML" if variant_index == 0 and message.mail.html else "plain-text"
        logger.debug("Running the %s parser on the %s body (%d lines)", parser_name, variant_name, len(lines))
        alert = parse_body(lines)
        parsed_count = count_parsed_jobs(alert.jobs)
        is_best = not best_alert.jobs or parsed_count > count_parsed_jobs(best_alert.jobs)
        outcome = "best result so far" if is_best else "discarded"
        logger.debug("Parsed %d of %d job(s) in the %s body: %s", parsed_count, len(alert.jobs), variant_name, outcome)
        if is_best:
            best_alert = alert._replace(
                lines=alert.lines if parsed_count else best_alert.lines or alert.lines,
                jobs=alert.jobs | _find_omitted_jobs(alert.jobs, best_alert.jobs),
                has_saved_searches=best_alert.has_saved_searches or alert.has_saved_searches,
            )
        if best_alert.jobs and all(best_alert.jobs.values()):
            break
    return best_alert


def _find_omitted_jobs(jobs: JobsByKey, previous_jobs: JobsByKey) -> JobsByKey:
    """Return the jobs that are in `previous_jobs`, from an earlier body variant, and not in `jobs`, as unparsed.

    Two variants may give one job different keys, so the result is limited to the difference between their sizes.
    """
    omitted_keys = [key for key in previous_jobs if key not in jobs]
    surplus_count = max(0, len(previous_jobs) - len(jobs))
    return dict.fromkeys(omitted_keys[:surplus_count])


def _fill_unparsed_jobs(board_alert: ParsedAlert, generic_alert: ParsedAlert) -> ParsedAlert:
    """Return `board_alert` with its unparsed jobs replaced, in order, by the adverts that only `generic_alert` has.

    Any further such adverts are appended. Return `generic_alert` if `board_alert` has no jobs.
    """
    if not board_alert.jobs:
        logger.debug("Using the generic parser's result: the board's parser found no jobs")
        return generic_alert
    known_titles_and_urls = {
        value for advert in board_alert.jobs.values() if advert for value in (advert.job_title, advert.job_url)
    }
    extra_adverts = [
        advert
        for advert in generic_alert.adverts
        if known_titles_and_urls.isdisjoint((advert.job_title, advert.job_url))
    ]
    logger.debug("Using the board parser's result; the generic parser has %d job(s) for its gaps", len(extra_adverts))
    if not extra_adverts:
        return board_alert
    replacements = iter(extra_adverts)
    jobs = {key: advert or next(replacements, None) for key, advert in board_alert.jobs.items()}
    return ParsedAlert(jobs | {f"surplus {index}": advert for index, advert in enumerate(replacements)})


def _parse_generic_body(lines: list[Line], get_public_url: PublicUrlResolver, *, is_announced: bool) -> ParsedAlert:
    """Return the jobs that the generic parser finds in `lines`, with duplicate cards counted once.

    A link to a job that has no card counts as an unparsed job. If `lines` have no such link and no list of the user's
    saved searches, repeated job buttons outside the cards count instead. `is_announced` is True if the subject has a
    phrase such as "new jobs", which is evidence that the cards are jobs. Raise `MailParseError` if there are more than
    `detection.MAX_JOB_COUNT` jobs.
    """
    original_lines, lines = lines, layout.normalize_layout(lines)
    heading = [line.text for line in lines if line.text][:_MAX_HEADING_LINE_COUNT]
    is_announced = is_announced or any(ALERT_TERMS.contains_phrase("announcement", text) for text in heading)
    cards, has_saved_searches = detection.detect_cards(
        lines, lambda url: get_public_url(url) is not None, is_announced=is_announced
    )
    if len(cards) == 1:
        _append_full_description(cards[0], lines)
    jobs: JobsByKey = {}
    for card in cards:
        _set_job_url(card, get_public_url)
        jobs.setdefault(_build_job_key(card.advert), card.advert)

    linked_urls = _list_linked_job_urls(lines, cards, get_public_url)
    if unparsed_jobs := dict.fromkeys(url for url in linked_urls if url not in jobs):
        logger.debug("%d linked job(s) have no card, and count as unparsed", len(unparsed_jobs))
        jobs |= unparsed_jobs
    elif not has_saved_searches and (button_count := _count_orphan_buttons(lines, cards)):
        logger.debug("%d job button(s) are in no card, and count as unparsed jobs", button_count)
        jobs |= {f"button {index}": None for index in range(button_count)}
    detection.check_job_count(len(jobs))
    return ParsedAlert(
        jobs,
        has_job_wording=_has_job_wording(lines, cards),
        has_saved_searches=has_saved_searches,
        lines=original_lines,
    )


def _append_full_description(card: Card, lines: list[Line]) -> None:
    """Append the unlinked `lines` between `card` and the footer to its description, in place, if they are an advert.

    They must have at least 500 characters and two bullets of five or more words, as in some single-job mails.
    """
    trailing_lines = lines[card.span.end :]
    footer_index = next(
        (index for index, line in enumerate(trailing_lines) if classify_line(line) == TextType.BOILERPLATE),
        len(trailing_lines),
    )
    unlinked_lines = [line for line in trailing_lines[:footer_index] if not line.links]
    text = html_text.join_lines(unlinked_lines)
    bullet_count = sum(
        line.text.startswith(html_text.BULLET) and classification.count_words(line.text) >= _MIN_BULLET_WORD_COUNT
        for line in unlinked_lines
    )
    if len(text) >= _MIN_FULL_DESCRIPTION_LENGTH and bullet_count >= _MIN_BULLET_COUNT:
        card.advert.description = "\n".join(filter(None, (card.advert.description, text)))


def _set_job_url(card: Card, get_public_url: PublicUrlResolver) -> None:
    """Set `card.advert.job_url` to the job's public URL, or else to the card's first http(s) link, or else to None.

    In the second case, also set `link_is_personal`, because the link may identify the user.
    """
    advert = card.advert
    advert.job_url = next(filter(None, map(get_public_url, card.urls)), None)
    if not advert.job_url:
        advert.job_url = next((url for url in card.urls if urls.split_url(url).hostname), None)
        advert.link_is_personal = advert.job_url is not None
        logger.debug("%.60r: no public URL, as none of its links match the board's `job_link`, if any", card.title)


def _build_job_key(advert: Advert) -> str:
    """Return the key that deduplicates `advert` within a mail: its public URL, or else its fields.

    A tracking link is no key, because each link to the same job has a different URL.
    """
    if advert.public_url:
        return advert.public_url
    return repr((advert.job_title, advert.company, advert.location, advert.salary, advert.ref, advert.description))


def _list_linked_job_urls(lines: list[Line], cards: list[Card], get_public_url: PublicUrlResolver) -> list[str]:
    """Return the public URL of each link to a job in `lines`, in order and with duplicates.

    A job that the heading above `cards` links to is excluded, because it may be the one that they are similar to.
    """
    leading_lines = lines[: cards[0].span.start] if cards else []
    is_short_heading = len(leading_lines) < _MAX_HEADING_LINE_COUNT
    heading_lines = [
        line
        for line in leading_lines
        if ALERT_TERMS.contains_phrase("list of jobs", line.text) or (is_short_heading and not line.block_ids)
    ]
    heading_urls = {get_public_url(url) for line in heading_lines for url in line.links}
    public_urls = (get_public_url(url) for line in lines for url in line.links)
    return [url for url in public_urls if url and url not in heading_urls]


def _count_orphan_buttons(lines: list[Line], cards: list[Card]) -> int:
    """Return the number of job buttons outside `cards` with the same text and style as several buttons inside them.

    If `cards` is empty, any repeated job button counts. Of several kinds of button, the most frequent counts.
    """
    card_line_indexes = {index for card in cards for index in range(card.span.start, card.span.end)}
    buttons = [
        (index, (line.text, line.style_id))
        for index, line in enumerate(lines)
        if line.links and classify_line(line) == TextType.JOB_BUTTON
    ]
    inside_counts = Counter(button for index, button in buttons if index in card_line_indexes)
    outside_counts = Counter(button for index, button in buttons if index not in card_line_indexes)
    if cards:
        return max((count for button, count in outside_counts.items() if inside_counts[button] > 1), default=0)
    return max((count for count in outside_counts.values() if count > 1), default=0)


def _has_job_wording(lines: list[Line], cards: list[Card]) -> bool:
    """Return True if one of the 8 `lines` above the first title announces jobs, or one of `cards` has a job button."""
    heading_lines = lines[: cards[0].span.title_index][-_MAX_HEADING_LINE_COUNT:] if cards else []
    is_announced = any(ALERT_TERMS.contains_phrase("announcement", line.text) for line in heading_lines)
    return is_announced or any(card.has_text_type(TextType.JOB_BUTTON) for card in cards)
