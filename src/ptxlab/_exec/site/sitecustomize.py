"""`ptxlab exec` puts this folder on PYTHONPATH, so every Python that the command starts runs this file first.

That Python may be older than ours and lack ptxlab, so the folder imports nothing from the package at start-up.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


def _run_hidden_namesake() -> None:
    here = os.path.dirname(__file__)
    later = [path for path in sys.path if not os.path.exists(os.path.join(path, "_ptxlab_adapters")) and path != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


importlib.import_module("_ptxlab_adapters").install()
_run_hidden_namesake()
