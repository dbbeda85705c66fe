"""Installs NVIDIA's wheels into the cache. Each component is one folder, which appears whole or not at all."""

import contextlib
import fcntl
import importlib.util
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ptxlab._errors import SetupError, did_you_mean
from ptxlab._folders import cache_home

_RELEASE = re.compile(r"([1-9][0-9]?)\.(0|[1-9][0-9]?)")
_SHARED_FOLDER_FROM = 13
"""Before this major version a wheel's name ends in it, and each wheel has a folder of its own."""


class Component(NamedTuple):
    packages: tuple[str, ...]
    file: str
    """A pattern for what it is installed for."""
    first: tuple[int, int] = (11, 0)
    needs: tuple[str, ...] = ()


COMPONENTS = {
    "ptxas": Component(("nvidia-cuda-nvcc",), "bin/ptxas"),
    "nvrtc": Component(
        ("nvidia-cuda-nvrtc", "nvidia-cuda-runtime", "nvidia-cuda-crt", "nvidia-cuda-cccl"), "lib*/libnvrtc.so.*"
    ),
    "nvvm": Component(("nvidia-nvvm",), "**/libnvvm.so*", needs=("ptxas",)),
    "nvjitlink": Component(("nvidia-nvjitlink",), "lib*/libnvJitLink.so.*", (12, 0)),
    "tileiras": Component(("nvidia-cuda-tileiras",), "bin/tileiras", (13, 1), ("ptxas", "nvvm")),
}


def home() -> Path:
    return cache_home().absolute() / "toolkits"


def parse_release(text: str) -> tuple[int, int]:
    if not (found := _RELEASE.fullmatch(text)) or int(found[1]) < 11:
        raise SetupError(f"{text!r} is not a toolkit's release, such as 12.8")
    return int(found[1]), int(found[2])


def _requirements(component: str, major: int, minor: int) -> list[str]:
    packages = COMPONENTS[component].packages
    if major < _SHARED_FOLDER_FROM:
        # libNVVM and the crt headers were part of nvcc's wheel.
        return [f"{each}-cu{major}=={major}.{minor}.*" for each in packages if not each.endswith(("nvvm", "crt"))]
    # CCCL has version numbers of its own.
    return [f"{each}=={major}.{minor}.*" if "cccl" not in each else f"{each}<{major}.{minor + 1}" for each in packages]


def install(release: str, components: Iterable[str], announce: Callable[[str], None]) -> Path:
    version, wanted = parse_release(release), ["ptxas"]
    for name in components:
        if name not in COMPONENTS:
            raise SetupError(f"{name!r} is not one of {', '.join(COMPONENTS)}{did_you_mean(name, COMPONENTS)}")
        if version < COMPONENTS[name].first:
            raise SetupError(
                f"toolkit {release} has no {name}, which came with {'.'.join(map(str, COMPONENTS[name].first))}"
            )
        wanted += [*COMPONENTS[name].needs, name]
    folder = home() / release
    try:
        for name in dict.fromkeys(wanted):
            if not (folder / name).is_dir() and (requirements := _requirements(name, *version)):
                with _workspace(release) as work:
                    if not (folder / name).is_dir():
                        announce(f"Installing {name} {release}")
                        _build(name, requirements, work, folder)
    except (OSError, zipfile.BadZipFile) as error:
        raise SetupError(f"cannot install toolkit {release} in {home()}: {error}") from None
    return folder


@contextlib.contextmanager
def _workspace(release: str) -> Iterator[Path]:
    """Only one process has it, so what is there already was left by one that was killed."""
    home().mkdir(parents=True, exist_ok=True)
    work = home() / f".{release}.partial"
    with open(home() / f".{release}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        try:
            yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if found := shutil.which("pip3") or shutil.which("pip"):
        return [found]
    raise SetupError(f"installing a toolkit needs pip: run `{sys.executable} -m ensurepip`")


def _build(name: str, requirements: list[str], work: Path, folder: Path) -> None:
    options = ["--no-deps", "--only-binary=:all:", "--disable-pip-version-check", "--no-input", "--dest", str(work)]
    done = subprocess.run(
        [*_pip(), "download", *options, *requirements], capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if line.startswith("ERROR")] or done.stderr.splitlines()[
            -3:
        ]
        raise SetupError("\n  ".join([f"pip could not get {' '.join(requirements)}:", *errors]))
    unpacked = work / name
    for wheel in sorted(work.glob("*.whl")):
        _unpack(wheel, unpacked)
    if not any(unpacked.glob(COMPONENTS[name].file)):
        raise SetupError(f"{requirements[0]} has no {COMPONENTS[name].file}")
    if name == "tileiras":
        _link_companions(unpacked, folder)
    folder.mkdir(exist_ok=True)
    unpacked.rename(folder / name)


def _unpack(wheel: Path, folder: Path) -> None:
    """Without the leading `nvidia/cu13/` or `nvidia/cuda_nvcc/`, so that every release has one layout."""
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            top, *parts = member.filename.split("/")
            member.filename = "/".join(parts[1:] if top == "nvidia" else [top, *parts])
            if member.filename and not member.filename.endswith((".py", ".a")):
                path = Path(archive.extract(member, folder))
                if path.parent.name == "bin":
                    path.chmod(0o755)


def _link_companions(tileiras: Path, folder: Path) -> None:
    """It looks beside itself for the ptxas and libNVVM of its own release, and 13.1 looks under other names."""
    library = next((folder / "nvvm").glob(COMPONENTS["nvvm"].file)).relative_to(folder)
    links = {"bin/ptxas": Path("ptxas/bin/ptxas"), f"lib/{library.name}": library, "nvvm/lib64/libnvvm.so": library}
    for name, target in (links | {"nvvm/libdevice": Path("nvvm/nvvm/libdevice")}).items():
        link = tileiras / name
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.symlink_to("../" * len(Path(name).parts) + str(target))
