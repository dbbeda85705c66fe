"""Runs the command as if nothing stood between it and the terminal."""

import os
import shutil
import signal
from collections.abc import Mapping, Sequence

from ptxlab._errors import SetupError

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_POLL_SECONDS = 0.2


def run(command: Sequence[str], environment: Mapping[str, str], output: int = 1) -> int:
    """Its exit status, or the negated signal that ended it. `output` is the descriptor for its standard output."""
    awaited = _PASSED_ON | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        actions = [(os.POSIX_SPAWN_DUP2, output, 1)] if output != 1 else []
        try:
            program = shutil.which(command[0], path=environment["PATH"]) or command[0]
            child = os.posix_spawnp(
                program, [*command], environment, file_actions=actions, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}") from None
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            received = signal.sigtimedwait(awaited, _POLL_SECONDS)
            # What the terminal sends has no sender, and has reached the command too.
            if received and received.si_signo in _PASSED_ON and received.si_code <= 0:
                os.kill(child, received.si_signo)
        while signal.sigtimedwait(awaited, 0):
            pass
        return os.waitstatus_to_exitcode(ended[1])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
