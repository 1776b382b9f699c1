"""Serializers for the API's responses. Each escapes untrusted text, which comes from mail or the model."""

import csv
import html
import io
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import starmap
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET

from popit.jobs.models import ESTIMATE_SCORER
from popit.output.api.models import ApiResponse, ApplicationItem, HistoryResponse, JobItem, QueryResponse
from popit.parsing.attributes.pay_units import format_pay
from popit.store.models import Pay, Rate

JsonObject = dict[str, Any]

_CSV_COLUMNS = (
    "score", "reference", "job_title", "company", "age", "location", "salary", "date", "job_url", "score_reason",
    "scored_by", "pay_min", "pay_max", "pay_currency", "pay_period", "ir35", "work_type", "workplace", "clearance",
    "skills", "source", "message_id",
)  # fmt: skip
# Each is included only if an item has that field.
_OPTIONAL_CSV_COLUMNS = (
    "applied", "excluded", "group", "contact", "telephone", "email", "cv_file", "description", "mark", "stage", "note",
    "rank_score",
)  # fmt: skip
_LOG_CSV_COLUMNS = (
    "date",
    "updated",
    "company",
    "job_title",
    "location",
    "source",
    "stage",
    "interviews",
    "note",
    "id",
)
# The position before a formula, such as "=1+1" or "@x", at the start of a cell. In some locales ";" starts a cell.
_FORMULA_START_PATTERN = re.compile(r"""(^|;|\n)(?=[\s"]*[=+@＝＋＠－-])""")

_YAML_LINE_WIDTH = 1000

_INVALID_XML_CHARACTER_PATTERN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XML_ITEM_TAG_BY_LIST_TAG = {
    "jobs": "job", "applications": "application", "skills": "skill", "matches": "match", "gaps": "gap",
    "other_rates": "rate", "events": "event", "unplaced": "event", "interviews": "interview",
    "incomplete_alerts": "alert",
}  # fmt: skip

_MAX_WIDTH_BY_TABLE_COLUMN = {
    "score": 5, "job_title": 44, "company": 24, "location": 20, "pay": 20, "ir35": 7, "age": 4,
    "reference": 40, "rank_score": 4, "stage": 9, "open_items": 40, "id": 12, "group": 12, "mark": 7,
    "contact": 60, "telephone": 60, "email": 60, "cv_file": 60,
}  # fmt: skip
_OPTIONAL_TABLE_COLUMNS = (
    "rank_score", "stage", "open_items", "id", "group", "mark", "contact", "telephone", "email", "cv_file",
)  # fmt: skip
_LABEL_WIDTH = 16
_ISO_DATE_LENGTH = len("YYYY-MM-DD")


class OutputFormat(NamedTuple):
    """A serializer, with the media types that select it (the first is the default) and its output's encoding."""

    serialize: Callable[[ApiResponse], str]
    media_types: tuple[str, ...]
    encoding: str = "utf-8"


def to_builtins(response: ApiResponse) -> JsonObject:
    """Return `response` as only dicts, lists and JSON scalars."""
    fields: JsonObject = msgspec.json.decode(msgspec.json.encode(response))
    return fields


def _collect_items(response: QueryResponse) -> list[JsonObject]:
    """Return the jobs and then the applications of `response` as one list of dicts.

    If `response.jobs` is set, only applications with a `description` field, which --show sets, are included.
    """
    items: list[JobItem | ApplicationItem] = [*response.applications]
    if response.jobs is not UNSET:
        items = [*response.jobs, *(item for item in response.applications if item.description is not UNSET)]
    json_items: list[JsonObject] = msgspec.to_builtins(items)
    return json_items


def _serialize_json(response: ApiResponse) -> str:
    """Return `response` as indented JSON with a final newline."""
    return msgspec.json.format(msgspec.json.encode(response)).decode() + "\n"


def _serialize_yaml(response: ApiResponse) -> str:
    """Return `response` as block-style YAML. Emitting cached events is several times faster than `yaml.dump`."""
    import yaml  # Deferred, because it is slow to import.

    representer, resolver = yaml.representer.SafeRepresenter(), yaml.resolver.Resolver()
    mapping_start, mapping_end = yaml.MappingStartEvent(None, None, implicit=True), yaml.MappingEndEvent()
    sequence_start, sequence_end = yaml.SequenceStartEvent(None, None, implicit=True), yaml.SequenceEndEvent()

    @lru_cache(maxsize=None, typed=True)
    def build_scalar_event(value: object) -> yaml.ScalarEvent:
        """Return the event for `value`. A string that would be read as another type, such as "no", is quoted."""
        node = representer.represent_data(value)
        is_plain = resolver.resolve(yaml.ScalarNode, node.value, (True, False)) == node.tag  # type: ignore[no-untyped-call]
        return yaml.ScalarEvent(None, node.tag, (is_plain, isinstance(value, str)), node.value)

    def append_events(value: object) -> None:
        if isinstance(value, dict):
            events.append(mapping_start)
            for name, item in value.items():
                events.append(build_scalar_event(name))
                append_events(item)
            events.append(mapping_end)
        elif isinstance(value, list):
            events.append(sequence_start)
            for item in value:
                append_events(item)
            events.append(sequence_end)
        else:
            events.append(build_scalar_event(value))

    events: list[yaml.Event] = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    append_events(to_builtins(response))
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=_YAML_LINE_WIDTH))


