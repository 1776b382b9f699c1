"""Rule-based classification of a short text on a job card, from the text alone."""

import re
from enum import Enum, auto
from functools import cache, lru_cache
from itertools import pairwise

from popit.job_terms import Workplace
from popit.parsing.attributes import pay
from popit.parsing.attributes.amounts import find_amounts
from popit.text import gazetteer, geocoding
from popit.text.cleaning import fold_text
from popit.text.gazetteer import PlaceKind
from popit.text.labels import Label, parse_label
from popit.text.patterns import MONTH_PREFIX, MONTH_SUFFIX, UK_INWARD_CODE, UK_OUTWARD_CODE
from popit.text.vocabulary import ALERT_TERMS, LOCATION_TERMS, OCCUPATIONS


class LocationScore:
    """The results of `score_location_likelihood`."""

    CERTAIN = 1.0  # The first part is a known location or a workplace: "Leeds", "Remote, UK".
    PROBABLE = 0.8  # There are several parts, with a town, country, postcode or workplace: "Otley, Leeds".
    POSSIBLE = 0.3  # The only part contains a town or a country: "Leeds Dock".
    NEUTRAL = 0.0
    COMPANY = -1.0  # The text has a company indicator: "Acme Ltd".


# The threshold that separates PROBABLE from POSSIBLE, for single scores and for means.
LIKELY_LOCATION_THRESHOLD = 0.5

MAX_TITLE_LENGTH = 200
_MAX_TITLE_WORD_COUNT = 22
_MAX_NAME_LENGTH = 100
_MAX_BUTTON_WORD_COUNT = 6  # Also applies to badges, and to pay without an amount.
_MAX_PAY_WORD_COUNT = 12
_MIN_SENTENCE_WORD_COUNT = 4
_MAX_BOILERPLATE_SEARCH_LENGTH = 2 * MAX_TITLE_LENGTH
# A headline has this many lower-case words of at least this length. Shorter words are lower-case in titles too.
_MIN_HEADLINE_LOWERCASE_WORD_COUNT = 3
_MIN_HEADLINE_WORD_LENGTH = 4
# After a comma, a shorter company indicator may be the code of a state, as in "Denver, CO".
_MIN_COMPANY_SUFFIX_LENGTH = 3

_CACHE_SIZE = 4096
# The sections of `ALERT_TERMS` that list labels. Each is a field of `Advert`, except "other".
_LABEL_FIELDS = ("job_title", "company", "location", "salary", "work_type", "ref", "other")
_WORK_TYPE_FILLER_WORDS = ("or", "and", "job", "role")

