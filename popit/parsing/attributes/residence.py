"""Extraction of where a remote job's holder must live."""

import re

from popit.store.models import Advert

_AREA_NAME = r"(?:the )?((?:[A-Z][\w.]*(?: (?=[A-Z]))?){1,3})"
# "Remote (US)", "anywhere in Europe", "must be based in the UK", "US only", "must be UK-based".
_RESIDENCE_LIMIT = re.compile(
    rf"(?i:remote)(?: (?:with)?in |,? ?[(:–-] ?){_AREA_NAME}"
    rf"|anywhere (?:with)?in {_AREA_NAME}"
    rf"|(?i:must|need to|required to|only)(?: \w+){{0,3}} "
    rf"(?:based|located|resid\w+|live|living) (?:with)?in {_AREA_NAME}"
    rf"|(?i:must be) {_AREA_NAME}[ -](?:based|resident)"
    r"|\b([A-Z][\w.]+)(?:[ -]based)?(?: residents| candidates| applicants)?[ -][Oo]nly\b"
)


def find_residence_limit(advert: Advert) -> str | None:
    """Return the capitalised names in each phrase of `advert` that limits residence, joined by commas, or None.

    Only its title and description are searched. A name is not validated, so it may be no place: "Weekdays only".
    """
    matches = _RESIDENCE_LIMIT.finditer(f"{advert.job_title}\n{advert.description}")
    return ", ".join(match[match.lastindex or 0] for match in matches) or None
