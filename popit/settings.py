"""The settings: their types, and loading and validating them from the TOML file and the environment."""

import os
import re
import tomllib
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, NamedTuple, Self, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import Meta, field

from popit.errors import SettingsError
from popit.job_terms import Engagement, Ir35, Workplace
from popit.requirements import (
    CURRENCY_BY_SYMBOL,
    RequirementError,
    Requirements,
    RequirementSettings,
    parse_requirements,
    resolve_locations,
)
from popit.text import gazetteer

# A record's `source` is a board's name, a sender's domain, or one of these.
OTHER_SOURCE = "other"  # Unclassified mail that no board sent.
RECRUITER_SOURCE = "recruiter"  # A job in a person's own mail.
ADDED_SOURCE = "added"  # An advert that the user pasted.

Days = Annotated[int, Meta(ge=1, le=36500)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]
NonEmptyText = Annotated[str, Meta(min_length=1)]

_CASE_INSENSITIVE_VALUES = (
    "route.handler.",
    "mailbox.protocol.",
    "board.ir35.",
    "board.engagement.",
    "board.workplace.",
)
_HINT_BY_KEY = {
    ".handler": "use jobs, gym or ignore",
    ".protocol": "use pop3 or imap",
    ".folders": 'write it as ["INBOX", "Jobs"]',
    ".exclude": 'write it as ["word", "word"]',
    ".ir35": "use inside or outside",
    ".engagement`": "use contract or permanent",
    ".workplace`": "use remote, hybrid or on-site",
    ".needs_sponsorship": "use true or false",
    ".domains": 'write it as ["example.org"]',
    "`$.board`": "start each board with [[board]], in double brackets",
}


class StorePaths(NamedTuple):
    """The paths of the stores that must be moved together."""

    raw: Path
    jobs: Path
    applications: Path
    events: Path
    bookings: Path
    mail_index: Path
    state: Path
    user_input: Path

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Return the default paths of the stores in `directory`."""
        return cls(
            raw=directory / ".email3.mail.gdbm",
            jobs=directory / ".jobserve.gdbm",
            applications=directory / ".jobserve_applications.gdbm",
            events=directory / ".popit3_events.gdbm",
            bookings=directory / ".davidlloyd.gdbm",
            mail_index=directory / ".popit3_ledger.gdbm",
            state=directory / ".popit3_state.gdbm",
            user_input=directory / ".popit3_input.gdbm",
        )

    @property
    def derived(self) -> tuple[Path, ...]:
        """The jobs, applications, events and bookings stores, which can be rebuilt from the raw store."""
        return self.jobs, self.applications, self.events, self.bookings

    @property
    def vectors(self) -> Path:
        """The embedding cache, which may be deleted."""
        return self.mail_index.with_name(".popit3_vectors.gdbm")

    @property
    def lock(self) -> Path:
        """The file whose lock a run holds."""
        return self.mail_index.with_name(".popit3.lock")

    @property
    def damage_marker(self) -> Path:
        """An empty file whose presence makes the next run verify all stores."""
        return self.mail_index.with_name(".popit3.damaged")


class MailProtocol(StrEnum):
    POP3 = "pop3"
    IMAP = "imap"


_DEFAULT_PORTS = {MailProtocol.POP3: 995, MailProtocol.IMAP: 993}


class Mailbox(msgspec.Struct):
    """The `[mailbox]` table."""

    protocol: MailProtocol = MailProtocol.POP3
    host: NonEmptyText = "outlook.office365.com"
    port: Annotated[int, Meta(ge=1, le=65535)] = 0  # 0 is replaced by the protocol's default.
    user: str = ""
    authority: str = "https://login.microsoftonline.com/consumers"
    delete_expired: bool = True
    folders: Annotated[list[NonEmptyText], Meta(min_length=1)] = field(default_factory=lambda: ["INBOX"])
    first_days: Days = 60
    timeout: Seconds = 30

    def __post_init__(self) -> None:
        """Replace a `port` of 0 with the protocol's default. Upper-case "inbox" in `folders`, and remove duplicates."""
        self.port = self.port or _DEFAULT_PORTS[self.protocol]
        self.folders = list(dict.fromkeys("INBOX" if name.upper() == "INBOX" else name for name in self.folders))


class Handler(StrEnum):
    """The destinations of a route."""

    JOBS = "jobs"
    GYM = "gym"
    IGNORE = "ignore"


class Route(msgspec.Struct):
    """A `[[route]]` table."""

    handler: Handler
    to: str = ""
    sender: str = field(default="", name="from")


# What users type around a domain: "*@example.org", as in a route, or "https://www.example.org/".
_DOMAIN_AFFIX = re.compile(r"^(?:https?://)?[*@.]*(?:www\.(?=.*\.))?|/$")


