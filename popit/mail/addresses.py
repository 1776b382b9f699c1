"""Lenient extraction of lower-case addresses from the From and To headers, and comparison of their domains."""

import re
from collections.abc import Iterable
from email.utils import getaddresses
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

_MAX_HEADER_LENGTH = 64 * 1024  # Sufficient for thousands of recipients. It bounds the parsing time.
_MAX_DOMAIN_LENGTH = 255

# '"Acme, Inc"' or "(Acme)". An address inside either is only part of a display name.
_QUOTED_OR_COMMENT = re.compile(r'"[^"]*"|\([^()]*\)')
# `getaddresses` joins the words on either side of a space, discards everything after an unclosed quote or bracket,
# and recurses at each "(" and ":". It therefore receives only the text between these separators.
_SEPARATORS = re.compile(r'[\s"()\[\]:;]+')
# "a+b@example.org". A lenient parse may also return "@example.org", or leave invalid characters after the domain.
_WELL_FORMED_ADDRESS = re.compile(r"[^@]+@[\w.-]+")
_DOTTED_DOMAIN = re.compile(r"[\w-]+(?:\.[\w-]+)+")


def parse_sender(header: str) -> str:
    """Return, in lower case, the address in the last angle brackets of `header`, or else its first address.

    Return "" if there is none, or if any candidate is malformed. The sender determines whether a mail may be deleted,
    so a valid address is never substituted for a malformed one.
    """
    text = _normalize_header(header)
    bracketed_text = text.rpartition("<")[2]
    if "@" in bracketed_text:
        text = bracketed_text
    addresses = _parse_addresses(text)
    are_all_well_formed = len(addresses) == text.count("@")
    return addresses[0] if addresses and are_all_well_formed else ""


def parse_recipients(header: str) -> list[str]:
    """Return every well-formed address in `header` that is outside quotes and comments, in lower case."""
    return _parse_addresses(_normalize_header(header))


def get_registered_domain(address: str) -> str:
    """Return "example.co.uk" for "alerts@mail.example.co.uk", or "" if `address` has no dotted domain."""
    domain = address[-_MAX_DOMAIN_LENGTH:].rpartition("@")[2].lower()
    if not _DOTTED_DOMAIN.fullmatch(domain):
        return ""
    return _load_public_suffixes().privatesuffix(domain) or domain  # "nhs.uk" is itself a public suffix.


def is_address_in_domains(address: str, domains: Iterable[str]) -> bool:
    """Return True if the domain of `address` is one of `domains` or a subdomain of one. The match is case-sensitive."""
    return any(address.endswith((f"@{domain}", f".{domain}")) for domain in domains)


def _normalize_header(header: str) -> str:
    """Return `header` truncated to the length limit, in lower case, and without quoted strings or comments."""
    return _QUOTED_OR_COMMENT.sub(" ", header[:_MAX_HEADER_LENGTH]).lower()


def _parse_addresses(text: str) -> list[str]:
    """Return the well-formed addresses in `text`, a normalised header."""
    candidates = [token for token in _SEPARATORS.split(text) if "@" in token]
    matches = (_WELL_FORMED_ADDRESS.match(address) for _, address in getaddresses(candidates, strict=False))
    return [match[0] for match in matches if match]


@cache
def _load_public_suffixes() -> "PublicSuffixList":
    """Return the ICANN section of the Public Suffix List that is bundled with the library."""
    from publicsuffixlist import PublicSuffixList  # Deferred, because it is slow to import.

    return PublicSuffixList(only_icann=True)
