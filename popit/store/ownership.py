"""Checks that a command uses the stores of its own mailbox, at their known location.

Another mailbox's stores would put its jobs on the wrong page. Empty stores in a mistyped directory would have every
score requested again, and would then hold the only copy of deleted mail.

The owner is recorded in the state store. The location is recorded outside the stores, in a pointer file that holds
the path of the raw store.
"""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

from popit.errors import SettingsError
from popit.settings import Settings, StorePaths
from popit.store import database
from popit.store.schema import Health, StoreOwnership
from popit.store.state import StateStore
from popit.system import credentials, files

POINTER_DIRECTORY = Path("~/.local/state/popit3")
_NEW_STORES_REMEDY = "To begin again with empty stores, run `popit3 --new-stores`"


class MailboxIdentity(NamedTuple):
    """What a command knows about the mailbox that it runs for."""

    settings_path: str
    candidate_addresses: list[str]  # Those that the settings and ~/.netrc allow.
    login_address: str = ""  # Known only to the commands that sign in.

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Return the identity that `mailbox.user` gives or, if that is unset, the host's entries in ~/.netrc."""
        mailbox = settings.mailbox
        users = [mailbox.user]
        if not mailbox.user:
            with suppress(OSError, SettingsError):  # The sync reports an unreadable netrc file.
                users = credentials.list_users(mailbox.host)
        return cls(str(settings.file_path), sorted({normalize_address(user, mailbox.host) for user in users if user}))

    @property
    def address(self) -> str:
        """`login_address`, or else the only one of `candidate_addresses`, or "" if there are none or several."""
        return self.login_address or (self.candidate_addresses[0] if len(self.candidate_addresses) == 1 else "")


def normalize_address(user: str, host: str) -> str:
    """Return `user` as a lower-case address, adding `host` if it has no domain. An empty `user` gives ""."""
    if not user:
        return ""
    return (user if "@" in user else f"{user}@{host}").lower()


def require_own_stores(settings: Settings, identity: MailboxIdentity | None = None) -> None:
    """Raise SettingsError if the stores in `settings` belong to another mailbox, or this one's are elsewhere or gone.

    `identity` is this mailbox's, and defaults to the one that `settings` and ~/.netrc give.
    """
    identity = identity or MailboxIdentity.from_settings(settings)
    _require_known_location(settings, identity)
    require_owner(settings.paths, identity)


# The owner


def _load_ownership(paths: StorePaths, lock_timeout: float = database.DEFAULT_LOCK_TIMEOUT) -> StoreOwnership:
    """Return the recorded owner, or an empty record if the stores have no mail or a damaged state."""
    state = StateStore(paths.state, lock_timeout)
    if paths.raw.exists() and state.load(Health).mail_count:
        return state.load(StoreOwnership)
    return StoreOwnership()


def _is_owner(ownership: StoreOwnership, identity: MailboxIdentity) -> bool:
    """Return True if `identity` may be the mailbox that `ownership` records as the owner.

    Its settings are unchanged if `ownership` records the same candidate addresses for its settings file. With a login
    address, that must be the owner's, unless the owner is unverified and the settings are unchanged. With none, an
    owner among the candidates must be the only one, or the settings file must be recorded. An owner outside the
    candidates is accepted if the settings are unchanged, or if there are no candidates.
    """
    recorded_addresses = ownership.addresses_by_settings_path.get(identity.settings_path)
    are_settings_unchanged = recorded_addresses == identity.candidate_addresses
    if identity.login_address:
        return identity.login_address == ownership.address or (are_settings_unchanged and not ownership.is_verified)
    if ownership.address in identity.candidate_addresses:
        return len(identity.candidate_addresses) == 1 or recorded_addresses is not None
    return are_settings_unchanged or not identity.candidate_addresses