class BoardSettings(msgspec.Struct):
    """A `[[board]]` table."""

    name: NonEmptyText
    domains: Annotated[list[str], Meta(min_length=1)]  # Of its senders, including any subdomain.
    job_link: str = ""  # A regular expression for a link to one of its jobs.
    address: str = ""  # The job's public URL, with the named groups of `job_link` in braces.
    # The terms of each of its jobs that doesn't state its own.
    ir35: Ir35 | None = None
    engagement: Engagement | None = None
    workplace: Workplace | None = None

    def __post_init__(self) -> None:
        """Normalize `domains` to bare lower-case domains: "*@Example.org" and "https://www.example.org/" are equal."""
        self.domains = [_DOMAIN_AFFIX.sub("", domain.lower()) for domain in self.domains]


class Scoring(msgspec.Struct):
    """The `[scoring]` table."""

    model: NonEmptyText = "gpt-4o-mini"
    cv: str = ""
    preferences: str = ""
    daily_limit: Annotated[int, Meta(ge=0)] = 500
    base_url: str = ""
    exclude: list[NonEmptyText] = field(default_factory=list)
    concurrency: Annotated[int, Meta(ge=1, le=100)] = 24
    timeout: Seconds = 60


class Retention(msgspec.Struct):
    """The `[retention]` table."""

    job_days: Days = 14
    application_days: Days = 28


class Publish(msgspec.Struct):
    """The `[publish]` table."""

    folder: str = "~/popit3-site"
    url: str = ""
    public_url: str = ""
    seal: bool = True  # Whether uploaded pages are encrypted.
    timeout: Seconds = 30


class Notify(msgspec.Struct):
    """The `[notify]` table."""

    url: str = ""
    min_score: Annotated[int, Meta(ge=0, le=10)] = 8


class Settings(msgspec.Struct, dict=True):
    """The whole settings file. docs/settings.md describes each key."""

    data_dir: str = "~"
    timezone: str = "Europe/London"
    currency: str = "GBP"  # If the file has none, `load_settings` sets that of the user's country.
    mailbox: Mailbox = field(default_factory=Mailbox)
    route: list[Route] = field(default_factory=list)
    board: list[BoardSettings] = field(default_factory=list)
    requirements: RequirementSettings = field(default_factory=RequirementSettings)
    scoring: Scoring = field(default_factory=Scoring)
    retention: Retention = field(default_factory=Retention)
    publish: Publish = field(default_factory=Publish)
    notify: Notify = field(default_factory=Notify)

    def __post_init__(self) -> None:
        """Derive `paths` from `data_dir`, and set `file_path` and `explicit_store_path` to None. Validate nothing."""
        self.paths = StorePaths.from_directory(Path(self.data_dir).expanduser())
        self.file_path: Path | None = None  # Set by `load_settings`, even if the file does not exist.
        self.explicit_store_path: Path | None = None  # From --db-path or --dbfile.

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @cached_property
    def parsed_requirements(self) -> Requirements:
        """`requirements`, parsed on first use. Raises RequirementError if a value is invalid."""
        return parse_requirements(self.requirements, self.timezone, self.currency)


def get_settings_path() -> Path:
    """Return the absolute path of the settings file: POPIT3_CONFIG if set, or else ~/.config/popit3/config.toml."""
    return Path(os.environ.get("POPIT3_CONFIG") or "~/.config/popit3/config.toml").expanduser().absolute()


def load_settings(db_path: str | os.PathLike[str] | None = None, dbfile: str | None = None) -> Settings:
    """Load and validate the settings file, with CV_PATH and OPENAI_BASE_URL applied, or raise SettingsError.

    `db_path` overrides the path of the jobs store, and `dbfile` that of the raw store. The other stores are then in the
    same directory. If both are given, `db_path` is ignored. A missing settings file gives the defaults, but is an
    error if POPIT3_CONFIG names it.
    """
    try:
        document = _normalize_toml(_read_settings_file(), Settings, "")
        settings = msgspec.convert(document, Settings, strict=False)
    except msgspec.ValidationError as error:
        hint = next((f"; {hint}" for key, hint in _HINT_BY_KEY.items() if key in str(error)), "")
        raise _build_settings_error(str(error).replace("`$.", "`") + hint) from None
    _resolve_paths(settings)
    _apply_environment(settings.scoring)
    settings.paths = StorePaths.from_directory(Path(settings.data_dir))
    settings.file_path = get_settings_path()
    for store_name, override in (("jobs", db_path), ("raw", dbfile)):
        if override:
            settings.explicit_store_path = path = Path(override).expanduser().absolute()
            settings.paths = StorePaths.from_directory(path.parent)._replace(**{store_name: path})
    settings.timezone = _resolve_zone_name(settings.timezone)
    settings.currency = CURRENCY_BY_SYMBOL.get(settings.currency, settings.currency.upper())
    _validate_settings(settings)
    try:
        if "currency" not in document:
            settings.currency = infer_currency(settings)
        _ = settings.parsed_requirements
    except RequirementError as error:
        raise _build_settings_error(str(error)) from None
    return settings


