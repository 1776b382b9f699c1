"""Loading the jobs, applications and events in one form, whichever program wrote them."""

from collections.abc import Mapping
from typing import NamedTuple

from popit.store.models import ApplicationRecord, EventRecord, JobRecord
from popit.store.repository import RecordStore, Stores


class ParsedRecords(NamedTuple):
    """The contents of three record stores, by key."""

    jobs: dict[str, JobRecord]  # Includes the unclassified mail.
    applications: dict[str, ApplicationRecord]
    events: dict[str, EventRecord]


def _load_completed[R: (JobRecord, ApplicationRecord)](store: RecordStore[R], *, save: bool) -> dict[str, R]:
    """Return the records in `store` by key, filling in the missing fields of any that another program wrote.

    Those are the records with no `source`. With `save`, they are also written back to `store`.
    """
    records = store.load()
    foreign_records: Mapping[str, R] = {key: record for key, record in records.items() if record.source is None}
    if foreign_records:
        from popit.parsing.foreign_records import complete_record  # The parsers are slow to import.

        for record in foreign_records.values():
            complete_record(record)
        if save:
            store.save_completed(foreign_records)
    return records


def load_parsed_records(stores: Stores, *, with_jobs: bool = True, save_completed: bool = False) -> ParsedRecords:
    """Load the jobs, applications and events, filling in the missing fields of records that another program wrote.

    With `save_completed`, those records are written back. Without `with_jobs`, the result's `jobs` is empty.
    """
    return ParsedRecords(
        jobs=_load_completed(stores.jobs, save=save_completed) if with_jobs else {},
        applications=_load_completed(stores.applications, save=save_completed),
        events=stores.events.load(),
    )
