"""The types that the parsers share: the result for a mail, and the description of a board."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, field

from popit.job_terms import Engagement, Ir35, Workplace
from popit.mail import addresses, urls
from popit.mail.html_text import Line
from popit.mail.message import Mail
from popit.settings import Handler, Retention
from popit.store.models import Advert, ApplicationDetails, EventRecord, JobRecord, MailKind, Record, RetentionClass
from popit.store.schema import IncompleteAlert

_HOST_AND_PORT = re.compile(r"[\w-]+(?:\.[\w-]+)*(?::\d+)?")
_ILLEGAL_URL_CHARACTER = re.compile(r'[ <>"\\]')


class RetentionPolicy(NamedTuple):
    """When a mail's records expire, and whether the mail is then deleted."""

    retention_class: RetentionClass | None = None  # None if no retention period applies.
    is_deletable: bool = False  # True if the mail may be deleted from the server when its records expire.

    def has_expired(self, sent: datetime, retention: Retention, now: datetime) -> bool:
        """Return True if a mail dated `sent` is older at `now` than the period that `retention` sets for its class.

        If `retention_class` is None, the mail never expires.
        """
        return self.retention_class is not None and sent < self.retention_class.get_cutoff(retention, now)


class ParseResult(Struct, kw_only=True):
    """The result of parsing one mail."""

    kind: MailKind
    records: dict[str, Record] = field(default_factory=dict)
    event: EventRecord | None = None
    incomplete_alert: IncompleteAlert | None = None
    problem: str | None = None  # Why parsing failed. It is published, so it must not quote the mail.
    retention_policy: RetentionPolicy = RetentionPolicy()
    handler: Handler = Handler.JOBS
    sender: str | None = None  # The board or domain that it came from, if it is or looks like an alert.
    is_sender_trusted: bool = False  # True if the sender is a board, or matches a route.

    @property
    def adverts(self) -> list[Advert]:
        """The adverts of the jobs among `records`."""
        jobs = (record for record in self.records.values() if isinstance(record, JobRecord))
        return [job.parsed_job for job in jobs if job.parsed_job]


class BoardParser(NamedTuple):
    """The dedicated parser of a board whose mail has more fields than the generic card parser extracts."""

    # Returns a mail's kind from its subject alone, or None if the subject does not determine it.
    classify_subject: Callable[[Mail], MailKind | None]
    # Returns every job that a body variant links to, by id. The value is None for a job that cannot be parsed.
    parse_cards: Callable[[list[Line]], dict[str, Advert | None]]
    # Returns the application in a confirmation, and the number of jobs that the mail links to.
    parse_confirmation: Callable[[Mail], tuple[ApplicationDetails, int]]
    # Returns True if a mail's text is that of a confirmation.
    is_confirmation: Callable[[Mail], bool]
    # Returns True if a mail's subject allows it to be deleted from the server when it expires.
    is_deletable: Callable[[Mail], bool]
    # Returns the public URL of the job that a link leads to, or None.
    get_public_url: Callable[[str], str | None]
    # Returns the identifier that both forms of a job's public URL share.
    get_advert_id: Callable[[str], str]
    # The CSS classes of text that is hidden only until the user taps "Show more".
    shown_classes: tuple[str, ...] = ()


class DefaultTerms(NamedTuple):
    """The terms that all of a board's jobs have, unless an advert states otherwise."""

    ir35: Ir35 | None = None
    engagement: Engagement | None = None
    workplace: Workplace | None = None

    def fill_advert(self, advert: Advert) -> None:
        """Give `advert`, in place, the default IR35 status, engagement and workplace, where it lacks its own.

        The engagement is written to `inferred_engagement`, not `engagement`. An IR35 status implies a contract, so an
        advert that has one defaults to CONTRACT, and a permanent job gets no status.
        """
        if advert.inferred_engagement != Engagement.PERMANENT:
            advert.ir35 = advert.ir35 or self.ir35
        if not (advert.engagement or advert.inferred_engagement):
            advert.inferred_engagement = Engagement.CONTRACT if advert.ir35 else self.engagement
        advert.workplace = advert.workplace or self.workplace


class Board(NamedTuple):
    """The properties of a job board that cannot be inferred from its mail."""

    name: str
    domains: tuple[str, ...]  # Of its senders, including any subdomain.
    job_link: str = ""  # A regular expression for a link to one of its jobs. It also matches inside a tracking link.
    address: str = ""  # The template of a job's public URL, with the named groups of `job_link` in braces.
    alert_senders: tuple[str, ...] = ("*",)  # Wildcard patterns, for a board whose other mail also has job cards.
    rejection_subject: str = ""  # A regular expression for the subject of a rejection whose body may not state it.
    parser: BoardParser | None = None
    default_terms: DefaultTerms = DefaultTerms()

    def matches_sender(self, sender: str) -> bool:
        """Return True if the address `sender` is at one of the board's domains or their subdomains."""
        return addresses.is_address_in_domains(sender, self.domains)

    def get_public_url(self, url: str) -> str | None:
        """Return the public URL of the job that `url` links to, or None. `url` itself may identify the user."""
        if self.parser:
            return self.parser.get_public_url(url)
        if not self.job_link:
            return None
        for destination in urls.iter_destinations(url):
            match = re.search(self.job_link, destination, re.I)
            if match and (public_url := self._format_address(match.groupdict(""))):
                return public_url
        return None

    def find_public_url(self, links: Iterable[str]) -> str | None:
        """Return the public URL for the first of `links` that leads to one of the board's jobs, or None."""
        return next(filter(None, map(self.get_public_url, links)), None)

    def _format_address(self, groups: dict[str, str]) -> str | None:
        """Return the URL template `address` filled with `groups`, the named groups of a match of `job_link`.

        Return None if the result is not a valid http(s) URL, or if all the groups that the template uses are empty.
        """
        url = self.address.format_map(groups)
        is_unfilled = url == self.address.format_map(dict.fromkeys(groups, ""))  # Every job would get this URL.
        return url if not is_unfilled and _is_valid_public_url(url) else None


def _is_valid_public_url(url: str) -> bool:
    """Return True if `url` is an http(s) URL with a well-formed host and port, no login and no illegal character."""
    parts = urls.split_url(url)
    if not _HOST_AND_PORT.fullmatch(parts.netloc) or not url.isprintable() or _ILLEGAL_URL_CHARACTER.search(url):
        return False
    try:
        return parts.port != 0
    except ValueError:  # The port is out of range.
        return False