_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
# "📍 Leeds", "View job »"
_DECORATION = re.compile(r"^[^\w£$€₹(.\"“]+|[\s\-–—|·•»›>→←*,;\u2600-\u27bf\ufe0f]+$")
# "(m/w/d)", "H/F"
_GENDER_MARKER = re.compile(r"\b[mwfhdx](?: ?/ ?[mwfhdx]){1,2}\b|\ball genders\b")
_SYMBOL_OR_PERIOD = re.compile(r"[£€$₹¥円]|zł|\d(?:k| per | an? |/[hdy]|p[dha]\b)")
# "CHF 900" or "500 kr", but also "ISO 9001".
_POSSIBLE_CURRENCY_CODE = re.compile(r"\b(?:[A-Z]{3}|kr|R) ?\d|\d ?[kK]? ?(?:[A-Z]{3}|kr)\b")
_AMOUNT_START = re.compile(r"[£$€\d]")
# "Acme Inc."
_TRAILING_ABBREVIATION = re.compile(r"(?:\b(?:inc|ltd|co|corp|llc|plc|pty|jr|sr)|\.[a-z]{1,2})\.$", re.I)
# "3.6", "4 out of 5"
_RATING = re.compile(r"[1-5](?:[.,]\d)?(?: ?/ ?5| out of 5(?: stars)?| stars)?(?: ?\([\d,]+\))?")
# "(R-20417)", "Ref SL171844"
_REFERENCE_CODE = re.compile(r"\(?(?:ref\.? )?[a-z]{0,4}[ #-]?\d{4,}[\w-]*\)?")
# "60.000 - 80.000", "55,000 plus benefits", "12-15 lakhs"
_RANGE_WITHOUT_CURRENCY = re.compile(
    r"\d{2,3}[.,]\d{3} ?(?:[-–]|to) ?\d{2,3}[.,]\d{3}\b.{0,40}|\d{2,3},\d{3}(?: (?:\+|plus|per|pa)\b.{0,40})?"
    r"|\d[\d.-]* la(?:c|kh)s?\b.{0,12}"
)
# "Last raised $111M", "Series B"
_COMPANY_FACT = re.compile(
    r"\b(?:raised|funding|valuation|valued at)\b.{0,12}\d(?:[mb]n?| [mb]illion)\b"
    r"|\d[mb]n? (?:raised|in funding)|^series [a-f]$"
)
_STREET_ADDRESS = re.compile(r"\d+ [A-Z][\w ]+ (?:St|Street|Rd|Road|Ln|Lane|Ct|Court|Ave|Avenue|Dr|Drive|Way)\b")
_EMAIL_ADDRESS = re.compile(r"[^@\s]+@\S+\.[a-z]+")  # Its local part may be an occupation, such as "agent".
_LEADING_SENTENCE = re.compile(r"(?:\S+ ){8,}\S{3,}\. [A-Z]")  # At least nine words, and then more text.
_ARTICLE_BEFORE_NAME = re.compile(r"\b(?:of|for|as|become) an? [A-Z]")  # "A day in the life of a Nurse"
_TOWN_AND_STATE = re.compile(r"(?<=[a-z]) (?=[A-Z]{2,3}(?: \d{4,5})?$)")  # The space in "Albany NY".
# "8 January 2027", "08/01/27", "Sat 9 Jan, 10:00"
_DATE = re.compile(
    r"(?:\w+,? )?(?:\d\d?\w{0,2} [a-z]{3,9}|[a-z]{3,9} \d\d?),? (?:19|20)\d\d.{0,10}|\d+[/.-]\d+[/.-]\d+.{0,10}"
    rf"|(?:[a-z]+,? )?\d\d?\w{{0,2}} {MONTH_PREFIX}{MONTH_SUFFIX}(?:,? \d\d?:\d\d)?"
)
# "19 new jobs", "(4 matches)"
_JOB_COUNT = re.compile(
    r"\b\d[\d,]*\+? (?:[^\W\d]+ ){0,2}(?:jobs?|vacancies|roles|results|matches|stellen\w*|offres|ofertas|vacatures)\b"
)
# "LS1 4AP", "78701", "75"
_POSTCODE = re.compile(rf"{UK_OUTWARD_CODE}(?: {UK_INWARD_CODE})?|\d{{4,5}}|\d\d")
_LOCATION_SEPARATOR = re.compile(r"[,()/;]| - ")
_TITLE_QUALIFIER_START = re.compile(r" [-–|] |[(,]")
# The grade in "Engineer I", which would otherwise match the pronoun.
_ROMAN_NUMERAL = re.compile(r"\bI+\b")
_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|hallo|hoi|beste|bonjour|salut|hola|ola|ciao|hej"
    r"|guten tag|good (?:morning|afternoon|evening))"
    r"(?:(?: [^\s,!:]+){0,3} ?[,!:]| \w+$)"
)
_SIGN_OFF = re.compile(
    r"(?:(?:kind|best|warm|many) )?(?:regards|wishes|thanks|cheers|best|sincerely)\W*|--|sent from .*", re.I
)
_FOOTER = re.compile(
    r"unsubscribe|^powered by |©|^¹|do not (?:share|forward)|salaries estimated|all rights reserved|abmelden|desabonner"
    r"|you(?: are|'re|'ve| have)? (?:receiv|getting)\w* (?:this|these|job)"  # "You are receiving this"
    r"|\b(?:this|diese|cet?|este?|deze|questa) (?:[\w-]+ ){0,2}(?:e-?mail|message|alert|nachricht|correo|mensaje) "
    r"(?:was|is|has|contains|includes|wurde|ist|a ete|est|se|va|e)\b"  # "This email was sent to"
    r"|(?:manage|edit|change|modify|stop|cancel|delete) (?:(?:your|this|these|my) (?:job )?|job )(?:alerts?|agents?)"
)
_RECIPIENT_REFERENCE = re.compile(
    r"\byour (?:\w+ )?(?:background|profile|resume|cv|preferences|activity|job alert|search)\b"
)


