"""`popit3 add`: wrap a pasted advert in a mail, and run it through the pipeline."""

import sys
from pathlib import Path

from popit import pipeline
from popit.commands import identifiers
from popit.commands.mark import load_own_catalog
from popit.context import RunContext, open_locked_run, run_raw_store_recovery
from popit.errors import SettingsError
from popit.jobs import attachments, catalog
from popit.mail import message
from popit.mail.message import Mail
from popit.parsing import router
from popit.settings import Settings
from popit.sources import sync
from popit.sources.sync import IncomingMessage
from popit.store.schema import Stage
from popit.text.cleaning import decode_user_file

_PASTE_TEXT_REMEDY = "Copy the advert's text, and give that"


def _read_advert(file_name: str) -> str:
    """Return the text or HTML in the file `file_name`, or on stdin if that is "-".

    Raise SettingsError if it is unreadable, over 2 MB, an .eml or .mbox file, PDF, RTF or binary.
    """
    try:
        with sys.stdin.buffer if file_name == "-" else Path(file_name).open("rb") as stream:
            content = stream.read(message.MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise SettingsError("The advert's file can't be read", "Check its path", error) from None
    if len(content) > message.MAX_TEXT_BYTES:
        raise SettingsError("The advert is larger than the limit of 2 MB", _PASTE_TEXT_REMEDY)
    if file_name.lower().endswith((".eml", ".mbox")):
        raise SettingsError("FILE is an .eml or .mbox file", "Use `popit3-process --import`", file_name)
    advert_text = decode_user_file(content)
    if "\0" in advert_text or advert_text.startswith(("%PDF", "{\\rtf")):
        raise SettingsError("The advert is neither plain text nor HTML", _PASTE_TEXT_REMEDY, file_name)
    return advert_text


def _print_added_job(run: RunContext, mail: Mail) -> None:
    """Print the id, title and score of the job that has a posting from `mail`, or nothing if the catalog has none."""
    for job in catalog.get_cached_catalog(run).jobs:
        if any(posting.key == mail.message_id for posting in job.postings):
            posting = job.assessed_posting
            score_text = "no score yet" if posting.score is None else f"{posting.score}/10 ({posting.scored_by})"
            print(f"Added {job.id}: {posting.advert.job_title}, {score_text}.")


def add_advert(settings: Settings, file_name: str, job_identifier: str | None = None) -> int:
    """Store, parse, score and publish the advert in the file `file_name` ("-" for stdin). Return the exit status.

    It is attached to the job `job_identifier`, if that is given. Print the job's id, title and score. Raise PopitError,
    storing nothing, if `job_identifier` is unknown, no advert can be read or parsed, or another run holds the lock.
    """
    job = identifiers.find_job(load_own_catalog(settings), job_identifier.strip()) if job_identifier else None
    if job_identifier is not None and not job:
        raise identifiers.build_unknown_id_error("job", job_identifier)
    mail = Mail(attachments.build_pasted_mail(_read_advert(file_name), job))
    result = router.parse_mail(mail, settings)
    if not result.records:
        raise SettingsError(f"Nothing is added, because {result.problem or 'there is no text'}", _PASTE_TEXT_REMEDY)
    with open_locked_run(settings) as run:
        if run_raw_store_recovery(run):
            with run.report.isolate_stage(Stage.STORES):
                sync.store_messages(run, [IncomingMessage.from_content(mail.raw_bytes)], from_server=False)
            pipeline.parse_stored_mail(run)
            pipeline.rank_jobs(run)
            pipeline.publish_report(run)
            _print_added_job(run, mail)
    return run.report.exit_status
