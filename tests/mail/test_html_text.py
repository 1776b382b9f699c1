"""The visibility of text in HTML mail."""

import pytest

from popit.mail.html_text import parse_html


@pytest.mark.parametrize(
    ("font_size", "expected_texts"),
    [
        ("14px", ["Baker"]),
        (".9em", ["Baker"]),
        ("1.5vw", ["Baker"]),
        ("0.5cm", ["Baker"]),
        ("1px !important", []),
        ("0", []),
        ("0vw", []),
    ],
)
def test_text_is_dropped_only_if_its_font_size_is_known_to_be_invisible(font_size, expected_texts):
    assert [line.text for line in parse_html(f'<p style="font-size:{font_size}">Baker</p>')] == expected_texts
