"""Extraction of a contract's IR35 status (inside or outside), from lower-case text."""

import re
from collections.abc import Iterator, Mapping

from popit.job_terms import Ir35
from popit.parsing.attributes.decision import Decision
from popit.text import segmentation

# In characters: the radius of the passage around each kind of keyword, and the text that may deny a statement.
_NAME_PASSAGE_RADIUS = 70
_STATUS_PASSAGE_RADIUS = 40
_DENIAL_CONTEXT_LENGTH = 35

_NAME_KEYWORDS = ("r35", "r 35", "r-35", "payroll")
_STATUS_KEYWORDS = ("inside", "outside", "scope")

# "ir35", "ir-35 legislation", "off-payroll working rules"
_NAME = r"(?:ir ?-?35|off[ -]payroll(?: working)?(?= rules| legislation))(?: rules| legislation)?"
# "inside or outside", "inside ir35 / outside"
_EITHER_STATUS = rf"(?P<either>(?:in|out)side(?: {_NAME})? ?(?:or|/|and|&|and/or) ?(?:in|out)side)"
_BARE_IN = r"(?:(?<=[(\d-] )|(?<=\()|^|(?<=day ))in"  # "£500 in ir35", but not "experience in ir35"
_STATUS_THEN_NAME = (  # "outside ir35", "not inside ir35", "within the scope of ir35"
    r"(?P<negated>\b(?:not|isn.t|no) (?:be |an? |fall |deemed )?)?"
    r"\b(?:(?P<outside_before>outside|out[ -]of[ -]scope|out|exempt from|non)"
    rf"|inside|in[ -]?scope|within|caught by|subject to|{_BARE_IN})"
    rf"(?: of)?(?: the)?(?: scope of)?(?: the)?[ -]*\(?{_NAME}"
)
_NAME_THEN_STATUS = (  # "ir35: outside", "ir35 status has been assessed as inside", "ir35 rules apply"
    rf"{_NAME}(?: status| determination| assessment)?\??(?: is| has been)?"
    r"(?: deemed| determined| assessed| confirmed)?(?: as| to be)?[\s:=(–-]*"
    r"(?:(?P<outside_after>outside|out[ -]of[ -]scope|exempt|(?:do|does|will) not apply|out(?=$|[.,)\n]))"
    r"|inside|in[ -]?scope|applies|(?<=rules )(?:will )?apply|in(?=$|[.,)\n]))"
    r"\b(?! ?(?:or|/|and) ?(?:in|out)side| an? | the )"  # But not "ir35: inside or outside", "ir35 inside a bank".
)
_ABBREVIATION = r"\b(?:(?P<outside_letter>o)|i)ir35"  # "oir35", "iir35"
_STATEMENT = re.compile("|".join([_EITHER_STATUS, _STATUS_THEN_NAME, _NAME_THEN_STATUS, _ABBREVIATION]))

_DENIED_BEFORE = re.compile(
    r"\b(?:cannot|can.t|unable|not|no|if you|whether)\b[ a-z]{0,22}$"  # "we cannot offer outside ir35"
    r"|\b(?:other|previously) $"  # "other outside ir35 roles"
)
_DENIED_AFTER = re.compile(
    r"\??[ :-]*no\b(?! [a-z])"  # "outside ir35: no"
    r"|[ a-z]{0,18}?(?:\bnot |un)(?:avail|poss|offer|consid|apply|an option)"  # "outside ir35 is not possible"
    r"|,? but (?:\w+ ){0,3}now\b"  # "was outside ir35 but is now inside"
)
_STATUS_AFTER_RATE = re.compile(  # "£625pd in-scope", "£600 a day (outside)", but not "£600 a day outside london"
    r"(?:\d|\dpd|\dph|day|hour|p/d)[ (,+-]+"
    r"(?:(?P<outside>outside|out[ -]of[ -]scope)|inside|in[ -]scope)"
    r"(?= ?(?:$|[\n).,;|/-])|(?<=scope)| umbrella| via| or\b)"
)
_STATUS_IN_QUALIFIER = re.compile(  # "outside ir35", "(inside)", "oir35", but not "outside london"
    r"(?<!not )(?<![a-z])(?:(?P<outside>outside|out[ -]of[ -]scope|o(?=ir\b))|inside|in[ -]scope|i(?=ir\b))"
    r"(?! (?!(?:of )?ir\b|(?:or|and|at|via|umbrella|paye|ltd|rate|per|up|from|is)\b)[a-z])"
)


