"""Redaction of the usual forms of a postal address, date of birth and National Insurance number in a CV.

The redacted text is hashed into the profile's first digest, which keys the cached scores, and into each record's fit
digest. Keep it byte-identical, placeholders included: a change can make users pay to score every job again.
Improve `request_redaction` instead, which decides what the model receives.
"""

import re

from popit.parsing.attributes import skills
from popit.text.patterns import MONTH_PREFIX
from popit.text.vocabulary import CV_TERMS

ADDRESS_PLACEHOLDER = "[address]"
BIRTH_DATE_PLACEHOLDER = "[date of birth]"
_NI_NUMBER_PLACEHOLDER = "[NI number]"
_MIN_YEARS_FROM_BIRTH_TO_CAREER = 10  # Nothing else in a CV is dated sooner than this after the birth.

# Postal addresses.
_FIELD_START = r"(?:^|(?<=[|•·,;:*>\]–—])|(?<=[|•·,;:*>\]–—-][ ])|(?<=\bat[ ])|(?<=^\W[ ]))"
_FIELD_END = r"(?=[ ]?(?:$|[^\w\s]))"
# Between two words: " ", ", ", " | " or a line break.
_SEPARATOR = r"(?>[ ,.|•·;*\\–-]{0,4}\n[ *>-]{0,2}|[ ,.|•·;–-]{1,4})"

_WORD = r"[^\W\d_]{1,30}+(?:['’.-][^\W\d_]{0,30}+){0,4}+"  # "King's", "St.", "Stoke-on-Trent"
_PROPER_NOUN = rf"(?=(?-i:[A-ZÀ-Þ]|(?:upon|on|under|the|of|le|de|la|y)\b)){_WORD}"  # In a location.
_NOT_YEAR = r"(?!(?:19|20)\d\d\b)"
_NUMBER = rf"(?<![\w£$€/.]){_NOT_YEAR}\d{{1,5}}[A-Za-z]?(?:[/-]\d{{1,3}})?"  # "12", "221b", "3/2"
_ORDINAL = r"\d{1,3}(?:st|nd|rd|th)"
_STREET_TYPE = rf"(?i:{'|'.join(CV_TERMS.sections['street type'])})\b"
_BUILDING_TYPE = rf"(?i:{'|'.join(CV_TERMS.sections['building type'])})\b"

_FLAT = r"\b(?i:flat|apartment|apt|unit|suite|room|p\.? ?o\.? box)\.? #?(?:\d[\w/]{0,5}|[A-Z]\d{0,4})\b"  # "Flat 3/2"
_BUILDING = rf"(?:{_PROPER_NOUN} ){{1,3}}{_BUILDING_TYPE}"  # "Rose Cottage"
# Each part is optional.
_FLAT_AND_BUILDING = rf"(?:{_FLAT}{_SEPARATOR})?(?:{_FIELD_START}(?:{_NUMBER} )?{_BUILDING}{_SEPARATOR})?"
_STREET = rf"{_NUMBER},? (?:{_PROPER_NOUN} |{_ORDINAL} ){{1,4}}{_STREET_TYPE}"  # "12 High Street"
_TOWN_WORD = rf"(?:,? {_PROPER_NOUN}(?![:@]))"
_DISTRICT = r"[A-Z]{1,2}\d\d?[A-Z]?"  # "SW19"

_HARDWARE_SPEC = r"(?:S3|EC2|M\d) \d(?:[GTP]B|XL)"  # "S3 5TB"
# "LS1 4AB"
_BRITISH_POSTCODE = rf"\b(?!{_HARDWARE_SPEC})[A-PR-UWYZ][A-HK-Y]?\d[A-Z\d]?\s?\d[ABD-HJLNP-UW-Z]{{2}}\b"
_OTHER_POSTCODES = (
    r"[A-Z]{2} \d{5}(?:-\d{4})?",  # American: "IL 62704"
    r"[A-Z]\d[\dW] [A-Z\d]{4}",  # Irish: "D02 X285"
    r"[A-Z]\d[A-Z] \d[A-Z]\d",  # Canadian: "K1A 0B1"
    r"(?:NSW|VIC|QLD|TAS|ACT|WA|SA|NT) \d{4}",  # Australian: "NSW 2000"
)
_POSTCODE = rf"(?:{_BRITISH_POSTCODE}|(?-i:{'|'.join(_OTHER_POSTCODES)})\b)"

