"""Adverts that the user pastes: the mail that stores one, and taking those pasted on the page out of the marks."""

import base64
import re
from collections import defaultdict
from datetime import UTC, datetime
from email.message import EmailMessage

import msgspec
from msgspec.structs import replace

from popit.context import RunContext, run_raw_store_recovery
from popit.jobs import catalog
from popit.jobs.job import Job
from popit.mail import fingerprint, message
from popit.sources import sync
from popit.sources.sync import IncomingMessage
from popit.store.models import Advert, AttachmentTarget
from popit.store.schema import MarkPrefix, Marks

_HTML_END_TAG = re.compile(r"</(?:html|body|p|div|li|h1)>", re.I)
# The paste's time, the chunk's index and the number of chunks. `templates/scripts/advert-paste.js` writes these.
_CHUNK_FIELD = re.compile(rf"{MarkPrefix.ADVERT}(\d{{1,15}})-(\d\d)-(\d\d)", re.ASCII)


def _encode_target(job: Job) -> bytes:
    """Return the `ATTACHMENT_HEADER` line, with its newline, that attaches a mail to `job`.

    Its value is an `AttachmentTarget`, as MessagePack in Base64. That has the key of the primary posting (or of the
    posting that it is attached to), and the primary posting's short fields, such as the title and company.
    """
    posting = job.primary_posting
    fields = ("job_title", "company", "location", "salary", "work_type", "ref", "job_url", "link_is_personal")
    advert = replace(Advert(), **{name: getattr(posting.advert, name) for name in fields})
    target = AttachmentTarget(posting.record.attached_to or posting.key, advert)
    return f"{message.ATTACHMENT_HEADER}: {base64.b64encode(msgspec.msgpack.encode(target)).decode()}\n".encode()


def build_pasted_mail(advert_text: str, job: Job | None = None, *, may_be_html: bool = True) -> bytes:
    """Return a raw mail, dated now, whose body is `advert_text`, attached to `job` if given.

    Its Message-ID is a checksum of both, so adding is idempotent. The body is HTML if `may_be_html` is set and
    `advert_text` has an end tag such as `</p>`, and otherwise plain text.
    """
    checksum = fingerprint.compute_checksum(" ".join([*advert_text.split(), *([job.id] if job else [])]).encode())
    mail = EmailMessage()
    mail["From"] = message.PASTED_SENDER
    mail["Subject"] = "An advert that you added"
    mail["Date"] = datetime.now(UTC)
    mail["Message-ID"] = f"<{checksum}@popit3.invalid>"
    is_html = may_be_html and _HTML_END_TAG.search(advert_text)
    mail.set_content(advert_text, subtype="html" if is_html else "plain", cte="base64")
    return (_encode_target(job) if job else b"") + mail.as_bytes()


def _collect_pasted_fields(marks: Marks) -> list[tuple[str, list[str]]]:
    """Return the job id and the names of the mark fields of each pasted advert that is complete in `marks`.

    The page splits a pasted advert into chunks, and stores each in its own mark field. The names are in chunk order.
    """
    fields_by_paste = defaultdict(list)
    for job_id, entries in marks.by_id.items():
        for name, entry in entries.items():
            if entry.value and (match := _CHUNK_FIELD.fullmatch(name)):
                fields_by_paste[job_id, match[1], int(match[3])].append(name)
    return [(job_id, sorted(names)) for (job_id, _, count), names in fields_by_paste.items() if len(names) == count]


def store_pasted_adverts(run: RunContext) -> bool:
    """Move each complete advert that was pasted on the page from the marks to the raw store, and return True.

    Return False if there is none, or the raw store is unusable. If there is one, the raw store is first verified, and
    any loss is recorded in `run.report`. An advert whose job is no longer listed becomes a job of its own.
    """
    marks = run.stores.state.load(Marks)
    pastes = _collect_pasted_fields(marks)
    if not (pastes and run_raw_store_recovery(run)):
        return False
    job_catalog = catalog.get_cached_catalog(run)
    job_by_id = {job_id: job for job in (*job_catalog.jobs, *job_catalog.retained_jobs) for job_id in job.ids}
    texts = ((job_id, "".join(marks.get_value([job_id], name) for name in names)) for job_id, names in pastes)
    mails = [build_pasted_mail(text, job_by_id.get(job_id), may_be_html=False) for job_id, text in texts]
    sync.store_messages(run, map(IncomingMessage.from_content, mails), from_server=False)

    def clear_chunks(stored_marks: Marks) -> None:
        for job_id, names in pastes:
            for name in names:
                stored_marks.set_value([job_id], name, "")

    run.stores.state.update(Marks, clear_chunks)
    return True
