"""Extracting the reference, job title and employer from a reply. Titles and employers are chosen by weighted voting."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise, takewhile
from os.path import commonprefix
from typing import NamedTuple

from popit.mail import addresses
from popit.mail.message import Mail
from popit.parsing.cards import classification
from popit.parsing.models import Board
from popit.text.normalization import are_company_keys_similar, build_company_key
from popit.text.patterns import MONTH_NAMES
from popit.text.vocabulary import REPLY_TERMS

logger = logging.getLogger(__name__)


class _TitleWeight:
    """The weight of a vote for a job title, by where the candidate occurs."""

    STRONG_CUE = 8  # "the position of X", "the X role"
    MEDIUM_CUE = 6  # "applying for X"
    SUBJECT_PART = 4
    HEADING_LINE = 4  # A line of its own, above the greeting.
    UNKNOWN_OCCUPATION = 3  # After a strong cue, but with no known occupation in it.
    WEAK_CUE = 2  # "regarding X"
    CAPITALIZED_PHRASE = 1


class _EmployerWeight:
    """The weight of a vote for an employer, by where the candidate occurs."""

    LABEL = 8  # "Company: X", "X Recruiting Team"
    STRONG_CUE = 6  # "applying to X"
    SUBJECT_END = 6  # "... at X"
    MARKED_SENDER_NAME = 6  # With a department or another sign of a company: "X Careers"
    SENDER_KEY_BONUS = 6  # Added once if the candidate agrees with the sender's address.
    SIGNATURE = 5  # With a department or another sign of a company, or after the writer's job title.
    MEDIUM_CUE = 4  # "joining X", "at X"
    SENDER_NAME = 3
    WEAK_CUE = 2  # "X has", "© X"
    SUBJECT_PART = 2
    AFTER_SIGN_OFF = 2
    SHORT_LINE = 1
    MIN_TOTAL = 2  # If no candidate has this total, the employer is taken from the sender's address.


_HEADING_SENTENCE_COUNT = 6  # A board's receipt shows the job's card within this many sentences.
_MAX_TITLE_LENGTH = 120
_MAX_SIGNATURE_LINE_LENGTH = 69
_MAX_INITIALS_LENGTH = 4
_MIN_SHARED_PREFIX_LENGTH = 7  # Such as "Copperline Pharmacy" has with copperlinerx.com.
_MAX_NAME_DIGIT_COUNT = 3  # A candidate with more digits is a reference.
_MAX_SUBJECT_NAME_WORD_COUNT = 5

# Patterns for references.

# "R-20418", "JR104552", "41277BR", "2025-4418", "210558214"
_CODE = r"(?:[A-Z]{1,5}(?:\d\d)?[-_]?\d{3,}[\w-]*|\d{4,}BR|20\d\d-\d{3,}|\d{5,}\w{0,3}|[A-Z]?\d{3,}(?:-[A-Z\d]+){2,})"
_LABEL = r"(?i:(?:job |vacancy |our )?(?:ref(?:erence)?|req(?:uisition)?|id|job)(?: (?:id|number|no|code))?\b[.:# ]*)"
_LABELLED_CODE = re.compile(rf"(?<!candidate )\b{_LABEL}(?:is )?((?=[\w/-]*\d)\w[\w/-]{{2,30}}\w)")
_UNLABELLED_CODE = re.compile(r"\b(?:(?:J?R|REQ|JOB|JS)[-_]?\d{3,}[\w-]*|\d{4,}BR|20\d\d-\d{4,})\b|(?<= - )\d{6,}\b")
_CODE_IN_TITLE = re.compile(rf"\(?(?:{_LABEL})?#?\b{_CODE}\b\)?|\({_LABEL}[^)]*\)|^\w+ ?\d+: |,? \w+ #\d+-\d+")

# Patterns for job titles.

_JOB_NOUN = r"(?:position|role|opening|job|vacancy|opportunity|post|requisition|search|internship)"
# A title ends with its sentence, or before one of these words.
_TITLE_TERMINATORS = (
    f"{_JOB_NOUN}|at|with|has|have|is|was|were|will|here|through|via|on|which|that|but|so|within|earlier|today"
    r"|yesterday|now|until|last|this|we|you|hiring|team [a-z]+|(?:to|for) [a-z]|in (?:our|the)"
)
_TITLE_END = rf"(?= (?:{_TITLE_TERMINATORS})\b(?!/)|, [a-z]|[.!?:]?$|(?<![SJ]r)[.!?] )"
_TITLE_BEFORE_JOB_NOUN = re.compile(
    rf"\b(?=(?:[Tt]he|[Oo]ur|[Yy]our|for|to) (?!the |our |your )(\S.{{1,120}}?) (?:{_JOB_NOUN}|application)\b)"
)
_WEIGHT_BY_TITLE_CUE = {
    rf"{_JOB_NOUN}(?: of| for| as|:)|(?:job )?title:|your application for": _TitleWeight.STRONG_CUE,
    (
        r"appl(?:y|ying|ied|ications?)(?: \w+ed)?(?: for| to| as|:):?|interest in|candidacy for|interview for"
    ): _TitleWeight.MEDIUM_CUE,
    r"requisition|for|as|about|regarding|update on|re:|our|the": _TitleWeight.WEAK_CUE,
}
_WEIGHT_BY_TITLE_PATTERN = {_TITLE_BEFORE_JOB_NOUN: _TitleWeight.STRONG_CUE} | {
    re.compile(rf"\b(?=(?i:{cue}) (?:(?:the|an?|our|their) )?(?:open )?(\S.{{1,120}}?){_TITLE_END})"): weight
    for cue, weight in _WEIGHT_BY_TITLE_CUE.items()
}
_LEADING_LOWERCASE_WORDS = re.compile(r"^(?:[a-z]+ )*(?:an?|our|next|new|the) (?=[A-Z])")
# "joining Acme as a Baker", "Message about Baker"
_LEADING_CLAUSE = re.compile(r"^(?:[a-z].* as(?: an?)?|Regarding|\w+ about|Ref: \w+) (?=[A-Z])")
# "Data Engineer caught my eye". It does not match a title in which only the first word is capitalized.
_TRAILING_LOWERCASE_WORDS = re.compile(r"(.* [A-Z]\S*)(?: [a-z']+)+")
# A location or the employer may follow.
_TITLE_SUFFIX_SEPARATOR = re.compile(r" in | to |, | \((?!Remote)(?=[^()]+, [^()]+\)$)")
_JOB_NOUN_AFFIX = re.compile(rf"^(?i:{_JOB_NOUN}) (?:of )?(?=[A-Z])| (?i:position|role|opening|vacancy)$")
_CAPITALIZED_PHRASE = re.compile(r"\b(?:[A-Z\d][\w+#/&.-]*\w|I+)(?:(?: of| and| &|,)? (?:[A-Z][\w+#/&.-]*\w|I+\b))+")
_SUBJECT_SEPARATOR = re.compile(r" [|–—] |: | (?:at|with|@) ")
_DEPARTMENT_MANAGER = re.compile(r"(?:the |your |our )?(?:hiring|recruiting) manager", re.I)
# A candidate with one of these words includes part of the surrounding sentence.
_NON_TITLE_WORD = re.compile(
    r"\b(?:apply|applying|applied (?:for|to)|application for|your|interest(?! rate)|thanks?|interview"
    r"|(?<!to )(?<!of )the|invitation|update|offer|status)\b",
    re.I,
)

# Patterns for employers.

# Capitalized words and their connectors: "Harlow & Finch", "University of Port Sable", "Acme, Inc.", "hatchly.ai"
_NAME_WORD = r"(?:[A-ZÀ-Þ\d][\w&'+-]*|[a-z]+[A-Z]\w*|[a-z]+(?=\.[a-z]{2,3}\b))(?:\.\w+)*"
_NAME_CONNECTOR = r"(?: (?:&|of|of the|and|de|for|\+)|(?<=St)\.|,(?= (?:Inc|LLC|Ltd)))"
_NAME = rf"({_NAME_WORD}(?:{_NAME_CONNECTOR}? {_NAME_WORD}){{0,6}})"
_EMPLOYER_CUES = (
    (
        r"(?i:(?:sent|submitted|forwarded|its way|your details) to|viewed by|update from|on behalf of)"
        rf" (?:the )?{_NAME}",
        _EmployerWeight.STRONG_CUE,
    ),
    (
        rf"(?i:appl(?:y|ying|ied|ication) (?:to|at|with)|interest in|considering|exploring) (?:the )?{_NAME}",
        _EmployerWeight.STRONG_CUE,
    ),
    (rf"(?i:join(?:ing)?|part of|choosing|thinking of) (?:the )?{_NAME}", _EmployerWeight.MEDIUM_CUE),
    (rf"\b(?:at|@|with|from) (?:the )?{_NAME}", _EmployerWeight.MEDIUM_CUE),
    (rf"(?i:sent your .{{0,120}}? to) {_NAME}", _EmployerWeight.STRONG_CUE),
    (rf"^{_NAME} (?i:recruit\w+|hiring|talent|careers|resourcing)(?: \w+)? team$", _EmployerWeight.LABEL),
    (rf"(?i:giving|partner,|recruiter,|manager,) {_NAME}", _EmployerWeight.WEAK_CUE),
    (
        rf"{_NAME}(?:'s)? (?:team|family|careers?|talent|recruit\w+|hiring|has|is|(?:just )?viewed|would|received)\b",
        _EmployerWeight.WEAK_CUE,
    ),
    (rf"(?:©|Copyright)(?: ©)?(?: ?\d{{4}})? {_NAME}", _EmployerWeight.WEAK_CUE),
    (rf"^{_NAME} has invited you", _EmployerWeight.LABEL),
    (rf"^(?i:company|employer|organi[sz]ation): {_NAME}", _EmployerWeight.LABEL),
)
_WEIGHT_BY_EMPLOYER_PATTERN = {re.compile(pattern): weight for pattern, weight in _EMPLOYER_CUES}
_NAME_AT_SUBJECT_END = re.compile(
    r"(?i:sent to|viewed by|applying (?:to|at|with)| at) ((?:(?! at | - ).){2,60}?)[.!]?$"
)
_SUBJECT_VOCATIVE = re.compile(r"^([\w -]+), you")  # "Alex, your application was sent"
_FIELD_SEPARATOR = re.compile(r" [-|–—·•] |: |, (?!Inc|LLC|Ltd)")
_SENDER_NAME_SEPARATOR = re.compile(r" (?:[-|–@]|at|from) ")
# Generic words that may nevertheless be the last, or the first, word of a company's name.
_NAME_SUFFIXES = ("Recruitment", "Resourcing", "Staffing", "System", "Global", "Resources", "Talent", "People")
_NAME_PREFIXES = frozenset({"global", "enterprise", "people", "department", "office", "ashby", "lever", "greenhouse"})
_NUMBER_OR_TIME = re.compile(rf"(?:\d+{_NAME_CONNECTOR} )?[\d.:]+ ?(?:[ap]m\b|$)", re.I)  # "2 and 1", "10am"
_DAY_OR_MONTH = re.compile(
    r"^(?:\d+\w* )?(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
    rf"|{'|'.join(map(str.capitalize, MONTH_NAMES))})\b"
)


class _Vote(NamedTuple):
    """One occurrence of a candidate title or employer."""

    candidate: str
    weight: int


def extract_reference(texts: list[str]) -> str | None:
    """Return the job reference in the first of `texts` that has one, preferring a labelled code within a text."""
    matches = (_LABELLED_CODE.search(text) or _UNLABELLED_CODE.search(text) for text in texts)
    return next((match[match.lastindex or 0] for match in matches if match), None)


def extract_title(subject: str, sentences: list[str], applicant_name: str) -> str | None:
    """Return the job title with the most votes in `subject` and `sentences`, preferring one with a known occupation.

    `applicant_name` is removed from the start of a candidate, as in "Alex Example - Data Engineer". A board's
    footer that gives the user's own title is skipped. Return None if there is no candidate.
    """
    sentences = [sentence for sentence in sentences if "was intended for" not in sentence]
    votes_by_rule = {
        "beside a cue phrase": [*chain.from_iterable(map(_iter_title_cue_votes, (subject, *sentences)))],
        "in the subject": [*_iter_title_subject_votes(subject)],
        "in the opening lines": [*_iter_title_heading_votes(sentences)],
    }
    _log_votes("Title", votes_by_rule)
    applicant_prefix = re.compile(rf"^{re.escape(applicant_name.partition(' ')[0])}(?: \w+)? - ")
    totals: Counter[str] = Counter()
    for candidate, weight in chain.from_iterable(votes_by_rule.values()):
        totals[applicant_prefix.sub("", candidate)] += weight
    candidates = [candidate for candidate in totals if classification.contains_occupation(candidate)] or list(totals)
    if not candidates:
        logger.debug("Title: no candidate")
        return None
    title = max(candidates, key=totals.__getitem__)
    logger.debug("Title: %.80r, with a total weight of %d", title, totals[title])
    return title


def _log_votes(field_name: str, votes_by_rule: dict[str, list[_Vote]]) -> None:
    """Log the (candidate, weight) pairs that each rule proposed for `field_name`."""
    for rule, votes in votes_by_rule.items():
        if votes:
            logger.debug("%s candidates %s: %.200r", field_name, rule, [tuple(vote) for vote in votes])


def _iter_title_cue_votes(text: str) -> Iterator[_Vote]:
    """Yield a vote for each job title beside a cue phrase in `text`, as in "applying for X".

    A title with no known occupation counts only beside a strong cue, such as "the position of X".
    """
    for pattern, weight in _WEIGHT_BY_TITLE_PATTERN.items():
        for candidate in map(_clean_title, pattern.findall(text)):
            if _is_title_candidate(candidate) and (weight >= _TitleWeight.MEDIUM_CUE or candidate[0].isupper()):
                yield _Vote(candidate, weight)
            elif (
                weight == _TitleWeight.STRONG_CUE
                and _is_title_candidate(candidate, requires_occupation=False)
                and f"{candidate} application" not in text
            ):
                yield _Vote(candidate, _TitleWeight.UNKNOWN_OCCUPATION)


def _iter_title_subject_votes(subject: str) -> Iterator[_Vote]:
    """Yield a vote for each part of `subject`, between separators or dashes, that could be a title."""
    for part in _SUBJECT_SEPARATOR.split(subject):
        for candidate in map(_clean_title, part.split(" - ")):
            if _is_title_candidate(candidate) and not re.search(r"(?i)\bapplication\b", candidate):
                yield _Vote(candidate, _TitleWeight.SUBJECT_PART)


def _iter_title_heading_votes(sentences: list[str]) -> Iterator[_Vote]:
    """Yield a vote for each possible job title in the first six `sentences`.

    A title is a whole line above any greeting or sign-off or, with less weight, a capitalized phrase in a sentence.
    """
    heading = sentences[:_HEADING_SENTENCE_COUNT]
    for text in takewhile(lambda text: not _is_greeting_or_sign_off(text), heading):
        if _is_title_candidate(text) and not classification.is_sentence(text):
            yield _Vote(_clean_title(text), _TitleWeight.HEADING_LINE)
    for text in filter(classification.is_sentence, heading):
        for candidate in map(_clean_title, _CAPITALIZED_PHRASE.findall(text)):
            if _is_title_candidate(candidate):
                yield _Vote(candidate, _TitleWeight.CAPITALIZED_PHRASE)


def _is_greeting_or_sign_off(text: str) -> bool:
    """Return True if the whole of `text` is a greeting ("Dear Alex,") or a sign-off ("Kind regards,")."""
    return classification.is_greeting(text) or classification.is_sign_off(text)


def _clean_title(text: str) -> str:
    """Return `text` without a reference, the words of the surrounding sentence, or a trailing location or employer."""
    text = " ".join(_CODE_IN_TITLE.sub(" ", text).split()).strip(" -–—:,|\"'“”‘’*")
    if not text.islower():
        text = _LEADING_LOWERCASE_WORDS.sub("", _LEADING_CLAUSE.sub("", text))
        match = _TRAILING_LOWERCASE_WORDS.fullmatch(text)
        if match and classification.contains_occupation(match[1]):
            text = match[1]
    return _JOB_NOUN_AFFIX.sub("", _strip_location_or_employer(text))


def _strip_location_or_employer(text: str) -> str:
    """Return the title in a `text` such as "Baker in Leeds" or "Baker to Acme", or else `text` itself."""
    for separator in _TITLE_SUFFIX_SEPARATOR.finditer(text):
        title, suffix = text[: separator.start()], text[separator.end() :].removesuffix(")")
        is_employer = separator[0] == " to " and not (
            suffix.startswith("the ") or classification.contains_occupation(suffix)
        )
        min_location_score = (
            classification.LocationScore.PROBABLE if separator[0] == " in " else classification.LocationScore.CERTAIN
        )
        is_location = classification.score_location_likelihood(suffix) >= min_location_score
        is_balanced = title.count("(") == title.count(")")
        if classification.contains_occupation(title) and is_balanced and (is_employer or is_location):
            return title
    return text


def _is_title_candidate(text: str, *, requires_occupation: bool = True) -> bool:
    """Return True if `text` has an occupation or, without `requires_occupation`, an initial capital.

    Return False if it is too long, is a headline, has a word such as "your", or has only generic words. "Office
    Manager" is a title all the same.
    """
    if not 1 < len(text) <= _MAX_TITLE_LENGTH or _NON_TITLE_WORD.search(text) or classification.is_headline(text):
        return False
    is_job_title = " " in text and text.lower().endswith(" manager") and not _DEPARTMENT_MANAGER.fullmatch(text)
    if set(text.lower().split()) <= REPLY_TERMS.get_set("generic word") and not is_job_title:
        return False
    return classification.contains_occupation(text) if requires_occupation else text[0].isupper()


def is_ats_address(address: str) -> bool:
    """Return True if `address` belongs to an applicant tracking system (ATS)."""
    return addresses.is_address_in_domains(address, REPLY_TERMS.get_set("ats domain"))


def is_shared_domain_address(address: str) -> bool:
    """Return True if `address` is at a domain that unrelated senders share, such as a webmail provider's."""
    return addresses.is_address_in_domains(address, REPLY_TERMS.get_set("shared domain"))