class TextType(Enum):
    """The classes that `classify_text` assigns."""

    NAME = auto()  # A title, a company or a location.
    PAY = auto()
    PAY_WITHOUT_AMOUNT = auto()  # "Competitive"
    WORK_TYPE = auto()  # "Contract"
    WORKPLACE = auto()  # "Hybrid"
    AGE = auto()  # "2 days ago", or a date.
    BADGE = auto()  # "Featured", a rating or a reference code.
    JOB_BUTTON = auto()  # "Apply"
    BUTTON = auto()  # A button that any card may have, such as "Save".
    NON_JOB_BUTTON = auto()  # A button that no job card has, such as "Add to basket".
    PROSE = auto()
    BOILERPLATE = auto()  # A greeting, a footer, or text about the recipient.


# By section of `ALERT_TERMS`. The first match wins.
_BUTTON_TYPES = {
    "job button": TextType.JOB_BUTTON,
    "non-job button": TextType.NON_JOB_BUTTON,
    "button": TextType.BUTTON,
}


@lru_cache(maxsize=_CACHE_SIZE)
def classify_text(text: str, is_linked: bool = False) -> TextType:
    """Return what `text`, a short text on a job card, is: pay, an age, a button, prose or another `TextType`.

    Text that matches no rule is a NAME, which may be a title, a company or a location. `is_linked` is True if its line
    has a link, and lets a text that only starts with a button's phrase count as a button.
    """
    if is_boilerplate(text):
        return TextType.BOILERPLATE
    if len(text) > MAX_TITLE_LENGTH:
        return TextType.PROSE
    text = strip_decorations(text)
    folded_text = fold_text(text)
    if _COMPANY_FACT.search(folded_text) or is_title_qualifier(folded_text):
        return TextType.BADGE
    if _RANGE_WITHOUT_CURRENCY.fullmatch(folded_text) or (is_pay(text) and not _has_occupation_before_amount(text)):
        return TextType.PAY
    if _is_age(folded_text):
        return TextType.AGE
    if _is_work_type(folded_text):
        return TextType.WORK_TYPE
    if parse_workplace(text):
        return TextType.WORKPLACE
    if (
        count_words(folded_text) <= _MAX_BUTTON_WORD_COUNT
        and ALERT_TERMS.contains_phrase("pay without amount", text)
        and not contains_occupation(text)
    ):
        return TextType.PAY_WITHOUT_AMOUNT
    if button_or_badge_type := _classify_button_or_badge(folded_text, is_linked):
        return button_or_badge_type
    return TextType.PROSE if is_sentence(text) else TextType.NAME


def is_title_qualifier(text: str) -> bool:
    """Return True if `text` is a department ("Legal & Compliance") or a level ("Senior").

    On its own it is no company or location. Beside a title it is part of that title.
    """
    folded_text = fold_text(text).strip()
    words = _WORD.findall(folded_text)
    is_department = words and not _AMOUNT_START.search(text) and ALERT_TERMS.get_set("department").issuperset(words)
    return bool(is_department or ALERT_TERMS.get_pattern("level").fullmatch(folded_text))


def _has_occupation_before_amount(text: str) -> bool:
    """Return True if `text` has an occupation before any digit, "£", "$" or "€", as in "Tester £500 per day"."""
    return contains_occupation(_AMOUNT_START.split(text)[0])


