"""The import graph of the source, and the side effects of importing it."""

import ast
import graphlib
import re

import pytest

from popit.parsing import boards
from tests.support.home import ROOT

SCRIPT_NAMES = {path.stem for path in ROOT.glob("*.py")}
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in [*ROOT.glob("*.py"), *ROOT.glob("popit/**/*.py")]
}
# A layer may import only itself and earlier layers.
LAYERS = """
    __init__ errors job_terms text requirements settings system mail store context sources gym parsing jobs ranking
    output pipeline commands
""".split()
BOARD_MODULES = ("popit.parsing.boards", "popit.parsing.board_labels", "popit.parsing.jobserve")
SLOW_LIBRARIES = set(
    "httpx msal requests flask jinja2 bs4 lxml icalendar yaml pypdf docx tqdm numpy onnxruntime".split()
)


def find_project_imports(path):
    """Return the names of the project's modules that the file at `path` imports."""
    imported_names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            imported_names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported_names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return imported_names & MODULE_PATHS.keys()


def get_layer_index(module_name):
    return LAYERS.index(module_name.split(".")[1])


@pytest.fixture(scope="module")
def import_graph():
    return {module_name: find_project_imports(path) for module_name, path in MODULE_PATHS.items()}


def test_no_module_imports_a_script_other_than_gdata(import_graph):
    forbidden_names = SCRIPT_NAMES - {"gdata"}
    violations = [(importer, name) for importer, names in import_graph.items() for name in names & forbidden_names]
    assert violations == []


def test_gdata_imports_no_project_module(import_graph):
    assert import_graph["gdata"] == set()


def test_import_graph_has_no_cycle(import_graph):
    graphlib.TopologicalSorter(import_graph).prepare()  # Raises CycleError.


def test_no_module_imports_a_later_layer(import_graph):
    violations = [
        (importer, name)
        for importer in import_graph.keys() - SCRIPT_NAMES
        for name in import_graph[importer] - SCRIPT_NAMES
        if get_layer_index(name) > get_layer_index(importer)
    ]
    assert violations == []


def test_board_names_appear_only_in_the_board_modules():
    documented_name_pattern = re.compile(r"JOBSERVE_|\.jobserve(_applications)?\.gdbm")
    board_names = [board.name for board in boards.BOARDS if board.name != "talent"]  # "Talent" is also a common noun.
    board_name_pattern = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in board_names), re.I)
    paths = [
        path for name, path in MODULE_PATHS.items() if name not in SCRIPT_NAMES and not name.startswith(BOARD_MODULES)
    ]
    paths += [path for path in ROOT.glob("templates/*.*") if path.suffix != ".toml"]
    violations = [
        path.name for path in paths if board_name_pattern.search(documented_name_pattern.sub("", path.read_text()))
    ]
    assert violations == []


def test_importing_the_scripts_creates_no_file_and_loads_no_slow_library(home):
    paths_before = set(home.directory.rglob("*"))
    stdout = home.run_python(f"import {', '.join(SCRIPT_NAMES)}; print({SLOW_LIBRARIES} & sys.modules.keys())")
    assert stdout == "set()\n"
    assert set(home.directory.rglob("*")) == paths_before
