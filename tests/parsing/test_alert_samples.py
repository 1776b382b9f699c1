"""Parsing of the labelled sample mails in `alerts/`, all of which are synthetic."""

from pathlib import Path

import pytest

from tests.evaluation.alerts import score_mail

SAMPLE_DIRECTORY = Path(__file__).with_name("alerts")
KNOWN_FAILURE = pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="the parser's output differs from the labels"
)
SAMPLES = [
    *(pytest.param(path, id=path.stem) for path in sorted(SAMPLE_DIRECTORY.glob("*.eml"))),
    *(
        pytest.param(path, id=f"misread/{path.stem}", marks=KNOWN_FAILURE)
        for path in sorted(SAMPLE_DIRECTORY.glob("misread/*.eml"))
    ),
]


@pytest.mark.parametrize("path", SAMPLES)
def test_sample_yields_exactly_its_labelled_jobs(path):
    _, errors = score_mail(path)
    assert errors == []
