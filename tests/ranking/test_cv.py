"""Text extraction from the CV in each file format."""

import docx
import pytest
from docx.oxml import parse_xml

from popit.errors import PopitError
from popit.ranking import cv, redaction
from tests.ranking.helpers import assert_import_fails, get_system_prompt
from tests.support.home import build_pdf
from tests.support.mails import build_alert, build_job

NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def render_run(text, properties=""):
    """Return a WordprocessingML run element that contains `text`."""
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


TEXT_BOX = f"<w:txbxContent><w:p>{render_run('Terraform')}</w:p></w:txbxContent>"
PARAGRAPHS = [
    render_run("Work Experience"),
    f"{render_run('Knows ')}<w:sdt><w:sdtContent>{render_run('Kafka')}</w:sdtContent></w:sdt>{render_run(' well')}",
    f"{render_run('Pyt')}<w:ins>{render_run('hon')}</w:ins><w:del><w:r><w:delText>COBOL</w:delText></w:r></w:del>",
    f"<w:moveFrom>{render_run('Rust')}</w:moveFrom><w:moveTo>{render_run('Rust')}</w:moveTo>{render_run('secret', '<w:vanish/>')}",
    f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{render_run('Click here')}</w:sdtContent></w:sdt>",
    f"{render_run('Tools')}<w:r><mc:AlternateContent><mc:Choice>{TEXT_BOX}</mc:Choice><mc:Fallback>{TEXT_BOX}</mc:Fallback></mc:AlternateContent></w:r>",
    f"<w:smartTag>{render_run('Airﬂow')}</w:smartTag><w:r><w:tab/><w:instrText>PAGE</w:instrText></w:r><w:fldSimple>{render_run('SQL')}</w:fldSimple>",
]


def save_sample_docx(path):
    document = docx.Document()
    for content in PARAGRAPHS:
        document.element.body.sectPr.addprevious(parse_xml(f"<w:p {NAMESPACES}>{content}</w:p>"))
    document.sections[0].header.paragraphs[0].text = "Alex Example"
    document.sections[0].footer.paragraphs[0].text = "SC cleared"
    document.save(path)


def extract_cv_text(path, content):
    """Write the bytes `content` to `path`, and return the text that `read_cv` extracts."""
    path.write_bytes(content)
    return cv.read_cv(str(path)).text


def test_prompt_contains_all_visible_docx_text(home, model_server):
    save_sample_docx(home / "cv.docx")
    home.import_mails(build_alert(build_job()), env={"CV_PATH": str(home / "cv.docx")})
    expected = (
        "Work Experience\nKnows Kafka well\nPython\nRust\nTools\nTerraform\nAirflow SQL\nAlex Example\nSC cleared"
    )
    assert f"# CV\n{expected}\n\n" in get_system_prompt(model_server.requests[-1])


def test_docx_table_text_is_extracted(tmp_path):
    document = docx.Document()
    document.add_table(1, 1).cell(0, 0).text = "Built a café in Haskell"
    document.save(tmp_path / "cv.docx")
    assert cv.read_cv(str(tmp_path / "cv.docx")).text == "Built a café in Haskell"


def test_pdf_with_upper_case_suffix_is_extracted(tmp_path):
    assert extract_cv_text(tmp_path / "cv.PDF", build_pdf("Built a shop in Haskell")) == "Built a shop in Haskell"


def test_pdf_with_many_split_words_is_rejected_and_with_one_is_repaired(home, model_server):
    (home / "cv.txt").write_bytes(build_pdf("Pyt hon dev eloper with exper ience of Do cker"))
    assert_import_fails(home, build_alert(build_job()), expected_message="spaces inside words, as in “Pyt hon”")
    assert not model_server.requests

    pdf_with_ligature = build_pdf(r"Pyt hon and Air\257ow").replace(
        b"/Helvetica", b"/Helvetica/Encoding<</Differences[175/fl]>>"
    )
    (home / "cv.txt").write_bytes(pdf_with_ligature)
    home.run("newparser_jobserve")
    assert "\nPython and Airflow\n" in get_system_prompt(model_server.requests[-1])


def test_pdf_letter_spaced_headings_are_joined_and_ordinary_words_are_not(tmp_path):
    body = "led a sales force and modelled air flow in C or R"
    pdf = build_pdf(f"S K I L L S, P R O F I L E, E D U C A T I O N: {body}")
    assert extract_cv_text(tmp_path / "cv", pdf) == f"SKILLS, PROFILE, EDUCATION: {body}"


def test_pdf_with_letter_spaced_body_is_rejected(tmp_path):
    with pytest.raises(PopitError, match="spaces inside words"):
        extract_cv_text(tmp_path / "cv", build_pdf("CV: S e n i o r P y t h o n d e v e l o p e r"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_file_encoding_is_detected(tmp_path, encoding):
    content = "# CV\r\nBuilt a café in Haskell  \r\n".encode(encoding)
    assert extract_cv_text(tmp_path / "cv", content) == "# CV\nBuilt a café in Haskell"


@pytest.mark.parametrize("invalid_byte", [b"\xff", b"\xa0", b"\x81", b"\xe9", b"\xc3"])
def test_invalid_utf8_byte_does_not_corrupt_other_text(tmp_path, invalid_byte):
    line = "Zoë’s café – £600 a day • Python"
    valid_text = f"{line}\n{line} x"
    assert extract_cv_text(tmp_path / "cv", valid_text.encode() + invalid_byte + b" y").startswith(valid_text)


@pytest.mark.parametrize(
    "content",
    [build_pdf(""), b"%PDF-1.4 torn", b" \n", b"{\\rtf1 CV}"],
    ids=["PDF without text", "truncated PDF", "whitespace", "RTF"],
)
def test_cv_without_readable_text_raises_error_with_status_1(tmp_path, content):
    with pytest.raises(PopitError, match="The CV") as exception_info:
        extract_cv_text(tmp_path / "cv.txt", content)
    assert exception_info.value.exit_status == 1


@pytest.mark.parametrize(("content", "status"), [(b"%PDF-1.4 torn", 1), (None, 2)], ids=["truncated PDF", "missing"])
def test_unreadable_cv_fails_import_without_model_request(home, model_server, content, status):
    if content is None:
        (home / "cv.txt").unlink()
    else:
        (home / "cv.txt").write_bytes(content)
    assert_import_fails(home, build_alert(build_job()), expected_message="The CV", status=status)
    assert home.read_scores() == {"Python Developer 1": None}
    assert not model_server.requests


def test_change_in_extraction_or_redaction_does_not_invalidate_scores(home, model_server):
    (home / "cv.txt").write_text("Alex Example\n12 High Street, Leeds LS1 4AB\nPython and Airﬂow")
    disabled_functions = [
        (function.__module__, function.__name__) for function in (cv._normalize_text, redaction.redact_personal_details)
    ]
    import_with_raw_cv_code = f"""
import importlib, runpy
for module_name, function_name in {disabled_functions}:
    setattr(importlib.import_module(module_name), function_name, str)
sys.argv[1:] = ["--import", {str(home.write_mails(build_alert(build_job(1))))!r}]
runpy.run_module("process_emails", run_name="__main__")"""
    home.run_python(import_with_raw_cv_code)
    assert "Python and Airﬂow" in get_system_prompt(model_server.requests[-1])

    home.import_mails(build_alert(build_job(2)))
    assert "[address]\nPython and Airflow" in get_system_prompt(model_server.requests[-1])
    assert len(model_server.requests) == 2
    assert "earlier CV" not in home.generate_report().get_text()
