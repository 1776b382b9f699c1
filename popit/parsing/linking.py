"""Linking mail to applications by its thread or its sender, so that it gives an event whatever its text is.

A reply may be parsed before the application that it belongs to. So the mail index keeps the link keys of recent mail
that gave no event, and such a mail is parsed again once an application has one of its keys.
"""

from collections.abc import Iterable
from zlib import crc32

from popit.mail.message import Mail
from popit.parsing.models import ParseResult
from popit.settings import Handler
from popit.store import raw_mail
from popit.store.mail_index import IndexMetadata, MailIndex, UnlinkedMail
from popit.store.models import MailKind
from popit.text.normalization import list_company_query_terms

_MAX_UNLINKED_MAIL_COUNT = 500
_MAX_THREAD_KEY_COUNT = 4
_MAX_DOMAIN_LABEL_COUNT = 4
_MAX_REPLY_REQUEST_COUNT = 200


def _hash_names(names: Iterable[str]) -> list[int]:
    """Return the hash of each Message-ID, address or company key in `names`. The matcher tolerates a collision."""
    return [crc32(name.encode(errors="replace")) for name in names]


def _list_sender_names(sender: str) -> list[str]:
    """Return the address `sender`, and the company search terms for the last 3 domain labels before the top-level one.

    For "jo@acmecorp.com", the terms match a company key that equals "acmecorp", starts with it, or is a prefix of it
    such as "acme". See `list_company_query_terms`.
    """
    labels = sender.rpartition("@")[2].replace("-", "").split(".")[-_MAX_DOMAIN_LABEL_COUNT:-1]
    return [sender, *(term for label in labels for term in list_company_query_terms(label))]


def record_result(metadata: IndexMetadata, key: str, mail: Mail, result: ParseResult, *, is_linked: bool) -> None:
    """Update the entries for the `mail` at `key` in `metadata.unlinked_mails` and `metadata.reply_requests`.

    A mail for the `jobs` handler that gave no event, is not quarantined and is not `is_linked` is listed as unlinked,
    with hashes of its thread and (unless it is automated or list mail) its sender, for `queue_linked_mail` to match.
    Any other mail is removed from that list. An IMAP mail whose event asks the user for a reply is a reply request.
    """
    metadata.unlinked_mails.pop(key, None)
    if result.event:
        if result.event.needs_reply and raw_mail.is_imap_key(key):
            metadata.reply_requests[key] = mail.fingerprint
    elif not is_linked and result.handler == Handler.JOBS and result.kind != MailKind.QUARANTINED:
        is_from_list = mail.is_automated or mail.get_header("list-unsubscribe") or mail.get_header("list-id")
        names = [*mail.thread_ids[:_MAX_THREAD_KEY_COUNT], *([] if is_from_list else _list_sender_names(mail.sender))]
        if names:
            metadata.unlinked_mails[key] = UnlinkedMail(int(mail.date.timestamp()), _hash_names(names))


def queue_linked_mail(mail_index: MailIndex, names: Iterable[str]) -> bool:
    """Mark as linked, and queue for parsing, each unlinked mail that matches `names`. Return True if there is any.

    `names` are Message-IDs, addresses and company keys, which are compared with a mail's thread and sender. The caller
    must save `mail_index`.
    """
    metadata, link_keys = mail_index.metadata, set(_hash_names(names))
    keys = [key for key, mail in metadata.unlinked_mails.items() if not link_keys.isdisjoint(mail.link_keys)]
    for key, entry in mail_index.load_entries(keys).items():
        entry.is_linked, mail_index.pending_changes[key] = True, entry
        metadata.unparsed_keys.add(key)
    for key in keys:
        del metadata.unlinked_mails[key]
    return bool(keys)


def prune_metadata(metadata: IndexMetadata) -> None:
    """Keep only the 500 newest unlinked mails in `metadata`, and the 200 reply requests with the highest UIDs."""
    newest_first = sorted(metadata.unlinked_mails.items(), key=lambda item: -item[1].epoch_seconds)
    metadata.unlinked_mails = dict(newest_first[:_MAX_UNLINKED_MAIL_COUNT])
    requests = sorted(metadata.reply_requests.items(), key=lambda item: raw_mail.parse_imap_key(item[0])[-1])
    metadata.reply_requests = dict(requests[-_MAX_REPLY_REQUEST_COUNT:])
