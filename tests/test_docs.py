"""The commands, code, settings and links in README.md and docs/."""

import os
import re
import subprocess
import sys
import tomllib

from popit import settings
from tests.support import mails
from tests.support.home import ROOT, build_pdf
from tests.support.mails import build_alert, build_job

DOC_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ENTRY_POINTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]


def extract_code_blocks(language, doc_paths=DOC_PATHS):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [block for path in doc_paths for block in pattern.findall(path.read_text())]


def write_command_wrappers(bin_directory):
    """Create `bin_directory`, with an executable for each entry point that runs the checkout's script."""
    bin_directory.mkdir()
    for name, entry_point in ENTRY_POINTS.items():
        script_path = ROOT / f"{entry_point.split(':')[0]}.py"
        (bin_directory / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" "{script_path}" "$@"\n')
        (bin_directory / name).chmod(0o755)


def test_shell_and_python_examples_exit_with_status_0(outlook_home, tmp_path):
    home = outlook_home
    home.mailbox.add_mails(build_alert(build_job()), mails.build_confirmation(build_job()), mails.build_court_booking())
    home.run_hourly()
    (home / "cv.pdf").write_bytes(build_pdf("Python"))
    write_command_wrappers(tmp_path / "bin")
    environment = home.environment | {"PATH": f"{tmp_path / 'bin'}:{os.defpath}", "TMPDIR": str(tmp_path)}
    commands = [
        line.strip().replace("you@outlook.com", home.mailbox.user)
        for block in extract_code_blocks("sh")
        for line in block.splitlines()
    ]
    assert len(commands) > 20
    for command in commands:
        if command.startswith("make "):  # A real run would install packages and run this test recursively.
            make_target = command.split()[1]
            result = subprocess.run(["make", "--dry-run", make_target], cwd=ROOT, capture_output=True, text=True)
        else:
            result = subprocess.run(
                command, shell=True, env=environment, cwd=home.directory, capture_output=True, text=True
            )
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    for code in extract_code_blocks("python"):
        home.run_python(code)


def test_toml_examples_load_as_settings(home):
    for example in extract_code_blocks("toml"):
        home.config.write_text(example)
        assert "mailbox.port = 99" in home.run("popit3", "--show").stdout, example


def test_config_template_loads_with_every_setting_uncommented(home):
    template = (ROOT / "templates/config.toml").read_text()
    home.config.write_text(re.sub(r"(?m)^# (?=\w+ = |\[\[)", "", template))
    assert "mailbox.port = 99" in home.run("popit3", "--show").stdout


def test_settings_page_names_every_setting():
    settings_page = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("settings", "requirements"))
    defaults = settings.Settings()
    for section_name in defaults.__struct_fields__:
        assert section_name in settings_page
        for key in getattr(getattr(defaults, section_name), "__struct_fields__", ()):
            assert f"`{section_name}.{key}`" in settings_page
    for key in settings.BoardSettings.__struct_fields__:
        assert f"`board.{key}`" in settings_page


def test_relative_links_point_to_existing_files_and_headings():
    for doc_path in DOC_PATHS:
        for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", doc_path.read_text()):
            target_path = doc_path.parent / target
            assert target_path.is_file(), f"{doc_path} links to {target}"
            if anchor:
                heading = f"# {anchor.replace('-', ' ')}\n"
                assert heading in target_path.read_text().lower(), f"{doc_path} links to {target}#{anchor}"


def test_example_board_sets_source_and_job_url(home):
    (example,) = extract_code_blocks("toml", [ROOT / "docs/boards.md"])
    home.set_settings("scoring", daily_limit=0, cv="")
    home.config.write_text(home.config.read_text() + example)
    card = '<p><a href="https://www.example.org/jobs/baker/77?user=SECRET">Baker</a></p><p>Acme</p><p>Leeds</p>'
    home.import_mails(mails.build_mail("Jobs", card, sender="alerts@mail.example.org"))
    (record,) = home.read_jobs().values()
    assert record["source"] == "example"
    assert record["parsed_job"]["job_url"] == "https://www.example.org/job/77"
