"""`popit3-process --explain`: print a mail's route, the parsers' decisions, its records and the model's prompts."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from popit.errors import SettingsError
from popit.jobs.exclusion import find_exclusion_rule
from popit.jobs.models import Posting
from popit.jobs.requirement_checks import RequirementChecker
from popit.jobs.verdicts import Status
from popit.mail.message import Mail
from popit.parsing import router
from popit.ranking import prompt
from popit.ranking.profile import NO_CV_MESSAGE, load_profile
from popit.settings import Route, Settings
from popit.sources import files
from popit.store import raw_mail
from popit.store.models import COMPUTED_FIELDS, ApplicationRecord, JobRecord, Record
from popit.store.schema import StoreOwnership
from popit.store.state import StateStore

_DECISION_LOGGER_NAMES = ("popit.parsing", "popit.mail", "popit.gym")
_OMITTED_JSON_KEYS = {
    field.encode_name
    for record_type in (JobRecord, ApplicationRecord)
    for field in msgspec.structs.fields(record_type)
    if field.name in ("signature", *COMPUTED_FIELDS)
}


class _DecisionHandler(logging.Handler):
    """A logging handler that collects each record as one line."""

    def __init__(self) -> None:
        super().__init__(logging.DEBUG)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        """Append the message of `record` to `lines`, after its module's short name, such as "cards.fields"."""
        module_name = record.name.removeprefix("popit.").removeprefix("parsing.")
        self.lines.append(f"{module_name}: {' '.join(record.getMessage().splitlines())}")


@contextmanager
def _capture_decisions() -> Iterator[list[str]]:
    """Yield a list that receives a line for each record that the parsers log during the block.

    The records also propagate to the handler for stderr, whose level discards them unless --verbose is given.
    """
    handler = _DecisionHandler()
    with ExitStack() as cleanup:
        for logger in map(logging.getLogger, _DECISION_LOGGER_NAMES):
            cleanup.callback(logger.setLevel, logger.level)
            cleanup.callback(logger.removeHandler, handler)
            logger.setLevel(logging.DEBUG)
            logger.addHandler(handler)
        yield handler.lines


def _load_mails(settings: Settings, path_or_key: str) -> list[bytes]:
    """Return the mails in the file `path_or_key` or, if there is no such file, the stored mail with that key.

    Raise SettingsError if there is neither.
    """
    if Path(path_or_key).is_file():
        return list(files.read_mail_file(Path(path_or_key)))
    if stored_mails := [content for _, content in raw_mail.iter_mails(settings.paths.raw, [path_or_key])]:
        return stored_mails
    raise SettingsError(
        "The argument of --explain is neither a file nor a stored mail's key",
        "Give a file, or the key that a failure names",
        path_or_key,
    )


def _format_route_conditions(route: Route) -> str:
    """Return the conditions of `route`, such as "to = jobs@example.org", or "by its content" if it has none."""
    conditions = [f"{name} = {value}" for name, value in (("to", route.to), ("from", route.sender)) if value]
    return ", ".join(conditions) or "by its content"


def _print_record(key: str, record: Record) -> None:
    """Print `key`, and then `record` as JSON, without its signature and the fields that later stages compute."""
    fields = {name: value for name, value in msgspec.to_builtins(record).items() if name not in _OMITTED_JSON_KEYS}
    print(f"\nRecord {key}")
    print(msgspec.json.format(msgspec.json.encode(fields)).decode())


def _print_prompts(settings: Settings, job_records: dict[str, JobRecord]) -> None:
    """Print the system prompt and, for each of `job_records`, its user prompt or the reason that none is sent.

    If no CV is set, a notice replaces the system prompt. Raise PopitError if the CV can't be read.
    """
    profile = load_profile(settings.scoring)
    print(f"\nSent to {settings.scoring.model} before each job:")
    print(prompt.build_system_prompt(profile) if profile else NO_CV_MESSAGE[0])
    for key, record in job_records.items():
        advert = record.parsed_job
        assert advert
        print(f"\nSent for {advert.job_title}:")
        verdicts = RequirementChecker(settings.parsed_requirements).check_advert(advert)
        # This posting has no exclusion rule, so only its origin can withhold it from the model.
        if not Posting(key, record, advert, record.timestamp).may_send_to_model:
            print("Nothing: it is a person's own mail, and no route sends it to `jobs`.")
        elif exclusion_rule := find_exclusion_rule(advert, settings.scoring.exclude):
            print(f"Nothing: it is excluded by {exclusion_rule!r}.")
        elif facts := [verdict.fact for verdict in verdicts.values() if verdict.status == Status.UNMET]:
            print(f"Nothing: it doesn't meet `requirements` ({'; '.join(facts)}).")
        else:
            print(prompt.build_user_prompt(advert))


def _print_explanation(settings: Settings, content: bytes, now: datetime) -> None:
    """Parse the mail `content`, and print its summary, decisions, records and prompts as they would be at `now`."""
    with _capture_decisions() as decisions:
        mail = Mail(content, now)
        result = router.parse_mail(mail, settings, StateStore(settings.paths.state).load(StoreOwnership).address)
    route = router.select_route(mail, settings)
    has_expired = result.retention_policy.has_expired(mail.date, settings.retention, now)
    is_deletable = result.retention_policy.is_deletable and settings.mailbox.delete_expired
    print(f"From:     {mail.sender}")
    print(f"To:       {', '.join(mail.recipients)}")
    print(f"Subject:  {mail.subject}")
    print(f"Date:     {mail.date.isoformat()}{' (expired)' if has_expired else ''}")
    print(f"Route:    {route.handler} ({_format_route_conditions(route)})")
    print(f"Class:    {result.kind}")
    print(f"Deletion: {'leaves the server once expired' if is_deletable else 'stays on the server'}")
    if result.incomplete_alert:
        print("Problem:  it seems to list more jobs than were parsed")
        print(*(f"Unparsed: {line.text}" for line in result.incomplete_alert.lines), sep="\n")
    if result.problem:
        print(f"Problem:  {result.problem}")
    if decisions:
        print("\nDecisions")
        for line in decisions:
            print(f"  {line}")
    for key, record in result.records.items():
        _print_record(key, record)
    if result.event:
        _print_record(f"{mail.message_id} (an application's event)", result.event)

    job_records = {key: record for key, record in result.records.items() if isinstance(record, JobRecord)}
    if job_records and not has_expired:
        _print_prompts(settings, job_records)
    else:
        print("\nNothing would be sent to the model.")


def explain_mail(settings: Settings, path_or_key: str) -> None:
    """Print the route, parser decisions, records and model prompts of each mail that `path_or_key` names.

    `path_or_key` is an .eml or mbox file, or else a stored mail's key. Raise SettingsError if it is neither, and
    PopitError if a prompt needs the CV and it can't be read. No record is stored, and no prompt is sent.
    """
    now = datetime.now(UTC)
    for content in _load_mails(settings, path_or_key):
        _print_explanation(settings, content, now)
