"""The scheduler and the tools are two libraries, which meet only through the events."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from kernels import kernel

from ptxlab._engine import launch, native
from ptxlab._tools import native as tools

_UNWATCHED = """
from kernels import run
assert run("mov.u32 %r0, %t;", 4) == [0, 1, 2, 3]
print(open("/proc/self/maps").read())
"""


def test_a_launch_that_nobody_watches_does_not_even_load_the_tools():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    mapped = subprocess.check_output([sys.executable, "-c", _UNWATCHED], env=environment, text=True)
    assert "libscheduler.so" in mapped and "libtools.so" not in mapped


def test_the_tools_listen_to_every_event():
    listener = native.listener_layout().in_dll(tools.library(), "ptxlab_listener")
    declared = Path(native.__file__).with_name("events.h").read_text().partition("struct Services")[0]
    assert len(listener._fields_) == declared.count("(*")
    assert [name for name, _ in listener._fields_ if not getattr(listener, name)] == []


def test_another_listener_hears_the_events(monkeypatch):
    """It stands in front of the tools' own, for one event."""
    own = native.listener_layout().in_dll(tools.library(), "ptxlab_listener")
    other, heard = type(own).from_buffer_copy(own), []
    opening = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_uint32)

    @opening
    def hear(block, barrier, waiting_warps):
        heard.append((barrier, waiting_warps))
        opening(own.opening)(block, barrier, waiting_warps)

    other.opening, attach = ctypes.cast(hear, ctypes.c_void_p).value, launch.watching.attach

    def attach_other(state, watcher, seed):
        watcher.listener = ctypes.addressof(other)
        attach(state, watcher, seed)

    monkeypatch.setattr(launch.watching, "attach", attach_other)
    kernel("bar.sync 3; bar.sync 5;", device={"checks": ["race"]})(1, 96, (np.zeros(96, np.uint32),))
    assert heard == [(3, 0b111), (5, 0b111)]
