"""The names of the checks that a user can ask for."""

from collections.abc import Iterable

from ptxlab._errors import SetupError, UnsupportedError, did_you_mean

_CHECKS = ("race", "init", "sync")


def refuse(checks: Iterable[str]) -> None:
    if not isinstance(checks, Iterable):
        raise SetupError(f"checks must be a list of names from {_CHECKS}, not {checks!r}")
    for check in [checks] if isinstance(checks, str) else checks:
        if check not in _CHECKS:
            raise SetupError(f"{check!r} is not one of the checks {_CHECKS}{did_you_mean(str(check), _CHECKS)}")
        raise UnsupportedError(f"the '{check}' check is not implemented yet; bounds and alignment are always checked")
