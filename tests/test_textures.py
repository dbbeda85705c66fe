"""Textures from Python. The expected values follow the programming guide's "Texture Fetching"."""

import gc

import numpy as np
import pytest
from kernels import kernel

from ptxlab import LaunchError, MemoryFault, Texture

PARAMETERS = ", .param .u64 texture, .param .u64 points"
LOAD = """ld.param.u64 %rd0, [texture]; ld.param.u64 %rd1, [points]; mad.wide.u32 %rd1, %t, 16, %rd1;
ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%rd1];"""
COORDINATES = {"1d": "%r1", "2d": "%r1, %r2", "a1d": "%r1, %r2"}


def fetch(texture, geometry, points, type="f32", coordinates="f32", channel=0, reachable=(), **device):
    """One channel at each point. A layer comes first, and is an integer."""
    given = np.zeros((len(points), 4), "f4" if coordinates == "f32" else "i4")
    given[:, : np.shape(points)[1]] = points
    if geometry.startswith("a"):
        given.view("i4")[:, 0] = np.array(points)[:, 0]
    place = COORDINATES.get(geometry, "%r1, %r2, %r3, %r4")
    body = f"""{LOAD} tex.{geometry}.v4.{type}.{coordinates} {{%r5, %r6, %r7, %r8}}, [%rd0, {{{place}}}];
    mov.b32 %r0, %r{5 + channel};"""
    out = np.zeros(len(points), {"f32": "f4", "u32": "u4", "s32": "i4"}[type])
    kernel(body, parameters=PARAMETERS, device=device)(1, len(points), (out, texture, given), reachable=reachable)
    return out.tolist()


@pytest.mark.parametrize("checks", [(), ("race", "init", "sync")])
def test_x_is_the_last_axis_and_the_array_is_read_in_place(checks):
    array = np.arange(24, dtype="f4").reshape(2, 3, 4)
    texture = Texture(array)
    assert fetch(texture, "3d", [(3.5, 0.5, 0.5), (0.5, 2.5, 0.5), (1.5, 1.5, 1.5)], checks=checks) == [3, 8, 17]
    array[1, 1, 1] = -1
    assert fetch(texture, "3d", [(1.5, 1.5, 1.5)], checks=checks) == [-1]


def test_linear_filtering():
    texture = Texture(np.array([[0, 4, 8], [16, 20, 24]], "f2"), filter="linear")
    assert fetch(texture, "2d", [(0.5, 0.5), (0.75, 0.5), (1, 1), (9, 9)]) == [0, 1, 10, 24]


@pytest.mark.parametrize(
    ("address", "expected"), [("clamp", [1, 4]), ("wrap", [4, 2]), ("mirror", [1, 3]), ("border", [-7, -7])]
)
def test_address_modes(address, expected):
    texture = Texture(
        np.array([1, 2, 3, 4], "i2"), address=address, border=-7 if address == "border" else 0, normalized=True
    )
    assert fetch(texture, "1d", [(-0.125,), (1.375,)], "s32") == expected


def test_each_axis_has_its_own_mode_in_the_arrays_order():
    texture = Texture(np.array([[1, 2], [3, 4]], "f4"), address=("border", "clamp"), border=0.5)
    assert fetch(texture, "2d", [(5, 0), (0, 5)]) == [2, 0.5]


def test_channels_and_integers_as_floats():
    array = np.array([[[0, 51, 102, 255], [1, 2, 3, 4]]], "u1")
    assert fetch(Texture(array, channels=4), "2d", [(0, 0), (1, 0)], "u32", channel=2) == [102, 3]
    assert fetch(Texture(array, channels=4, as_float=True), "2d", [(0, 0)], channel=1) == [np.float32(51 / 255)]


def test_layers():
    array = np.arange(12, dtype="f4")
    assert fetch(Texture(array.reshape(3, 4), layered=True), "a1d", [(2, 1.5)]) == [9]
    assert fetch(Texture(array.reshape(3, 2, 2), layered=True), "a2d", [(2, 1.5, 0.5)]) == [9]


def test_linear_memory_can_be_longer_than_an_array():
    array = np.arange(1, 200_001, dtype="i4")
    texture = Texture(array, linear_memory=True)
    assert fetch(texture, "1d", [(0,), (199_999,), (200_000,)], "s32", "s32") == [1, 200_000, 0]
    with pytest.raises(LaunchError, match="this GPU allows"):
        Texture(array)


def test_a_stored_handle_needs_its_texture_to_be_reachable_and_alive():
    # Its middle is far from any other array, where a fault would read as an overrun of that one.
    texture, other = Texture(np.full(8192, 3, "f4")), Texture(np.ones(1, "f4"))
    handle = np.uint64(texture.handle)
    assert fetch(handle, "1d", [(4096,)], reachable=(texture,)) == [3]
    for reachable in ((), (other,)):
        with pytest.raises(MemoryFault, match="`reachable`"):
            fetch(handle, "1d", [(4096,)], reachable=reachable)
    del texture
    gc.collect()
    with pytest.raises(MemoryFault, match="destroyed"):
        fetch(handle, "1d", [(4096,)], reachable=(other,))


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ([1.0], {}, "takes a NumPy array"),
        (np.zeros(4), {}, "not float64"),
        (np.zeros(4, ">f4"), {}, "byte order"),
        (np.zeros(4, "f4"), {"border": 7}, 'address="border"'),
        (np.zeros((4, 4), "f4").T, {}, "contiguous"),
        (np.zeros(0, "f4"), {}, "not empty"),
        (np.zeros((4, 3), "f4"), {"channels": 3}, "2 or 4"),
        (np.zeros((1, 1, 1, 1), "f4"), {}, "1 to 3 axes"),
        (np.zeros(4, "f4"), {"layered": True}, "2 or 3 axes"),
        (np.zeros(4, "f4"), {"address": "repeat"}, "address mode is one of"),
        (np.zeros(4, "f4"), {"address": "wrap"}, "normalized=True"),
        (np.zeros(4, "f4"), {"filter": "cubic"}, "filter is one of"),
        (np.zeros(4, "u1"), {"filter": "linear"}, "read as floats"),
        (np.zeros(4, "u4"), {"as_float": True}, "32-bit integers"),
        (np.zeros(4, "u4"), {"border": 0.5}, "whole number"),
        (np.zeros((4, 4), "f4"), {"linear_memory": True}, "one axis"),
    ],
)
def test_what_a_gpu_has_no_texture_for_is_refused(array, options, message):
    with pytest.raises(LaunchError, match=message):
        Texture(array, **options)
