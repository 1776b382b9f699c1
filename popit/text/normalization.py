"""Normalisation of job titles, company names and references, so that different spellings compare equal.

The rules depend on the purpose of the comparison. Those for clustering are hashed into stored repost keys, and
those for ranking determine the cached embeddings, so a change to either needs that package's version raised.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto
from functools import lru_cache

from popit.text.cleaning import strip_accents
from popit.text.vocabulary import RANKING_TERMS

type Tokens = frozenset[str]


class Purpose(Enum):
    """What a title or company name is normalised for."""

    CLUSTERING = auto()  # Matching two postings. Agencies reword a title, so terms and synonyms are ignored.
    APPLICATION_MATCHING = auto()  # Matching a reply to an application. Employers keep a title's wording.
    RANKING = auto()  # Matching a title to the CV. Only the occupation matters, so seniority is ignored too.


_TOKEN = re.compile(r"\w[\w#+]*")
_PAY = r"[£$€][\d,.k\ -]+\w*"  # "£600pd"
_TITLE_QUALIFIER = re.compile(
    rf"""
      {_PAY}
    | \b\d+\+?[\ -]?(?:months?|years?|weeks?|days?)\b       # 6 months
    | \bx\ ?\d\b | \b\d\ ?x\b                               # x2
    | \b[hmf](?:/[hmfwd])+\b                                # m/f/d
    | \b(?:(?:inside|outside)\ (?:of\ )?)?ir\ ?35\b         # Outside IR35, but not Outside Sales
    | \b(?:active\ )?(?:sc|dv|security\ clear\w+)\b         # Active SC, but not Active Directory
    | \b(?:cleared|clearance|eligible|contractor|freelance|urgent|required|up\ ?to|per\ day|a\ day|in|with)\b
    """,
    re.VERBOSE,
)
_PAY_OR_DURATION = re.compile(rf"{_PAY}|\b\d+ months?\b", re.I)
# Before another word, these may be part of the occupation: "Contract Manager", "Remote Sensing Engineer".
_TRAILING_CONTRACT_TERMS = re.compile(
    r"\b(?:(?:fully |100% )?(?:contract|permanent|remote|hybrid)(?: role| working)? *)+(?![ a-z])"
)
_STOP_WORD = re.compile(r"\b(?:and|of|the)\b")
_SPLIT_COMPOUND = re.compile(r"\b(full|front|back|dev)[ -](?=stack|end|ops)")  # "front end"
_DANGLING_PUNCTUATION = re.compile(r"\(\W*\)|^[\s,./–—|-]+|[\s,/–—|-]+$")

_SENIOR_ABBREVIATIONS = {"sr": "senior", "snr": "senior"}
_TITLE_SYNONYMS: Mapping[Purpose, Mapping[str, str]] = {
    Purpose.CLUSTERING: _SENIOR_ABBREVIATIONS | dict.fromkeys(("engineer", "programmer", "dev"), "developer"),
    Purpose.APPLICATION_MATCHING: _SENIOR_ABBREVIATIONS | {"jr": "junior", "mgr": "manager"},
}
_SENIORITY_TOKENS = frozenset(
    "senior junior lead principal staff head assistant associate manager i ii iii iv 1 2 3 4".split()
)

_LEGAL_FORMS = frozenset("the ltd limited plc inc llp llc group".split())
_IGNORED_COMPANY_TOKENS = {
    Purpose.CLUSTERING: _LEGAL_FORMS | {"uk", "recruitment", "specialist"},
    Purpose.APPLICATION_MATCHING: _LEGAL_FORMS | {"corp", "corporation", "co", "company", "gmbh", "and"},
}
_DOMAIN_SUFFIX = re.compile(r"(?<=\w)\.(?:io|ai|com|co(?:\.uk)?|net|org|app|dev)\b", re.I)  # "Acme.io"
_MIN_COMPANY_PREFIX_LENGTH = 4
_MAX_COMPANY_TERM_LENGTH = 20

_WORD_OR_CODE = re.compile(r"\w+(?:[/-]\w+)*")
_MIN_REFERENCE_LENGTH = 4


@lru_cache(maxsize=4096)
def tokenize(text: str | None) -> Tokens:
    """Return the set of lower-case words in `text`, which is empty for None. "C#" and "C++" keep their symbols."""
    return frozenset(_TOKEN.findall((text or "").lower()))


@lru_cache(maxsize=4096)
def normalize_title(title: str, purpose: Purpose) -> str:
    """Return `title` without the words that `purpose` ignores. It is in lower case, except for ranking.

    Clustering drops pay, durations, contract terms and stop words, and application matching only stop words. Ranking
    drops pay, durations, seniority and contract terms, but returns `title` if nothing would remain.
    """
    match purpose:
        case Purpose.CLUSTERING:
            text = _TITLE_QUALIFIER.sub(" ", _SPLIT_COMPOUND.sub(r"\1", title.lower()))
            return _TRAILING_CONTRACT_TERMS.sub(" ", _STOP_WORD.sub(" ", text))
        case Purpose.APPLICATION_MATCHING:
            return _STOP_WORD.sub(" ", title.lower())
        case Purpose.RANKING:
            qualifiers = RANKING_TERMS.get_pattern("seniority", "contract terms", folded=False)
            text = qualifiers.sub(" ", _PAY_OR_DURATION.sub(" ", title))
            return _DANGLING_PUNCTUATION.sub("", " ".join(text.split())).strip() or title


@lru_cache(maxsize=4096)
def tokenize_title(title: str | None, purpose: Purpose) -> Tokens:
    """Return the set of lower-case words that `normalize_title` keeps, with the synonyms of `purpose` unified.

    For example, clustering turns "Snr Engineer" into {"senior", "developer"}. None gives an empty set.
    """
    synonyms = _TITLE_SYNONYMS.get(purpose, {})
    return frozenset(synonyms.get(token, token) for token in tokenize(normalize_title(title or "", purpose)))


def are_titles_nested(first: Tokens, second: Tokens) -> bool:
    """Return True if, apart from seniority, one title's tokens include the other's, and neither is empty."""
    first, second = first - _SENIORITY_TOKENS, second - _SENIORITY_TOKENS
    return bool(first and second) and (first <= second or second <= first)


def are_titles_compatible(first: Tokens, second: Tokens) -> bool:
    """Return True if one title's tokens include the other's (even if empty), and no extra token is a seniority."""
    return (first <= second or second <= first) and _SENIORITY_TOKENS.isdisjoint(first ^ second)


@lru_cache(maxsize=4096)
def tokenize_company(name: str | None, purpose: Purpose) -> tuple[str, ...]:
    """Return the lower-case words of a company's `name` in order, without those that `purpose` ignores.

    Raise KeyError for `Purpose.RANKING`.
    """
    ignored_tokens = _IGNORED_COMPANY_TOKENS[purpose]
    return tuple(token for token in _TOKEN.findall((name or "").lower()) if token not in ignored_tokens)


@lru_cache(maxsize=4096)
def build_company_key(name: str | None) -> str:
    """Return `name` as one unaccented word, which can be compared with a domain name: "Acme Co." gives "acme".

    Legal forms, "the", "and" and a suffix such as ".io" are dropped. The key is "" if nothing remains.
    """
    name = _DOMAIN_SUFFIX.sub("", strip_accents(name or ""))
    return "".join(tokenize_company(name, Purpose.APPLICATION_MATCHING))


def are_company_keys_similar(first: str, second: str) -> bool:
    """Return True if the keys are equal and non-empty, or one is a prefix of the other of at least four characters."""
    shorter, longer = sorted((first, second), key=len)
    return (
        bool(shorter) and longer.startswith(shorter) and (len(shorter) >= _MIN_COMPANY_PREFIX_LENGTH or first == second)
    )


def _list_company_key_prefixes(key: str) -> list[str]:
    """Return the prefixes of `key` that have at least four characters, shortest first, excluding `key` itself."""
    return [key[:length] for length in range(_MIN_COMPANY_PREFIX_LENGTH, len(key))]


def list_company_index_terms(key: str) -> list[str]:
    """Return the terms under which to index the company `key`: "acmeco" gives "acmeco", "acme*" and "acmec*".

    The prefixes have at least four characters, and a long key is truncated first. The terms include one of the
    `list_company_query_terms` of every similar key.
    """
    key = key[:_MAX_COMPANY_TERM_LENGTH]
    return [key, *(f"{prefix}*" for prefix in _list_company_key_prefixes(key))]


def list_company_query_terms(key: str) -> list[str]:
    """Return the terms to look up, in an index of `list_company_index_terms`, for company keys similar to `key`.

    "acmeco" gives "acmeco" for an equal key, "acmeco*" for longer keys, and "acme" and "acmec" for shorter ones.
    """
    key = key[:_MAX_COMPANY_TERM_LENGTH]
    return [key, f"{key}*", *_list_company_key_prefixes(key)]


def find_reference_codes(text: str) -> set[str]:
    """Return the possible job references in `text`: its words of four or more characters with a digit, lower-cased."""
    words = _WORD_OR_CODE.findall(text.lower())
    return {word for word in words if len(word) >= _MIN_REFERENCE_LENGTH and any(map(str.isdigit, word))}