def require_owner(
    paths: StorePaths, identity: MailboxIdentity, lock_timeout: float = database.DEFAULT_LOCK_TIMEOUT
) -> None:
    """Raise SettingsError if the stores at `paths` belong to a mailbox other than that of `identity`.

    Stores with no mail or no recorded owner pass. `lock_timeout` is the wait for the state store's lock, in seconds.
    """
    ownership = _load_ownership(paths, lock_timeout)
    if ownership.address and not _is_owner(ownership, identity):
        remedy = (
            "Give each mailbox its own `data_dir`, `mailbox.user` and [publish] settings."
            " If your address has changed, run `popit3 login --new-address`"
        )
        requested_address = identity.address or "these settings"
        detail = f"those in {paths.state.parent} are for {ownership.address}, not {requested_address}"
        raise SettingsError("The stores belong to another mailbox", remedy, detail)


def record_owner(paths: StorePaths, identity: MailboxIdentity) -> None:
    """Record in the state store at `paths` the owner's address, and the candidate addresses of `identity`.

    The caller must have passed `require_owner`. A login address in `identity` becomes the owner, marked as verified.
    Without one, an existing owner is kept. Nothing is written if nothing changes, or if no owner's address is known.
    """
    stored = _load_ownership(paths)
    updated = StoreOwnership(
        address=identity.login_address or stored.address or identity.address,
        is_verified=stored.is_verified or bool(identity.login_address),
        addresses_by_settings_path={
            **stored.addresses_by_settings_path,
            identity.settings_path: identity.candidate_addresses,
        },
    )
    if updated.address and updated != stored:
        StateStore(paths.state).save(updated)


def transfer_ownership(paths: StorePaths, identity: MailboxIdentity) -> None:
    """Make `identity` the verified owner of the stores at `paths`, whoever owned them before."""
    addresses = {identity.settings_path: identity.candidate_addresses}
    StateStore(paths.state).save(
        StoreOwnership(identity.address, is_verified=True, addresses_by_settings_path=addresses)
    )


# The location


def _get_pointer_path(subject: str) -> Path:
    """Return the path of the pointer file for `subject`, which is a mailbox or a publishing target."""
    return POINTER_DIRECTORY.expanduser() / f"stores-{sha256(subject.encode(errors='replace')).hexdigest()[:16]}"


def _get_mailbox_pointer_path(identity: MailboxIdentity) -> Path:
    """Return the path of the file that records where the stores of `identity` are."""
    return _get_pointer_path(identity.address or identity.settings_path)


def _read_pointer(pointer_path: Path) -> StorePaths | None:
    """Return the stores that the file at `pointer_path` points to, or None if there is no such file."""
    with suppress(FileNotFoundError, NotADirectoryError):
        raw_path = Path(pointer_path.read_text(encoding="utf-8", errors="surrogateescape").removesuffix("\n"))
        return StorePaths.from_directory(raw_path.parent)._replace(raw=raw_path)
    return None


def _write_pointer(pointer_path: Path, raw_path: Path) -> None:
    """Make the file at `pointer_path` point to `raw_path`, unless it already does."""
    content = f"{raw_path}\n".encode(errors="surrogateescape")
    if not pointer_path.exists() or pointer_path.read_bytes() != content:
        pointer_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_atomically(pointer_path, content, 0o600)


def _find_last_used_stores(settings: Settings, identity: MailboxIdentity) -> StorePaths | None:
    """Return the paths of the stores that the mailbox last used, according to its pointer file, or None if unknown.

    If there is no pointer file and the configured raw store is missing, `data_dir` and then the home directory are
    searched for stores that `identity` or nobody owns.
    """
    if recorded_paths := _read_pointer(_get_mailbox_pointer_path(identity)):
        return recorded_paths
    if settings.paths.raw.exists():
        return None
    for directory in (Path(settings.data_dir), Path.home()):
        paths = StorePaths.from_directory(directory)
        if paths.raw.exists() and _load_ownership(paths).address in ("", identity.address):
            return paths
    return None


def _load_serial(paths: StorePaths) -> int:
    """Return the run count, `Health.serial`, of the stores at `paths`, or 0 if their state is missing or damaged."""
    return StateStore(paths.state).load(Health).serial


def _are_all_stores_moved(old_paths: StorePaths, new_paths: StorePaths) -> bool:
    """Return True if `new_paths` has a raw store and every store that `old_paths` has, and its state is no older."""
    is_any_missing = any(old.exists() and not new.exists() for old, new in zip(old_paths, new_paths, strict=True))
    return new_paths.raw.exists() and not is_any_missing and _load_serial(new_paths) >= _load_serial(old_paths)


