"""Object code, and functions that have been bound, on disk.

An entry is written whole under another name and then renamed, and is checked against its hash when read. So
concurrent processes, a kill and a damaged file cost at most a recompilation, as does a folder that cannot be written.
"""

import contextlib
import functools
import hashlib
import os
import time
from pathlib import Path

from ptxlab._folders import cache_home

KERNEL, FUNCTION = "kernel ", "function "
"""Start the keys of fused kernels and of bound functions. There is no end to those, so only the last used are kept."""
_MOST_KERNEL_BYTES = 256 << 20
_DIGEST_BYTES = 32
_UNUSED_SECONDS = 30 * 24 * 3600
_SOURCES = ("_ptx", "_lanes", "_isa", "_validate", "_engine")


@functools.cache
def _source_digest() -> bytes:
    digest, package = hashlib.sha256(), Path(__file__).parent
    for name in _SOURCES:
        for folder, subfolders, files in os.walk(package / name):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            for file in sorted(files):
                if file.endswith((".py", ".h", ".json")):
                    with open(f"{folder}/{file}", "rb", buffering=0) as source:
                        digest.update(source.read())
    return digest.digest()


class Cache:
    """Has one folder for each combination of ptxlab's source and `toolchain`."""

    def __init__(self, toolchain: str) -> None:
        self._salt = hashlib.sha256(_source_digest() + toolchain.encode()).hexdigest()[:24]
        self.folder = cache_home() / "handlers" / self._salt
        self._has_made_room = False
        try:
            os.utime(self.folder)
        except OSError:
            self._remove_unused()

    def _remove_unused(self) -> None:
        import shutil

        with contextlib.suppress(OSError):
            for folder in self.folder.parent.iterdir():
                if len(folder.name) == len(self._salt) and time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)

    def _make_room_for_kernels(self) -> None:
        """Once in a process, since it looks at every entry."""
        self._has_made_room, room = True, _MOST_KERNEL_BYTES
        entries = ((entry.path, entry.stat()) for entry in os.scandir(self.folder / "kernels"))
        for path, status in sorted(entries, key=lambda pair: -pair[1].st_mtime):
            if (room := room - status.st_size) < 0:
                Path(path).unlink(missing_ok=True)

    def _path(self, key: str) -> str:
        """As text, since a warm start reads thousands."""
        folder = "kernels/" if key.startswith((KERNEL, FUNCTION)) else ""
        return f"{self.folder}/{folder}{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def _seal(self, key: str, code: bytes) -> bytes:
        return hashlib.sha256(f"{self._salt}{key}".encode() + code).digest()

    def get(self, key: str) -> bytes | None:
        try:
            with open(path := self._path(key), "rb", buffering=0) as file:
                entry = file.readall()
        except OSError:
            return None
        if key.startswith((KERNEL, FUNCTION)):
            with contextlib.suppress(OSError):
                os.utime(path)
        code = entry[_DIGEST_BYTES:]
        return code if entry[:_DIGEST_BYTES] == self._seal(key, code) else None

    def put(self, key: str, code: bytes) -> None:
        path = self._path(key)
        temporary = f"{path}.{os.urandom(6).hex()}.part"
        try:
            if not os.path.isdir(os.path.dirname(path)):
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                Path(path).parent.mkdir(exist_ok=True)
            # Functions are many and small, so only one in 256 makes room.
            is_due = key.startswith(KERNEL) or (key.startswith(FUNCTION) and path.endswith("00"))
            if is_due and not self._has_made_room:
                self._make_room_for_kernels()
            Path(temporary).write_bytes(self._seal(key, code) + code)
            os.replace(temporary, path)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
