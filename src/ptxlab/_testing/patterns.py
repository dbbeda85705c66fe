"""FileCheck, by the `filecheck` package."""

import difflib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from ptxlab._errors import SetupError

__tracebackhide__ = True
_KINDS = ("NEXT", "SAME", "EMPTY", "NOT", "DAG", "LABEL", "COUNT")
_DIRECTIVE = re.compile(rf"(?:-(?:{'|'.join(_KINDS)}-\d+))?(?:\{{LITERAL\}})?:")


def _refuse_misspelt(patterns: str, prefixes: list[str]) -> None:
    """FileCheck would pass over them. A line for another prefix, such as CHECK-OLD, is none."""
    longest_first = "|".join(map(re.escape, sorted(prefixes, key=len, reverse=True)))
    for found in re.finditer(rf"^\W*(?:{longest_first})(?=[-\s:{{])(.*)", patterns, re.MULTILINE):
        other = re.match(r"-([\w-]+):", found[1])
        is_for_another = other and not difflib.get_close_matches(other[1].upper(), _KINDS, cutoff=0.65)
        if not _DIRECTIVE.match(found[1]) and not is_for_another:
            raise SetupError(f"this is no FileCheck directive: {found[0].strip()}")
    for found in re.finditer(r"^\W*([A-Za-z]\w*)(?:-[\w-]+)?:", patterns, re.MULTILINE):
        word = found[1]
        stem = re.sub(rf"_(?:{'|'.join(_KINDS)})$", "", word.upper())
        # SM80 beside SM90 is another prefix, and CHEK beside CHECK is none.
        near = ["CHECK"] if "CHECK" in prefixes and stem.isalpha() else []
        is_misspelt = stem in map(str.upper, prefixes) or difflib.get_close_matches(stem, near, cutoff=0.8)
        if is_misspelt and not any(each == word or each.startswith(f"{word}-") for each in prefixes):
            raise SetupError(f"this is no FileCheck directive: {found[0].strip()}")
    for prefix in prefixes if len(prefixes) > 1 else ():
        if not re.search(rf"(?<![\w-]){re.escape(prefix)}{_DIRECTIVE.pattern}", patterns):
            raise SetupError(f"no pattern has the prefix {prefix}")


def check(text: str, patterns: str, prefixes: list[str]) -> None:
    if not isinstance(patterns, str):
        raise SetupError(f"the patterns are one string of lines, not a {type(patterns).__name__}")
    _refuse_misspelt(patterns, prefixes)
    with tempfile.TemporaryDirectory(prefix="ptxlab-") as folder:
        for name, contents in (("input", text), ("patterns", patterns)):
            Path(folder, name).write_text(f"{contents}\n", encoding="utf-8", errors="replace")
        command = [
            sys.executable,
            "-P",
            "-m",
            "filecheck",
            "patterns",
            "--input-file=input",
            f"--check-prefixes={','.join(prefixes)}",
        ]
        environment = os.environ | {"PYTHONUTF8": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", errors="replace"
        )
    if done.returncode:
        lines = patterns.split("\n")
        culprit = [lines[int(number) - 1] for number in re.findall(r"^patterns:(\d+):", done.stderr, re.MULTILINE)[:1]]
        raise AssertionError("\n".join([*map(str.strip, culprit), (done.stderr + done.stdout).rstrip()]))
