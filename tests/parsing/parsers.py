"""In-process entry points to the parsers, so that few test modules import the source."""

import msgspec

from popit.mail.message import Mail
from popit.parsing import router
from popit.parsing.attributes import extraction
from popit.settings import Settings
from popit.store.models import Advert


def convert_to_json(value):
    """Return `value` as the dicts, lists and strings that a store holds."""
    return msgspec.json.decode(msgspec.json.encode(value))


def parse_mail(raw_mail):
    """Route and parse `raw_mail` with the default settings, and return the parse result."""
    return router.parse_mail(Mail(raw_mail), Settings())


def parse_records(raw_mail):
    """Return the records of `raw_mail`, in order. Fail if the parser reports a problem."""
    result = parse_mail(raw_mail)
    assert result.problem is None, result.problem
    return list(result.records.values())


def parse_json_records(raw_mail):
    """Return the records of `raw_mail` in their stored form."""
    return convert_to_json(parse_records(raw_mail))


def parse_jobs(raw_mail):
    """Return the `parsed_job` of each record of `raw_mail`."""
    return [record["parsed_job"] for record in parse_json_records(raw_mail)]


def extract_attributes(**fields):
    """Return an advert with `fields` and the attributes extracted from them, in its stored form."""
    return convert_to_json(extraction.extract_attributes(Advert(**fields)))
