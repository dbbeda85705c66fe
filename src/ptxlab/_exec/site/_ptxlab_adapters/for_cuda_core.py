"""cuda-core compiles to cubins, which carry their PTX only if they have line information."""

from typing import Any


def _default_to_line_information(options: Any) -> None:
    finish = options.__post_init__

    def with_line_information(self: Any) -> None:
        if not self.debug:
            self.lineinfo = True
        finish(self)

    options.__post_init__ = with_line_information


def adapt(core: Any) -> None:
    for options in (core.ProgramOptions, core.LinkerOptions):
        _default_to_line_information(options)
