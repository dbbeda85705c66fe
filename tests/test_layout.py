"""Rules for the source that no linter has."""

import graphlib

import grimp


def test_no_files_import_each_other_in_a_circle():
    """Imports within functions and for type checking count too."""
    imports = grimp.build_graph("ptxlab", cache_dir=None)
    assert len(imports.modules) > 300
    graphlib.TopologicalSorter(
        {name: imports.find_modules_directly_imported_by(name) for name in imports.modules}
    ).prepare()