def _is_age(folded_text: str) -> bool:
    """Return True if `folded_text` is an advert's age or date, such as "posted 2 days ago"."""
    age_text = folded_text.removeprefix("posted ").removeprefix("active ").removeprefix("added ").removeprefix("on ")
    return bool(ALERT_TERMS.get_pattern("age").fullmatch(age_text) or _DATE.fullmatch(age_text))


def _is_work_type(folded_text: str) -> bool:
    """Return True if `folded_text` consists of work types, as in "contract, full time" and "permanent +1"."""
    remainder, match_count = ALERT_TERMS.get_pattern("work type").subn("", folded_text)
    return match_count > 0 and all(
        word in _WORK_TYPE_FILLER_WORDS or parse_workplace(word) for word in _WORD.findall(remainder)
    )


def _classify_button_or_badge(folded_text: str, is_linked: bool) -> TextType | None:
    """Return the button type of `folded_text`, or BADGE, or None if it is neither a button nor a badge.

    A button's phrase must be the whole text or, if `is_linked` and the text has no occupation, its start.
    """
    if count_words(folded_text) > _MAX_BUTTON_WORD_COUNT:
        return None
    if _RATING.fullmatch(folded_text) or _REFERENCE_CODE.fullmatch(folded_text) or not _WORD.search(folded_text):
        return TextType.BADGE
    for section, button_type in _BUTTON_TYPES.items():
        match = ALERT_TERMS.get_pattern(section).match(folded_text)
        # "Apply Digital" is a company and "Shop Manager" is a job, so a prefix match counts only in a link.
        if match and (match.end() == len(folded_text) or (is_linked and not contains_occupation(folded_text))):
            return button_type
    match = ALERT_TERMS.get_pattern("badge").match(folded_text)
    return TextType.BADGE if match and (match.end() == len(folded_text) or " " in match[0]) else None


def count_words(text: str) -> int:
    """Return the number of spaces in `text` plus one, which is its word count if it is single-spaced and not empty."""
    return text.count(" ") + 1


def strip_decorations(text: str) -> str:
    """Return `text` without leading and trailing icons, bullets and arrows."""
    return _DECORATION.sub("", text)


def parse_field_label(text: str) -> Label | None:
    """Parse `text` as a label that `get_label_field` knows, with any value after its colon.

    Return None if it is not a label, or if it has no colon and is also a value, as "Contract" is.
    """
    label = parse_label(text, get_label_field)
    return label if label and (label.has_colon or classify_text(text) == TextType.NAME) else None


@lru_cache(maxsize=_CACHE_SIZE)
def get_label_field(label: str) -> str | None:
    """Return the `Advert` field that `label` names, such as "company" for "Employer", or None if it is unknown.

    A known label with no field, such as "Closing date", gives "other".
    """
    return _get_fields_by_label().get(fold_text(strip_decorations(label)).removesuffix("(s)").rstrip("."))


@cache
def _get_fields_by_label() -> dict[str, str]:
    """Return the `Advert` field name, or "other", for each label in `ALERT_TERMS`, keyed by its `fold_text` form."""
    return {fold_text(label): field for field in _LABEL_FIELDS for label in ALERT_TERMS.sections[field]}


def parse_workplace(text: str) -> Workplace | None:
    """Return the workplace that the whole of `text` names, such as REMOTE for "Work from home", or None."""
    folded_text = fold_text(strip_decorations(text))
    for workplace in Workplace:
        if ALERT_TERMS.get_pattern(workplace).fullmatch(folded_text):
            return workplace
    return None


def is_sentence(text: str) -> bool:
    """Return True if `text` ends in ":", "," or "。", or has at least four words and ends in ".", "…", "!" or "?".

    The full stop of an abbreviation, as in "Acme Inc.", does not count.
    """
    if text.endswith(("。", ":", ",")):
        return True
    has_terminator = text.endswith((".", "…", "!", "?")) and not _TRAILING_ABBREVIATION.search(text)
    return has_terminator and count_words(text) >= _MIN_SENTENCE_WORD_COUNT