# In each pattern, the group `ambiguous` captures the words that might not belong to the address.
_ADDRESS_PATTERNS = (
    # "Flat 2, Mill House, 12 High Street, Leeds LS1 4AB", in any case, on one line or several
    rf"{_FLAT_AND_BUILDING}(?i:{_NUMBER},? (?:{_WORD} |{_ORDINAL} ){{1,4}}{_STREET_TYPE}"
    rf"(?P<ambiguous>(?:{_SEPARATOR}(?>{_FLAT}|{_WORD}|\d\d?\b)){{0,9}}?){_SEPARATOR}{_POSTCODE})",
    # "4 The Maltings, Ely CB7 4AB", "Rose Cottage, Church Lane, Ely CB7 4AB"
    rf"(?:{_FLAT}(?:{_SEPARATOR}{_NUMBER})?|{_FIELD_START}(?:{_NUMBER}(?=,? \w)|{_BUILDING}))"
    rf"(?P<ambiguous>(?:{_SEPARATOR}{_PROPER_NOUN}){{0,9}}?){_SEPARATOR}(?i:{_POSTCODE})",
    # "Hauptstraße 5, 10115 Berlin", "12 rue de Rivoli, 75001 Paris"
    rf"{_FIELD_START}(?P<ambiguous>(?:{_PROPER_NOUN} (?:{_WORD} ){{0,3}}\d{{1,3}}[a-z]?|\d{{1,3}},?(?: {_WORD}){{2,5}})"
    rf",?\s{_NOT_YEAR}\d{{4,5}}{_TOWN_WORD}{{1,3}}){_FIELD_END}",
    # "12 High Street, London SW19"
    rf"{_FIELD_START}{_FLAT_AND_BUILDING}{_STREET}(?P<ambiguous>{_TOWN_WORD}{{0,5}}(?: {_DISTRICT})?){_FIELD_END}",
    # "12 High Street", whatever the next field is
    rf"{_FIELD_START}{_FLAT_AND_BUILDING}{_STREET}(?P<ambiguous>)(?={_FIELD_END}| in )",
)
_STANDALONE_POSTCODE = re.compile(_BRITISH_POSTCODE)
_LABELLED_ADDRESS = re.compile(
    r"""
    (?P<label>
        (?: (?:^|[|•·,;.\]]) [^\w\n]{0,4}      # It starts a field, unlike "IP address",
        |   \b(?:home|postal|current|permanent|residential|correspondence|mailing)[ ] )   # or has a qualifier.
        (?:address|post[ ]?code) [*_]{0,2}
        (?: [ ]?[:|–-] [ *_]{0,4}+ \n? | \n )  # "Address customers' needs" is no label.
    )
    (?: \[address\] | (?! \b(?:e-?mail|tel|telephone|phone|mobile)\b | \b\w+: | \.[ ] ) [^\n|•·;\[] )+   # One field.
    (?<![ ,])
    """,
    re.I | re.M | re.VERBOSE,
)

# National Insurance numbers and dates of birth.
# Between a label and its value, in prose, Markdown or a table: ": ", ":** ", " | ", " (dd/mm/yyyy) - "
_LABEL_SEPARATOR = r"(?: ?\([^()\n]{1,20}\))?[\s:.*_|=#–—-]{0,8}"

# "QQ 12 34 56 C". Without a label, lower case with spaces is prose: "up to 100000 a year".
_NI_NUMBER = re.compile(r"\b(?:[A-Z]{2}(?:[ ./-]?\d){6}[ ./-]?[A-D]|(?i:[a-z]{2}\d{6}[a-d]))\b")
_LABELLED_NI_NUMBER = re.compile(
    rf"(\b(?:national insurance|nat\.? ins\.?|n\.?i\.?(?:no|n)?)(?: (?:number|no|num))?(?: is)?{_LABEL_SEPARATOR})"
    r"[a-z]{2}(?:[ ./-]?\d){6}(?:[ ./-]?[a-d])?\b",
    re.I,
)

_DAY = r"[0-3]?\d(?: ?(?:st|nd|rd|th))?"
_MONTH = rf"{MONTH_PREFIX}[a-z]{{0,6}}\.?"
_YEAR = r"(?:19|20)\d\d"
_DATE_SEPARATOR = r"(?: of |[ ,./–-]{0,3})"
_DAY_AND_MONTH = (
    rf"(?:{_DAY}{_DATE_SEPARATOR}{_MONTH}|{_MONTH}{_DATE_SEPARATOR}{_DAY}\b|[0-3]?\d[ ./–-]{{1,3}}[0-3]?\d\b)"
)
# "14/03/1985", "14th of March 1985", "March 14, 1985", "1985-03-14"
_FULL_DATE = rf"(?:{_DAY_AND_MONTH}{_DATE_SEPARATOR}{_YEAR}|{_YEAR}[./-]\d\d?[./-]\d\d?)\b"
_PARTIAL_DATES = (
    rf"{_DAY_AND_MONTH}(?:{_DATE_SEPARATOR}['’]?\d\d)?",  # "14-Mar-85"
    rf"(?:{_MONTH}{_DATE_SEPARATOR}|\d\d?[./-])?{_YEAR}",  # "March 1985", "03/1985", "1985"
    r"\d{6,8}",  # "14031985"
)
_ANY_DATE = rf"(?:{_FULL_DATE}|{'|'.join(_PARTIAL_DATES)})\b"
_NOT_DATE_RANGE = rf"(?! ?[–-] ?(?:{_YEAR}|present))"

