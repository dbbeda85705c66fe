"""The bits do not depend on the host's processor, even where the oracle would accept a range."""

import json
import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from arithmetic import inputs, sweeps
from arithmetic.harness import assert_same, run
from arithmetic.uses import CHAPTERS, DEFINITIONS, Use, chapter_of, covering, few

_PLAIN_MODEL = "x86-64" if platform.machine().lower() in ("x86_64", "amd64") else "generic"
_ON_HOST_UNITS = [each for each in sweeps.STATEMENTS if ".f16" in each or "dp4a" in each if "approx" not in each]
# These have f16's subnormals and NaNs, as words and as halves.
_PARTS = range(sweeps.PARTS) if os.environ.get("PTXLAB_ALL_FORMS") else (0x00, 0x37, 0xFF)


def _forms(definition):
    """More of those whose code most depends on having FMA and rounding instructions."""
    if chapter_of(definition) == "approximate":
        return list(definition.forms())
    is_sensitive = chapter_of(definition) in ("floating_point", "conversion") and "f64" in definition.syntax
    return covering(definition) if is_sensitive else few(definition)


def _cases(chapter):
    uses = [Use.decorated(form) for each in DEFINITIONS if chapter_of(each) == chapter for form in _forms(each)]
    if chapter == "approximate":
        return [(use, inputs.sweep(use) if inputs.can_sweep(use) else inputs.seeded(use, 20_000)) for use in uses]
    return [(use, inputs.seeded(use)) for use in uses]


def _on_a_plain_processor(asked):
    plain = subprocess.run(
        [sys.executable, "-m", "arithmetic.test_hosts", asked],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "PTXLAB_CPU": _PLAIN_MODEL},
        capture_output=True,
        check=False,
    )
    assert plain.returncode == 0, plain.stderr.decode()
    return pickle.loads(plain.stdout)


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_plain_processor_gives_the_same_bits(chapter):
    for (use, columns), results in zip(_cases(chapter), _on_a_plain_processor(chapter), strict=True):
        assert_same(use, columns, results, run(use, columns))


@pytest.mark.parametrize("statement", _ON_HOST_UNITS)
def test_what_the_host_has_instructions_for(statement):
    """On all 2^32 values of a word, with PTXLAB_ALL_FORMS."""
    assert sweeps.on_ptxlab(statement, _PARTS) == _on_a_plain_processor(statement)


@pytest.mark.parametrize("statement", sweeps.STATEMENTS)
def test_sweeps_give_the_digests_that_a_gpu_gave(statement):
    recorded = json.loads((Path(__file__).parents[2] / "recordings/h200.sweeps.json").read_text())
    digests = recorded["digests"][statement].split()
    assert sweeps.on_ptxlab(statement, _PARTS) == [digests[part] for part in _PARTS]


if __name__ == "__main__":
    if (asked := sys.argv[1]) in CHAPTERS:
        pickle.dump([run(use, columns) for use, columns in _cases(asked)], sys.stdout.buffer)
    else:
        pickle.dump(sweeps.on_ptxlab(asked, _PARTS), sys.stdout.buffer)
