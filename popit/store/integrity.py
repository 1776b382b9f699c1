"""Detection of, and recovery from, a store that was deleted, damaged or replaced by an older copy."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import gdata
from popit.errors import PopitError, SettingsError
from popit.settings import StorePaths
from popit.store import database
from popit.store.mail_index import MailIndex
from popit.store.schema import ApiUsage, Health, PushHistory
from popit.store.state import StateStore
from popit.system import cli
from popit.system.cli import format_count

_MAX_NAMED_KEY_COUNT = 3
_LOST_MAIL_REMEDY = (
    "What is still on the server is fetched again; for the rest, run `popit3-process --import` on a backup"
)


def delete_damaged_index(paths: StorePaths, *, verify_all: bool) -> None:
    """Delete the mail index if it is damaged, so that it is rebuilt from the raw store.

    Every entry is read if `verify_all` is true or the raw store has changed, and otherwise only the metadata. A full
    read, or damage, also deletes the index's shadow copy.
    """
    try:
        mail_index = MailIndex(paths)
        if verify_all or not mail_index.is_store_unchanged(paths.raw):
            gdata.delete_shadow_copy(paths.mail_index)
            mail_index.load_entries()
    except gdata.GDataDamagedError:
        gdata.delete_shadow_copy(paths.mail_index)
        paths.mail_index.resolve().unlink()


def _describe_undecodable_values(path: Path, keys: Iterable[str], remedy: str, suffix: str = "") -> PopitError:
    """Return an error whose cause counts the undecodable `keys`, with `remedy` as its advice to the user.

    Its detail is the first 3 keys in sorted order, then the store's `path`, then `suffix`.
    """
    sorted_keys = sorted(keys)
    cause = f"A store has {format_count(len(sorted_keys), 'value')} that can't be decoded"
    return PopitError(cause, remedy, f"{', '.join(sorted_keys[:_MAX_NAMED_KEY_COUNT])} in {path}{suffix}")


def log_undecodable_values(path: Path, values: Mapping[str, bytes]) -> None:
    """Name the undecodable `values` of the store at `path` on stderr, for a command that does not repair stores."""
    remedy = "The other values are used; run `popit3-process --reprocess` to repair the store"
    cli.log_error(_describe_undecodable_values(path, values, remedy))


def remove_undecodable_values(path: Path, values: Mapping[str, bytes]) -> PopitError:
    """Move the undecodable `values`, by key, from the store at `path` to its quarantine store.

    Return the error to report. A key whose value has since changed is kept.
    """
    with database.open_store(path, "w") as db, db.transaction():
        database.quarantine_values(db, path, values)
    remedy = "The other values are unaffected, and the next run restores whatever the mail or another store has"
    return _describe_undecodable_values(path, values, remedy, f"; moved to {database.get_quarantine_path(path).name}")


def _restore_request_counts(state: StateStore, mail_index: MailIndex) -> None:
    """Raise the state's daily request counts to those in the mail index, so that the daily limit survives a loss."""

    def raise_counts(usage: ApiUsage) -> None:
        for day, count in mail_index.metadata.daily_request_counts.items():
            usage.requests_by_day[day] = max(count, usage.requests_by_day.get(day, 0))

    state.update(ApiUsage, raise_counts)


def _build_state_loss_error(state: StateStore, detail: object) -> PopitError:
    """Return the error that reports the loss of `state`, and says whether the user's input has survived it.

    This reads the marks in the input store, and passes any undecodable value to the `on_damage` handler of `state`.
    `detail`, such as a path, becomes the error's detail.
    """
    cause = "The state store was lost, damaged or replaced by an older copy"
    if state.verify_replica():
        outcome = "Marks, stages and notes are restored from the input store, unless you replaced that too"
    else:
        outcome = (
            "The input store is lost too, so marks, stages and notes may be missing:"
            " restore either store from your newest backup"
        )
    return PopitError(cause, f"{outcome}. Jobs keep their scores, and the daily limit still holds", detail)