def build_sender_key(mail: Mail, board: Board | None) -> str:
    """Return the employer's name that the sender's address implies, normalized by `build_company_key`, or "".

    "jobs@careers.acme.co.uk" gives "acme". At an applicant tracking system the local part is used instead, so
    "acme-careers@myworkday.com" gives "acme", and a generic one such as "noreply" gives "". The result is also "" for a
    shared domain, such as a webmail provider's, or if `board`, the sender's board, is not None.
    """
    if board or is_shared_domain_address(mail.sender):
        return ""
    if not is_ats_address(mail.sender):
        return build_company_key(mail.sender_domain.partition(".")[0]) if mail.sender else ""
    tenant = "" if _is_local_part_first_name(mail) else re.split(r"[+@]|\.fa\.", mail.sender)[0]
    generic_words = REPLY_TERMS.get_set("generic word")
    return build_company_key(" ".join(word for word in re.split(r"[\W_]", tenant) if word not in generic_words))


def _is_local_part_first_name(mail: Mail) -> bool:
    """Return True if the sender of `mail` has the form "Imogen at Acme <imogen@...>"."""
    first_part, *remaining_parts = _SENDER_NAME_SEPARATOR.split(mail.sender_name)
    return bool(remaining_parts) and mail.sender.startswith(f"{first_part.lower()}@")


