"""Where the C libraries come in."""

from collections.abc import Callable

from ptxlab._device import journal  # noqa: F401 - so that a broken install fails here, where C explains it
from ptxlab._engine import program  # noqa: F401

DIRECT: dict[str, Callable[[bytes], int]] = {}
"""Functions of ptxlab's own that need nothing of the dispatcher, and are called too often to pay for it."""


def resolve(library: str, symbol: str) -> Callable[[bytes], int]:
    """The function that takes a `struct Call` for one exported symbol."""
    if symbol in DIRECT:
        return DIRECT[symbol]
    if symbol == "ptx_run":
        from ptxlab._driver.ocelot import ptx_run

        return ptx_run
    if symbol == "InitializeInjectionNvtxExtension":
        from ptxlab._driver.arenas import attach

        return attach
    if symbol == "ptxlab_exit":
        from ptxlab._driver.installed import catch_up_at_exit

        return catch_up_at_exit
    from ptxlab._driver import repeats
    from ptxlab._driver.dispatch import dispatcher

    if layouts := repeats.LAYOUTS.get(symbol.removesuffix("_ptsz")):
        return repeats.with_shortcut(symbol, dispatcher(library, symbol), layouts)
    return dispatcher(library, symbol)