def infer_currency(settings: Settings) -> str:
    """Return the currency of the first of `requirements.locations`, or else of the time zone's country, or else GBP.

    Raise RequirementError if that location is unknown or ambiguous.
    """
    locations, defaults = resolve_locations(settings.requirements.locations[:1], settings.timezone), Settings()
    if not locations and settings.timezone == defaults.timezone:
        return defaults.currency  # Avoids opening the gazetteer in every command.
    code = (locations and locations[0].country) or gazetteer.find_country_of_timezone(settings.timezone)
    country = gazetteer.find_country(code or "")
    return country.currency if country else defaults.currency


def _build_settings_error(detail: str) -> SettingsError:
    """Return the error for an invalid setting, which `detail` describes. Its remedy names the settings file."""
    return SettingsError("A setting is invalid", f"Correct it in {get_settings_path()}", detail)


def _read_settings_file() -> dict[str, Any]:
    """Return the parsed TOML. A file that is absent from the default path gives no settings.

    Raise SettingsError if the file is unreadable or invalid, or if POPIT3_CONFIG names a missing file.
    """
    path = get_settings_path()
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig").replace("\xa0", " "))
    except FileNotFoundError:
        if os.environ.get("POPIT3_CONFIG"):
            remedy = "Correct the variable, or run `popit3 init`"
            raise SettingsError("POPIT3_CONFIG names a file that doesn't exist", remedy, path) from None
        return {}
    except UnicodeError:
        raise SettingsError("The settings file is not UTF-8", "Save it as UTF-8", path) from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        hint = ". Put a value that contains a backslash in 'single quotes'" if "Unescaped '\\'" in str(error) else ""
        raise SettingsError("The settings file can't be read as TOML", f"Correct {path}{hint}", error) from None


def _normalize_toml(value: Any, value_type: Any, prefix: str) -> Any:
    """Return `value` with lower-case keys and stripped strings. Raise SettingsError for a key not in `value_type`.

    `prefix` is the dotted path of `value`, with a trailing dot. Values at `_CASE_INSENSITIVE_VALUES` are
    lower-cased too. In `[requirements]`, a number becomes its text, and a single value a list if `value_type` is one.
    """
    if prefix.startswith("requirements.") and value_type in (str, list[str]) and type(value) in (str, int, float):
        text = str(value).strip()  # A single value may stand for a list, and a number for its text.
        return text if value_type is str else [text] * bool(text)
    if isinstance(value, str):
        return value.strip().lower() if prefix in _CASE_INSENSITIVE_VALUES else value.strip()
    if isinstance(value, list):
        return [_normalize_toml(item, next(iter(get_args(value_type)), value_type), prefix) for item in value]
    if not (isinstance(value, dict) and isinstance(value_type, type) and issubclass(value_type, msgspec.Struct)):
        return value
    types_by_key = {item.encode_name: item.type for item in msgspec.structs.fields(value_type)}
    normalized = {}
    for key, item in value.items():
        if (name := key.strip().lower()) not in types_by_key:
            raise _build_settings_error(f"unknown key `{prefix}{key}`; did you mean `{_suggest_key(prefix, name)}`?")
        normalized[name] = _normalize_toml(item, types_by_key[name], f"{prefix}{name}.")
    return normalized


def _suggest_key(prefix: str, name: str) -> str:
    """Return the valid settings key, such as "mailbox.host", whose last part is most similar to `name`.

    The keys of every table are candidates. Ties go to a key that starts with `prefix`.
    """
    from difflib import SequenceMatcher

    keys: list[str] = []
    example = Settings(route=[Route(Handler.JOBS)], board=[BoardSettings("example", [])])
    for section, value in msgspec.to_builtins(example).items():
        keys.append(section)
        table = value[0] if isinstance(value, list) else value
        if isinstance(table, dict):
            keys += [f"{section}.{key}" for key in table]

    def compute_similarity(key: str) -> tuple[float, bool]:
        return SequenceMatcher(None, name, key.rpartition(".")[2]).ratio(), key.startswith(prefix)

    return max(keys, key=compute_similarity)


def _resolve_paths(settings: Settings) -> None:
    """Resolve `data_dir`, `publish.folder` and `scoring.cv` in place, against the settings file's directory."""

    def resolve_path(value: str) -> str:
        return str(get_settings_path().parent / Path(value).expanduser())

    settings.data_dir = resolve_path(settings.data_dir or "~")
    settings.publish.folder = resolve_path(settings.publish.folder or Publish().folder)
    if settings.scoring.cv:
        settings.scoring.cv = resolve_path(settings.scoring.cv)