def _is_store_override(settings: Settings, identity: MailboxIdentity) -> bool:
    """Return True if the command line overrides a store's path for this run only, and does not move the stores.

    That is so for `--db-path`, and for a `--dbfile` that exists if `identity` has no login address.
    """
    path = settings.explicit_store_path
    return path is not None and (path == settings.paths.jobs or (path.exists() and not identity.login_address))


def _require_known_location(settings: Settings, identity: MailboxIdentity) -> None:
    """Raise SettingsError if the mailbox's stores were last used elsewhere, or their directory has disappeared.

    Stores that were all moved are accepted. Nothing is checked without a settings file, or if `_is_store_override`.
    """
    if not settings.file_path or _is_store_override(settings, identity):
        return
    old_paths, new_paths = _find_last_used_stores(settings, identity), settings.paths
    if not old_paths:
        return
    if old_paths.raw.resolve() == new_paths.raw.resolve():
        if not new_paths.raw.parent.is_dir():
            remedy = f"Mount its disk or restore it. {_NEW_STORES_REMEDY}"
            raise SettingsError("The stores' directory no longer exists", remedy, new_paths.raw.parent)
    elif not _are_all_stores_moved(old_paths, new_paths):
        remedy = (
            "Correct `data_dir` or --dbfile or, to move the stores, move all the `.*.gdbm*`"
            f" files. {_NEW_STORES_REMEDY}"
        )
        detail = f"its mail is in {old_paths.raw}, not {new_paths.raw}"
        raise SettingsError("This mailbox's stores are elsewhere", remedy, detail)


def require_existing_stores(settings: Settings) -> None:
    """Raise SettingsError if the store that `--db-path` or `--dbfile` names, or else `data_dir`, does not exist.

    This stops a typo from publishing an empty page.
    """
    path = settings.explicit_store_path or Path(settings.data_dir)
    if not path.exists():
        name = "The store that --db-path or --dbfile names" if settings.explicit_store_path else "`data_dir`"
        remedy = "Correct the path, or run `popit3` to create the stores"
        raise SettingsError(f"{name} does not exist, so nothing is published", remedy, path)


def record_location(settings: Settings, identity: MailboxIdentity) -> None:
    """Point the mailbox's pointer file at the stores in `settings`, unless they are a temporary override.

    Do nothing if there is no settings file or no raw store. A PermissionError is ignored.
    """
    if settings.file_path and settings.paths.raw.exists() and not _is_store_override(settings, identity):
        with suppress(PermissionError):  # A read-only home directory disables the location check.
            _write_pointer(_get_mailbox_pointer_path(identity), settings.paths.raw)


def reset_location(settings: Settings, identity: MailboxIdentity) -> None:
    """Point the mailbox's pointer file at the stores in `settings`, creating their directory if it is missing."""
    settings.paths.raw.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _write_pointer(_get_mailbox_pointer_path(identity), settings.paths.raw)


def claim_publish_target(settings: Settings, target: str) -> None:
    """Record that this mailbox publishes to `target`, a directory or URL. Raise SettingsError if another does.

    Do nothing if there is no settings file, or the stores have no owner yet. A failure to write is ignored.
    """
    pointer_path = _get_pointer_path(target.rstrip("/"))
    address = StateStore(settings.paths.state).load(StoreOwnership).address
    if not (settings.file_path and address):
        return
    other_paths = _read_pointer(pointer_path)
    has_other_stores = other_paths and other_paths.raw != settings.paths.raw
    if other_paths and has_other_stores and _load_ownership(other_paths).address not in ("", address):
        remedy = "Give each mailbox its own `publish.folder` and `publish.url`"
        raise SettingsError("Another mailbox's pages are published there", remedy, target)
    with suppress(OSError):
        _write_pointer(pointer_path, settings.paths.raw)


def create_explicit_store(settings: Settings) -> None:
    """Create the store that `--dbfile` names, if its directory has no mail index, so that an import may use it."""
    if settings.explicit_store_path and not settings.paths.mail_index.exists():
        settings.explicit_store_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database.open_store(settings.explicit_store_path, "c").close()