def _format_csv_cell(value: object) -> object:
    """Return `value` with a list joined by commas, and an apostrophe before each formula, to prevent CSV injection."""
    if isinstance(value, list):
        value = ", ".join(value)
    return _FORMULA_START_PATTERN.sub(r"\1'", value) if isinstance(value, str) else value


def _serialize_csv(response: ApiResponse) -> str:
    """Return `response` as CSV with a header row, and with any formula in a cell escaped.

    A query's result has a row for each job, or for each application if it is a query of applications. A --show result
    has both. A `HistoryResponse` has the work-search log's columns. Any other response is one row of its fields.
    """
    if isinstance(response, HistoryResponse):
        items, columns = _collect_items(response), list(_LOG_CSV_COLUMNS)
    elif isinstance(response, QueryResponse):
        items = _collect_items(response)
        columns = [*_CSV_COLUMNS, *(name for name in _OPTIONAL_CSV_COLUMNS if any(name in item for item in items))]
    else:
        items = [to_builtins(response)]
        columns = list(items[0])
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(columns)
    for item in items:
        flattened_item = item | {f"pay_{name}": value for name, value in (item.get("pay") or {}).items()}
        writer.writerow(_format_csv_cell(flattened_item.get(name)) for name in columns)
    return output.getvalue()


def _format_xml_element(tag: str, value: object) -> str:
    """Return the element `tag` for `value`: a dict or a list as child elements, and a scalar as escaped text.

    A dict's keys are its children's tags. A list's children have the singular tag from `_XML_ITEM_TAG_BY_LIST_TAG`,
    such as "job" for "jobs", or else "item". None gives an empty element.
    """
    if isinstance(value, str):
        content = html.escape(value, quote=False)
    elif isinstance(value, dict):
        content = "".join(starmap(_format_xml_element, value.items()))
    elif isinstance(value, list):
        content = "".join(_format_xml_element(_XML_ITEM_TAG_BY_LIST_TAG.get(tag, "item"), item) for item in value)
    else:
        content = "" if value is None else str(value).lower()
    return f"<{tag}>{content}</{tag}>"


def _serialize_xml(response: ApiResponse) -> str:
    """Return an XML document whose `response` root has a child for each field. Forbidden characters are removed."""
    root = _INVALID_XML_CHARACTER_PATTERN.sub("", _format_xml_element("response", to_builtins(response)))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{root.replace("\r", "&#13;")}\n'


def _format_field(item: JsonObject, field_name: str) -> str:
    """Return the field `field_name` of `item` as human-readable text, or "". An estimated score starts with "~"."""
    value = item.get(field_name)
    if value is None:
        return ""
    if field_name == "pay":
        return format_pay(msgspec.convert(value, Pay))
    if field_name == "other_rates":
        rates = msgspec.convert(value, list[Rate])
        return "; ".join(f"{format_pay(rate.pay)} {rate.ir35 or ''}".strip() for rate in rates)
    if field_name == "requirements":
        return ", ".join(f"{name} {status}" for name, status in value.items())
    if field_name in ("events", "open_items"):
        return "; ".join(f"{event['kind']} {event['date'][:_ISO_DATE_LENGTH]}" for event in value)
    if field_name == "score" and item.get("scored_by") == ESTIMATE_SCORER:
        return f"~{value}"
    return ", ".join(value) if isinstance(value, list) else str(value)


def _format_labelled_lines(item: JsonObject) -> str:
    """Return a "name: value" line for each non-empty field of `item`."""
    text_by_name = {name: _format_field(item, name) for name in item}
    return "".join(f"{name + ':':<{_LABEL_WIDTH}}{text}\n" for name, text in text_by_name.items() if text)


def _format_table_cell(item: JsonObject, column: str) -> str:
    """Return the field of `item` for `column`, truncated to that column's maximum width."""
    text, max_width = _format_field(item, column), _MAX_WIDTH_BY_TABLE_COLUMN[column]
    return text if len(text) <= max_width else f"{text[: max_width - 1]}…"


def _serialize_table(response: ApiResponse) -> str:
    """Return a text table with a row for each job or, for a query of applications, each application.

    Long cells are truncated. A --show result, which has descriptions, and a health or error response instead give a
    "name: value" line for each non-empty field.
    """
    from tabulate import tabulate  # Deferred, because it is slow to import.

    if not isinstance(response, QueryResponse):
        return _format_labelled_lines(to_builtins(response))
    items = _collect_items(response)
    if any("description" in item for item in items):
        return "\n".join(map(_format_labelled_lines, items))
    columns = [
        name
        for name in _MAX_WIDTH_BY_TABLE_COLUMN
        if name not in _OPTIONAL_TABLE_COLUMNS or (items and name in items[0])
    ]
    headings = ["ID" if column == "group" else column.upper() for column in columns]
    rows = [[_format_table_cell(item, column) for column in columns] for item in items]
    return tabulate([headings, *rows], tablefmt="plain", disable_numparse=True) + "\n"


FORMATS = {
    "json": OutputFormat(_serialize_json, ("application/json",)),
    "csv": OutputFormat(_serialize_csv, ("text/csv",), "utf-8-sig"),  # Without the BOM, Excel shows £ as Â£.
    "yaml": OutputFormat(_serialize_yaml, ("application/yaml", "application/x-yaml", "text/yaml")),
    "xml": OutputFormat(_serialize_xml, ("application/xml", "text/xml")),
    "table": OutputFormat(_serialize_table, ("text/plain",)),
}
