"""The types that every evaluation returns."""

from typing import NamedTuple


class SampleError(Exception):
    """A sample directory has no samples, or lacks a required file."""


class Metric(NamedTuple):
    name: str  # Its key in floors.toml.
    value: float
    total: int | None = None  # The number of cases, if `value` counts some of them.

    def format_value(self):
        if self.total is not None:
            return f"{self.value} of {self.total}"
        return f"{self.value:.3f}" if isinstance(self.value, float) else str(self.value)


class Evaluation(NamedTuple):
    metrics: list[Metric]
    errors: list[str]  # One line for each difference from the labels.
