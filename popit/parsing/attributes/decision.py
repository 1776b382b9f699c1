"""The result of an attribute's parser, with the evidence that the log reports."""

from typing import NamedTuple


class Decision[T](NamedTuple):
    """The value of an attribute, the rule that determined it, and the text that the rule matched."""

    value: T | None
    rule: str = "no rule matched"
    matched_text: str = ""

    def __str__(self) -> str:
        """Return the value, or "unknown" for None, then the rule and any matched text in parentheses, for the log."""
        evidence = f"{self.rule}: {self.matched_text!r:.80}" if self.matched_text else self.rule
        return f"{'unknown' if self.value is None else self.value} ({evidence})"
