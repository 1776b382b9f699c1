"""Extraction of whether an employer sponsors visas, from lower-case text."""

import re

from popit.parsing.attributes.decision import Decision
from popit.text import segmentation

_PASSAGE_RADIUS = 120  # In characters.
_KEYWORDS = ("sponsor", "visa", "citizen", "blue card")

_CLAUSE_SEPARATOR = re.compile(r"[.;|•\n]|\bbut\b|\bhowever\b| - |, (?:and|as|because|so)\b")
_OTHER_OBJECT = r"(?:\w+ ){0,2}(?:qualif|stud|exam|course|train|cle)"
# "sponsorship", but not a project's sponsor, or sponsorship for a qualification.
_TOPIC = re.compile(
    r"\bvisa (?:support|assistance)|(?:help|assist\w*|support) with (?:\w+ ){0,3}(?:visas?|blue card)"
    r"|\bsponsor\w*(?= (?:\S+ ){0,4}(?:visas?|permits?|h-?1b|blue card))|\bvisas?,? (?:\S+ ){0,3}sponsor\w*"
    rf"|(?<!study )(?<!event )(?<!executive )sponsorship(?! (?:\w+ )?(?:for|of|towards) {_OTHER_OBJECT})"
    rf"|(?:not|n.t|unable to|we|can|will) sponsor\b(?! {_OTHER_OBJECT})"
)
_NEGATION = re.compile(r"\b(?:no|not|cannot|unable|without|unavailable|ineligible|non)\b|n['’]t\b")
_OFFER = re.compile(r"\b(?:we|can|will|available|offer\w*|provid\w*|include\w*|yes|possible|considered)\b|\bvisa")
_CITIZENS_ONLY = re.compile(r"\bcitizens? only\b|must be an? [\w.]+ citizen\b(?!,? or )|\bcitizenship (?:is )?required")


def parse_sponsorship(text: str) -> Decision[bool]:
    """Return whether the lower-case `text` offers visa sponsorship, as a `Decision` with the clause that says so.

    Its value is True for an offer, False for a refusal or a citizenship requirement, and None for neither or both.
    """
    clause_by_value: dict[bool, str] = {}
    for passage in segmentation.iter_passages(_KEYWORDS, text, _PASSAGE_RADIUS):
        if match := _CITIZENS_ONLY.search(passage):
            clause_by_value[False] = match[0]
        for clause in filter(_TOPIC.search, _CLAUSE_SEPARATOR.split(passage)):
            if _NEGATION.search(clause):
                clause_by_value[False] = clause
            elif _OFFER.search(clause):
                clause_by_value[True] = clause
    if len(clause_by_value) != 1:
        return Decision(None)
    is_offered, clause = clause_by_value.popitem()
    return Decision(is_offered, "offered" if is_offered else "refused", clause.strip())
