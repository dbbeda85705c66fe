"""A user's choice of tier, and the limit on that of host threads."""

import os
from collections.abc import Mapping
from numbers import Integral

from ptxlab._errors import SetupError

MOST_THREADS = 1024


def read_tier(given: object = None, variables: Mapping[str, str] = os.environ) -> int | None:
    """That which is given, or else that which PTXLAB_TIER names."""
    if given is None:
        text = variables.get("PTXLAB_TIER", "")
        if text not in ("", "1", "2"):
            raise SetupError(f"PTXLAB_TIER is {text!r}, but must be unset, 1 or 2")
        return int(text) if text else None
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) not in (1, 2):
        raise SetupError(f"tier must be 1, 2 or None, not {given!r}")
    return int(given)