def is_pay(text: str) -> bool:
    """Return True if `text` has pay with a currency or period, and has under 100 characters and at most 12 words."""
    if len(text) >= _MAX_NAME_LENGTH or len(_WORD.findall(text)) > _MAX_PAY_WORD_COUNT:
        return False
    has_unit = _SYMBOL_OR_PERIOD.search(text) or (
        _POSSIBLE_CURRENCY_CODE.search(text) and any(item.sign or item.period for item in find_amounts(text.lower()))
    )
    return bool(has_unit and pay.contains_pay(text))


def contains_job_count(text: str) -> bool:
    """Return True if `text` contains a number of jobs, such as "19 new jobs"."""
    return bool(_JOB_COUNT.search(fold_text(text)))


def is_greeting(text: str) -> bool:
    """Return True if the whole of `text` is a greeting, such as "Dear Alex,"."""
    return bool(_GREETING.fullmatch(fold_text(text)))


def is_sign_off(text: str) -> bool:
    """Return True if the whole of `text` is a sign-off, such as "Kind regards,"."""
    return bool(_SIGN_OFF.fullmatch(text))


def is_footer(text: str) -> bool:
    """Return True if `text` contains a phrase of a mail's footer, such as "Unsubscribe"."""
    return bool(_FOOTER.search(fold_text(text)))


def is_boilerplate(text: str) -> bool:
    """Return True if `text` starts with a greeting, has a footer phrase, or refers to the recipient ("your CV").

    Only its first 400 characters are searched.
    """
    folded_text = fold_text(text[:_MAX_BOILERPLATE_SEARCH_LENGTH])
    return bool(_GREETING.match(folded_text) or _FOOTER.search(folded_text) or _RECIPIENT_REFERENCE.search(folded_text))


@lru_cache(maxsize=_CACHE_SIZE)
def contains_occupation(text: str) -> bool:
    """Return True if `text` contains a listed occupation, an occupation's suffix or a gender marker ("m/w/d")."""
    folded_text = fold_text(text)
    words = _WORD.findall(folded_text)
    occupations = OCCUPATIONS.get_set("occupation", folded=True)
    suffixes = _get_occupation_suffixes()
    # "s" forms the plural, and "in" the German feminine.
    if any(
        word in occupations or word.removesuffix("s") in occupations or word.removesuffix("in").endswith(suffixes)
        for word in words
    ):
        return True
    bigrams = map(" ".join, pairwise(words))
    return not occupations.isdisjoint(bigrams) or bool(_GENDER_MARKER.search(folded_text))


@cache
def _get_occupation_suffixes() -> tuple[str, ...]:
    return tuple(OCCUPATIONS.get_set("suffix", folded=True))


@lru_cache(maxsize=_CACHE_SIZE)
def may_be_title(text: str) -> bool:
    """Return True if nothing rules out `text` as a job title. It needs no occupation, so "Acme Ltd" and "Leeds" pass.

    It must be short, and be a `TextType.NAME`, a level or a department. It must not be a street or email address, a
    label or a job count. A truncated title may end in dots.
    """
    if not 1 < len(text) <= MAX_TITLE_LENGTH or count_words(text) > _MAX_TITLE_WORD_COUNT or contains_job_count(text):
        return False
    is_end_of_wrapped_sentence = text[0].islower() and text.endswith((".", "…"))
    if is_end_of_wrapped_sentence or _STREET_ADDRESS.match(text) or _LEADING_SENTENCE.match(text):
        return False
    if _EMAIL_ADDRESS.fullmatch(text):
        return False
    is_name = classify_text(text.rstrip(".…!"), is_linked=True) == TextType.NAME or is_title_qualifier(text)
    return is_name and not get_label_field(text.partition(":")[0])


@lru_cache(maxsize=_CACHE_SIZE)
def is_job_title(text: str) -> bool:
    """Return True if `text` is a title with an occupation, and not a headline about people in that occupation."""
    return contains_occupation(text) and may_be_title(text) and not is_headline(text)


