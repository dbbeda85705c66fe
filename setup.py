"""Builds the scheduler, the tools and the drop-in libraries. They are plain C, so one wheel serves every Python."""

import compileall
import json
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ENGINE, TOOLS, DEVICE, DRIVER = (Path(f"src/ptxlab/_{name}/native") for name in ("engine", "tools", "device", "driver"))
FLAGS = ["-std=gnu11", "-Wall", "-Wextra", "-fvisibility=hidden", "-pthread"]
# `make setup` sets this. A user's newer compiler may have new warnings, which must not fail the install.
if os.environ.get("PTXLAB_WERROR"):
    FLAGS.append("-Werror")
VENDORS = runpy.run_path("src/ptxlab/_libraries/symbols/__init__.py")
TABLES = runpy.run_path(str(DRIVER / "__init__.py"))


def library(folder, name, level="-O2"):
    """It may leave no symbol undefined, so the scheduler and the tools can meet only through events.h."""
    return Extension(
        ".".join([*folder.parts[1:], name]),
        sources=sorted(map(str, folder.glob("*.c"))),
        depends=sorted(map(str, {*ENGINE.glob("*.h"), *folder.glob("*.h")})),
        libraries=["m", "dl"],
        extra_compile_args=[*FLAGS, level, "-fno-tree-slp-vectorize"],
        extra_link_args=["-pthread", "-Wl,--no-undefined"],
    )


class DropIn(Extension):
    def __init__(self, file, source, symbols=(), alias=None):
        """A wheel holds no links, so the `alias` that linkers and some clients look for is a copy."""
        is_vendors = source == "vendor.c"
        super().__init__(
            f"ptxlab._driver.lib.{file.replace('.', '_')}",
            sources=[str(DRIVER / name) for name in (source, "bridge.c", "interpreter.c")],
            depends=sorted(map(str, [*DRIVER.glob("*.h"), *DRIVER.glob("*.txt")])),
            define_macros=[("LIBRARY", json.dumps(file)), ("LAYER", '"_libraries"' if is_vendors else '"_driver"')],
            libraries=["dl"],
            extra_compile_args=[*FLAGS, "-O1", "-g0", "-foptimize-sibling-calls"],
            extra_link_args=["-pthread", f"-Wl,-soname,{file},-z,nodelete"],
        )
        self.file, self.symbols, self.alias = file, set(symbols), alias

    def generate(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        written_out = re.findall(r"^EXPORTED [^(=]*?(\w+)\(", Path(self.sources[0]).read_text(), re.MULTILINE)
        (folder / "forwarders.h").write_text("".join(f"FORWARD({s})\n" for s in sorted(self.symbols - {*written_out})))
        self.include_dirs.append(str(folder))
        if not self.file.startswith(("libcuda.", "libnvidia", "libgpuocelot")):
            # Programs ask for `cudaMalloc@libcudart.so.13`.
            (folder / "versions").write_text(f"{self.file} {{ global: cu*; __cuda*; }};\n")
            self.extra_link_args.append(f"-Wl,--version-script={folder / 'versions'}")


def vendor_libraries():
    for prefix, files in VENDORS["FILES"].items():
        for file in files:
            alias = file.rpartition(".")[0] if file == files[-1] else None
            yield DropIn(file, "vendor.c", VENDORS["documented"](prefix), alias)


REDIRECT = Extension(
    "ptxlab._driver.lib.libredirect_so",
    sources=[str(DRIVER / "redirect.c")],
    extra_compile_args=[*FLAGS, "-O1", "-g0", "-ffreestanding", "-fno-stack-protector"],
    extra_link_args=["-nostdlib", "-lgcc", "-Wl,--no-undefined"],
)


class BuildLibraries(build_ext):
    def run(self):
        self.force = True
        self.drop_ins = [each for each in self.extensions if isinstance(each, DropIn)]
        for each in self.drop_ins:
            each.generate(Path(self.build_temp, each.file))
            if self.editable_mode:
                # There, the library cannot tell its Python from its own path.
                each.define_macros.append(("EDITABLE_PYTHON", json.dumps(sys.executable, ensure_ascii=False)))
                TABLES["FOLDER"].mkdir(exist_ok=True)
        files = [each.file for each in self.drop_ins] + [each.alias for each in self.drop_ins if each.alias]
        Path(self.build_temp, "files.h").write_text("".join(f'"{file}",\n' for file in files if "ocelot" not in file))
        REDIRECT.include_dirs.append(self.build_temp)
        super().run()
        for each in self.drop_ins:
            if each.alias:
                built = Path(self.get_ext_fullpath(each.name))
                built.with_name(each.alias).unlink(missing_ok=True)
                shutil.copy(built, built.with_name(each.alias))
        # pip byte-compiles an ordinary install only, and where Python may not write bytecode, start-up would double.
        if self.editable_mode:
            compileall.compile_dir("src", quiet=1)

    def get_ext_filename(self, fullname):
        *folders, name = fullname.split(".")
        return str(Path(*folders, name.replace("_", ".") if "_so" in name else f"{name}.so"))


class AnyPythonWheel(bdist_wheel):
    def get_tag(self):
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        library(ENGINE, "libscheduler"),
        library(TOOLS, "libtools", "-O3"),
        library(DEVICE, "libhistory"),
        DropIn("libgpuocelot.so", "gpuocelot.c"),
        DropIn("libcuda.so.1", "cuda.c", TABLES["driver_symbols"](), "libcuda.so"),
        DropIn("libcudart.so.12", "cudart.c", TABLES["runtime_symbols"](12)),
        DropIn("libcudart.so.13", "cudart.c", TABLES["runtime_symbols"](13), "libcudart.so"),
        *vendor_libraries(),
        REDIRECT,
    ],
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": AnyPythonWheel},
)
