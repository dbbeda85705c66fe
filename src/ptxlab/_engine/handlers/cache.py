"""Object code on disk.

An entry is written whole under another name and then renamed, and is checked against its hash when read. So
concurrent processes, a kill and a damaged file cost at most a recompilation, as does a folder that cannot be written.
"""

import contextlib
import hashlib
import os
import time
from pathlib import Path

from ptxlab._folders import cache_home

KERNEL = "kernel "
"""Starts the key of a fused kernel. There is no end to those, so only the last used are kept."""
_MOST_KERNEL_BYTES = 256 << 20
_DIGEST_BYTES = 32
_UNUSED_SECONDS = 30 * 24 * 3600
_SOURCES = ("_lanes", "_isa", "_engine")


def _source_digest() -> bytes:
    digest, package = hashlib.sha256(), Path(__file__).parents[2]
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

    def _make_room_for_kernels(self, folder: Path) -> None:
        """Once in a process, since it looks at every entry."""
        folder.mkdir(exist_ok=True)
        if self._has_made_room:
            return
        self._has_made_room, room = True, _MOST_KERNEL_BYTES
        for path, status in sorted(((path, path.stat()) for path in folder.iterdir()), key=lambda x: -x[1].st_mtime):
            if (room := room - status.st_size) < 0:
                path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return (
            self.folder / ("kernels" if key.startswith(KERNEL) else "") / hashlib.sha256(key.encode()).hexdigest()[:32]
        )

    def _seal(self, key: str, code: bytes) -> bytes:
        return hashlib.sha256(f"{self._salt}{key}".encode() + code).digest()

    def get(self, key: str) -> bytes | None:
        try:
            entry = self._path(key).read_bytes()
        except OSError:
            return None
        if key.startswith(KERNEL):
            with contextlib.suppress(OSError):
                os.utime(self._path(key))
        code = entry[_DIGEST_BYTES:]
        return code if entry[:_DIGEST_BYTES] == self._seal(key, code) else None

    def put(self, key: str, code: bytes) -> None:
        temporary = self._path(key).with_suffix(f".{os.urandom(6).hex()}.part")
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if key.startswith(KERNEL):
                self._make_room_for_kernels(temporary.parent)
            temporary.write_bytes(self._seal(key, code) + code)
            temporary.replace(self._path(key))
        except OSError:
            with contextlib.suppress(OSError):
                temporary.unlink()
