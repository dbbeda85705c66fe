"""Adjusts a client just after the program imports it. Nothing is imported on its behalf."""

from __future__ import annotations

import importlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ADAPTERS = {
    "_pytest.config": "for_pytest",
    "torch": "for_torch",
    "torch._inductor.runtime.benchmarking": "for_inductor",
    "torch._inductor.cudagraph_trees": "for_inductor",
    "triton": "for_triton",
    "numba.cuda.cudadrv.driver": "for_numba",
    "numba.cuda.dispatcher": "for_numba_lines",
    "cupy": "for_cupy",
    "coverage.control": "for_coverage",
}


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__name__
        module.__spec__.loader = module.__loader__ = self._loader
        adapter = importlib.import_module(f"{__name__}.{_ADAPTERS[name]}")
        self._loader.exec_module(module)
        try:
            adapter.adapt(module)
        except (ImportError, AttributeError) as error:
            os.write(2, f"ptxlab: this version of {name} is not one that ptxlab can adapt: {error}\n".encode())


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _ADAPTERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                spec.loader = spec.loader and _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def install() -> None:
    sys.meta_path.insert(0, _Finder())