def extract_employer(
    mail: Mail, sentences: list[str], title: str | None, applicant_name: str, board: Board | None
) -> str | None:
    """Return the employer with the most votes in `mail` and its `sentences`, or else the one its sender implies.

    Candidates that are the job's `title`, `applicant_name`, or the name of the sender's `board` are discarded. Return
    None if no candidate has enough votes and the sender's address implies no company.
    """
    sender_key = build_sender_key(mail, board)
    field_votes = (
        vote
        for vote in _iter_employer_field_votes(mail, sentences)
        if not _is_writer_name(vote.candidate, mail, sentences, sender_key)
    )
    spellings_by_key: defaultdict[str, Counter[str]] = defaultdict(Counter)
    votes_by_rule = {
        "beside a cue phrase": [*_iter_employer_cue_votes(mail.base_subject, sentences)],
        "in the headers, card or signature": [*field_votes],
    }
    _log_votes("Employer", votes_by_rule)
    applicant_names = {applicant_name, applicant_name.partition(" ")[0], *_SUBJECT_VOCATIVE.findall(mail.base_subject)}
    for name, weight in chain.from_iterable(votes_by_rule.values()):
        is_strongly_cued = weight >= _EmployerWeight.STRONG_CUE and not classification.contains_occupation(name)
        rival_title = None if is_strongly_cued and name != title else title
        if name not in applicant_names and _is_employer_candidate(name, rival_title, board, sender_key):
            spellings_by_key[build_company_key(name)][name] += weight

    totals = {key: _count_employer_votes(key, spellings_by_key, sender_key) for key in spellings_by_key}
    best_key = max(totals, key=lambda key: (totals[key], spellings_by_key[key].total()), default=None)
    if not best_key or totals[best_key] < _EmployerWeight.MIN_TOTAL:
        logger.debug("Employer: %.80r from the sender's address; too few votes in %.200r", sender_key, totals)
        return sender_key.capitalize() or None
    spellings = spellings_by_key[best_key]
    employer = max(spellings, key=spellings.__getitem__)
    logger.debug("Employer: %.80r, with a total weight of %d", employer, totals[best_key])
    return employer


