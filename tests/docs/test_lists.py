"""The pages that list things of the code are held to it."""

import ast
import functools
import re

from docs.pages import DOCS, ROOT, code_files, first_column, prose
from ptxlab._testing.options import SET_BY_CI

VARIABLES = DOCS / "reference/environment.md"
_READ = re.compile(r"""(?:environ|variables|inherited)(?:\.get\(|\[)["']([A-Z_]+)["']|getenv\("([A-Z_]+)"\)""")


def test_the_list_of_variables_has_ptxlabs_own_and_no_more():
    files = [*code_files("src", "tests", "benchmarks"), ROOT / "Makefile", *ROOT.glob(".ci/*")]
    text = "".join(file.read_text() for file in files)
    # A variable stands in quotes or is assigned to, which tells it from a macro of the C.
    used = {name for found in re.findall(r"""["'{](PTXLAB_\w+)["':]|(PTXLAB_\w+)=""", text) for name in found if name}
    # The driver makes these names from those of its settings.
    used |= {f"PTXLAB_{name.upper()}" for name in re.findall(r'_positive\(variables, "(\w+)"', text)}
    assert {name for name in first_column(VARIABLES) if name.startswith("PTXLAB_")} == used


def test_the_list_of_variables_has_all_that_the_source_reads():
    read = {name for file in code_files("src") for found in _READ.findall(file.read_text()) for name in found if name}
    assert "CUDA_VISIBLE_DEVICES" in read
    assert (read | {*SET_BY_CI}) - {*first_column(VARIABLES)} == set()


def test_the_list_of_variables_has_all_that_make_takes():
    text = (ROOT / "Makefile").read_text()
    taken = set(re.findall(r"\$\(([A-Z_]+)\)", text)) - set(re.findall(r"^([A-Z_]+) :?=", text, re.M)) - {"MAKE"}
    assert "VENV" in taken and taken - {*first_column(VARIABLES)} == set()


def test_each_listed_variable_is_in_the_code():
    files = [*code_files("src", "tests", "benchmarks"), ROOT / "Makefile"]
    words = {word for file in files for word in re.findall(r"\b[A-Z_\d]+\b", file.read_text())}
    assert {name for name in first_column(VARIABLES) if not name.startswith("PTXLAB_")} - words == set()


def test_contributing_lists_every_make_target():
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text().replace("\\\n", " "), re.M)[1].split()
    listed = {code.split()[1] for code in first_column(ROOT / "CONTRIBUTING.md") if code.startswith("make ")}
    assert listed == set(targets)


@functools.cache
def strings_of_the_source():
    """With adjacent literals joined, as the compilers do. An f-string gives the parts between its fields."""
    found = []
    for file in code_files("src"):
        if file.suffix == ".py":
            nodes = ast.walk(ast.parse(file.read_text()))
            found += [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        else:
            found.append(re.sub(r'"\s+"', "", file.read_text()))
    return "\0".join(found)


def test_troubleshooting_quotes_real_messages():
    page = DOCS / "troubleshooting.md"
    quoted = first_column(page)
    assert len(quoted) >= len(re.findall(r"^\| `", prose(page), re.M)) > 0
    parts = [part.strip() for message in quoted for part in message.split("...")]
    assert [part for part in parts if part not in strings_of_the_source()] == []
