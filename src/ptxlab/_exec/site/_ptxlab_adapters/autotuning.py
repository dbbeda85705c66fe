"""Which of a Triton autotuner's configurations run. Times here say nothing of a GPU's, so the first that fits wins."""

from __future__ import annotations

import importlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_TOLERANCES = {1: 0.25, 2: 2e-2, 4: 2e-3, 8: 1e-8}
"""By the bytes of a float, relative to the largest in its tensor. They allow for tf32, and for other orders of sums."""


def run_once(call: Callable[[], object], quantiles: Iterable[float] | None = None, **options: object) -> object:
    """In place of a benchmark."""
    call()
    return [1.0 for _ in quantiles] if quantiles else 1.0


def tensors_in(arguments: Iterable[Any]) -> Iterator[Any]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from tensors_in(argument)
        elif hasattr(tensor := getattr(argument, "base", argument), "untyped_storage"):
            yield tensor


def _difference(first: Any, other: Any) -> str | None:
    if first.is_floating_point():
        tolerance = _TOLERANCES[first.element_size()]
        first, other = first.double(), other.double()
        largest = first.nan_to_num(0, 0, 0).abs().max().item()
        differs = ~other.isclose(first, rtol=0, atol=tolerance * largest, equal_nan=True)
    else:
        differs = first != other
    if not differs.any():
        return None
    at = tuple(differs.nonzero()[0].tolist())
    values = f"{first[at].item()} against {other[at].item()} at {list(at)}"
    return f"{int(differs.sum()):,} of {differs.numel():,} elements differ, such as {values}"


class _Round:
    """The trials of one kernel's configurations on one call's arguments."""

    def __init__(self, tuner: Any, arguments: dict[str, Any]) -> None:
        choice = os.environ.get("PTXLAB_AUTOTUNE") or "first"
        self._left = {"first": 1, "all": math.inf}.get(choice) or int(choice)
        self._tuner, self._first = tuner, None
        named = ((name, tensor) for name, given in arguments.items() for tensor in tensors_in([given]))
        self._tensors = [(name, tensor.detach()) for name, tensor in named if tensor.numel()] if self._left > 1 else []
        self._inputs = [tensor.untyped_storage().clone() for _, tensor in self._tensors]

    def attempt(self, configuration: Any, bench: Callable[[], list[float]]) -> list[float]:
        journal = importlib.import_module("ptxlab._device.journal")
        if not self._left:
            journal.count("untried_configurations")
            return [math.inf] * 3
        results, restore_values = list[Any](), self._tuner.post_hook

        def keep_results(arguments: Any, exception: object) -> None:
            results.extend(tensor.to("cpu", copy=True) for _, tensor in self._tensors)
            restore_values(arguments, exception=exception)

        self._tuner.post_hook = keep_results
        try:
            times = bench()
        finally:
            self._tuner.post_hook = restore_values
        for (_, tensor), saved in zip(self._tensors, self._inputs):  # noqa: B905
            tensor.untyped_storage().copy_(saved)
        if times[0] < math.inf:
            self._left -= 1
            self._compare(configuration, results, journal)
        return times

    def _compare(self, configuration: Any, results: list[Any], journal: Any) -> None:
        if self._first is None:
            self._first = configuration, results  # type: ignore[assignment]
            return
        chosen, expected = self._first
        for (name, _), first, other in zip(self._tensors, expected, results):  # noqa: B905
            if difference := _difference(first, other):
                journal.report(
                    journal.ReportKind.HAZARD,
                    f"the autotuner of '{self._tuner.base_fn.__name__}' may pick either of two configurations, which "
                    f"disagree on '{name}': {difference}\n    {chosen}\n    {configuration}",
                )
                return


def adapt(autotuner: Any) -> None:
    run, bench = autotuner.run, autotuner._bench

    def run_afresh(self: Any, *arguments: Any, **keywords: Any) -> Any:
        # Made-up times must not reach Triton's cache, where a real GPU would find them.
        self.cache_results, self.do_bench = False, run_once
        try:
            return run(self, *arguments, **keywords)
        finally:
            self._ptxlab_round = None

    def attempt(self: Any, *arguments: Any, config: Any, **keywords: Any) -> list[float]:
        self._ptxlab_round = getattr(self, "_ptxlab_round", None) or _Round(self, {**self.nargs, **keywords})
        times: list[float] = self._ptxlab_round.attempt(
            config, lambda: bench(self, *arguments, config=config, **keywords)
        )
        return times

    autotuner.run, autotuner._bench = run_afresh, attempt
