"""One release of NVIDIA's compilers. Every ceiling is asked of the tool, so a release that is new to us works."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ptxlab import _containers
from ptxlab._errors import Error, ParseError, SetupError
from ptxlab._ptx.source import TILE_MAGIC
from ptxlab._ptx.target import Target, Version
from ptxlab._toolkit.wheels import COMPONENTS

_TARGET = re.compile(r"\bsm_\d+[af]?\b")
_OWN_TARGET = re.compile(r"^[^/\n]*\.target\b[^\n]*?\b((?:sm|compute)_\d+[af]?)\b", re.MULTILINE)
_DIAGNOSTIC = re.compile(r"^ptxas(?: (.*), line (\d+);)? +(error|fatal) *: (.*)", re.MULTILINE)
_FILES = {
    "ptxas": "bin/ptxas",
    "nvrtc": "lib*/libnvrtc.so.*",
    "nvvm": "**/libnvvm.so*",
    "nvjitlink": "lib*/libnvJitLink.so.*",
    "tileiras": "bin/tileiras",
    "tileirdisasm": "bin/tileirdisasm",
}
_SIBLINGS = ("nvrtc", "nvvm", "nvjitlink", "tileiras", "cuda_nvrtc", "cuda_runtime", "cuda_cccl")
_TILE_SOURCE = ".nv_intermediate_source_section"
"""Follows the kernels, and names a `.file` line that the cubin has lost."""
_TO_CUBIN = ("-o", "output.cubin")
_FIRST_BYTECODE = Version(13, 1)


@dataclass(frozen=True)
class Resources:
    """What one kernel uses. Sizes are in bytes."""

    kernel: str
    registers: int
    spills: int
    shared: int


@dataclass(frozen=True)
class Assembly:
    """What a compiler made of its input. `cubin` is None if it refused, and `log` says why."""

    cubin: bytes | None
    log: str
    resources: tuple[Resources, ...] = ()

    @property
    def ok(self) -> bool:
        return self.cubin is not None

    def __bool__(self) -> bool:
        return self.ok

    @property
    def first_error(self) -> str | None:
        if self.ok:
            return None
        if found := _DIAGNOSTIC.search(self.log):
            return f"line {found[2]}: {found[4]}" if found[2] else found[4]
        lines = self.log.strip().splitlines() or ["the compiler failed, and said nothing"]
        return next((line for line in lines if "error" in line), lines[-1]).strip()


def run(*command: str | Path, cwd: str | None = None) -> "subprocess.CompletedProcess[str]":
    """With both streams in `stdout`."""
    try:
        return subprocess.run(
            command,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise SetupError(f"cannot run {command[0]}: {error.strerror}") from None


def _listed(options: Sequence[str]) -> Sequence[str]:
    if isinstance(options, str):
        raise SetupError(f"options must be a list of strings, such as [{options!r}]")
    return options


def _sorted_targets(text: str) -> tuple[str, ...]:
    return tuple(map(str, sorted(map(Target.of, set(_TARGET.findall(text))))))


def _resources(log: str) -> tuple[Resources, ...]:
    def number(pattern: str, text: str) -> int:
        return int(found[1]) if (found := re.search(rf"(\d+) {pattern}", text)) else 0

    _, *parts = re.split(r"Compiling entry function '([^']*)'", log)
    return tuple(
        Resources(name, number("registers", text), number("bytes spill stores", text), number("bytes smem", text))
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    )


class Toolkit:
    """A ptxas, and the tools that lie with it. Get one from `find`, `install` or `available`."""

    __module__ = "ptxlab.toolkits"

    def __init__(self, ptxas: Path, origin: str) -> None:
        self.ptxas, self.origin = ptxas, origin

    def __repr__(self) -> str:
        return f"<toolkit at {self.ptxas}>"

    @cached_property
    def release(self) -> str:
        """Such as `12.8.93`."""
        if not (found := re.search(r"\bV(\d+\.\d+\.\d+)", run(self.ptxas, "--version").stdout)):
            raise SetupError(f"{self.ptxas} does not say which release it is")
        return found[1]

    @property
    def name(self) -> str:
        """Such as `12.8`."""
        return self.release.rpartition(".")[0]

    @cached_property
    def max_ptx(self) -> Version:
        log = self.assemble(f".version 99.9\n.target {self.archs[0]}\n").log
        if not (found := re.search(r"current version is '(\d+\.\d+)'", log)):
            raise SetupError(f"{self.ptxas} does not say which PTX it takes:\n{log}")
        return Version.of(found[1])

    @cached_property
    def archs(self) -> tuple[str, ...]:
        """What it can assemble for. `--list-arch` is recent, and leaves out the `a` and `f` targets."""
        found = re.search(r"--gpu-name.*?Allowed values(.*?)Default value", run(self.ptxas, "--help").stdout, re.DOTALL)
        if not found or not (archs := _sorted_targets(found[1])):
            raise SetupError(f"{self.ptxas} does not list its targets")
        return archs

    @cached_property
    def _sha256(self) -> str:
        with self.ptxas.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @property
    def _homes(self) -> list[Path]:
        """From CUDA 13 the wheels share a folder, but before that, and in our cache, each has its own."""
        home = self.ptxas.parents[1]
        return [home, *(home.with_name(name) for name in _SIBLINGS if home.name in ("ptxas", "cuda_nvcc"))]

    def has(self, tool: str) -> bool:
        return self._find(tool) is not None

    def _find(self, tool: str) -> Path | None:
        if tool not in _FILES:
            raise SetupError(f"{tool!r} is not one of the tools {', '.join(_FILES)}")
        patterns = [_FILES[tool].replace("**/", folder) for folder in ("lib*/", "nvvm/lib*/")] + [
            f"lib/*/{Path(_FILES[tool]).name}"
        ]
        return next((path for home in self._homes for pattern in patterns for path in sorted(home.glob(pattern))), None)

    def tool(self, name: str) -> Path:
        """The path of ptxas, nvrtc, nvvm, nvjitlink, tileiras or tileirdisasm."""
        if path := self._find(name):
            return path
        if name == "tileirdisasm" and self.has("tileiras"):
            raise SetupError(f"tileiras {self.name} came without tileirdisasm: use a later release")
        component = "tileiras" if name == "tileirdisasm" else name
        if Version.of(self.name) < (first := Version(*COMPONENTS[component].first)):
            raise SetupError(f"toolkit {self.name} has no {name}, which came with {first}")
        raise SetupError(
            f"toolkit {self.name} has no {name}: run `ptxlab toolkit install {self.name} --with {component}`"
        )

    def arch_for(self, target: str) -> str | None:
        """The oldest architecture that it has for code with this `.target`."""
        wanted = Target.of(target)
        fitting = [arch for arch in self.archs if wanted.assembles_for(Target.of(arch))]
        return str(wanted) if str(wanted) in fitting else next(iter(fitting), None)

    def assemble(self, ptx: str | bytes, target: str | None = None, options: Sequence[str] = ()) -> Assembly:
        """For `target`, or by default for the text's own."""
        if not isinstance(ptx, str | bytes):
            raise SetupError(f"assemble takes PTX as text or bytes, not a {type(ptx).__name__}")
        data = ptx.encode(errors="replace") if isinstance(ptx, str) else ptx
        if target is None:
            own = own_target(data)
            target = (own and self.arch_for(str(own))) or self.archs[-1]
        return _translate(
            data, "input.ptx", self.ptxas, "-v", f"-arch={Target.of(target)}", *_listed(options), *_TO_CUBIN
        )

    def compile(self, source: str | os.PathLike[str], target: str, options: Sequence[str] = ()) -> str:
        """A CUDA C++ file as PTX, by NVRTC. Raises `ParseError` if it does not compile."""
        from ptxlab._toolkit import nvrtc

        return nvrtc.compile_apart(
            self.tool("nvrtc"), Path(source), [f"-arch=compute_{str(Target.of(target))[3:]}", *_listed(options)]
        )

    @cached_property
    def tile_archs(self) -> tuple[str, ...]:
        """What tileiras can compile for."""
        return _sorted_targets(run(self.tool("tileiras"), "--help").stdout)

    @cached_property
    def bytecode_versions(self) -> tuple[Version, ...]:
        """The versions of Tile IR that tileiras reads."""
        listed = run(self.tool("tileiras"), "--list-versions").stdout.split()
        versions = [version for word in listed if (version := Version.parse(word))]
        return tuple(
            sorted(versions) or self._readable(self.tool("tileiras"), f"--gpu-name={self.tile_archs[0]}", *_TO_CUBIN)
        )

    @cached_property
    def disassembler_version(self) -> Version | None:
        """The newest Tile IR that tileirdisasm reads, or None if there is no such tool."""
        return self._readable(self.tool("tileirdisasm"))[-1] if self.has("tileirdisasm") else None

    def _readable(self, *command: str | Path) -> list[Version]:
        """For a tool that lists none. It finds fault with an empty file's sections only if it knows the version."""
        own, found = Version.of(self.name), []
        for major in range(_FIRST_BYTECODE.major, own.major + 1):
            for minor in range(own.minor + 2 if major == own.major else 10):
                if "section" in _translate(TILE_MAGIC + bytes([major, minor, 0, 0, 0]), "empty", *command).log:
                    found.append(Version(major, minor))
        if not found:
            raise SetupError(f"{command[0]} does not say which bytecode it reads")
        return found

    def _tileiras(self, bytecode: bytes, target: str, options: Sequence[str]) -> Assembly:
        command = self.tool("tileiras"), f"--gpu-name={Target.of(target)}"
        return _translate(bytecode, "input.tileirbc", *command, *_listed(options), *_TO_CUBIN)

    def compile_tile(self, bytecode: bytes, target: str, options: Sequence[str] = ()) -> Assembly:
        result = self._tileiras(bytecode, target, options)
        try:
            # tileiras reports no resources, so ptxas is asked about the PTX that it made.
            return (
                replace(result, resources=self.assemble(self.tile_ptx(bytecode, target, options)).resources)
                if result
                else result
            )
        except Error:
            return result

    def tile_ptx(self, bytecode: bytes, target: str, options: Sequence[str] = ()) -> str:
        """The PTX text that tileiras makes of Tile IR. Raises `ParseError` if it does not compile."""
        flags = [*_listed(options)]
        if "--lineinfo" not in flags:
            flags.append("--lineinfo")
        result = self._tileiras(bytecode, target, flags)
        if result.cubin is None:
            raise ParseError(f"tileiras {self.name} refuses it:\n{result.log.rstrip()}")
        return "".join(_containers.extract_ptx(result.cubin, Target.of(target).sm)).partition(_TILE_SOURCE)[0]

    def disassemble(self, bytecode: bytes) -> str:
        """Tile IR bytecode as text. Raises `ParseError` if tileirdisasm cannot read it."""
        with tempfile.TemporaryDirectory(prefix="ptxlab-") as folder:
            Path(folder, "input.tileirbc").write_bytes(bytecode)
            done = run(self.tool("tileirdisasm"), "input.tileirbc", cwd=folder)
        if done.returncode:
            raise ParseError(f"tileirdisasm {self.name} refuses it:\n{done.stdout.rstrip()}")
        return done.stdout


def own_target(ptx: bytes) -> Target | None:
    found = _OWN_TARGET.search(ptx.decode(errors="replace"))
    return Target.parse(found[1]) if found else None


def _translate(data: bytes, name: str, *command: str | Path) -> Assembly:
    with tempfile.TemporaryDirectory(prefix="ptxlab-") as folder:
        Path(folder, name).write_bytes(data)
        done, output = run(*command, name, cwd=folder), Path(folder, _TO_CUBIN[1])
        log = done.stdout
        if done.returncode < 0:
            log += f"{Path(command[0]).name} was ended by signal {-done.returncode}\n"
        return Assembly(output.read_bytes() if output.exists() and not done.returncode else None, log, _resources(log))
