"""Copies of boxes of tensors, against NumPy's indexing and the manual's tables of swizzles."""

import itertools

import numpy as np
import pytest
from kernels import assert_points_at, kernel
from test_asynchrony import wait

import ptxlab
from ptxlab._engine.tensor_maps import Tensor, encode
from ptxlab._isa.tensor_map import ELEMENTS, PADDED_4, PADDED_6

SIZE = 4096
START = f""".shared .align 1024 .b8 data[{SIZE}]; .shared .align 128 .b8 own[128]; .shared .b64 bar;
ld.param.u64 %rd1, [image]; mbarrier.init.shared.b64 [bar], 1; cvta.param.u64 %rd0, map;
"""
BYTES = "mbarrier::complete_tx::bytes"
PARAMETERS = ", .param .u64 image, .param .align 64 .b8 map[128]"


def launch(body, map, image, reachable):
    launched = kernel(START + body, parameters=PARAMETERS, target="sm_103a")
    launched(1, 1, (np.zeros(1, np.uint32), image, map), reachable=reachable)


def spelled(at):
    return "{" + ", ".join(map(str, at)) + "}"


def load(map, at, size, mode="", offsets="", before="", reachable=(), axes=None):
    """The start of shared memory."""
    body = f"""{before} mbarrier.arrive.expect_tx.shared.b64 _, [bar], {size};
        cp.async.bulk.tensor.{axes or len(at)}d.shared::cta.global{mode}.{BYTES}
            [data], [%rd0, {spelled(at)}], [bar]{offsets};
        {wait()} cp.async.bulk.global.shared::cta.bulk_group [%rd1], [data], {SIZE};"""
    launch(body, map, image := np.zeros(SIZE, np.uint8), reachable)
    return image


def store(map, at, values, operation="async.bulk.tensor", mode="", reachable=(), axes=None):
    body = f"""mbarrier.arrive.expect_tx.shared.b64 _, [bar], {SIZE};
        cp.async.bulk.shared::cta.global.{BYTES} [data], [%rd1], {SIZE}, [bar];
        {wait()} cp.{operation}.{axes or len(at)}d.global.shared::cta{mode}.bulk_group [%rd0, {spelled(at)}], [data];"""
    launch(body, map, np.resize(values.ravel().view(np.uint8), SIZE), reachable)


def counted(*shape, dtype=np.uint32):
    return np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)


def described(array, box, element="u32", steps=None, sizes=None, **rest):
    number = ELEMENTS.index(element) if isinstance(element, str) else element
    shape = sizes or array.shape[::-1], array.strides[-2::-1], box, steps or [1] * array.ndim
    return encode(Tensor(array.ctypes.data, number, *shape, **rest))


@pytest.mark.parametrize("axes", range(1, 6))
def test_boxes_that_cross_every_edge(axes):
    rng, array = np.random.default_rng(axes), counted(*[3] * (axes - 1), 16)[..., :10]
    box = [*[2] * (axes - 1), 8]
    for _ in range(4):
        at = [*rng.integers(-2, 4, axes - 1), 4 * rng.integers(-2, 4)]
        window = tuple(slice(start + 8, start + 8 + size) for start, size in zip(at, box, strict=True))
        expected = np.pad(array, (8, 12))[window]
        assert (
            load(ptxlab.TensorMap(array, box), at[::-1], expected.nbytes).view(np.uint32)[: expected.size].tolist()
            == expected.ravel().tolist()
        )


def test_a_store_stops_at_the_edges():
    whole = np.zeros((5, 12), np.uint32)
    store(ptxlab.TensorMap(whole[:4, :10], (3, 8)), (4, 2), values := counted(3, 8))
    assert whole.tolist() == np.pad(values[:2, :6], ((2, 1), (4, 2))).tolist()