def _count_employer_votes(key: str, spellings_by_key: dict[str, Counter[str]], sender_key: str) -> int:
    """Return the total vote weight of the company `key`, and of each other candidate whose key is a prefix of it.

    `spellings_by_key` maps each candidate's company key to the weight of each of its spellings. A bonus is added if
    `sender_key`, the company key of the sender's address, resembles or abbreviates `key`. A `key` that is the initials
    of a candidate gives 0, so that the full name wins.
    """
    if len(key) <= _MAX_INITIALS_LENGTH and any(_is_initials_of(key, names) for names in spellings_by_key.values()):
        return 0
    matches_sender = (
        are_company_keys_similar(key, sender_key)
        or _is_abbreviation_of(sender_key, key)
        or len(commonprefix([key, sender_key])) >= _MIN_SHARED_PREFIX_LENGTH
    )
    total = sum(spellings.total() for prefix, spellings in spellings_by_key.items() if key.startswith(prefix))
    return total + _EmployerWeight.SENDER_KEY_BONUS * matches_sender


def _is_abbreviation_of(abbreviation: str, name: str) -> bool:
    """Return True if `abbreviation` has two or more of the letters of `name`, in order, starting with its first."""
    remaining_letters = iter(name)
    return (
        len(abbreviation) > 1
        and name.startswith(abbreviation[0])
        and all(letter in remaining_letters for letter in abbreviation)
    )


