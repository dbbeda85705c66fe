"""Gives Numba's kernels line information, when a tool is going to show their lines."""

import os
from typing import Any


def adapt(dispatcher: Any) -> None:
    make = dispatcher.CUDADispatcher.__init__

    def make_with_lines(self: Any, *arguments: Any, **keywords: Any) -> None:
        make(self, *arguments, **keywords)
        if os.environ.get("PTXLAB_SIGHTS") and not self.targetoptions.get("debug"):
            self.targetoptions["lineinfo"] = True

    dispatcher.CUDADispatcher.__init__ = make_with_lines
