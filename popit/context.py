"""The context of one run, the report of its stages, and the lock that keeps runs from overlapping."""

import fcntl
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

import gdata
from popit.errors import PopitError, RunLockedError, convert_exception
from popit.settings import Settings, StorePaths
from popit.store import integrity, ownership
from popit.store.database import DamageHandler
from popit.store.mail_index import MailIndex
from popit.store.models import RetentionClass
from popit.store.ownership import MailboxIdentity
from popit.store.repository import Stores
from popit.store.schema import ApiUsage, Health, Stage, StageDiagnostic
from popit.store.state import StateStore
from popit.system import cli

logger = logging.getLogger(__name__)

_BACKED_UP_DAY_COUNT = 3  # Days of request counts in the mail index: enough for "today" in any time zone.


class RunReport:
    """The outcome of a run: each stage's diagnostics, the counts for the summary line, and the exit status."""

    def __init__(self, now: datetime, damage_marker_path: Path) -> None:
        """Start an empty report for the run at `now`. `log_failure` creates `damage_marker_path` if it sees damage."""
        self.health = Health()  # Replaced by the stored record once the run lock is held.
        self.counts: Counter[str] = Counter()  # By the words that follow the number, such as "fetched".
        self.exit_status = 0
        self._now, self._damage_marker_path = now, damage_marker_path
        self._current_stage = Stage.STORES
        self._previous_diagnostics: dict[Stage, list[StageDiagnostic]] = {}  # Of each stage that has started.
        self._logged_messages: set[str] = set()

    def start_stage(self, stage: Stage) -> None:
        """Make `stage` the current stage and, on its first start, remove its previous diagnostics from `health`."""
        logger.debug("Starting stage %s", stage.name)
        self._current_stage = stage
        if stage not in self._previous_diagnostics:
            self._previous_diagnostics[stage] = self.health.diagnostics.pop(stage, [])

    @contextmanager
    def isolate_stage(self, stage: Stage) -> Iterator[None]:
        """Run the block as `stage`, recording any exception as its failure. Only KeyboardInterrupt is re-raised."""
        self.start_stage(stage)
        try:
            yield
        except Exception as error:
            self.record_failure(error)
        except KeyboardInterrupt as error:
            self._add_diagnostic(convert_exception(error), is_warning=False)
            raise

    def record_failure(self, error: Exception) -> None:
        """Report a failure of the current stage on the pages, on stderr and in the exit status.

        A GDataDamagedError also creates the damage marker file, which makes the next run verify all stores.
        """
        self._add_diagnostic(convert_exception(error), is_warning=False)
        self.log_failure(error)

    def log_failure(self, error: Exception) -> None:
        """Report `error` in the exit status and, once per distinct message, on stderr, but not on the pages.

        A GDataDamagedError also creates the damage marker file, which makes the next run verify all stores.
        """
        if isinstance(error, gdata.GDataDamagedError):
            with suppress(OSError):
                self._damage_marker_path.touch(0o600)
        failure = convert_exception(error)
        self.exit_status = max(self.exit_status, failure.exit_status)
        if str(failure) not in self._logged_messages:
            self._logged_messages.add(str(failure))
            cli.log_error(error)

    def record_warning(self, cause: str, remedy: str, detail: object = "") -> None:
        """Add a warning to the current stage, for the pages and `popit3 status`, without failing the run.

        `cause` and `remedy` are sentences with no full stop, and may be published. `detail` is private context, such as
        a path, which appears only on the terminal.
        """
        self._add_diagnostic(PopitError(cause, remedy, detail), is_warning=True)

    def has_failed(self, stage: Stage) -> bool:
        """Return True if `stage` failed when it last ran."""
        return any(not diagnostic.is_warning for diagnostic in self.health.diagnostics.get(stage, []))

    def finish(self) -> int:
        """Print the counts and this run's warnings if stdout is a terminal, and return the exit status."""
        if sys.stdout.isatty():
            summary = ", ".join(f"{count:,} {label}" for label, count in self.counts.items() if count)
            warnings = [
                diagnostic.text
                for stage in self._previous_diagnostics
                for diagnostic in self.health.diagnostics.get(stage, [])
                if diagnostic.is_warning
            ]
            print(f"{'Failed in part' if self.exit_status else 'Done'}: {summary or 'nothing new'}.", *warnings)
        return self.exit_status

    def _add_diagnostic(self, error: PopitError, *, is_warning: bool) -> None:
        """Add `error` to the current stage, unless that has one with the same text.

        Its start time is the earliest of the stage's previous diagnostics of the same severity, or else now.
        """
        previous = self._previous_diagnostics.get(self._current_stage, [])
        since = min([self._now, *(item.since for item in previous if item.is_warning == is_warning)])
        diagnostics = self.health.diagnostics.setdefault(self._current_stage, [])
        if all(item.text != error.public_message for item in diagnostics):
            diagnostics.append(StageDiagnostic(error.public_message, error.detail, since, is_warning))


