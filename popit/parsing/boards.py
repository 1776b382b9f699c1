"""The registry of job boards. Only this module and the dedicated parsers contain a board's link format."""

import re
from typing import NamedTuple
from urllib.parse import urlencode

from popit.job_terms import Ir35
from popit.mail.urls import is_url_in_domain, parse_query, split_url, unwrap_safe_link
from popit.parsing import jobserve
from popit.parsing.models import Board, DefaultTerms
from popit.settings import Settings

_URL_GAP = r"\S{0,600}?"  # The text between a link's host and its job id.
_COUNTRY_SUFFIX = r"(?:com|co\.[a-z]{2}|com\.[a-z]{2}|[a-z]{2})"
# In the query of a link that matches no board, these parameters identify the job. Any other may identify the user.
_JOB_ID_PARAMETERS = {"id", "jid", "jk", "job", "jobid", "job_id", "ref"}


class BoardRegistry(NamedTuple):
    """An immutable list of boards, in order of precedence."""

    boards: tuple[Board, ...]

    def find_by_sender(self, sender: str) -> Board | None:
        """Return the first board whose domains include the address `sender`, or None."""
        return next((board for board in self.boards if board.matches_sender(sender)), None)

    def find_by_links(self, urls: list[str]) -> Board | None:
        """Return the board of the first of `urls` that links to a job on any board, or None."""
        return next(filter(None, map(self._find_by_link, urls)), None)

    def _find_by_link(self, url: str) -> Board | None:
        """Return the first board on which `url` links to a job.

        A board from the settings never matches a link to the site of a board that has a dedicated parser.
        """
        for board in self.boards:
            if board.get_public_url(url) and (board in BOARDS or not _is_dedicated_board_url(url)):
                return board
        return None


def _build_stepstone_board(name: str, *domains: str) -> Board:
    """Return one of the Stepstone group's British boards, which share a link format. Its site is `domains[0]`."""
    job_link = rf"{re.escape(domains[0])}/{_URL_GAP}(?:job/(?:\S{{0,200}}-job)?|jobid=)(?P<id>\d{{5,}})"
    return Board(name, domains, job_link, f"https://www.{domains[0]}/job/{{id}}")


BOARDS = (
    jobserve.BOARD,
    Board(
        "linkedin",
        ("linkedin.com",),
        r"linkedin\.com/(?:comm/)?jobs/view/(?:[^/?]*-)?(?P<id>\d+)",
        "https://www.linkedin.com/jobs/view/{id}/",
        alert_senders=("jobalerts-noreply@*", "jobs-noreply@*", "jobs-listings@*"),
        rejection_subject=r"Your application to .+ at .+",
    ),
    Board(
        "indeed",
        ("indeed.com", "indeedemail.com"),
        r"(?://(?P<site>(?:www|[a-z]{2})\.))?"
        rf"(?<![\w-])indeed\.(?P<suffix>{_COUNTRY_SUFFIX})/{_URL_GAP}[?&;]jk=(?P<id>[0-9a-z]{{8,32}})\b",
        "https://{site}indeed.{suffix}/viewjob?jk={id}",
    ),
    Board(
        "cv-library",
        ("cv-library.co.uk",),
        rf"cv-library\.co\.uk{_URL_GAP}/job/(?P<id>\d+)",
        "https://www.cv-library.co.uk/job/{id}",
    ),
    Board(
        "efinancialcareers",
        ("efinancialcareers.com", "efinancialcareers.co.uk"),
        rf"efinancialcareers\.(?P<suffix>{_COUNTRY_SUFFIX})/(?P<name>jobs-[\w-]+)\.id(?P<id>\d+)",
        "https://www.efinancialcareers.{suffix}/{name}.id{id}",
    ),
    Board(
        "glassdoor",
        ("glassdoor.com", "glassdoor.co.uk"),
        rf"glassdoor\.(?P<suffix>{_COUNTRY_SUFFIX})/{_URL_GAP}[?&;](?:jobListingId|jl)=(?P<id>\d+)",
        "https://www.glassdoor.{suffix}/job-listing/j?jl={id}",
    ),
    Board("jobs.co.uk", ("jobs.co.uk",)),
    Board(
        "monster",
        ("monster.com", "monster.co.uk"),
        rf"monster\.(?P<suffix>{_COUNTRY_SUFFIX})/job-openings/(?P<id>[\w-]+)",
        "https://www.monster.{suffix}/job-openings/{id}",
    ),
    Board(
        "outsideir35",
        ("outsideir35.org.uk",),
        r"outsideir35\.org\.uk/jobs/(?P<id>[\w-]+/\w+)",
        "https://outsideir35.org.uk/jobs/{id}",
        default_terms=DefaultTerms(ir35=Ir35.OUTSIDE),
    ),
    Board(
        "reed",
        ("reed.co.uk",),
        r"reed\.co\.uk/jobs/(?P<name>[\w-]+)/(?P<id>\d+)",
        "https://www.reed.co.uk/jobs/{name}/{id}",
    ),
    Board(
        "talent",
        ("talent.com",),
        r"//(?P<site>www|[a-z]{2})\.talent\.com/(?:redirect|view)\?(?:\S{0,600}&)?id=(?P<id>\w+)",
        "https://{site}.talent.com/view?id={id}",
    ),
    Board("welcometothejungle", ("welcometothejungle.com", "otta.com")),
    Board("ziprecruiter", ("ziprecruiter.com", "ziprecruiter.co.uk")),
    _build_stepstone_board("totaljobs", "totaljobs.com", "totaljobsmail.com"),
    _build_stepstone_board("cwjobs", "cwjobs.co.uk", "cwjobsmail.co.uk"),
    _build_stepstone_board("milkround", "milkround.com"),
    _build_stepstone_board("nijobs", "nijobs.com"),
)
BUILT_IN_REGISTRY = BoardRegistry(BOARDS)
_DEDICATED_BOARDS = tuple(board for board in BOARDS if board.parser)