def parse_ir35_status(text_by_field: Mapping[str, str]) -> Decision[Ir35]:
    """Return the IR35 status in the first text of `text_by_field` that states one, with the rule and the matched text.

    `text_by_field` maps a field's name, which the rule quotes, to its lower-case text. A statement that names IR35, in
    any field, takes precedence over a status that only follows a rate. The value is None if that first text states both
    statuses, or no text states either.
    """
    for rule, iter_statuses in (("statement", _iter_stated_statuses), ("status after a rate", _iter_rate_statuses)):
        for field_name, text in text_by_field.items():
            text_by_status = dict(iter_statuses(text))
            if len(text_by_status) > 1:
                matched_text = " / ".join(dict.fromkeys(text_by_status.values()))
                return Decision(None, f"both statuses in the {field_name}", matched_text)
            if text_by_status:
                status, matched_text = text_by_status.popitem()
                return Decision(status, f"{rule} in the {field_name}", matched_text)
    return Decision(None)


def find_qualifier_statuses(qualifier: str) -> list[Ir35]:
    """Return the IR35 statuses in `qualifier`, in order. It is the lower-case text next to a rate, such as "(inside)".

    "ir35" must be shortened to "ir", as `find_amounts` does. "outside london" and "not inside" give no status.
    """
    return [Ir35.OUTSIDE if match["outside"] else Ir35.INSIDE for match in _STATUS_IN_QUALIFIER.finditer(qualifier)]


def _iter_stated_statuses(text: str) -> Iterator[tuple[Ir35, str]]:
    """Yield the status and text of each statement in the lower-case `text` that names IR35 and is not denied.

    "Inside or outside" yields both statuses.
    """
    for passage in segmentation.iter_passages(_NAME_KEYWORDS, text, _NAME_PASSAGE_RADIUS):
        for statement in _STATEMENT.finditer(passage):
            if _is_denied(statement, passage):
                continue
            if statement["either"]:
                yield Ir35.INSIDE, statement[0]
                yield Ir35.OUTSIDE, statement[0]
            else:
                yield _parse_status(statement), statement[0]


def _is_denied(statement: re.Match[str], passage: str) -> bool:
    """Return True if the text around `statement` in `passage` shows that its IR35 status does not apply to this job.

    Examples are "we cannot offer outside ir35", "other outside ir35 roles" and "outside ir35: no".
    """
    start, end = statement.span()
    context_start = max(0, start - _DENIAL_CONTEXT_LENGTH)
    return bool(_DENIED_BEFORE.search(passage, context_start, start) or _DENIED_AFTER.match(passage, end))


def _parse_status(statement: re.Match[str]) -> Ir35:
    """Return the status that a `_STATEMENT` match names, or the opposite status if it is negated."""
    is_outside = statement["outside_before"] or statement["outside_after"] or statement["outside_letter"]
    if statement["negated"]:
        return Ir35.INSIDE if is_outside else Ir35.OUTSIDE
    return Ir35.OUTSIDE if is_outside else Ir35.INSIDE


def _iter_rate_statuses(text: str) -> Iterator[tuple[Ir35, str]]:
    """Yield each status that follows a rate near a "£" in the lower-case `text`, and the matched text.

    Agencies often omit "IR35", as in "£600 a day (outside)".
    """
    for passage in segmentation.iter_passages(_STATUS_KEYWORDS, text, _STATUS_PASSAGE_RADIUS):
        if "£" in passage:
            for match in _STATUS_AFTER_RATE.finditer(passage):
                yield Ir35.OUTSIDE if match["outside"] else Ir35.INSIDE, match[0]
