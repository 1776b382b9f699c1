"""Migrations of the state store from each earlier schema version.

A migration is a pure function from the stored values to a set of changes. It declares the old record types itself,
so that later changes to `popit.store.schema` do not affect it. The other stores need no migrations: they are
derived from the raw store, and are rebuilt when `PARSER_VERSION` changes.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from popit.errors import JSON_DECODE_ERRORS

type JsonObject = dict[str, Any]
type Values = Mapping[str, bytes]
type Changes = dict[str, JsonObject | None]  # None deletes the key.


def _decode_by_prefix[T](values: Values, prefix: str, record_type: type[T]) -> dict[str, T]:
    """Return the records whose keys start with `prefix`, by the rest of the key. Corrupt values are skipped."""
    records = {}
    for key, value in values.items():
        if key.startswith(prefix):
            with suppress(*JSON_DECODE_ERRORS):
                records[key.removeprefix(prefix)] = msgspec.json.decode(value, type=record_type)
    return records


# Version 1 to 2


class _ScoreV1(Struct):
    model: str


class _ScoreEntryV1(Struct):
    date: datetime
    by_profile: dict[str, _ScoreV1] = field(default_factory=dict)


def _adopt_latest_profile_id(values: Values) -> Changes:
    """Return a new `profiles` value, by that key, that lets the first profile reuse the scores in `values`.

    It maps the newest score's model to that score's profile id, which version 1 derived from the prompt's wording and
    did not register. Return {} if `values` has no scores, or already has `profiles`. A version 2 store does, and
    reaches this migration because it has no version number either.
    """
    entries = [entry for entry in _decode_by_prefix(values, "score:", _ScoreEntryV1).values() if entry.by_profile]
    if "profiles" in values or not entries:
        return {}
    *_, (profile_id, score) = max(entries, key=lambda entry: entry.date).by_profile.items()
    return {"profiles": {"initial_id_by_model": {score.model: profile_id}}}


# Version 2 to 3


class _RetiredV2(Struct):
    """An expired job, under `retired:` and each of its ids."""

    date: str
    ids: list[str]
    key: str
    record: JsonObject
    is_whole: bool


class _AppliedV2(Struct):
    """The job of an application, under `applied:` and the application's key."""

    date: str
    fields: JsonObject
    job_ids: list[str] = field(default_factory=list)
    advert: JsonObject | None = None
    source: str | None = None


class _MarkedJobV2(Struct):
    """A marked job, in the list under `lessons`."""

    ids: list[str]
    date: str
    title: str
    duties: str | None
    verdict: str
    score: int | None = None
    fit: float | None = None


class _FeedbackStateV2(Struct):
    marked: list[_MarkedJobV2] = field(default_factory=list)
    learnt: str = ""


class _ClusterIndexV2(Struct):
    entries: list[list[Any]] = field(default_factory=list)  # Each starts with the job's ids.


def _convert_retired_job(retired: _RetiredV2) -> JsonObject:
    """Return the fields of `retired` as an archive entry, with `is_whole` renamed to "has_full_description"."""
    return {
        "date": retired.date,
        "ids": retired.ids,
        "key": retired.key,
        "record": retired.record,
        "has_full_description": retired.is_whole,
    }


def _build_entry(ids: list[str], key: str, date: str, record_fields: JsonObject) -> JsonObject:
    """Return an archive entry with the job's `ids`, the posting's `key`, the timestamp `date` and a "record".

    The record has `date`, the `job_type` "alert", and `record_fields`, which are all that is known of the job.
    """
    return {"date": date, "ids": ids, "key": key, "record": {"date": date, "job_type": "alert", **record_fields}}


