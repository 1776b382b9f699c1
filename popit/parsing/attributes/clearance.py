"""Extraction of the security clearance that a job requires, from lower-case text."""

import re

from popit.job_terms import Clearance
from popit.parsing.attributes.decision import Decision
from popit.text import segmentation

_PASSAGE_RADIUS = 200  # In characters. It is large enough to include the heading of a list.
_CONTEXT_LENGTH = 45  # Of the text on either side of a mention that may qualify it.

_KEYWORDS = ("clear", "vett", "eligib", "bpss", "nppv", "ts/sci", " sc ", " dv ", "sc/dv", "dv/sc")
# A key may be part of a longer name: "dv" also matches "edv".
_LEVEL_BY_SUBSTRING = {
    "ts/sci": Clearance.TS_SCI,
    "top": Clearance.TOP_SECRET,
    "secret": Clearance.SECRET,
    "dv": Clearance.DV,
    "developed": Clearance.DV,
    "sc": Clearance.SC,
    "ctc": Clearance.CTC,
    "nppv": Clearance.NPPV,
    "bpss": Clearance.BPSS,
}
_LEVELS_DESCENDING = list(Clearance)

_LEVEL = r"\b(?:e?dv|developed vetting|e?sc|ctc|nppv(?: ?\d)?|bpss|ts/sci|(?:top[ -])?secret(?! manage))\b"
_LEVEL_NAME = re.compile(_LEVEL)
_NOUN = r"\)?[ -]?(?:level )?(?:security )?(?:clear|eligib|vett|check)\w{0,8}"  # " cleared", ") level security vetting"
_OR = rf"(?:{_NOUN})?(?:,? \(?or | ?/ ?| and/or )(?:active |current |higher )?"
# One level or a list of them, or else clearance with no level.
_MENTION = re.compile(
    rf"(?P<levels>(?:(?:{_LEVEL}, ){{0,3}}{_LEVEL}(?P<choice>{_OR}{_LEVEL}){{1,4}}"  # "bpss, sc or dv"
    rf"|developed vetting \(dv|{_LEVEL}(?: (?:and|&) {_LEVEL})?))"  # "sc", "sc and nppv3"
    rf"(?P<noun>{_NOUN})?"
    r"|security[ -]clear(?:ance|ed)"
)
# If no noun follows a name such as "sc", one of these two patterns must show that it is a clearance.
_UNAMBIGUOUS_LEVEL = re.compile(r"developed vetting|bpss|nppv|ts/sci")
_CLEARANCE_TERM_BEFORE = re.compile(  # "clearance required: dv", "active sc"
    r"(?:clearance|cleared|vetting|\bactive|\bvalid|\bcurrent|\blive|eligible for)\b[^.\n]{0,25}$"
)

_OPTIONAL = (
    r"desirable|desired|preferred|preferable|advantage(?:ous)?|beneficial|bonus|nice[ -]to[ -]have|useful|helpful"
)
_FILLER = (
    r"is|are|was|would|will|be|an?|very|highly|strongly|also|big|real|distinct|definite|considered|seen|as|but|though"
    r"|although|while|currently|strictly|candidates|applicants|status|level|security|clearance|required(?=:)"
)
_REQUIRED = r"essential|required|needed|necessary|mandatory|must|requirement"
_REQUIREMENT_AFTER = re.compile(  # "is desirable", "would be a plus", "is not needed", "required: none", "is essential"
    rf"(?:[ ,:()–-]{{1,3}}(?:{_FILLER})\b){{0,6}}[ ,:()?–-]{{1,3}}"
    rf"(?:(?P<waived>(?:{_OPTIONAL}|optional|ideal|(?<=a )plus"
    rf"|(?:not|isn.t) (?:be |a )?(?:{_REQUIRED})|none|n/a|(?<=: )no(?! \w))\b"
    r"(?!:| skills| experience| criteria))"  # Those start the advert's next section.
    rf"|(?:{_REQUIRED})\b)"
)
_WAIVED_BEFORE = re.compile(  # "non-sc", "no sc", "ideally with sc", "you don't need to hold sc"
    r"(?:\b(?:non|no(?: need| requirement)?|without|ideally|preferably|preference)|n[o'’]t (?:need|require|have to)"
    rf"|(?:{_OPTIONAL})(?= to| if))"
    r"(?:[ -](?:an?|any|to|if|for|be|you|will|have|hold|holding|with|active|current|existing|prior|valid)){0,5}[ -]$"
)
# "candidates without sc will not be considered"
_REJECTION = re.compile(r"(?:not|n.t|unable to) (?:be )?(?:consider|accept|apply|progress|start|eligible)")
# "eligible for sc", "willing to undergo sc", "sc eligible", "sc clearable", "will be sponsored through sc"
_OBTAINABLE = re.compile(r"eligib|willing|able to|ability to|undergo|obtain|attain|clearable|sponsor|put through|gain")
_HELD = re.compile(r"\b(?:active|current|existing|live|valid|already|hold\w*)\b")
_CLAUSE_END = re.compile(r"[.;\n]")
_NO_CLEARANCE = re.compile(r"\bno clearance|\bclearance (?:is )?not (?:required|needed)")
_HEADING = re.compile(  # "desirable skills:", or any other heading or break that ends its list
    rf"(?P<optional>\b(?:{_OPTIONAL})(?: skills| experience)?:\s*|(?<=\n)(?:{_OPTIONAL})(?: skills| experience)?\n+)"
    rf"|:|\n\n|\. |\b(?:{_REQUIRED})\b"
)


