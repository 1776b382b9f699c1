"""Parsing an advert that the user pasted, which is stored as a mail."""

import base64
import logging

import msgspec

from popit.errors import MailParseError
from popit.mail.forwarding import OriginalMessage
from popit.mail.message import ATTACHMENT_HEADER, Mail
from popit.parsing import free_text
from popit.parsing.attributes import extraction
from popit.parsing.boards import BoardRegistry
from popit.parsing.message_results import (
    EMPTY_RESULT,
    MessageContext,
    MessageResult,
)
from popit.settings import ADDED_SOURCE
from popit.store.models import (
    Advert,
    AttachmentTarget,
    JobRecord,
    MailKind,
)

logger = logging.getLogger(__name__)


def parse_pasted_mail(mail: Mail, registry: BoardRegistry) -> MessageResult:
    """Return a result with the one job in `mail`, an advert that the user pasted, or an empty one if it has no text.

    `registry` recognises links to jobs on boards. If `mail` has `ATTACHMENT_HEADER`, the job is attached to the posting
    that it names. Raise `MailParseError` if that header is malformed, or the advert exceeds a limit.
    """
    context = MessageContext(mail, OriginalMessage(mail), board=None, is_routed=True)
    advert = free_text.parse_pasted_advert(next(context.message.iter_body_variants(), []), registry)
    if not advert:
        logger.debug("No jobs: the pasted advert has no text")
        return EMPTY_RESULT
    record = context.build_job_record(advert, source=ADDED_SOURCE)
    if encoded_target := mail.get_header(ATTACHMENT_HEADER):
        _attach_advert(record, advert, encoded_target)
    return MessageResult(MailKind.ALERT, [record])


def _attach_advert(record: JobRecord, pasted_advert: Advert, encoded_target: str) -> None:
    """Attach `record` to the posting in `encoded_target`, and set `record.parsed_job` to that posting's advert.

    `pasted_advert` replaces its description and, if it has one, its salary, and supplies a missing company or location.
    Raise `MailParseError` unless `encoded_target` is an `AttachmentTarget` as MessagePack in base64.
    """
    try:
        target = msgspec.msgpack.decode(base64.b64decode(encoded_target), type=AttachmentTarget)
    except (ValueError, msgspec.DecodeError) as error:
        raise MailParseError(f"its {ATTACHMENT_HEADER} header is malformed") from error
    advert = target.advert
    advert.description, advert.salary = pasted_advert.description, pasted_advert.salary or advert.salary
    advert.company, advert.location = advert.company or pasted_advert.company, advert.location or pasted_advert.location
    record.parsed_job, record.attached_to = extraction.extract_attributes(advert), target.key