# The board that is assumed for routed mail from no board, and for records that another program wrote.
DEFAULT_BOARD = jobserve.BOARD


def build_registry(settings: Settings) -> BoardRegistry:
    """Return the boards that have a dedicated parser, then those in `settings`, then the other built-in boards."""
    if not settings.board:
        return BUILT_IN_REGISTRY
    user_boards = (
        Board(
            board.name,
            tuple(board.domains),
            board.job_link,
            board.address,
            default_terms=DefaultTerms(board.ir35, board.engagement, board.workplace),
        )
        for board in settings.board
    )
    generic_boards = (board for board in BOARDS if not board.parser)
    return BoardRegistry((*_DEDICATED_BOARDS, *user_boards, *generic_boards))


def _is_dedicated_board_url(url: str) -> bool:
    """Return True if `url` is on the site of a board that has a dedicated parser."""
    return any(is_url_in_domain(url, domain) for board in _DEDICATED_BOARDS for domain in board.domains)


def find_board_in_subject(subject: str) -> Board | None:
    """Return `DEFAULT_BOARD` (JobServe) if `subject` contains its name, in any case, or else None.

    No other board is detected.
    """
    return DEFAULT_BOARD if DEFAULT_BOARD.name in subject.lower() else None


def get_advert_id(source: str | None, url: str) -> str | None:
    """Return the identifier of the advert at the public `url` on the board named `source`.

    Only a dedicated parser extracts an id. For any other `source`, return `url` itself, or None if it is a search
    ("/jobs?q="), which may list several adverts.
    """
    board = next((board for board in BOARDS if board.name == source), None)
    if board and board.parser:
        return board.parser.get_advert_id(url)
    return None if "/jobs?q=" in url else url


def strip_tracking(url: str) -> str | None:
    """Return the job link `url` without the parts that may identify the user.

    A built-in board's link becomes its public URL. Any other loses its fragment and all query parameters except
    `_JOB_ID_PARAMETERS`. Return None if `url` is not an http(s) URL, or contains a username.
    """
    url = unwrap_safe_link(url)
    parts = split_url(url)
    if not parts.hostname or parts.username:
        return None
    if board := BUILT_IN_REGISTRY.find_by_links([url]):
        return board.get_public_url(url)
    query = {name: value for name, value in parse_query(url).items() if name in _JOB_ID_PARAMETERS}
    return parts._replace(query=urlencode(query), fragment="").geturl()
