"""The DMARC verdict that the mailbox's own server recorded in a mail's headers."""

import logging
import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import takewhile

from popit.mail import addresses
from popit.mail.message import Mail

logger = logging.getLogger(__name__)

# One result of a header, up to the next semicolon that is outside comments and quotes.
_RESULT = re.compile(r'(?:\([^()]*\)|"[^"]*"|[^;])+')
_COMMENT_OR_QUOTED = re.compile(r'\([^()]*\)|"[^"]*"')
_DMARC_RESULT = re.compile(r"dmarc ?= ?(\w+)")
# "arc=pass (i=1 dkim=pass dmarc=pass fromdomain=a.org)" at Gmail, and "arc=pass (0 dmarc=[1,1,header.from=a.org])" at
# Outlook.
_EARLIER_DMARC_PASS = re.compile(
    r"arc ?= ?pass ?\([^()]*?(?<=[ (;])dmarc=(?:pass\b|\[1,1\b)(?:[ ,](?:fromdomain|header\.from)=(?P<domain>[\w.-]+))?"
)
# How Fastmail and Outlook report that a trusted ARC chain overrides the failure.
_ARC_OVERRIDE = re.compile(r"dmarc ?=.*\spolicy\.arc-aware-result=pass\b|compauth=pass reason=130\b")


class DmarcVerdict(Enum):
    """How far a mail's From address can be believed."""

    NOT_FAILED = auto()  # It passed, or the server gave no result.
    FORWARDED = auto()  # It failed, but the server verified an ARC chain in which it had passed before forwarding.
    FAILED = auto()


def get_dmarc_verdict(mail: Mail) -> DmarcVerdict:
    """Return the receiving server's DMARC verdict on `mail`, and log it if DMARC failed.

    A failure gives FAILED, or FORWARDED if the server reports an earlier pass through ARC. Any other result, or none,
    gives NOT_FAILED.
    """
    results: list[str] = []
    for header_results in _iter_trusted_results(mail):
        results += header_results
        if dmarc_match := next(filter(None, map(_DMARC_RESULT.match, map(_strip_comments, header_results))), None):
            break  # A header below this one may be the sender's, under the server's name.
    else:
        return DmarcVerdict.NOT_FAILED
    if dmarc_match[1] != "fail":
        return DmarcVerdict.NOT_FAILED
    has_earlier_pass = any(_ARC_OVERRIDE.match(_strip_comments(result)) for result in results) or any(
        _reports_earlier_pass(result, mail) for result in (*results, *_iter_arc_results(mail))
    )
    verdict = DmarcVerdict.FORWARDED if has_earlier_pass else DmarcVerdict.FAILED
    logger.debug("DMARC verdict for %.80r: %s; the server reports %.80r", mail.sender, verdict.name, dmarc_match.string)
    return verdict


def _iter_trusted_results(mail: Mail) -> Iterator[list[str]]:
    """Yield the fields of each Authentication-Results header that names the same registered domain as the topmost.

    The topmost is first. A server may write several, as iCloud does from bimi.icloud.com and dmarc.icloud.com.
    """
    headers = [_split_results(header) for header in mail.get_headers("authentication-results")]
    if len(headers) == 1:  # The usual case, which needs no Public Suffix List.
        yield headers[0]
    else:
        yield from (results for results in headers if _get_server_site(results) == _get_server_site(headers[0]))


def _iter_arc_results(mail: Mail) -> Iterator[str]:
    """Yield each field, such as "dmarc=pass", of the ARC-Authentication-Results headers from the receiving server.

    Those are the headers above the topmost Authentication-Results, where no sender can put one.
    """
    upper_names = takewhile(lambda name: name != "authentication-results", mail.header_names)
    header_count = list(upper_names).count("arc-authentication-results")
    for header in mail.get_headers("arc-authentication-results")[:header_count]:
        yield from _split_results(header)


def _reports_earlier_pass(result: str, mail: Mail) -> bool:
    """Return True if `result` is a verified ARC chain with a DMARC pass, for no other domain than that of `mail`."""
    if match := _EARLIER_DMARC_PASS.match(result):
        return addresses.get_registered_domain(match["domain"] or mail.sender) == mail.sender_domain
    return False


def _split_results(header: str) -> list[str]:
    """Return the lower-case fields of `header`, split at each semicolon that is outside comments and quotes.

    The fields keep their comments.
    """
    return [result.strip() for result in _RESULT.findall(header.lower())]


def _strip_comments(result: str) -> str:
    """Return `result` without comments and quoted strings, in which a sender's text may appear."""
    return _COMMENT_OR_QUOTED.sub(" ", result).strip()


def _get_server_site(results: list[str]) -> str:
    """Return the registered domain of the server named in `results`, the fields of one Authentication-Results header.

    Return "" if the header names no server, as Outlook's does not.
    """
    first_field = _strip_comments(results[0]) if results else ""
    server_name = "" if "=" in first_field else first_field.partition(" ")[0]
    return addresses.get_registered_domain(server_name) or server_name
