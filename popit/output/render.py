"""Rendering Jinja2 templates to self-contained HTML pages, with inline styles and scripts."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from popit.output.encryption import PageKey, PayloadType
from popit.parsing.board_labels import format_source
from popit.system.cli import format_count
from popit.text.cleaning import redact_contact_details

if TYPE_CHECKING:
    from jinja2 import Environment

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_PACKAGED_TEMPLATES = _PACKAGE_DIRECTORY / "templates"
# The templates' directory is inside the package in a wheel, and beside the package in a checkout.
TEMPLATE_DIRECTORY = _PACKAGED_TEMPLATES if _PACKAGED_TEMPLATES.is_dir() else _PACKAGE_DIRECTORY.parent / "templates"
_STYLE_DIRECTORY = TEMPLATE_DIRECTORY / "styles"

_ROWS_PLACEHOLDER = b"<!--rows-->"
_PAYLOAD_PLACEHOLDER = b"<!--payload-->"
_ROWS_SEPARATOR = b"\0"
_IMPORT_PATTERN = re.compile(r'^import [^;]*? from "\./([\w-]+\.js)";\n', re.M)
_EXPORT_PATTERN = re.compile(r"^export ", re.M)


class Assets(NamedTuple):
    """A page's inline CSS and JavaScript."""

    style: str
    script: str


class Page(NamedTuple):
    """An HTML page. Its table rows are separate from its other markup, so that they can be reordered."""

    markup: bytes  # Has a placeholder instead of the rows.
    assets: Assets
    rows: Sequence[bytes] = ()
    compression_order: Sequence[int] = ()  # Indexes of `rows`, with similar rows adjacent, for gzip's small window.

    def list_chunks(self) -> list[bytes]:
        """Return the chunks of the complete, unencrypted page."""
        before_rows, _, after_rows = self.markup.partition(_ROWS_PLACEHOLDER)
        return [before_rows, *self.rows, after_rows]

    def render_encrypted(self, key: PageKey) -> bytes:
        """Return a loader page that embeds this page, encrypted with `key`, and decrypts it in the browser.

        The plaintext is `markup`, a NUL byte, and then the table `rows` in `compression_order`. A row that is not in
        `compression_order` is omitted. The rows are kept apart so that the browser needn't parse them all.
        """
        loader_assets = _load_assets("decrypt")
        policy = _build_content_security_policy([loader_assets, self.assets], is_private=True)
        template = get_environment().get_template("decrypt.html")
        loader_markup = template.render(assets=loader_assets, content_security_policy=policy).encode()
        rows = (self.rows[index] for index in self.compression_order)
        chunks = chain([self.markup.replace(_ROWS_SEPARATOR, b""), _ROWS_SEPARATOR], rows)
        return loader_markup.replace(_PAYLOAD_PLACEHOLDER, key.encrypt(chunks, PayloadType.PAGE))


def render_page(page_name: str, *, is_private: bool, **variables: object) -> Page:
    """Render the template `page_name` with `variables`, inlining its stylesheets and its script.

    Unless `is_private`, the `redact_if_public` filter removes contact details, and the page can make no requests.
    """
    assets = _load_assets(page_name)
    policy = _build_content_security_policy([assets], is_private=is_private)
    template = get_environment(is_private=is_private).get_template(f"{page_name}.html")
    markup = template.render(variables, page_name=page_name, assets=assets, content_security_policy=policy)
    return Page(markup.encode(errors="replace"), assets)


@cache
def get_environment(*, is_private: bool = True) -> "Environment":
    """Return the Jinja2 environment for private pages or for public ones.

    Unless `is_private`, the `redact_if_public` filter removes email addresses, phone numbers and links.
    """
    import jinja2  # Deferred, because it is slow to import.

    from popit.output.template_cache import TemplateCache

    def redact_if_public(text: str | None) -> str:
        return (text or "") if is_private else redact_contact_details(text or "")

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        bytecode_cache=TemplateCache(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["is_private"] = is_private
    environment.filters |= {
        "format_time": _format_time,
        "format_count": format_count,
        "format_source": format_source,
        "join_text": _join_text,
        "encode_json_attribute": _encode_json_attribute,
        "redact_if_public": redact_if_public,
    }
    return environment


def _join_text(values: Iterable[str | None], separator: str) -> str:
    """Return the non-empty plain-text `values`, joined by `separator`. This is much faster than `select|join`."""
    return separator.join(filter(None, values))


def _format_time(timestamp: datetime, zone: ZoneInfo, time_format: str = "%-d %b, %H:%M") -> str:
    """Return `timestamp` in `zone`, formatted with the strftime string `time_format`."""
    return f"{timestamp.astimezone(zone):{time_format}}"


def _encode_json_attribute(value: object) -> str:
    """Return `value` as JSON that is safe in a single-quoted HTML attribute.

    This is much shorter, and faster to parse, than escaping every double quote.
    """
    from markupsafe import Markup  # Deferred with jinja2.

    json_bytes = msgspec.json.encode(value)
    for byte in b"'&<":
        json_bytes = json_bytes.replace(bytes([byte]), b"\\u%04x" % byte)
    return Markup(json_bytes.decode())


def _load_assets(page_name: str) -> Assets:
    """Return the bundled script of `page_name`, with page.css and each stylesheet whose name starts with `page_name`.

    The script's modules are concatenated in one block scope, so their top-level names must be unique.
    """
    style_paths = [_STYLE_DIRECTORY / "page.css", *sorted(_STYLE_DIRECTORY.glob(f"{page_name}*.css"))]
    style = "".join(path.read_text(encoding="utf-8") for path in style_paths)
    source_by_file_name: dict[str, str] = {}
    _add_script_module(f"{page_name}.js", source_by_file_name)
    return Assets(style, '"use strict";\n{\n' + "\n".join(source_by_file_name.values()) + "}\n")


def _add_script_module(file_name: str, source_by_file_name: dict[str, str]) -> None:
    """Add the module `file_name` to `source_by_file_name` after its dependencies, without its imports and exports."""
    source = (TEMPLATE_DIRECTORY / "scripts" / file_name).read_text(encoding="utf-8")
    for dependency in _IMPORT_PATTERN.findall(source):
        if dependency not in source_by_file_name:
            _add_script_module(dependency, source_by_file_name)
    source_by_file_name[file_name] = _EXPORT_PATTERN.sub("", _IMPORT_PATTERN.sub("", source))


def _build_content_security_policy(allowed_assets: list[Assets], *, is_private: bool) -> str:
    """Return a policy that allows only `allowed_assets`, data: images and, if `is_private`, same-origin requests."""
    directives = [
        "default-src 'none'",
        f"style-src {_format_hash_sources(assets.style for assets in allowed_assets)}",
        f"script-src {_format_hash_sources(assets.script for assets in allowed_assets)}",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    if is_private:
        directives.append("connect-src 'self'")  # For the marks file.
    return "; ".join(directives)


def _format_hash_sources(inline_texts: Iterable[str]) -> str:
    """Return the Content-Security-Policy hash sources that allow the styles or scripts `inline_texts`."""
    return " ".join(f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'" for text in inline_texts)