def _apply_environment(scoring: Scoring) -> None:
    """Override `scoring` with CV_PATH and OPENAI_BASE_URL, where they are set."""
    if cv_path := os.environ.get("CV_PATH", "").strip():
        scoring.cv = os.path.expanduser(cv_path)
    if base_url := os.environ.get("OPENAI_BASE_URL", "").strip():
        scoring.base_url = base_url


def _resolve_zone_name(name: str) -> str:
    """Return the IANA time zone that equals `name` apart from letter case, or raise SettingsError."""
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        for zone_name in available_timezones():
            if zone_name.lower() == name.lower():
                return zone_name
    raise _build_settings_error(f"`timezone` {name!r} is not a name like Europe/London")


def _validate_settings(settings: Settings) -> None:
    """Raise SettingsError if the currency, `data_dir`, a route, a board, the mailbox's host or a URL is invalid.

    The time zone and `requirements` are not checked here.
    """
    if not re.fullmatch("[A-Z]{3}", settings.currency):
        detail = f"`currency` must be a three-letter code, such as GBP, EUR or USD, not {settings.currency!r}"
        raise _build_settings_error(detail)
    if Path(settings.data_dir).is_file():
        raise _build_settings_error(f"`data_dir` must be a directory, and {settings.data_dir} is a file")
    if any(not (route.to or route.sender) for route in settings.route):
        raise _build_settings_error("each `route` needs `to` or `from`")
    for index, board in enumerate(settings.board):
        if problem := _find_board_problem(board, settings.board[:index]):
            raise _build_settings_error(f"board {board.name!r}: {problem}")
    validate_mailbox(settings.mailbox)
    optional_urls = {
        "scoring.base_url": settings.scoring.base_url,
        "publish.url": settings.publish.url,
        "publish.public_url": settings.publish.public_url,
        "notify.url": settings.notify.url,
    }
    for key, url in optional_urls.items():
        if url:
            _validate_url(key, url, ("https", "http"))


def validate_mailbox(mailbox: Mailbox) -> None:
    """Raise SettingsError unless `mailbox.host` is a bare host name, and its OAuth `authority` is a valid https URL."""
    if not re.fullmatch(r"[\w.:-]+", mailbox.host):
        raise _build_settings_error("`mailbox.host` must be a bare host name")
    _validate_url("mailbox.authority", mailbox.authority, ("https",))


def _validate_url(key: str, url: str, schemes: tuple[str, ...]) -> None:
    """Raise SettingsError, naming `key` but not `url`, unless `url` has a host, one of `schemes`, and no login."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise _build_settings_error(f"`{key}` must be a URL that starts with https://")
    if parts.username or parts.password:
        raise _build_settings_error(f"`{key}` must not contain a login; that belongs in ~/.netrc")


def _find_board_problem(board: BoardSettings, earlier_boards: list[BoardSettings]) -> str | None:
    """Return a description of the first invalid value in `board`, or None if it is valid.

    A domain is also invalid if one of `earlier_boards` lists it.
    """
    if board.name.lower() in (OTHER_SOURCE, RECRUITER_SOURCE, ADDED_SOURCE):
        return "`name` is reserved for jobs from no board"
    if invalid_domains := [domain for domain in board.domains if not re.fullmatch(r"[\w-]+(?:\.[\w-]+)+", domain)]:
        return f"`domains` must list domains such as example.org, not {invalid_domains[0]!r}"
    for earlier_board in earlier_boards:
        if shared_domains := sorted({*board.domains} & {*earlier_board.domains}):
            return f"`domains` lists {shared_domains[0]}, which the earlier board {earlier_board.name!r} already has"
    if bool(board.job_link) != bool(board.address):
        return "`job_link` and `address` must be set together"
    return _find_link_problem(board.job_link, board.address) if board.job_link else None


def _find_link_problem(job_link: str, address: str) -> str | None:
    """Return why the pattern `job_link` cannot fill the URL template `address`, or None if it can."""
    try:
        group_names = re.compile(job_link).groupindex.keys()
    except re.PatternError as error:
        return f"`job_link` {job_link!r} is not a regular expression: {error}"
    if not address.lower().startswith(("https://", "http://")):
        return f"`address` must start with https://, not {address!r}"
    try:
        placeholders = [(name, spec, mode) for _, name, spec, mode in Formatter().parse(address) if name is not None]
    except ValueError as error:
        return f"`address` {address!r} has unbalanced braces: {error}"
    if not placeholders or any(name not in group_names or spec or mode for name, spec, mode in placeholders):
        return f"`address` {address!r} must have named groups of `job_link` in braces: {{id}} for (?P<id>...)"
    return None