def parse_clearance(text: str) -> Decision[Clearance]:
    """Return the highest clearance that the lower-case `text` requires. Of alternatives, only the lowest counts.

    Clearance with no level counts only if `text` names no level, not even an optional one. The value is None if no
    clearance is mentioned, or each is optional or not required.
    """
    named_levels: list[Decision[Clearance]] = []
    unnamed_level: Decision[Clearance] = Decision(None)
    for passage in segmentation.iter_passages(_KEYWORDS, f" {text} ", _PASSAGE_RADIUS):
        for mention in _MENTION.finditer(passage):
            if not mention["levels"]:
                if not unnamed_level.value:
                    unnamed_level = _classify_mention(mention)
            elif _is_clearance(mention):
                named_levels.append(_classify_mention(mention))
    for level in _LEVELS_DESCENDING:
        for decision in named_levels:
            if decision.value == level:
                return decision
    return named_levels[0] if named_levels else unnamed_level


def is_optional(text: str, decision: Decision[Clearance]) -> bool:
    """Return True if the lower-case `text`, whose clearance is `decision`, says that a candidate need hold none yet.

    It may waive clearance, or accept a candidate who is eligible for it while nowhere requiring an active one.
    """
    if not decision.value:
        return bool(decision.matched_text or ("clearance" in text and _NO_CLEARANCE.search(text)))
    passages = segmentation.iter_passages(_KEYWORDS, f" {text} ", _PASSAGE_RADIUS)
    clauses = [clause for passage in passages for clause in _CLAUSE_END.split(passage) if _MENTION.search(clause)]
    requires_active = any(_HELD.search(item) and not (" or " in item and _OBTAINABLE.search(item)) for item in clauses)
    return any(map(_OBTAINABLE.search, clauses)) and not requires_active


def _classify_mention(mention: re.Match[str]) -> Decision[Clearance]:
    """Return the clearance that `mention` requires. The value is None if the requirement is waived."""
    if _is_waived(mention):
        return Decision(None, "optional or not required", mention[0])
    if not mention["levels"]:
        return Decision(Clearance.UNNAMED, "required with no level", mention[0])
    rule = "lowest of the alternatives" if mention["choice"] else "highest required level"
    return Decision(_parse_level(mention), rule, mention[0])


def _get_text_before(mention: re.Match[str], max_length: int) -> str:
    """Return up to `max_length` characters that precede `mention`."""
    return mention.string[max(0, mention.start() - max_length) : mention.start()]


def _is_clearance(mention: re.Match[str]) -> bool:
    """Return True if the wording or context of `mention` shows that a name such as "sc" is a clearance level."""
    if mention["noun"] or mention["choice"] or _UNAMBIGUOUS_LEVEL.search(mention[0]):
        return True
    return bool(_CLEARANCE_TERM_BEFORE.search(_get_text_before(mention, _CONTEXT_LENGTH)))


def _parse_level(mention: re.Match[str]) -> Clearance:
    """Return the lowest level in `mention` if it lists alternatives, or else the highest. It must name a level."""
    names = _LEVEL_NAME.findall(mention["levels"])
    levels = [next(level for substring, level in _LEVEL_BY_SUBSTRING.items() if substring in name) for name in names]
    levels.sort(key=_LEVELS_DESCENDING.index)
    return levels[-1] if mention["choice"] else levels[0]


def _is_waived(mention: re.Match[str]) -> bool:
    """Return True if the text next to `mention`, or else the heading above it, marks it as optional or not required."""
    text_before = _get_text_before(mention, _CONTEXT_LENGTH)
    if _WAIVED_BEFORE.search(text_before):
        text_after = mention.string[mention.end() : mention.end() + _CONTEXT_LENGTH]
        return not _REJECTION.search(f"{text_before.rpartition('.')[2]} {text_after.partition('.')[0]}")
    if requirement_match := _REQUIREMENT_AFTER.match(mention.string, mention.end()):
        return bool(requirement_match["waived"])
    headings = list(_HEADING.finditer(_get_text_before(mention, _PASSAGE_RADIUS)))
    return bool(headings and headings[-1]["optional"])
