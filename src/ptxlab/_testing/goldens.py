"""The `golden` fixture."""

import hashlib
from pathlib import Path

from ptxlab._errors import SetupError
from ptxlab._ptx.target import Version
from ptxlab._testing import baseline, golden_files
from ptxlab._testing.ledger import Facts, Update

__tracebackhide__ = True
_MOST_LINES = 200


class Golden:
    """Compares PTX with the test's committed baseline."""

    __module__ = "ptxlab.testing"

    def __init__(self, root: Path, facts: Facts, ceiling: Version | None, updates: bool) -> None:
        self._root, self._facts, self._ceiling, self._updates = root, facts, ceiling, updates

    def __call__(
        self, ptx: str | bytes, name: str | None = None, *, canonical: bool = False, stamp: bool = True
    ) -> None:
        """name: tells several baselines of one test apart.
        canonical: ignore comments, layout, and the names of registers, labels and parameters.
        stamp: if false, `.version` is locked like every other byte.
        """
        if not isinstance(ptx, str | bytes) or not (actual := baseline.text_of(ptx)).strip():
            raise SetupError(f"golden takes PTX as text or bytes, not {ptx!r}")
        where = self._facts["owner"] + (f"@{golden_files.file_name(name)}" if name else "") + ".ptx"
        if where in self._facts["goldens"]:
            raise SetupError(f"this test has used {where} already: give each call its own name")
        self._facts["goldens"].append(where)
        version = baseline.version_of(actual)
        ceiling = (self._ceiling or version) if stamp else None
        if ceiling and version and version != ceiling:
            raise AssertionError(
                f"its .version is {version}, but the ceiling is {ceiling}: emit `toolkit.max_ptx`, or pass stamp=False"
            )
        path = self._root / where
        old = baseline.text_of(path.read_bytes()) if path.is_file() else None
        diff = baseline.difference(old or "", actual, ceiling, canonical, (where, "actual"))
        if self._updates:
            text = baseline.without_banner(actual)
            same = baseline.difference(
                "", baseline.stamp(text, Version(0, 0) if stamp else None), None, canonical, ("", "")
            )
            digest = hashlib.sha256(same.encode()).hexdigest()
            self._facts["updates"].append(Update(path=where, digest=digest, data=text.encode().hex() if diff else None))
        elif old is None:
            raise AssertionError(f"there is no baseline {where}: run with --ptxlab-update, and commit it")
        elif diff:
            lines = diff.split("\n")
            shown = lines[:_MOST_LINES]
            if len(lines) > _MOST_LINES:
                shown.append(f"and {len(lines) - _MOST_LINES:,} more lines")
            raise AssertionError(
                "\n".join(["it differs from its baseline; --ptxlab-update accepts the change", *shown])
            )
