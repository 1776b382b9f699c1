"""The encrypted marks file, through which the browsers and the hourly run synchronize the user's marks."""

import logging
from datetime import datetime
from hashlib import sha256
from typing import TYPE_CHECKING

import msgspec

from popit.context import RunContext
from popit.errors import JSON_DECODE_ERRORS, PopitError
from popit.output import site
from popit.output.encryption import DecryptionError, PageKey, PayloadType
from popit.store.schema import ClusterIndex, Marks
from popit.store.state import StateStore

if TYPE_CHECKING:
    from popit.output.webdav import WebDavClient

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 4 * 1024 * 1024
_BACKUP_DIGEST_LENGTH = 12
_CORRUPT_FILE_REMEDY = "No action is needed: the file is rewritten, and each browser restores any marks that it lacks"


def encode_marks(marks: Marks, key: PageKey) -> bytes:
    """Return the content of a marks file that holds `marks`, encrypted with `key`."""
    return key.encrypt([msgspec.json.encode(marks)], PayloadType.MARKS)


def decode_marks(content: bytes, key: PageKey) -> Marks | None:
    """Return the marks in the file `content`, or None if it can't be decrypted with `key` or is malformed."""
    try:
        return msgspec.json.decode(key.decrypt(content, PayloadType.MARKS), type=Marks)
    except (DecryptionError, *JSON_DECODE_ERRORS):
        return None


def select_shared_marks(marks: Marks, state: StateStore, now: datetime) -> Marks:
    """Return the part of `marks` that belongs in the server's marks file.

    That is every mark of each id that is in the cluster index in `state`, is starred, or has a mark that changed in the
    180 days to `now`.
    """
    job_ids = state.load(ClusterIndex).collect_job_ids() | set(marks.starred_ids)
    return marks.select_shared(job_ids, now)


def sync_marks_file(
    run: RunContext,
    client: "WebDavClient",
    key: PageKey,
    *,
    is_key_rotation: bool = False,
    previous_key: PageKey | None = None,
) -> None:
    """Merge the server's marks file into the state, and upload the marks that `select_shared_marks` then selects.

    The upload is encrypted with `key`, and is skipped if the file already has them all. A file that can't be decoded is
    backed up on the server, and recorded as a failure in `run.report`. With `is_key_rotation`, the upload is never
    skipped and that failure is not recorded. `previous_key`, if given, decrypts the file instead of `key`.
    """
    content = client.get(site.MARKS_PATH, MAX_FILE_BYTES)
    remote_marks = None if content is None else decode_marks(content, previous_key or key)
    merged_marks = run.stores.state.update(Marks, lambda stored_marks: stored_marks.merge(remote_marks or Marks()))
    if content and remote_marks is None:
        digest = sha256(content).hexdigest()[:_BACKUP_DIGEST_LENGTH]
        backup_path = site.MARKS_PATH.replace(".txt", f"-unreadable-{digest}.txt")
        client.put(backup_path, content)
        logger.debug("Uploaded the undecodable marks file as %s", backup_path)
        if not is_key_rotation:
            cause = "The marks file on the server couldn't be read"
            run.report.record_failure(PopitError(cause, _CORRUPT_FILE_REMEDY, f"it is backed up as {backup_path}"))

    shared_marks = select_shared_marks(merged_marks, run.stores.state, run.now)
    if remote_marks is None or is_key_rotation or remote_marks.merge(shared_marks):
        client.put(site.MARKS_PATH, encode_marks(shared_marks, key))
        logger.debug("Uploaded %s, with marks for %d ids", site.MARKS_PATH, len(shared_marks.by_id))
    else:
        logger.debug("Not uploading %s: the server's file has every mark", site.MARKS_PATH)