def _is_initials_of(letters: str, names: Iterable[str]) -> bool:
    """Return True if the lower-case `letters` are the initials of the capitalized words in one of `names`."""
    return any(letters == "".join(word[0] for word in name.split() if word[0].isupper()).lower() for name in names)


def _iter_employer_cue_votes(subject: str, sentences: list[str]) -> Iterator[_Vote]:
    """Yield a vote for each possible employer beside a cue phrase ("applying to X") in `subject` or `sentences`."""
    for text in (subject, *sentences):
        for pattern, weight in _WEIGHT_BY_EMPLOYER_PATTERN.items():
            for name in pattern.findall(text):
                is_complete = name.rpartition(" ")[2] in _NAME_SUFFIXES and weight > _EmployerWeight.WEAK_CUE
                yield _Vote(name if is_complete else _strip_generic_words(name), weight)
    for name in _NAME_AT_SUBJECT_END.findall(subject):
        if len(name.split(" ")) <= _MAX_SUBJECT_NAME_WORD_COUNT:
            yield _Vote(name, _EmployerWeight.SUBJECT_END)


def _iter_employer_field_votes(mail: Mail, sentences: list[str]) -> Iterator[_Vote]:
    """Yield a vote for each possible employer that stands alone in the subject, a short sentence or the sender's name.

    It must be the whole text between separators such as " - " or " | ", as "Acme" is in "Acme | Your application".
    """
    for field in _FIELD_SEPARATOR.split(mail.base_subject):
        is_location = classification.score_location_likelihood(field) >= classification.LocationScore.PROBABLE
        if re.fullmatch(_NAME, field) and field != mail.base_subject and not is_location:
            yield _Vote(_strip_generic_words(field), _EmployerWeight.SUBJECT_PART)
    for previous_line, line in pairwise(["", *sentences]):
        if len(line) > _MAX_SIGNATURE_LINE_LENGTH or classification.is_greeting(line):
            continue
        for field in _FIELD_SEPARATOR.split(line):
            is_name = re.fullmatch(_NAME, field)
            if is_name and classification.score_location_likelihood(field) < classification.LocationScore.PROBABLE:
                yield _Vote(_strip_generic_words(field), _get_field_weight(field, line, previous_line))
    for field in _SENDER_NAME_SEPARATOR.split(mail.sender_name.partition(" via ")[0]):
        if "@" not in field:
            weight = _EmployerWeight.MARKED_SENDER_NAME if _has_company_marker(field) else _EmployerWeight.SENDER_NAME
            yield _Vote(_strip_generic_words(field), weight)


