"""Resolving an id that the user typed to a job, an application or an unplaced mail, hidden ones included."""

from popit.errors import PopitError
from popit.jobs.application_history import ApplicationEvent
from popit.jobs.catalog import JobCatalog
from popit.jobs.job import Job
from popit.jobs.models import TrackedApplication, matches_key

_REMEDY = "Give an `id`, `group` or `message_id` from `popit3-api`"


def _select_one[T](matches: list[T], noun: str, identifier: str) -> T | None:
    """Return the only one of `matches`, or None if it is empty.

    Raise PopitError, whose message has the plural `noun` and `identifier`, if there are several.
    """
    if len(matches) > 1:
        raise PopitError(f"Several {noun} have that reference, so nothing is changed", _REMEDY, identifier)
    return matches[0] if matches else None


def build_unknown_id_error(noun: str, identifier: str) -> PopitError:
    """Return the error for an `identifier` that no `noun` has."""
    return PopitError(f"No {noun} has that id, so nothing is changed", _REMEDY, identifier)


def find_job(job_catalog: JobCatalog, identifier: str) -> Job | None:
    """Return the job whose id, posting key or, failing those, advert reference is `identifier`, or None.

    Hidden jobs, and expired ones that the catalog retains, are searched too. Raise PopitError if several match.
    """
    jobs = (*job_catalog.jobs, *job_catalog.retained_jobs, *job_catalog.hidden_jobs)
    matches = [
        job for job in jobs if identifier in job.ids or any(posting.has_key(identifier) for posting in job.postings)
    ]
    matches = matches or [job for job in jobs if any(posting.advert.ref == identifier for posting in job.postings)]
    return _select_one(matches, "jobs", identifier)


def find_application(job_catalog: JobCatalog, identifier: str) -> TrackedApplication | None:
    """Return the application that `identifier` names by its id, a mail's key, its reference or its job, or None.

    For a job, return its first application. Raise PopitError if `identifier` is an ambiguous reference.
    """
    applications = (*job_catalog.applications.tracked, *job_catalog.applications.old, *job_catalog.applications.hidden)
    matches = [
        application
        for application in applications
        if identifier in application.history.ids
        or any(matches_key(identifier, event.key) for event in application.history.mail_events)
    ]
    matches = matches[:1] or [application for application in applications if identifier == application.advert.ref]
    if len(matches) != 1 and (job := find_job(job_catalog, identifier)):
        return next(iter(job.applications), None)
    return _select_one(matches, "applications", identifier)


def require_application(job_catalog: JobCatalog, identifier: str) -> TrackedApplication:
    """Return the result of `find_application`, or raise PopitError if that is None."""
    if application := find_application(job_catalog, identifier):
        return application
    if find_job(job_catalog, identifier):
        raise PopitError("That job has no application, so nothing is changed", "Run `mark applied` first", identifier)
    raise build_unknown_id_error("application", identifier)


def find_unassigned_event(job_catalog: JobCatalog, identifier: str) -> ApplicationEvent | None:
    """Return the event with the id or Message-ID `identifier` that is in no application, or None."""
    applications = job_catalog.applications
    events = (*(ambiguous.event for ambiguous in applications.ambiguous_events), *applications.hidden_events)
    return next((event for event in events if identifier == event.id or matches_key(identifier, event.key)), None)