class RunContext:
    """The inputs of a run's stages: the settings, the time and the stores. The stages' outcomes go to `report`.

    Obtain one from `open_locked_run` or `create_read_only_run`, which check that the stores are this mailbox's.
    """

    def __init__(self, settings: Settings) -> None:
        """Set `now` to the current UTC time in whole seconds, and start an empty report. No store is opened."""
        self.settings, self.paths = settings, settings.paths
        self.now = datetime.now(UTC).replace(microsecond=0)
        self.report = RunReport(self.now, self.paths.damage_marker)
        self.on_damage: DamageHandler = integrity.log_undecodable_values  # Must be set before `stores` is used.

    @cached_property
    def mail_index(self) -> MailIndex:
        """The mail index, whose metadata is read on first access. Changes to it stay in memory until it is saved."""
        return MailIndex(self.paths)

    @cached_property
    def stores(self) -> Stores:
        """The record stores and the state, which are writable, and pass undecodable values to `on_damage`."""
        return Stores(self.paths, self.mail_index, on_damage=self.on_damage)

    @property
    def today(self) -> str:
        """The ISO date in the user's time zone."""
        return f"{self.now.astimezone(self.settings.zone):%F}"

    @property
    def has_unparsed_mail(self) -> bool:
        """True if mail is queued for parsing, or the raw store has changed since the mail index last recorded it."""
        is_raw_store_changed = self.paths.raw.exists() and not self.mail_index.is_store_unchanged(self.paths.raw)
        return bool(self.mail_index.metadata.unparsed_keys) or is_raw_store_changed

    def get_cutoff(self, retention_class: RetentionClass) -> datetime:
        """Return the time before which records of `retention_class` have expired."""
        return retention_class.get_cutoff(self.settings.retention, self.now)


def run_raw_store_recovery(run: RunContext) -> bool:
    """Reconcile the mail index, in memory, with the raw store, and return True if that store is usable.

    A damaged raw store is quarantined, and a missing one is created. Lost mail and any exception are recorded as
    failures of the RAW_STORE stage. Lost mail alone leaves the store usable.
    """
    with run.report.isolate_stage(Stage.RAW_STORE):
        for error in integrity.recover_raw_store(run.mail_index, run.report.health):
            run.report.record_failure(error)
    return run.mail_index.is_store_unchanged(run.paths.raw)