def _get_field_weight(field: str, line: str, previous_line: str) -> int:
    """Return the weight of the vote for `field` as the employer. It is part or all of `line`, after `previous_line`.

    The weight is highest if `field` has a company marker or follows a job title, and next highest after a sign-off.
    """
    follows_job_title = classification.is_job_title(previous_line) or (
        field != line and classification.is_job_title(line.partition(field)[0])
    )
    if _has_company_marker(field) or follows_job_title:
        return _EmployerWeight.SIGNATURE
    return _EmployerWeight.AFTER_SIGN_OFF if classification.is_sign_off(previous_line) else _EmployerWeight.SHORT_LINE


def _has_company_marker(name: str) -> bool:
    """Return True if `name` starts or ends with a generic word ("Acme Careers"), or marks a company ("Acme Ltd")."""
    return _strip_generic_words(name) != name or classification.score_location_likelihood(name) < 0


def _strip_generic_words(name: str) -> str:
    """Return `name` without generic words at either end: "Acme" for "The Acme Recruiting Team"."""
    words = name.replace("-Reply", " Reply").split()
    generic_words = REPLY_TERMS.get_set("generic word")
    while words and words[-1].lower().strip(",.!") in generic_words:
        words.pop()
    while words and words[0].lower().strip(",.!") in generic_words - _NAME_PREFIXES:
        words.pop(0)
    return " ".join(words).removesuffix("'s").strip(",.!-")


