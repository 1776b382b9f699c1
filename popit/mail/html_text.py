"""Conversion of a mail's HTML or plain body to a list of visible lines, each with its links and style.

Only the CSS that determines visibility, block layout and prominence is interpreted.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from html import unescape
from typing import NamedTuple

from msgspec import Struct

from popit.errors import MailParseError
from popit.mail import urls
from popit.mail.message import Mail
from popit.text.cleaning import URL_PATTERN, clean_line

BULLET = "• "  # The prefix of a list item's line.

_MAX_NESTING_DEPTH = 500
_MAX_LINE_COUNT = 20_000
_MAX_JOINED_LENGTH = 500  # Of a text node or a link's label. Unbounded concatenation would take quadratic time.
_MAX_STYLE_SHEET_LENGTH = 100_000
_MAX_IMAGE_ATTRIBUTE_LENGTH = 40
_MAX_WRAPPED_ATTRIBUTION_LENGTH = 60  # Of the second line of "On DATE, NAME <ADDRESS> wrote:".
_MAX_STYLED_LINE_INDEX = 4  # A line's index in its block is part of its `style_id`. Later lines share this index.

_HEADING_FONT_PIXELS = 18
_MIN_VISIBLE_FONT_PIXELS = 2
_ZERO_FONT_PIXELS = 0.1  # Represents `font-size: 0`, because 0 means that no size is specified.

_HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_PARAGRAPH_TAGS = _HEADING_TAGS | {"p", "ul", "ol", "dl", "blockquote", "table", "pre"}
_BLOCK_TAGS = _PARAGRAPH_TAGS | {"div", "tr", "td", "th", "li", "dt", "dd", "hr", "center", "section", "article"}
_BLOCK_TAGS |= {"header", "footer", "main", "aside", "address", "caption"}
_INVISIBLE_TAGS = {"style", "script", "title"}
_BOLD_TAGS = _HEADING_TAGS | {"b", "strong", "th"}
# Unlike a browser, lxml closes an <a> at a <table>, and many cards are a table in a link. <a> is therefore renamed.
_ANCHOR_TAG = re.compile(r"<(/?)[aA](?=[\s>])")
_RENAMED_ANCHOR_TAG = "x-a"

_DECLARATION = re.compile(r"([a-z-]+)\s*:\s*([^;!]*)")
_CSS_LENGTH = re.compile(r"(\d+(?:\.\d+)?|\.\d+)\s*(%|[a-z]*)")
_PIXELS_PER_UNIT = {"": 1, "px": 1, "pt": 4 / 3, "em": 16, "rem": 16, "%": 0.16}
_BOLD_WEIGHT = re.compile(r"bold|[6-9]00")
# A media query, whose rules apply only to some screens.
_MEDIA_RULE = re.compile(r"@media[^{}]*\{(?:[^{}]*\{[^{}]*\})*[^{}]*\}")
_CLASS_SELECTOR = re.compile(r"\s*\w*\.([\w-]+)\s*")

# "<https://example.org>", "[mailto:a@example.org]". Only a web URL is captured.
_LINK = re.compile(rf"[\[<(]?(?:({URL_PATTERN.pattern})|mailto:[^\s\]>)]+)[\]>]?", re.I)
# "-----", "* * * * *"
_HORIZONTAL_RULE = re.compile(r"(?:[-=_*~—–] ?){5,}")
# "&amp;", "&#163;"
_ENTITY = re.compile(r"&#?\w+;")
_QUOTE_PREFIX = re.compile(r"^(?:> ?)+")
_QUOTED_HISTORY_START = re.compile(
    r"on .{10,200} wrote:|\*?from:.*|-* ?(?:original|(?:begin )?forwarded) message:? ?-*", re.I
)
_WIDE_SPACE = re.compile(r"\t|   ")


@dataclass(slots=True)
class Line:
    """One visible line of a mail's body."""

    text: str  # Without URLs.
    links: dict[str, str] = field(default_factory=dict)  # The label of each link, by URL.
    starts_paragraph: bool = False
    follows_rule: bool = False  # True if a horizontal rule precedes the line.
    is_heading: bool = False
    text_nodes: list[str] = field(default_factory=list)  # For plain text, the segments between wide spaces.
    style_id: int = 0  # Equal for lines with equivalent markup.
    prominence: tuple[float, bool] = (0, False)  # The font size in pixels (0 if unspecified), and True if bold.
    block_ids: tuple[int, ...] = ()  # The enclosing block elements, outermost first. Empty for plain text.
    is_quoted: bool = False  # True if the line is quoted from an earlier mail.
    markup_hint: str = ""  # The name of the preceding image, and the line's CSS classes.