_BIRTH_LABELS = (
    r"(?:date|year|place)(?: (?:and|&) \w+|/\w+)? of birth",  # "Date and place of birth"
    r"birth ?(?:date|day|year)?",
    r"d[./ ]{0,2}o[./ ]{0,2}b",  # "D.O.B"
    r"(?<!-)born",
    r"b(?=\. )",  # "b. 1985"
)
_BIRTH_LABEL = rf"\b(?:{'|'.join(_BIRTH_LABELS)})\b"
_BIRTHPLACE = r"(?:(?:in )?(?-i:[A-Z][^\W\d]+,? ){1,3}?)??"  # "in Leeds, England ", or nothing
_DATE_PREFIX = r"(?:(?:on|in|the|\w+day,?) ){0,3}"  # "on Thursday the "
_BIRTH_DATE_AFTER_LABEL = re.compile(
    rf"({_BIRTH_LABEL}(?: is)?{_LABEL_SEPARATOR}{_BIRTHPLACE}{_DATE_PREFIX}){_ANY_DATE}{_NOT_DATE_RANGE}", re.I
)
# "14/03/1985 (DOB)"
_BIRTH_DATE_BEFORE_LABEL = re.compile(rf"\b{_FULL_DATE}(?= ?\((?:{_BIRTH_LABEL}|aged?\b))", re.I)
_STANDALONE_DATE = re.compile(rf"(?:^|(?<=[|•·,;] )|(?<=^\W )){_FULL_DATE}(?=$| ?[|•·,;])", re.I | re.M)


def _replace_address_match(match: re.Match[str]) -> str:
    """Return the address placeholder, or the text of `match` if its `ambiguous` group contains a skill.

    A multi-column layout can put a skill between the lines of an address. Later patterns then match each line.
    """
    return match[0] if skills.find_skills(match["ambiguous"]) else ADDRESS_PLACEHOLDER


def _redact_postal_addresses(text: str) -> str:
    """Return `text` with "[address]" in place of each postal address and each British postcode.

    An address is recognised by its postcode, by a label such as "Address:", or by a street such as "12 High Street"
    that is set off by line breaks or punctuation.
    """
    for pattern in _ADDRESS_PATTERNS:
        text = re.sub(pattern, _replace_address_match, text, flags=re.M)
    text = _STANDALONE_POSTCODE.sub(ADDRESS_PLACEHOLDER, text)
    return _LABELLED_ADDRESS.sub(rf"\g<label>{ADDRESS_PLACEHOLDER}", text)


def _redact_ni_numbers(text: str) -> str:
    """Replace each National Insurance number in `text`."""
    text = _LABELLED_NI_NUMBER.sub(rf"\1{_NI_NUMBER_PLACEHOLDER}", text)
    return _NI_NUMBER.sub(_NI_NUMBER_PLACEHOLDER, text)


def _redact_unlabelled_birth_date(text: str) -> str:
    """Return `text` with "[date of birth]" in place of a full date that is alone on its line or between separators.

    The separators include "|" and ",". The date is replaced only if `text` has other years, and all are at least 10
    years later. The label of a date of birth may be an icon, or be in another column.
    """
    years = sorted(int(year) for year in re.findall(rf"\b{_YEAR}\b", text))
    if len(years) < 2 or years[1] - years[0] < _MIN_YEARS_FROM_BIRTH_TO_CAREER:
        return text
    birth_year = str(years[0])
    return _STANDALONE_DATE.sub(lambda match: BIRTH_DATE_PLACEHOLDER if birth_year in match[0] else match[0], text)


def _redact_birth_date(text: str) -> str:
    """Replace each labelled date of birth in `text` or, if there is none, an unlabelled one."""
    text = _BIRTH_DATE_AFTER_LABEL.sub(rf"\1{BIRTH_DATE_PLACEHOLDER}", text)
    text = _BIRTH_DATE_BEFORE_LABEL.sub(BIRTH_DATE_PLACEHOLDER, text)
    return text if BIRTH_DATE_PLACEHOLDER in text else _redact_unlabelled_birth_date(text)


def redact_personal_details(text: str) -> str:
    """Return `text` with "[address]", "[date of birth]" and "[NI number]" in place of those details.

    `text` must have cleaned, single-spaced lines. Names, email addresses and phone numbers are kept.
    """
    return _redact_postal_addresses(_redact_birth_date(_redact_ni_numbers(text)))
