"""Classification of a job as remote, hybrid or on site, from lower-case text."""

import re
from typing import NamedTuple

from popit.job_terms import Workplace
from popit.parsing.attributes.decision import Decision
from popit.text import segmentation

_PASSAGE_RADIUS = 80  # In characters.
_KEYWORDS = ("hybrid", "remote", "site", "office", "home", "wfh", "anywhere")

_OFFICE = r"(?:on[ -]?site|office[ -]based|(?:in|at|from)[ -](?:[\w'’]{1,15} ){0,3}?(?:office|site)s?\b)"
_HOME = r"(?:remote(?:ly)?|(?:from|at) home|home[ -]based|wfh)"
_DAY_COUNT = (
    r"\b(?:(?:[1-4]|one|two|three|four)(?: ?(?:-|to|or) ?\w{1,5})?[ -]?(?:days?|times|x(?: days?)?)|once|twice)\b"
)
_FIVE_DAYS = r"\b(?:5|five) days"
_PER = r"(?: a| per| each| every| ?/) ?"
_PER_WEEK = rf"(?:{_PER}(?:week|wk)| weekly| p/?w)"
_WORKING = r",? ?(?:(?:working|based|required) )?"

_DAYS_EACH_WEEK = (  # "2 days per week on site", "3x wfh", "office based 2 days a week"
    rf"{_DAY_COUNT}{_PER_WEEK}?{_WORKING}(?:{_OFFICE}|office\b|{_HOME})"
    rf"|(?:{_OFFICE}|(?<!fully )(?<!100% ){_HOME})(?: for| at least| up to|:)? \(?"
    rf"{_DAY_COUNT}(?:{_PER_WEEK}|(?<=days)(?! ?[a-z/]))"
    rf"|(?:{_OFFICE}|{_HOME}) (?:on |every )?(?:mon|tues|wednes|thurs|fri)days?\b(?! ?(?:-|to|through))"
)
_DAYS_EACH_MONTH = rf"{_DAY_COUNT}{_PER}month{_WORKING}(?:{_OFFICE}|{_HOME})|{_OFFICE} {_DAY_COUNT}{_PER}month"
_FULLY_ON_SITE = (  # "100% on-site", "5 days in the office", "on site 5 days a week"
    rf"(?:fully|100%|entirely|full[ -]time|{_FIVE_DAYS}{_PER_WEEK}?)[ -]{_OFFICE}|{_OFFICE} \(?{_FIVE_DAYS}"
)
_FULLY_REMOTE = r"(?:fully|100%|completely|entirely)[ -]remote|remote[ -]first"
_HYBRID_WORKING = (  # "hybrid role", "(hybrid)", but not "remote or hybrid"
    r"(?<!or )(?<!/)(?<!/ )\bhybrid(?= (?:work|role|position|job|contract|basis)| ?(?:[,.:()\n]|- |$))"
)
_HYBRID = (  # But not "hybrid cloud".
    r"\bhybrid\b(?![ -](?:cloud|on-?prem|app|mobile|infra|env|arch|vehicle|search|ident|network|multi|data|it\b))"
)
_ON_SITE_ROLE = r"(?:on[ -]?site|office[ -]based) (?:role|position|contract|only)"
_BASED_ON_SITE = (  # "office based", "you will be on-site", but not "our office based in leeds"
    r"(?<!our )office[ -]based|(?:will|.ll|role|position) (?:be|is|work)(?: based| working)? on[ -]?site"
)
_REMOTE = (
    r"\bremote(?:ly)?\b"  # But not "remote access".
    r"(?![ -](?:access|desktop|support|sens|monitor|control|team|user|site|hands|manage|device))"
    r"|work(?:ing)? from (?:home|anywhere in)|home[ -]based"
)

_ARRANGEMENT = (  # "fully remote", "100% on-site"
    r"(?:(?:fully|100%|entirely|completely|full[ -]time)[ -])?"
    r"(?:remote(?:ly)?|hybrid|work(?:ing)? from (?:home|anywhere)|wfh|on[ -]?site|office[ -]based|in the office)"
)
_ARRANGEMENTS = rf"{_ARRANGEMENT}(?: ?(?:or|/) ?{_ARRANGEMENT})?"  # "remote or hybrid"
_NEGATION_THEN_ARRANGEMENT = (  # "no remote", "does not allow remote or hybrid"
    r"(?:\bno|\b(?:can)?not|n['’]t|\bunable to)"
    r"(?: (?:an?|any|be|done|performed|offer\w*|allow|support|consider|accommodate|work|open to|option (?:to|for|of)"
    r"|(?:need|have|required|expected) to)){0,3}"
    rf" {_ARRANGEMENTS}(?: {_FIVE_DAYS})?"
)
_ARRANGEMENT_THEN_NEGATION = (  # "remote: no", "remote working is not available"
    rf"{_ARRANGEMENTS}(?: work(?:ing)?| options?)?"
    r"(?:[:?] no(?:ne)?\b(?! \w)"
    r"|:? (?:is |are |will )?(?:not|isn.t) (?:be )?(?:avail|poss|offer|an opt|perm|allow|consid|requ))"
)
_NEGATED_ARRANGEMENT = re.compile(f"{_NEGATION_THEN_ARRANGEMENT}|{_ARRANGEMENT_THEN_NEGATION}")
_NO_REMOTE = re.compile(r"\bno (?:remote|hybrid)")
_ON_SITE = re.compile(r"\bon[ -]?site(?! (?:parking|gym|canteen|caf|restaurant))")