class _Style(NamedTuple):
    """The relevant CSS properties of an element. A property that is None is inherited from the parent."""

    is_hidden: bool = False
    is_block: bool = False
    font_size: float | None = None  # In pixels.
    is_bold: bool | None = None
    color: str | None = None


_DEFAULT_STYLE = _Style()


class _Element(Struct, gc=False):
    """The computed properties of an open element, which apply to the text in it."""

    url: str = ""  # The target of the enclosing link.
    is_heading: bool = False
    is_hidden: bool = False
    is_block: bool = False
    font_size: float = 0
    is_bold: bool = False
    color: str = ""
    path_hash: int = 0  # Of the tags of the enclosing blocks.
    block_ids: tuple[int, ...] = (0,)
    classes: str = ""
    is_quoted: bool = False


class _LineBuilder:
    """An lxml parser target that converts parse events to `lines`, without building a tree.

    lxml dictates the method names `start`, `end`, `data` and `close`.
    """

    def __init__(self, shown_classes: Collection[str]) -> None:
        """Start an empty document. An element with one of `shown_classes` is visible even if its CSS hides it."""
        self.lines: list[Line] = []
        self._shown_classes = shown_classes
        self._current_line = Line("")
        self._element_stack = [_Element()]
        self._block_count = 0
        self._line_index_in_block = 0
        # (is outside a link, depth) for the text that determined the current line's style. The lowest takes precedence.
        self._style_rank = (False, 0)
        self._image_name = ""
        self._style_sheet_chunks: list[str] | None = None  # None outside a <style> element.
        self._declarations_by_class: dict[str, str] = {}
        self._style_cache: dict[tuple[str, str], _Style] = {}  # By the `style` and `class` attributes.
        self._preformatted_depth = 0
        self._is_in_text_node = False  # lxml splits a text node at each entity.

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        """Handle an opening `tag`. Raise `MailParseError` if the nesting depth exceeds its limit."""
        element = self._create_element(tag, attributes)
        if tag == "style":
            self._style_sheet_chunks = []
        elif element.is_hidden:
            pass
        elif element.is_block:
            self._start_block(tag)
        elif tag == "br":
            self._break_line()
        elif tag == "img":
            self._add_image(attributes, element.url)
        self._element_stack.append(element)
        self._is_in_text_node = False
        if len(self._element_stack) > _MAX_NESTING_DEPTH:
            raise MailParseError(f"its HTML is nested deeper than the limit of {_MAX_NESTING_DEPTH} elements")

    def end(self, tag: str) -> None:
        """Handle a closing `tag`: load a completed style sheet, or end the line at the end of a block."""
        element = self._element_stack.pop()
        if tag == "style" and self._style_sheet_chunks is not None:
            style_sheet = "".join(self._style_sheet_chunks)[:_MAX_STYLE_SHEET_LENGTH]
            self._declarations_by_class |= _parse_class_rules(style_sheet)
            self._style_sheet_chunks, self._style_cache = None, {}
        elif element.is_block and not element.is_hidden:
            self._end_line(is_paragraph_break=tag in _PARAGRAPH_TAGS)
            self._line_index_in_block = 0
            if tag == "pre":
                self._preformatted_depth -= 1
        self._is_in_text_node = False

    def data(self, text: str) -> None:
        """Handle character data: add `text` to the open style sheet or, if it is visible, to the current line."""
        element = self._element_stack[-1]
        if self._style_sheet_chunks is not None:
            self._style_sheet_chunks.append(text)
        if element.is_hidden or (not self._current_line.text_nodes and text.isspace()):
            return
        if 0 < element.font_size < _MIN_VISIBLE_FONT_PIXELS and not text.isspace():
            return
        if self._preformatted_depth:
            *complete_lines, text = text.split("\n")
            for complete_line in complete_lines:
                self._add_text(complete_line)
                self._break_line()
        self._add_text(text)
        self._is_in_text_node = True

    def close(self) -> None:
        """Handle the end of the document by ending the last line."""
        self._end_line(is_paragraph_break=False)

    def _resolve_style(self, attributes: dict[str, str]) -> _Style:
        """Return the style that the `class`, `style` and `hidden` entries of `attributes` specify."""
        cache_key = attributes.get("style", ""), attributes.get("class", "")
        if cache_key not in self._style_cache:
            inline_declarations, class_attribute = cache_key
            class_names = class_attribute.split()
            class_declarations = [self._declarations_by_class.get(name, "") for name in class_names]
            style = _parse_style(";".join([*class_declarations, inline_declarations]))
            is_shown = any(name in self._shown_classes for name in class_names)
            self._style_cache[cache_key] = style._replace(is_hidden=False) if is_shown else style
        style = self._style_cache[cache_key]
        return style._replace(is_hidden=True) if "hidden" in attributes else style

    def _create_element(self, tag: str, attributes: dict[str, str]) -> _Element:
        """Return a child of the innermost open element for `tag` and `attributes`, allocating an ID to a block."""
        parent = self._element_stack[-1]
        style = self._resolve_style(attributes) if attributes else _DEFAULT_STYLE
        is_block = tag in _BLOCK_TAGS or (style.is_block and tag != "img")
        url = parent.url
        if tag == _RENAMED_ANCHOR_TAG:
            url = urls.unwrap_safe_link(attributes.get("originalsrc") or attributes.get("href", ""))
        if is_block:
            self._block_count += 1
        default_font_size = _HEADING_FONT_PIXELS if tag in _HEADING_TAGS else parent.font_size
        return _Element(
            url=url,
            is_heading=parent.is_heading or tag in _HEADING_TAGS,
            is_hidden=parent.is_hidden or style.is_hidden or tag in _INVISIBLE_TAGS,
            is_block=is_block,
            font_size=default_font_size if style.font_size is None else style.font_size or _ZERO_FONT_PIXELS,
            is_bold=parent.is_bold or tag in _BOLD_TAGS if style.is_bold is None else style.is_bold,
            color=style.color or parent.color,
            path_hash=hash((parent.path_hash, tag)) if is_block else parent.path_hash,
            block_ids=(*parent.block_ids, self._block_count) if is_block else parent.block_ids,
            classes=attributes.get("class", "" if is_block else parent.classes),
            is_quoted=parent.is_quoted or tag == "blockquote",
        )

    def _start_block(self, tag: str) -> None:
        """End the current line, and start the first line of the block element `tag`."""
        self._end_line(is_paragraph_break=tag in _PARAGRAPH_TAGS)
        self._line_index_in_block = 0
        if tag == "hr":
            self._current_line.follows_rule = True
        elif tag == "pre":
            self._preformatted_depth += 1
        elif tag == "li":
            self._current_line.text_nodes = [BULLET]

    def _add_image(self, attributes: dict[str, str], url: str) -> None:
        """Remember an image's alt text and file name, which go in the `markup_hint` of the next line to get text.

        They replace those of any earlier image. If either contains "logo", nothing is remembered. `url`, the target of
        any enclosing link, is added to the current line's links.
        """
        alt_text = attributes.get("alt", "")[:_MAX_IMAGE_ATTRIBUTE_LENGTH]
        file_name = attributes.get("src", "").rpartition("/")[2][:_MAX_IMAGE_ATTRIBUTE_LENGTH]
        image_name = f"{alt_text} {file_name}"
        self._image_name = "" if "logo" in image_name.lower() else image_name
        if url:
            self._current_line.links.setdefault(url, "")
            self._current_line.block_ids = self._current_line.block_ids or self._element_stack[-1].block_ids

    def _update_line_style(self, element: _Element) -> None:
        """Give the current line the style of `element`, unless earlier text in the line takes precedence.

        Linked text takes precedence, and then the outermost text, so one bold word does not change a line's style.
        """
        line, rank = self._current_line, (not element.url, len(self._element_stack))
        if not line.style_id:
            line.markup_hint = f"{self._image_name} {element.classes}".lower()
            self._image_name = ""
        elif rank >= self._style_rank:
            return
        self._style_rank = rank
        line_index = 0 if element.url else min(self._line_index_in_block, _MAX_STYLED_LINE_INDEX)
        line.style_id = hash(
            (element.path_hash, line_index, bool(element.url), element.font_size, element.is_bold, element.color)
        )
        line.prominence = (element.font_size, element.is_bold)
        line.block_ids = element.block_ids
        line.is_quoted = element.is_quoted

    def _add_text(self, text: str) -> None:
        """Append `text` to the current line and to the label of the enclosing link, and update the line's style."""
        line, element = self._current_line, self._element_stack[-1]
        if self._is_in_text_node and line.text_nodes and len(line.text_nodes[-1]) < _MAX_JOINED_LENGTH:
            line.text_nodes[-1] += text
        else:
            line.text_nodes.append(text)
        if not text.isspace():
            self._update_line_style(element)
        if element.is_heading:
            line.is_heading = True
        if element.url:
            label = line.links.get(element.url, "")
            if len(label) < _MAX_JOINED_LENGTH:
                line.links[element.url] = label + text

    def _break_line(self) -> None:
        """End the current line as `<br>` does. If it is blank, the next line starts a paragraph."""
        is_blank = not "".join(self._current_line.text_nodes).strip()
        self._end_line(is_paragraph_break=is_blank)
        self._line_index_in_block = 0 if is_blank else self._line_index_in_block + 1

    def _end_line(self, *, is_paragraph_break: bool) -> None:
        """Append the current line to `lines` if it has visible text or a link, and start the next.

        With `is_paragraph_break`, the next line starts a paragraph. The bullet, paragraph break and horizontal rule of
        an empty line carry over to the next line. Raise `MailParseError` at the line limit.
        """
        line = self._current_line
        if line.text_nodes or line.links:
            if _finalize_line(line):
                _append_line(self.lines, line)
                self._current_line = Line("", starts_paragraph=is_paragraph_break)
                return
            line.text_nodes = [BULLET] if line.text_nodes[0] == BULLET else []
            line.style_id = 0
        if is_paragraph_break:
            line.starts_paragraph = True


