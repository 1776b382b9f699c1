"""Type coercion for records that another program wrote, which docs/storage.md allows."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from popit.store.models import Advert, ApplicationDetails, Record

_NESTED_TYPES: dict[str, type[Advert]] = {"parsed_job": Advert, "parsed_application": ApplicationDetails}
_MAX_ROUNDED_MAGNITUDE = 100


def _iter_coercions(value: object) -> Iterator[object]:
    """Yield `value`, then its rounding if it is a float within ±100, then its JSON if it is a number or a dict."""
    yield value
    if isinstance(value, float) and abs(value) < _MAX_ROUNDED_MAGNITUDE:
        yield round(value)
    if isinstance(value, int | float | dict):
        yield json.dumps(value)


def _coerce_fields(stored: dict[str, Any], struct_type: type[msgspec.Struct]) -> dict[str, Any]:
    """Return the fields of `stored` that can be converted to their types in `struct_type`, by attribute name."""
    coerced = {}
    for field in msgspec.structs.fields(struct_type):
        value = stored.get(field.encode_name)
        if field.name in _NESTED_TYPES and isinstance(value, dict):
            value = _coerce_fields(value, _NESTED_TYPES[field.name])
        for candidate in _iter_coercions(value):
            with suppress(msgspec.ValidationError):
                coerced[field.name] = msgspec.convert(candidate, field.type, strict=False)
                break
    return coerced


def coerce_record[R: Record](value: bytes, record_type: type[R]) -> R | None:
    """Decode `value` as `record_type`, dropping the fields that cannot be converted.

    Return None if `value` is not an object with an ISO 8601 or RFC 2822 date. Raise ValueError if it is not JSON.
    """
    from email.utils import parsedate_to_datetime  # Slow to import, and rarely needed.

    without_surrogates = json.dumps(json.loads(value), ensure_ascii=False).encode(errors="replace")
    stored = json.loads(without_surrogates)
    if not isinstance(stored, dict):
        return None
    with suppress(ValueError):
        stored["date"] = parsedate_to_datetime(str(stored.get("date"))).isoformat()
    with suppress(TypeError, ValueError):
        return record_type(**_coerce_fields(stored, record_type))
    return None