def _convert_applied_job(name: str, applied: _AppliedV2, entry: JsonObject | None) -> JsonObject:
    """Return the archive entry for `applied`, merged into the `entry` that already has the same `name`, if any.

    The ids of both are kept. The advert, score and description of `applied` take precedence.
    """
    score_fields = dict(applied.fields)
    entry = entry or _build_entry(applied.job_ids, name, applied.date, {"source": applied.source, "parsed_job": {}})
    advert = applied.advert or entry["record"]["parsed_job"]
    description = (
        score_fields.pop("fuller_advert", None)
        or advert.get("description")
        or entry["record"]["parsed_job"].get("description")
    )
    return entry | {
        "ids": list(dict.fromkeys(entry["ids"] + applied.job_ids)),
        "record": entry["record"] | score_fields | {"parsed_job": advert | {"description": description}},
        "has_full_description": entry.get("has_full_description") or bool(applied.advert and description),
        "applied_at": applied.date,
    }


def _convert_marked_job(marked_job: _MarkedJobV2, entry: JsonObject | None) -> JsonObject:
    """Return a copy of the archive `entry` or, if that is None, a new entry for `marked_job`.

    If its advert has no description, it gets `marked_job.duties` as one.
    """
    record_fields = {"parsed_job": {"job_title": marked_job.title}, "score": marked_job.score, "fit": marked_job.fit}
    entry = deepcopy(entry) or _build_entry(marked_job.ids, marked_job.ids[0], marked_job.date, record_fields)
    advert = entry["record"]["parsed_job"]
    advert["description"] = advert.get("description") or marked_job.duties
    return entry


def _merge_job_archives(values: Values) -> Changes:
    """Return the changes that move the job snapshots in `retired:`, `applied:` and `lessons` to `archive:`.

    They also replace `lessons` with `feedback`, which keeps only each marked job's ids, date and label. The result maps
    each store key to its new JSON object, or to None if the key is to be deleted.
    """
    retired_jobs = _decode_by_prefix(values, "retired:", _RetiredV2)
    applied_jobs = _decode_by_prefix(values, "applied:", _AppliedV2)
    feedback = _decode_by_prefix(values, "lessons", _FeedbackStateV2).get("")
    cluster_index = _decode_by_prefix(values, "roster", _ClusterIndexV2).get("", _ClusterIndexV2())
    unexpired_ids = {job_id for ids, *_ in cluster_index.entries for job_id in ids}

    archive = {job_id: _convert_retired_job(retired) for job_id, retired in retired_jobs.items()}
    for name, applied in applied_jobs.items():
        archive[name] = _convert_applied_job(name, applied, archive.get(name))
    changes: Changes = dict.fromkeys([f"retired:{job_id}" for job_id in retired_jobs])
    changes |= dict.fromkeys([f"applied:{name}" for name in applied_jobs])
    if feedback:
        for marked_job in feedback.marked:
            if unexpired_ids.isdisjoint(marked_job.ids):  # The next run archives the others from their records.
                archive |= {job_id: _convert_marked_job(marked_job, archive.get(job_id)) for job_id in marked_job.ids}
        examples = [{"ids": job.ids, "date": job.date, "label": job.verdict} for job in feedback.marked]
        changes |= {"lessons": None, "feedback": {"examples": examples, "training_digest": feedback.learnt}}
    return changes | {f"archive:{name}": entry for name, entry in archive.items()}


# By the version that each one produces.
MIGRATIONS: dict[int, Callable[[Values], Changes]] = {
    2: _adopt_latest_profile_id,
    3: _merge_job_archives,
}
SCHEMA_VERSION = max(MIGRATIONS)


def migrate_values(values: Values, version: int) -> dict[str, bytes]:
    """Return a copy of the state store's `values`, converted from schema `version` to `SCHEMA_VERSION`.

    Both map keys to JSON bytes. A `version` that is current or newer gives an unchanged copy.
    """
    migrated = dict(values)
    for next_version in range(version + 1, SCHEMA_VERSION + 1):
        for key, value in MIGRATIONS[next_version](migrated).items():
            if value is None:
                del migrated[key]
            else:
                migrated[key] = msgspec.json.encode(value)
    return migrated
