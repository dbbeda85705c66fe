"""Rules for the source that no linter has."""

import ast
import collections
import graphlib
from pathlib import Path

import grimp

import ptxlab


def test_no_files_import_each_other_in_a_circle():
    """Imports within functions and for type checking count too."""
    imports = grimp.build_graph("ptxlab", cache_dir=None)
    assert len(imports.modules) > 300
    graphlib.TopologicalSorter(
        {name: imports.find_modules_directly_imported_by(name) for name in imports.modules}
    ).prepare()


def test_no_two_classes_share_a_name():
    files = collections.defaultdict(list)
    for path in Path(ptxlab.__file__).parent.rglob("*.py"):
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.ClassDef):
                files[statement.name.lstrip("_")].append(f"{path.parent.name}/{path.name}")
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