@pytest.mark.parametrize(
    ("span", "mode", "atomicity", "table"),
    [
        (32, 1, 0, "01234567 10325476"),
        (64, 2, 0, "01234567 10325476 23016745 32107654"),
        (128, 3, 0, "01234567 10325476 23016745 32107654 45670123 54761032 67452301 76543210"),
        (128, 3, 1, "01234567 23016745 45670123 67452301"),
        (128, 3, 2, "01234567 23016745 45670123 67452301"),
        (128, 3, 3, "01234567 45670123"),
        (96, 4, 0, "01234567 10325476"),
    ],
)
def test_swizzles(span, mode, atomicity, table):
    array = counted(1536 // span, span // 4)
    lines, rows = array.reshape(-1, 8, 4), itertools.cycle(table.split())
    expected = np.stack([line[[*map(int, row)]] for line, row in zip(lines, rows, strict=False)])
    if atomicity == 2:
        expected[1::2] = np.roll(expected[1::2], 2, 2)
    options = {"box": array.shape[::-1], "swizzle": mode, "atomicity": atomicity}
    assert load(described(array, **options), (0, 0), 1536, reachable=[array])[:1536].tobytes() == expected.tobytes()
    if atomicity != 2:
        store(described(back := 0 * array, **options), (0, 0), expected, reachable=[back])
        assert back.tolist() == array.tolist()


def test_filling_with_nan():
    image = load(ptxlab.TensorMap(np.ones(4, np.float16), [8], fill_with_nan=True), [0], 16)
    assert np.isnan(image[:16].view(np.float16)).tolist() == [False] * 4 + [True] * 4


def test_steps_between_rows():
    array = counted(9, 4)
    image = load(described(array, (4, 7), steps=(1, 3)), (0, 1), 48, reachable=[array])
    assert image[:48].tobytes() == array[1:8:3].tobytes()


def test_gathering_and_scattering_rows():
    array, rows = counted(6, 8), [5, 0, 9, 2]
    image = load(ptxlab.TensorMap(array, (1, 4)), [4, *rows], 64, ".tile::gather4", axes=2)
    assert image[:64].tobytes() == np.pad(array, ((0, 4), (0, 0)))[rows, 4:].tobytes()
    store(ptxlab.TensorMap(back := 0 * array, (1, 4)), [4, *rows], image, mode=".tile::scatter4", axes=2)
    assert back.tolist() == (array * np.isin(range(6), rows)[:, None] * (np.arange(8) >= 4)).tolist()


@pytest.mark.parametrize("step", [1, 2])
def test_the_columns_of_a_convolution(step):
    """One tap of a 3 by 3 filter with a padding of 1."""
    images, pixels = counted(2, 5, 6, 4), 20
    map = described(images, (4, pixels), steps=(1, step, step, 1), corners=((-1, -1), (-1, -1)))
    taps = np.pad(images, ((0, 2), (1, 1), (1, 1), (0, 0)))[:, 0:5:step, 2:8:step].reshape(-1, 4)
    first = 2 // step * (6 // step) + 2 // step
    image = load(map, (0, 1, 1, 0), 16 * pixels, ".im2col", ", {2, 0}", reachable=[images])
    assert image[: 16 * pixels].tobytes() == taps[first : first + pixels].tobytes()


@pytest.mark.parametrize(("element", "size"), [(PADDED_4, 8), (PADDED_6, 12)])
def test_packed_elements_get_room(element, size):
    data = np.zeros(256, np.uint8)
    array = data[-data.ctypes.data % 32 :][: 8 * size]
    array[:] = range(8 * size)
    image = load(described(array, [128], element, sizes=[128]), [0], 8 * size, reachable=[data])
    assert image[:128].reshape(8, 16)[:, :size].tobytes() == array.tobytes()


@pytest.mark.parametrize("element", ["tf32", "tf32.ftz"])
def test_rounding_to_tf32_keeps_subnormals(element):
    array = np.float32([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-11 + 2**-20, -(2**-130 + 2**-140)])
    image = load(described(array, [4], element), [0], 16, reachable=[array])
    assert image[:16].view(np.float32).tolist() == [1, 1 + 2**-9, 1 + 2**-10, -(2**-130)]


@pytest.mark.parametrize(
    ("operation", "dtype", "combine"), [("add", np.float16, np.add), ("max", np.int32, np.maximum)]
)
def test_reductions(operation, dtype, combine):
    array, values = counted(2, 8, dtype=dtype), (9 - counted(2, 8, dtype=dtype))
    expected = combine(array, values)
    store(ptxlab.TensorMap(array, (2, 8)), (0, 0), values, "reduce.async.bulk.tensor", f".{operation}")
    assert array.tolist() == expected.tolist()


def test_a_map_that_a_kernel_makes():
    array, replace = counted(4, 8), "tensormap.replace.tile.{}.shared::cta.b1024.b{} [own], {};"
    fields = [
        ("global_address", 64, array.ctypes.data),
        ("rank", 32, 1),
        ("elemtype", 32, 2),
        ("global_stride", 64, "0, 32"),
    ]
    for name, values in (("box_dim", (4, 2)), ("global_dim", (8, 4)), ("element_stride", (1, 1))):
        fields += [(name, 32, f"{axis}, {value}") for axis, value in enumerate(values)]
    before = (
        "st.bulk.shared::cta [own], 128, 0;"
        + "".join(replace.format(*field) for field in fields)
        + "cvta.shared.u64 %rd0, own;"
    )
    assert load(bytes(128), (4, 1), 32, before=before, reachable=[array])[:32].tobytes() == array[1:3, 4:].tobytes()


@pytest.mark.parametrize(
    ("at", "options", "error", "complaint"),
    [
        ((0,), {}, ptxlab.Trap, "for 1 axes, but its tensor map has 2"),
        ((1, 0), {}, ptxlab.MemoryFault, "misaligned box"),
        ((0, 3), {"sizes": (8, 9)}, ptxlab.MemoryFault, "0 bytes past the end of reachable"),
        ((0, 0), {"box": (8, 256)}, ptxlab.MemoryFault, "8192-byte shared write"),
    ],
)
def test_misuse(at, options, error, complaint):
    array = counted(4, 8)
    with pytest.raises(error, match=complaint) as raised:
        load(described(array, **{"box": (8, 2)} | options), at, 64, reachable=[array])
    assert_points_at(raised.value, "bulk.tensor")


def test_bytes_that_are_no_map():
    with pytest.raises(ptxlab.Trap, match="no tensor map"):
        load(bytes(128), [0], 16)


@pytest.mark.parametrize(
    ("array", "box", "options", "complaint"),
    [
        (counted(4, 6), (1, 4), {}, "strides must be multiples of 16"),
        (counted(4, 8)[:, 1:], (1, 4), {}, "address must be a multiple of 16"),
        (counted(4, 8).T, (4, 4), {}, "contiguous"),
        (counted(4, 8), (1, 3), {}, "rows of a multiple of 16 bytes"),
        (counted(4, 8), (300, 4), {}, r"box must be from 1 .* is \[300, 4\]"),
        (counted(4, 8), (4,), {}, "one for each axis"),
        (counted(4, 16), (1, 16), {"swizzle": 32}, "do not fit a swizzle of 32"),
        (counted(4, 8), (1, 4), {"fill_with_nan": True}, "only for floating-point"),
    ],
)
def test_maps_that_a_driver_would_refuse(array, box, options, complaint):
    with pytest.raises(ptxlab.LaunchError, match=complaint):
        ptxlab.TensorMap(array, box, **options)