def parse_html(html: str, shown_classes: Collection[str] = ()) -> list[Line]:
    """Return the visible lines of `html`. Raise `MailParseError` if it exceeds the depth or line limit.

    A hidden element with one of `shown_classes` is included, such as the rest of an advert behind "Show more".
    """
    from lxml import etree  # Deferred, because it is slow to import.

    builder = _LineBuilder(shown_classes)
    parser = etree.HTMLParser(target=builder, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
    parser.feed(_ANCHOR_TAG.sub(rf"<\1{_RENAMED_ANCHOR_TAG}", f"<html>{html}").encode(errors="replace"))
    parser.close()
    return builder.lines


_parse_html_cached = lru_cache(maxsize=1)(parse_html)  # Several parsers process the same mail consecutively.


def parse_plain_text(text: str) -> list[Line]:
    """Return the non-blank lines of the plain `text`. Raise `MailParseError` if it exceeds the line limit.

    URLs move to each line's `links`, and ">" prefixes and horizontal rules are removed. A rule of the same length as
    the line directly above it marks that line as a heading.
    """
    lines: list[Line] = []
    starts_paragraph = follows_rule = False
    index_in_paragraph = 0  # It also restarts after a link that follows a paragraph's first two lines.
    for raw_line in text.splitlines():
        links: dict[str, str] = {}
        content = _extract_urls(_QUOTE_PREFIX.sub("", raw_line), links)
        content = _ENTITY.sub(lambda entity: unescape(entity[0]), content)
        line = Line(
            clean_line(content),
            links,
            starts_paragraph,
            follows_rule,
            text_nodes=_WIDE_SPACE.split(content),
            is_quoted=raw_line.startswith(">"),
        )
        if _HORIZONTAL_RULE.fullmatch(line.text):
            is_underline = lines and not starts_paragraph and len(line.text) == len(lines[-1].text)
            if is_underline:
                lines[-1].is_heading = True
            else:
                starts_paragraph = follows_rule = True
        elif line.text or line.links:
            is_first_line = starts_paragraph or not lines or (lines[-1].links and index_in_paragraph > 1)
            index_in_paragraph = 0 if is_first_line else index_in_paragraph + 1
            line.style_id = 1 + min(index_in_paragraph, _MAX_STYLED_LINE_INDEX)
            _append_line(lines, line)
            starts_paragraph = follows_rule = False
        else:
            starts_paragraph = True
    return lines


def iter_body_variants(mail: Mail, shown_classes: Collection[str] = ()) -> Iterator[list[Line]]:
    """Yield the lines of the HTML body of `mail`, then of its plain body, skipping either if it is missing.

    A body that exceeds a limit is skipped, and its `MailParseError` is added to `mail.skipped_part_errors`, or raised
    if `mail` has only that body. `shown_classes` is passed to `parse_html`, whose result is cached and so is shared.
    """
    parse_html_body = partial(_parse_html_cached, shown_classes=tuple(shown_classes))
    for body, parse_body in ((mail.html, parse_html_body), (mail.plain_text, parse_plain_text)):
        try:
            if body:
                yield parse_body(body)
        except MailParseError as error:
            if not (mail.html and mail.plain_text):
                raise
            mail.skipped_part_errors.append(error)


def strip_quoted_history(lines: list[Line]) -> list[Line]:
    """Return the unquoted `lines` before the first reply attribution, forwarding marker or line starting "From:"."""
    for index, line in enumerate(lines):
        next_text = lines[index + 1].text if index + 1 < len(lines) else ""
        is_wrapped_attribution = (
            line.text.startswith("On ")
            and next_text.endswith("wrote:")
            and len(next_text) < _MAX_WRAPPED_ATTRIBUTION_LENGTH
        )
        if is_wrapped_attribution or _QUOTED_HISTORY_START.fullmatch(line.text):
            lines = lines[:index]
            break
    return [line for line in lines if not line.is_quoted]


def join_lines(lines: list[Line]) -> str:
    """Return the non-empty texts of `lines`, one on each line, with a blank line between paragraphs."""
    parts = []
    for line in lines:
        if line.text:
            parts.append("\n\n" if line.starts_paragraph else "\n")
            parts.append(line.text)
    return "".join(parts).strip()


def iter_css_rules(style_sheet: str) -> Iterator[tuple[str, str]]:
    """Yield the selector list and the declarations of each rule in `style_sheet`.

    The text is only split at braces. The first rule of an `@media` block has that prefix in its selector list, and the
    end of a block or of `style_sheet` yields an empty selector list.
    """
    for rule in style_sheet.split("}"):
        selectors, _, declarations = rule.rpartition("{")
        yield selectors, declarations


def _parse_class_rules(style_sheet: str) -> dict[str, str]:
    """Return the CSS declarations in `style_sheet` by class name, without the dot, ignoring media queries.

    Only a selector such as ".card" or "td.card" counts, and its tag is ignored. A class's rules are joined in order.
    """
    declarations_by_class: dict[str, str] = {}
    for selectors, declarations in iter_css_rules(_MEDIA_RULE.sub("", style_sheet)):
        for selector in selectors.split(","):
            if match := _CLASS_SELECTOR.fullmatch(selector):
                class_name = match[1]
                declarations_by_class[class_name] = f"{declarations_by_class.get(class_name, '')};{declarations}"
    return declarations_by_class


@lru_cache(maxsize=2048)
def _parse_style(declarations: str) -> _Style:
    """Return the style that the CSS `declarations` specify. The last declaration of a property applies."""
    properties = {name: value.strip() for name, value in _DECLARATION.findall(declarations.lower())}
    is_collapsed = properties.get("overflow") == "hidden" and 0 in (
        _parse_pixels(properties.get("max-height")),
        _parse_pixels(properties.get("height")),
    )
    is_invisible = properties.get("display") == "none" or properties.get("visibility") == "hidden"
    return _Style(
        is_hidden=is_invisible or is_collapsed or _parse_pixels(properties.get("opacity")) == 0,
        is_block=properties.get("display") in ("block", "flex", "table", "table-cell"),
        font_size=_parse_pixels(properties.get("font-size")),
        is_bold=bool(_BOLD_WEIGHT.match(properties["font-weight"])) if "font-weight" in properties else None,
        color=properties.get("color"),
    )


def _parse_pixels(value: str | None) -> float | None:
    """Return the CSS length `value` in pixels, or None if it is missing or does not start with an unsigned number.

    1em, 1rem, 100% and 12pt are each 16 pixels, and a number with no unit is returned as it is. A length in any other
    unit, such as "1.5vw", gives None unless it is 0.
    """
    if not (match := _CSS_LENGTH.match(value or "")):
        return None
    number, unit = float(match[1]), match[2]
    if unit not in _PIXELS_PER_UNIT:
        return None if number else 0
    return number * _PIXELS_PER_UNIT[unit]


def _extract_urls(text: str, links: dict[str, str]) -> str:
    """Add the web URLs that are written in `text` to `links`, and return `text` without them or `mailto:` URLs.

    Each URL becomes a key of `links`, with an empty label unless it is already there. A Safe Link is unwrapped first.
    """
    if ":" not in text and "www." not in text:
        return text
    for match in _LINK.finditer(text):
        if url := match[1]:
            links.setdefault(urls.unwrap_safe_link(url.rstrip(").,;")), "")
    return _LINK.sub("", text)


def _finalize_line(line: Line) -> bool:
    """Set `line.text` from its text nodes, and return True if `line` has a link, or text other than a bullet.

    The text and the links' labels are cleaned, and web URLs that are written in the text move to `line.links`.
    """
    text = "".join(line.text_nodes)
    if not line.links and text.isspace():
        return False
    line.links = {url: clean_line(_extract_urls(label, {})) for url, label in line.links.items()}
    line.text = clean_line(_extract_urls(text, line.links))
    return bool(line.text.strip(BULLET) or line.links)


def _append_line(lines: list[Line], line: Line) -> None:
    """Append `line` to `lines`, or raise `MailParseError` if `lines` is already at the line limit."""
    if len(lines) >= _MAX_LINE_COUNT:
        raise MailParseError(f"its text exceeds the limit of {_MAX_LINE_COUNT:,} lines")
    lines.append(line)
