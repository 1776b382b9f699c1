"""Dictionary matching of the skills in skills.txt, by greedy longest match over a text's tokens."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from popit.text.vocabulary import SKILLS

_MAX_CONTEXT_DISTANCE = 4  # In tokens, from an ambiguous term to the unambiguous term that confirms it.

_TOKEN = re.compile(
    r"\.(?:NET|[Nn]et)\b"
    r"|[^\W_]+(?:&[A-Za-z]\b|\+\+|#)?"  # "Python", "R&D", "C++", "C#"
    r"|[,;:|•\n]|\.(?= )"  # Punctuation that ends a phrase is also a token, so "SQL, Server" is not "SQL Server".
)
_ROLE_WORDS = {"developer", "developers", "engineer", "engineers", "programmer", "programming", "development"}

# The notation of skills.txt, which its header explains.
_CASE_SENSITIVE_MARKER = "="
_CONTEXT_REQUIRED_MARKER = "?"
_MARKERS = _CASE_SENSITIVE_MARKER + _CONTEXT_REQUIRED_MARKER
_NOT_A_SKILL = "Nothing"


class _Term(NamedTuple):
    """One name or alias of a skill."""

    tokens: list[str]  # In lower case.
    skill: str  # The canonical name.
    spellings: tuple[str, ...]  # The accepted spellings of the first token. Empty if it is case-insensitive.
    needs_context: bool


def find_skills(text: str) -> list[str]:
    """Return the canonical names of the skills in `text`, in order of first occurrence.

    Each is listed once. An ambiguous term, such as "Go", counts only before a role word or near an unambiguous term.
    """
    original_tokens = _TOKEN.findall(text)
    tokens = [token.lower() for token in original_tokens]
    term_by_index = {
        index: term for index, term in _match_terms(original_tokens, tokens).items() if term.skill != _NOT_A_SKILL
    }
    skills = (
        term.skill
        for index, term in term_by_index.items()
        if not term.needs_context or _has_context(index, term_by_index, tokens)
    )
    return list(dict.fromkeys(skills))


def _match_terms(original_tokens: list[str], tokens: list[str]) -> dict[int, _Term]:
    """Return the skill terms in `tokens` by start index, taking the longest at each index, without overlaps.

    `tokens` is `original_tokens` in lower case. A case-sensitive term must also match in `original_tokens`.
    """
    terms_by_first_token = _load_term_index()
    term_by_index: dict[int, _Term] = {}
    previous_end = 0
    for index, token in enumerate(tokens):
        if token not in terms_by_first_token or index < previous_end:
            continue
        for term in terms_by_first_token[token]:
            has_accepted_spelling = not term.spellings or original_tokens[index] in term.spellings
            end = index + len(term.tokens)
            if has_accepted_spelling and tokens[index:end] == term.tokens:
                term_by_index[index] = term
                previous_end = end
                break
    return term_by_index


def _has_context(index: int, term_by_index: dict[int, _Term], tokens: list[str]) -> bool:
    """Return True if the ambiguous term at `index` in `tokens`, such as "Go", is used as a skill.

    It must precede a word such as "developer", or be within four tokens of an unambiguous term in `term_by_index`.
    """
    next_index = index + 1
    if next_index < len(tokens) and tokens[next_index] in _ROLE_WORDS:
        return True
    window = range(index - _MAX_CONTEXT_DISTANCE, index + _MAX_CONTEXT_DISTANCE + 1)
    return any(neighbor in term_by_index and not term_by_index[neighbor].needs_context for neighbor in window)


@cache
def _load_term_index() -> dict[str, list[_Term]]:
    """Return the terms of skills.txt by their first token, longest first."""
    terms_by_first_token: dict[str, list[_Term]] = {}
    for names in _iter_skill_names():
        skill = names[0].lstrip(_MARKERS)
        for name in names:
            term = _parse_term(name, skill)
            terms_by_first_token.setdefault(term.tokens[0], []).append(term)
    for terms in terms_by_first_token.values():
        terms.sort(key=lambda term: len(term.tokens), reverse=True)
    return terms_by_first_token


def _iter_skill_names() -> Iterator[list[str]]:
    """Yield the names in each entry of skills.txt, with any "=" or "?" prefix: the canonical name, then its aliases."""
    return (entry.split(" | ") for entries in SKILLS.sections.values() for entry in entries)


def _parse_term(name: str, skill: str) -> _Term:
    """Return the term for `name`, which is a name or alias of the canonical `skill`.

    The prefix "=" makes its first token case-sensitive. The prefix "?" does too, and also sets `needs_context`.
    """
    original_tokens = _TOKEN.findall(name.lstrip(_MARKERS))
    is_case_sensitive = name[0] in _MARKERS
    return _Term(
        tokens=[token.lower() for token in original_tokens],
        skill=skill,
        spellings=(original_tokens[0], original_tokens[0].upper()) if is_case_sensitive else (),
        needs_context=name[0] == _CONTEXT_REQUIRED_MARKER,
    )
