"""The ids under which format 1 stored a browser's marks and the notifications that it had sent.

They are hashes, so they can be matched only by recomputing them from identical input. No rule in this module may
change, even where `popit.jobs.similarity` has a different rule for the same purpose.
"""

import re

from popit.jobs.models import Posting, compute_short_hash
from popit.parsing import boards
from popit.parsing.attributes.pay_units import to_day_rate

_MIN_SHINGLE_COUNT = 6  # A description with fewer has no content id.
_TOKEN_PATTERN = re.compile(r"\w[\w#+]*")
# Pay, duration, clearance and terms in a title: "£600pd", "6 months", "x2", "m/f/d", "SC Cleared".
_TITLE_NOISE_PATTERN = re.compile(
    r"[£$€][\d,.k -]+\w*|\b\d+\+?[ -]?(?:months?|years?|weeks?|days?)\b|\bx ?\d\b|\b\d ?x\b|\b[hmf](?:/[hmfwd])+\b"
    r"|\b(?:sc|dv|active|security clear\w+|cleared|clearance|eligible|inside|outside|ir ?35|contract|contractor"
    r"|permanent|freelance|remote|hybrid|urgent|required|up ?to|per day|a day|and|the|of|in|with)\b"
)
_COMPOUND_PREFIX_PATTERN = re.compile(r"\b(full|front|back|dev)[ -](?=stack|end|ops)")  # As in "front end".
_TITLE_SYNONYMS = {
    "engineer": "developer",
    "programmer": "developer",
    "dev": "developer",
    "sr": "senior",
    "snr": "senior",
}
_LOCATION_STOP_WORDS = set(
    "uk united kingdom states england scotland wales city of greater area central remote hybrid on site days in".split()
)


def _tokenize_location(text: str) -> set[str]:
    """Return the words of the lower-case `text`, without stop words such as "uk", "greater" and "remote"."""
    return set(_TOKEN_PATTERN.findall(text)) - _LOCATION_STOP_WORDS


def compute_legacy_ids(posting: Posting) -> list[str]:
    """Return the hashes by which data in storage format 1 refers to `posting`, so that its old marks and pushes match.

    The first is from its URL or, if it has none, its key. The second is from its title, town and description, and is
    omitted if the description is too short.
    """
    advert, signature = posting.advert, posting.record.signature
    assert signature
    advert_key = posting.key
    if advert.job_url:
        fallback_key = f"{advert.job_url} {signature.text_hash} {to_day_rate(advert.pay)}"
        advert_key = boards.get_advert_id(posting.record.source, advert.job_url) or fallback_key
    link_id = compute_short_hash(advert_key)
    if len(signature.min_hashes) < _MIN_SHINGLE_COUNT:
        return [link_id]

    location = (advert.location or "").lower()
    title = _TITLE_NOISE_PATTERN.sub(" ", _COMPOUND_PREFIX_PATTERN.sub(r"\1", (advert.job_title or "").lower()))
    title_tokens = {_TITLE_SYNONYMS.get(token, token) for token in _TOKEN_PATTERN.findall(title)}
    title_tokens -= _tokenize_location(location)
    town_tokens = _tokenize_location(location.replace("new ", "new").partition(",")[0])
    return [link_id, compute_short_hash(sorted(title_tokens), sorted(town_tokens), signature.text_hash)]
