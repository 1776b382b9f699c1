"""Parsing of labelled text, such as `Salary: £50,000`."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Label(NamedTuple):
    """A recognised label."""

    field: str
    value: str  # "" if nothing follows the label, as when the value is in the next table cell.
    has_colon: bool = True


def parse_label(text: str, get_field: Callable[[str], str | None]) -> Label | None:
    """Parse `text` as `name: value`, or as a name alone, whose value is "".

    `get_field` maps the name to the label's `field`. Return None if it gives None.
    """
    name, colon, value = text.partition(":")
    field = get_field(name)
    return Label(field, value.strip(), bool(colon)) if field else None


class LabelSet:
    """A fixed set of labels, given as a case-insensitive pattern for each field. Fields must be identifiers."""

    def __init__(self, patterns_by_field: Mapping[str, str]) -> None:
        """Compile `patterns_by_field`, which maps each field to a case-insensitive regex for its label's whole name."""
        names = "|".join(f"(?P<{field}>{pattern})" for field, pattern in patterns_by_field.items())
        self._name_pattern = re.compile(rf"(?:{names})\s?", re.I)
        self._inline_pattern = re.compile(rf"(?:^|(?<=[\s|]))(?:{names})\s?:", re.I)

    def parse_line(self, text: str) -> Label | None:
        """Parse `text` as `name: value` or a name alone, or return None if the name is not one of the labels."""
        return parse_label(text, self._get_field)

    def starts_with_label(self, text: str) -> bool:
        """Return True if `text` starts with a label and a colon."""
        return bool(self._inline_pattern.match(text))

    def parse_inline(self, text: str) -> list[Label]:
        """Return every label in a line such as `Company: Acme | Ref: 12`. Each value ends at the next label."""
        matches = list(self._inline_pattern.finditer(text))
        value_ends = [match.start() for match in matches[1:]] + [len(text)]
        return [
            Label(match.lastgroup or "", text[match.end() : end].strip(" |·•,"))
            for match, end in zip(matches, value_ends, strict=False)
        ]

    def _get_field(self, name: str) -> str | None:
        """Return the field that the label `name` stands for, or None if it is unknown."""
        match = self._name_pattern.fullmatch(name)
        return match.lastgroup if match else None