def recover_state(state: StateStore, mail_index: MailIndex, *, verify_all: bool) -> tuple[Health, PopitError | None]:
    """Return the stored health, and an error if the state store was lost, damaged or rolled back (otherwise None).

    Every singleton record is verified and, with `verify_all`, every other record. A damaged file is quarantined. After
    a loss or an undecodable record, the request counts are restored from `mail_index`, and the returned health, which
    is not saved, marks the score cache as incomplete. A loss also makes the next push a summary.
    """
    detail = str(state.path)
    try:
        undecodable_keys = state.verify_records(include_named=verify_all)
        is_file_damaged = False
    except gdata.GDataDamagedError:
        detail = f"the damaged file is kept as {database.quarantine_store(state.path)}"
        undecodable_keys, is_file_damaged = set(), True
    health, indexed_serial = state.load(Health), mail_index.metadata.state_serial
    is_lost = is_file_damaged or (health.serial < indexed_serial and Health.key not in undecodable_keys)
    error = _build_state_loss_error(state, detail) if is_lost else None
    if is_lost or undecodable_keys:
        health.serial = max(health.serial, indexed_serial)  # Otherwise a backup from before would look current.
        health.is_score_cache_complete = False
        _restore_request_counts(state, mail_index)
    if is_lost:
        push_history = state.load(PushHistory)
        push_history.should_summarize = True  # The lost pushes would otherwise be repeated one by one.
        state.save(push_history)
    return health, error


def reconcile_raw_store(mail_index: MailIndex) -> PopitError | None:
    """Update `mail_index`, in memory, with the mails that the raw store has gained or lost, and return None.

    If the raw store is damaged, quarantine it, record all of its indexed mails as lost, and return the error to report.
    Raise SettingsError if `mail_index` describes another raw store in the same directory.
    """
    raw_path, indexed_name = mail_index.paths.raw, mail_index.metadata.raw_store_name
    if indexed_name and indexed_name != raw_path.name and raw_path.with_name(indexed_name).exists():
        remedy = "Pass that one to --dbfile, or keep each raw store in its own directory"
        raise SettingsError("The stores in this directory belong to another raw store", remedy, indexed_name)
    try:
        mail_index.reconcile()
    except gdata.GDataDamagedError:
        quarantined_path = database.quarantine_store(raw_path)
        mail_index.reconcile()
        remedy = "A new one has been created; recover the old one's mail with `popit3-process --import`"
        return PopitError("The raw mail store was damaged", remedy, f"it is kept as {quarantined_path}")
    return None


def _rescue_shadow_copy(mail_index: MailIndex) -> set[Path]:
    """Rename the raw store's shadow copy to `*.spare.rescued-*` if it may have mail that the store lacks.

    Return the paths of the newly rescued files. This opens the raw store for writing, which creates it if it is
    missing, and deletes a stale shadow copy that needs no rescue.
    """
    raw_path = mail_index.paths.raw
    directory, pattern = raw_path.resolve().parent, "*.spare.rescued-*"
    existing_paths = set(directory.glob(pattern))
    with mail_index.track_store_write(raw_path):
        database.open_store(raw_path, "c").close()  # `gdata` does the rescue when it opens a store for writing.
    return set(directory.glob(pattern)) - existing_paths


def recover_raw_store(mail_index: MailIndex, health: Health) -> Iterator[PopitError]:
    """Reconcile `mail_index` and `health.mail_count` with the raw store, and yield an error for each loss.

    A damaged raw store is quarantined, and a missing one is created. Raise SettingsError as `reconcile_raw_store` does.
    The work is done only as the result is iterated.
    """
    metadata, raw_path = mail_index.metadata, mail_index.paths.raw
    was_changed_externally = not mail_index.is_store_unchanged(raw_path)
    if damage_error := reconcile_raw_store(mail_index):
        yield damage_error
    if was_changed_externally:
        for rescued_path in _rescue_shadow_copy(mail_index):
            remedy = "Restore its mail by running `popit3-process --import` on that file"
            yield PopitError("The raw mail store holds less than an earlier copy of it", remedy, rescued_path)
    missing_count = health.mail_count - metadata.mail_count
    health.mail_count = metadata.mail_count
    if missing_count > 0 and not metadata.lost_mails:
        cause = f"The raw mail store has lost {format_count(missing_count, 'mail')}"
        yield PopitError(cause, _LOST_MAIL_REMEDY, raw_path)
    if metadata.lost_mails:
        yield build_lost_mail_error(mail_index)


def build_lost_mail_error(mail_index: MailIndex) -> PopitError:
    """Return the error that counts the lost mails in `mail_index`, and says that they suspend all deletion."""
    lost_count = format_count(len(mail_index.metadata.lost_mails), "mail")
    cause = f"The raw mail store has lost {lost_count}, so nothing is being deleted"
    return PopitError(cause, f"{_LOST_MAIL_REMEDY}, or `popit3-process --accept-loss`", mail_index.paths.raw)