@contextmanager
def hold_run_lock(paths: StorePaths) -> Iterator[None]:
    """Hold the run lock during the block. Raise RunLockedError if another process holds it."""
    paths.lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(os.open(paths.lock, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RunLockedError("Another run is in progress", "Try again when it has finished") from None
        yield


def create_read_only_run(settings: Settings, identity: MailboxIdentity | None = None) -> RunContext:
    """Return a context that holds no lock, and whose report starts empty and is never saved.

    The context does not prevent writes to the stores. Raise PopitError if they are not those of `identity`, which
    defaults to the mailbox in `settings`.
    """
    ownership.require_own_stores(settings, identity)
    return RunContext(settings)


def _repair_store(run: RunContext, path: Path, values: Mapping[str, bytes]) -> None:
    """Move the undecodable `values` from the store at `path` to its quarantine file, and record a failure.

    If the store is derived from mail, the next run parses the mail again. Otherwise the score cache is marked as
    incomplete, so that scores are copied back from the job records.
    """
    run.report.record_failure(integrity.remove_undecodable_values(path, values))
    if path in run.paths.derived:
        run.paths.damage_marker.touch(0o600)  # The next run parses the mail again.
    else:
        run.report.health.is_score_cache_complete = False  # Scores are copied back from the job records.


def _recover_stores(run: RunContext, identity: MailboxIdentity, *, verify_all: bool) -> None:
    """Load the health of `run`, repair the mail index, the state and the input store, and report what was lost.

    Record `identity` as the owner, and delete the damage marker. `verify_all` checks every index and state record. It
    also clears the stores' recorded stamps, so that later stages treat every store as changed.
    """
    integrity.delete_damaged_index(run.paths, verify_all=verify_all)
    if verify_all:
        run.mail_index.metadata.store_stamps.clear()
    errors: list[PopitError] = []  # They can be recorded only after the health is loaded.
    state = StateStore(
        run.paths.state, on_damage=lambda path, values: errors.append(integrity.remove_undecodable_values(path, values))
    )
    run.report.health, loss_error = integrity.recover_state(state, run.mail_index, verify_all=verify_all)
    run.paths.damage_marker.unlink(missing_ok=True)
    with run.report.isolate_stage(Stage.STORES):
        for error in filter(None, [loss_error, *errors]):
            run.report.record_failure(error)
        ownership.record_owner(run.paths, identity)
        run.stores.state.synchronize_replica()


def _save_run(run: RunContext) -> None:
    """Save the health of `run`, with its serial number incremented, and then the mail index with its pending changes.

    The index gets a copy of the serial number and the latest daily API request counts, in case the state is lost.
    """
    health, metadata = run.report.health, run.mail_index.metadata
    health.serial += 1
    health.mail_count = max(health.mail_count, metadata.mail_count)
    run.stores.state.save(health)
    metadata.state_serial = health.serial
    requests_by_day = run.stores.state.load(ApiUsage).requests_by_day
    metadata.daily_request_counts = dict(sorted(requests_by_day.items())[-_BACKED_UP_DAY_COUNT:])
    run.mail_index.save()


@contextmanager
def open_locked_run(
    settings: Settings, identity: MailboxIdentity | None = None, *, verify_all_stores: bool = False
) -> Iterator[RunContext]:
    """Yield a context that holds the run lock, and save its report and mail index when the block ends or raises.

    First, any damage to the mail index, the state or the input store is repaired and reported. With
    `verify_all_stores`, or if the previous run found damage, every store is read in full and the parsed records are
    rebuilt. Raise RunLockedError if the lock is held, and PopitError if the stores are not those of `identity`
    (default: the mailbox in `settings`). An OSError in saving is recorded as a failure, not raised.
    """
    run, identity = RunContext(settings), identity or MailboxIdentity.from_settings(settings)
    gdata.get_library_version()  # Fails early if libgdbm is missing.
    ownership.require_own_stores(settings, identity)
    with hold_run_lock(run.paths):
        run.on_damage = partial(_repair_store, run)
        _recover_stores(run, identity, verify_all=verify_all_stores or run.paths.damage_marker.exists())
        try:
            yield run
        finally:
            try:
                _save_run(run)
                if run.report.health.mail_count:
                    ownership.record_location(settings, identity)
            except OSError as error:
                run.report.record_failure(error)
