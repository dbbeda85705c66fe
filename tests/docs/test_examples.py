"""Runs each page's examples from top to bottom, in a folder that has only `examples`. CONTRIBUTING.md has the rules."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from programs import environment

import ptxlab
from docs.pages import PAGES, ROOT, blocks, name_of
from ptxlab import toolkits
from ptxlab._testing.options import SET_BY_CI


def is_run(block):
    return block.language in ("console", "python")


def pattern_of(shown):
    """A line of `...` stands for any lines, and `...` within a line for any part of it."""
    lines = [re.escape(line).replace(re.escape("..."), ".*") for line in shown.splitlines()]
    return "".join(r"(?:.*\n)*" if line == ".*" else line + r" *\n" for line in lines)


def run(command, folder):
    variables = environment(COLUMNS="120", PYTEST_ADDOPTS="", **dict.fromkeys(SET_BY_CI, ""))
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=folder, env=variables, text=True, timeout=600, **streams)


def run_console(text, folder):
    before, *steps = re.split(r"^\$ (.*)\n", text, flags=re.M)
    assert steps and not before, "a console block must begin with a command"
    commands, status = steps[::2], 0
    for command, shown, following in zip(commands, steps[1::2], [*commands[1:], None], strict=True):
        done = run(["sh", "-c", f"(exit {status}); {command}"], folder)
        status = done.returncode
        assert re.fullmatch(pattern_of(shown), done.stdout), f"`{command}` printed:\n{done.stdout}"
        assert status == 0 or following == "echo $?", f"`{command}` has status {status}, which is not shown"


def require_toolkits(releases):
    """Each as `ptxlab toolkit install` has it, with the tools that follow a `+`."""
    for release, *tools in (each.split("+") for each in releases.split()):
        try:
            for tool in ("ptxas", *tools):
                toolkits.find(release).tool(tool)
        except ptxlab.SetupError as error:
            pytest.skip(f"the rest of the page needs a toolkit: {error}")


def run_page(text, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    for block in blocks(text):
        assert block.directive in ("", "file", "toolkits", "fragment")
        if block.directive == "toolkits":
            require_toolkits(block.argument)
        if block.directive == "file":
            (folder / block.argument).write_text(block.text)
        elif block.language == "console":
            run_console(block.text, folder)
        elif block.language == "python" and block.directive != "fragment":
            done = run([sys.executable, "-c", block.text], folder)
            assert done.returncode == 0, f"{block.text}\n{done.stdout}"


def has_examples(page):
    return any(is_run(block) and block.directive != "fragment" for block in blocks(page.read_text()))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=name_of)
def test_a_pages_examples_do_what_it_shows(page, tmp_path):
    run_page(page.read_text(), tmp_path)


@pytest.mark.parametrize(
    "block",
    [
        "console\n$ echo a\nb",
        "console\n$ echo a; echo b\na",
        "console\n$ echo a; echo b\na...b",
        "console\n$ false",
        "console\n$ false\n$ echo $?\n2",
        "python\nassert 1 == 2",
    ],
)
def test_a_wrong_example_fails(block, tmp_path):
    with pytest.raises(AssertionError):
        run_page(f"```{block}\n```\n", tmp_path)