def _is_writer_name(name: str, mail: Mail, sentences: list[str], sender_key: str) -> bool:
    """Return True if `name` is in the sender's display name in `mail`, and is a person's rather than a company's.

    A person has a personal address, is shown as "Imogen at Acme", or signs `sentences` with a first name or job title.
    A `name` whose company key is `sender_key`, the one that the sender's address implies, is always a company's.
    """
    first_name = name.partition(" ")[0]
    if (
        not first_name
        or name not in mail.sender_name
        or classification.score_location_likelihood(name) < 0
        or build_company_key(name) == sender_key
    ):
        return False
    precedes_company = mail.sender_name.startswith((f"{name} from ", f"{name} at "))
    starts_address = re.split(r"[._@]", mail.sender)[0] == first_name.lower()
    has_personal_address = (starts_address or mail.is_from_person) and not is_ats_address(mail.sender)
    signs_with_job_title = any(
        text.startswith(f"{name}, ") and classification.contains_occupation(text) for text in sentences
    )
    signs_with_first_name = " " in name and first_name in sentences
    return precedes_company or has_personal_address or signs_with_job_title or signs_with_first_name


def _is_employer_candidate(name: str, title: str | None, board: Board | None, sender_key: str) -> bool:
    """Return True unless `name` is a number, a date, boilerplate, the name of `board`, or a job title.

    A name that contains or is part of `title` counts as a job title. A job title is still a candidate if it resembles
    `sender_key`, the company key that the sender's address implies.
    """
    is_number = sum(map(str.isdigit, name)) > _MAX_NAME_DIGIT_COUNT or _NUMBER_OR_TIME.match(name)
    if (
        not build_company_key(_strip_generic_words(name))
        or is_number
        or _DAY_OR_MONTH.search(name)
        or REPLY_TERMS.contains_phrase("button or footer", name)
        or "reply" in name.lower()
        or name.lower() in REPLY_TERMS.get_set("organization type")
    ):
        return False
    if board and are_company_keys_similar(build_company_key(board.name), build_company_key(name)):
        return False
    overlaps_title = title and (name in title or title in name)
    is_occupation = (
        classification.is_job_title(name)
        and classification.contains_occupation(name.split()[-1])
        and classification.score_location_likelihood(name) >= 0
    )
    return not (overlaps_title or is_occupation) or are_company_keys_similar(build_company_key(name), sender_key)
