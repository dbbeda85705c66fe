"""The project's Markdown, as the tests of the docs read it."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *ROOT.glob("examples/*/README.md")])
_BLOCK = re.compile(r"^(?:<!-- (\w+): ([^\n]+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)


class Block(NamedTuple):
    """Fenced text, with the comment `<!-- directive: argument -->` that may stand above it."""

    directive: str
    argument: str
    language: str
    text: str


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(text):
    return [Block(*found) for found in _BLOCK.findall(text)]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def first_column(page):
    """All that is set as code in the first column of the page's tables."""
    cells = re.findall(r"^\| (.*?) \|", prose(page), re.M)
    return [code for cell in cells for code in re.findall(r"``? ?(.+?) ?``?(?=,|$)", cell)]


def code_files(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".c", ".h")]