def is_headline(text: str) -> bool:
    """Return True if `text` resembles a news or marketing headline.

    A headline is a question, has a headline term such as "you", or is in sentence case: "Engineers warn that repairs
    could cost more".
    """
    main_clause = text if is_sentence(text) else _TITLE_QUALIFIER_START.split(text)[0]
    lowercase_word_count = sum(
        word.islower() and len(word) >= _MIN_HEADLINE_WORD_LENGTH and not contains_occupation(word)
        for word in _WORD.findall(main_clause)
    )
    if lowercase_word_count >= _MIN_HEADLINE_LOWERCASE_WORD_COUNT and not _GENDER_MARKER.search(fold_text(text)):
        return True
    if text.endswith("?") or _ARTICLE_BEFORE_NAME.search(main_clause):
        return True
    return ALERT_TERMS.contains_phrase("headline term", _ROMAN_NUMERAL.sub("", main_clause))


def _contains_prominent_place(text: str, *kinds: PlaceKind) -> bool:
    """Return True if a word or a pair of adjacent words in `text` is the name of a prominent place of `kinds`."""
    words = gazetteer.build_place_key(text).split()
    return not gazetteer.load_prominent_keys(*kinds).isdisjoint([*words, *map(" ".join, pairwise(words))])


def is_place_name(text: str) -> bool:
    """Return True if the whole of `text` is a place in the gazetteer, however small."""
    result = geocoding.geocode_location(_TOWN_AND_STATE.sub(", ", text))
    return (result.is_complete and bool(result.mentions)) or bool(
        gazetteer.find_places(gazetteer.build_place_key(text))
    )


def contains_town(text: str) -> bool:
    """Return True if a word or a pair of adjacent words in `text` is the name of a prominent town."""
    return _contains_prominent_place(text, PlaceKind.TOWN)


@lru_cache(maxsize=_CACHE_SIZE)
def score_location_likelihood(text: str) -> float:
    """Return the `LocationScore` of `text`, from -1 (certainly a company) to 1 (certainly a location)."""
    if len(text) > _MAX_NAME_LENGTH:
        return LocationScore.NEUTRAL
    if _TOWN_AND_STATE.search(text) and is_place_name(text):
        text = _TOWN_AND_STATE.sub(", ", text)
    parts = [part.strip() for part in _LOCATION_SEPARATOR.split(fold_text(strip_decorations(text))) if part.strip()]
    if not parts:
        return LocationScore.NEUTRAL
    if _is_known_location(parts[0]) or parse_workplace(parts[0]):
        return LocationScore.CERTAIN
    has_several_parts = len(parts) > 1
    if ALERT_TERMS.contains_phrase("company indicator", parts[0]) or (
        has_several_parts and _is_company_suffix(parts[1])
    ):
        return LocationScore.COMPANY
    if _contains_prominent_place(text, *PlaceKind) or (has_several_parts and geocoding.find_country_code(text)):
        return LocationScore.PROBABLE if has_several_parts else LocationScore.POSSIBLE
    if has_several_parts and (_POSTCODE.fullmatch(parts[-1]) or parse_workplace(parts[-1])):
        return LocationScore.PROBABLE
    return LocationScore.NEUTRAL


def _is_known_location(folded_text: str) -> bool:
    """Return True if `folded_text` is a prominent place or a word such as "nationwide".

    Words such as "greater", postcodes and workplaces beside the name are ignored.
    """
    key = gazetteer.build_place_key(folded_text)
    base_words = [word for word in key.split() if not (geocoding.is_location_term(word) or _POSTCODE.fullmatch(word))]
    if not base_words and not LOCATION_TERMS.get_set("unnamed location").isdisjoint(key.split()):
        return True
    return not gazetteer.load_prominent_keys(*PlaceKind).isdisjoint([key, " ".join(base_words)])


def _is_company_suffix(folded_text: str) -> bool:
    """Return True if the whole of `folded_text` is a company indicator of at least 3 characters, such as "inc".

    A shorter one may be a state's code, as in "Denver, CO".
    """
    is_indicator = bool(ALERT_TERMS.get_pattern("company indicator").fullmatch(folded_text))
    return is_indicator and len(folded_text) >= _MIN_COMPANY_SUFFIX_LENGTH
