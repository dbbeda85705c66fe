"""Statuses that only one library has."""

from ptxlab._device.status import Failure, Status


class LibraryFailure(Failure):
    def __init__(self, code: int, note: str = "") -> None:
        super().__init__(Status.UNKNOWN, note)
        self.code = code
