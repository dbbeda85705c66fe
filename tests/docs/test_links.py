import re

import pytest

from docs.pages import DOCS, PAGES, ROOT, code_files, name_of, prose


def links(page):
    """Each link within the project, as a path and an anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    broken = [
        (path, anchor) for path, anchor in links(page) if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {path for path, _ in links(index)} == {index}


def test_the_pages_that_code_names_exist():
    files = [*code_files("src", "tests", "benchmarks"), ROOT / "Makefile", ROOT / "tests/clients/requirements.txt"]
    named = {name for file in files for name in re.findall(r"\bdocs/[\w/-]+\.(?:md|svg)", file.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []
