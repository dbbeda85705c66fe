"""PTXLAB_RANDOM_KERNELS=FIRST:END tries other seeds."""

import os
import random

import numpy as np
import pytest

import ptxlab
from ptxlab._engine.hot.fused import Fused

from .random_kernels import RandomKernel

SEEDS = range(*map(int, os.environ.get("PTXLAB_RANDOM_KERNELS", "0:150").split(":")))
# With AVX-512, its code has a fence of its own and is then compiled again with more.
FENCED_TWICE = 1791


def outcome(kernel, arguments, tier):
    """The buffers, and the error with its line and thread. The same arrays serve both tiers, since errors name them."""
    buffers, error = arguments[:3], None
    before = [each.copy() for each in buffers]
    try:
        ptxlab.load(kernel.text, threads=1, timeout=60, tier=tier).get_function("k")(
            kernel.grid, kernel.block, arguments
        )
    except (ptxlab.MemoryFault, ptxlab.Deadlock, ptxlab.Trap) as caught:
        error = type(caught), caught.line, str(caught)
    after = np.concatenate(buffers)
    for each, saved in zip(buffers, before, strict=True):
        each[...] = saved
    return after, error


@pytest.mark.parametrize("seed", sorted({*SEEDS, FENCED_TWICE}))
def test_the_tiers_agree(seed, monkeypatch):
    start, chance = Fused.__init__, random.Random(seed)

    def start_with_other_guesses(self, program, layout, caution):
        if seed % 4 == 0:
            # As if the guesses of some instructions had failed before.
            caution = caution._replace(careful=frozenset(chance.sample(range(400), 250)))
        if seed % 3 == 0:
            # As if tier 1 had seen the lanes part at only some branches.
            caution = caution._replace(split=frozenset(each for each in program.edges if chance.random() < 0.5))
        start(self, program, layout, caution)

    monkeypatch.setattr(Fused, "__init__", start_with_other_guesses)
    kernel = RandomKernel(seed)
    arguments = kernel.arguments()
    (expected, expected_error), (found, error) = (outcome(kernel, arguments, tier) for tier in (1, 2))
    assert error == expected_error
    np.testing.assert_array_equal(found, expected)


def test_the_kernels_both_finish_and_fail():
    kernels = [RandomKernel(seed) for seed in range(150)]
    errors = [outcome(kernel, kernel.arguments(), 1)[1] for kernel in kernels]
    assert errors.count(None) > 90
    assert sum(error is not None and error[0] is ptxlab.MemoryFault for error in errors) > 10
