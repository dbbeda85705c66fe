"""cuda-core compiles to cubins, which carry their PTX only if they have line information."""

from typing import Any


def _default_to_line_information(options: Any, links: bool) -> None:
    finish = options.__post_init__

    def with_line_information(self: Any) -> None:
        # LTO-IR gets it when it is linked.
        if not self.debug and (links or not self.link_time_optimization):
            self.lineinfo = True
        finish(self)

    options.__post_init__ = with_line_information


def adapt(core: Any) -> None:
    _default_to_line_information(core.ProgramOptions, links=False)
    _default_to_line_information(core.LinkerOptions, links=True)