_DURATION = r"\b(?:\d{1,3}|an?|one|two|three|four|six|eight)[ -](?:working )?(?:day|week|month)s?"
# A benefit or a temporary arrangement, which does not describe the normal working week.
_OCCASIONAL_ARRANGEMENT = re.compile(
    rf"{_ARRANGEMENTS}(?: [a-z]{{1,12}}){{0,6}}? "
    rf"(?:{_DURATION}{_PER}(?:year|annum)"  # "fully remote for 4 weeks a year"
    r"|for (?:up to )?(?:a|one|1) month\b|for (?:up to )?\w{1,5} weeks"  # "remotely for a month"
    r"|(?:for|during|in) (?:the |your )?(?:first (?:\w{1,5} )?(?:day|week|month)|summer|august|induction)"
    r"|abroad)"
    rf"|(?:occasional|some|ad[ -]hoc|limited|partial) {_ARRANGEMENTS}"  # "occasional remote working"
    # "work from home allowance"
    rf"|{_ARRANGEMENTS}(?: work(?:ing)?)? (?:allowance|stipend|budget|equipment|set[ -]?up|kit)"
    rf"|{_DURATION}(?:{_PER}year(?: of)?|['’]? of)(?: work(?:ing)?)? {_ARRANGEMENTS}"  # "a month of fully remote work"
)


class _Rule(NamedTuple):
    """A pattern, and the workplace that it indicates."""

    name: str
    pattern: re.Pattern[str]
    workplace: Workplace
    is_specific: bool = False  # If True, a match in the description overrides a lower-priority match in the heading.


class _RuleMatch(NamedTuple):
    """A rule, with the text that it matched and the name of that text's source."""

    rule: _Rule
    matched_text: str
    source_name: str


# In descending order of priority.
_RULES = [
    _Rule("days per week", re.compile(_DAYS_EACH_WEEK), Workplace.HYBRID, is_specific=True),
    _Rule("fully on site", re.compile(_FULLY_ON_SITE), Workplace.ON_SITE, is_specific=True),
    _Rule("hybrid working", re.compile(_HYBRID_WORKING), Workplace.HYBRID),
    _Rule("fully remote", re.compile(_FULLY_REMOTE), Workplace.REMOTE),
    _Rule("days per month", re.compile(_DAYS_EACH_MONTH), Workplace.HYBRID, is_specific=True),
    _Rule("hybrid keyword", re.compile(_HYBRID), Workplace.HYBRID),
    _Rule("on-site role", re.compile(_ON_SITE_ROLE), Workplace.ON_SITE, is_specific=True),
    _Rule("based on site", re.compile(_BASED_ON_SITE), Workplace.ON_SITE),
    _Rule("remote keyword", re.compile(_REMOTE), Workplace.REMOTE),
]


def parse_workplace(heading: str, description: str, board_workplace: Workplace | None = None) -> Decision[Workplace]:
    """Return whether an advert is remote, hybrid or on site, from its lower-case `heading` and `description`.

    `heading` is the advert's short fields, such as its title and location. If the board supplied `board_workplace`,
    that is used instead of `heading`. A workplace stated there wins, unless `description` has specific wording of a
    higher priority in `_RULES`, such as "2 days a week on site". If none is stated there, `description` decides. The
    decision's value is None if there is no evidence of a workplace.
    """
    heading, description = _extract_passages(heading), _extract_passages(description)
    if board_workplace == Workplace.ON_SITE:
        heading = "on-site role"
    elif board_workplace:
        heading = board_workplace
    heading_match = _match_first_rule(heading, "board's workplace field" if board_workplace else "heading")
    description_match = _match_first_rule(description, "description")
    best_match = heading_match or description_match
    if heading_match and description_match and description_match.rule.is_specific:
        best_match = min(heading_match, description_match, key=lambda match: _RULES.index(match.rule))
    if best_match:
        rule, matched_text, source_name = best_match
        return Decision(rule.workplace, f"{rule.name} in the {source_name}", matched_text)
    if on_site_match := _find_weak_on_site_evidence(heading, description):
        return Decision(Workplace.ON_SITE, "weak evidence of on-site work", on_site_match[0])
    return Decision(None)


def _extract_passages(text: str) -> str:
    """Return the passages of the lower-case `text` around workplace keywords, joined by newlines."""
    return "\n".join(segmentation.iter_passages(_KEYWORDS, text, _PASSAGE_RADIUS))


def _match_first_rule(text: str, source_name: str) -> _RuleMatch | None:
    """Return the match of the highest-priority rule in the lower-case `text`, labelled with `source_name`, or None.

    Negated and occasional arrangements are ignored.
    """
    filtered_text = _OCCASIONAL_ARRANGEMENT.sub(";", _NEGATED_ARRANGEMENT.sub(";", text))
    for rule in _RULES:
        if match := rule.pattern.search(filtered_text):
            return _RuleMatch(rule, match[0], source_name)
    return None


def _find_weak_on_site_evidence(heading: str, description: str) -> re.Match[str] | None:
    """Return a match of "no remote", "no hybrid" or a non-negated "on site" in either lower-case text, or None.

    In `description`, "on site" counts only if the text also negates an arrangement, as in "remote is not available".
    """
    if match := _NO_REMOTE.search(f"{heading}\n{description}"):
        return match
    if match := _ON_SITE.search(_NEGATED_ARRANGEMENT.sub(";", heading)):
        return match
    filtered_description, negation_count = _NEGATED_ARRANGEMENT.subn(";", description)
    return _ON_SITE.search(filtered_description) if negation_count else None
