"""Matrices to and from registers and shared memory, by the manual's formulas, and kernels around them."""

import ml_dtypes
import numpy as np
from kernels import GEOMETRY

import ptxlab

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "tf32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "ue8m0": ml_dtypes.float8_e8m0fnu,
    "ue4m3": ml_dtypes.float8_e4m3fn,
    **dict.fromkeys(("s8", "s4"), np.int8),
    **dict.fromkeys(("u8", "u4", "b1"), np.uint8),
    "s32": np.int32,
}
LANES = np.arange(32)
GROUP, THREAD = LANES[:, None] >> 2, LANES[:, None] & 3
INDICES = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])
SHARED_BYTES = 65536


def bits_of(type):
    return {"s4": 4, "u4": 4, "e2m1": 4, "b1": 1}.get(type) or 8 * np.dtype(DTYPES[type]).itemsize


def codes(values, type):
    with np.errstate(all="ignore"):
        typed = np.asarray(values).astype(DTYPES[type])
    return typed.view(f"u{typed.itemsize}").astype(np.uint64) & np.uint64((1 << bits_of(type)) - 1)


def packed(numbers, bits):
    """The last axis as 32-bit words, lowest first."""
    digits = np.asarray(numbers, np.uint64)[..., None] >> np.arange(bits, dtype=np.uint64) & np.uint64(1)
    data = np.packbits(digits.reshape(*digits.shape[:-2], -1).astype(np.uint8), -1, bitorder="little")
    return np.ascontiguousarray(data).view(np.uint32)


def small(rng, type, *shape):
    """Every type holds these, and every sum of their products is exact."""
    return rng.integers(0 if type[0] == "u" or type == "b1" else -3, 2 if type == "b1" else 4, shape).astype(float)


def a_places(m, k, bits):
    each, i = max(32 // bits, 1), np.arange(m * k // 32)
    return GROUP + i // each % (m // 8) * 8, THREAD * each + i % each + i // (each * m // 8) * 4 * each


def b_places(k, bits):
    each, i = max(32 // bits, 1), np.arange(k // 4)
    return THREAD * each + i % each + i // each * 4 * each, GROUP + 0 * i


def sum_places(m, n):
    i = np.arange(m * n // 32)
    return GROUP + (i >> 1) % (m // 8) * 8, THREAD * 2 + (i & 1) + i // (m // 4) * 8


def thin_out(rng, dense, bits):
    """Zeroes half of a matrix. Returns what is kept, and four bits of metadata for each group."""
    width, rows = 2 if bits == 4 else 1, len(dense)
    groups = dense.reshape(rows, -1, 2 if bits == 32 else 4, width)
    if bits == 32:
        chosen = rng.integers(0, 2, (*groups.shape[:2], 1))
        nibbles = np.where(chosen[..., 0], 0b1110, 0b0100)
    else:
        chosen = INDICES[rng.integers(0, 6, groups.shape[:2])]
        nibbles = chosen[..., 0] | chosen[..., 1] << 2
    kept = np.take_along_axis(groups, chosen[..., None], 2)
    groups[...] = 0
    np.put_along_axis(groups, chosen[..., None], kept, 2)
    return kept.reshape(rows, -1), nibbles


def metadata_words(nibbles, bits, selector):
    """For the 32 lanes, from 16 rows. Those that are not selected have nonsense."""
    words, halves = np.full((8, 4), 0x55555555, np.uint32), nibbles.shape[1] // (4 if bits >= 16 else 8)
    for half, part in enumerate(np.split(nibbles, halves, 1)):
        if bits >= 16:
            words[:, selector * halves + half] = packed(np.hstack([part[:8], part[8:]]), 4)[:, 0]
        else:
            words[:, 2 * (selector + half) : 2 * (selector + half) + 2] = packed(part, 4).reshape(2, 8).T
    return words.reshape(32, 1)


def in_shared(matrix, bits, span, is_transposed, atom=16):
    """Rows by K, in a canonical layout. Returns the bytes, and the leading and the stride offset."""
    lines = packed(matrix.T if is_transposed else matrix, bits).view(np.uint8)
    line, byte, height = *np.indices(lines.shape), 128 // atom
    down = height * span
    across = -(-len(lines) // height) * down
    place = line // height * down + line % height * span + byte // span * across + byte % span
    place ^= (place >> 7) % (span // atom) * atom
    image = np.zeros(SHARED_BYTES // 2, np.uint8)
    image[place] = lines
    return image, *((down, across) if is_transposed and span == 16 else (across, down))


def descriptor(start, leading, stride, span, atom=16):
    mode = 1 if atom == 32 else {16: 0, 128: 2, 64: 4, 32: 6}[span]
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | mode << 61


def run(body, inputs, count, target, gpu=None, image=None, wide="", directives=""):
    """Each input is [block, thread, word], and `{a}` in the body stands for its registers. `{d}` are the results.

    `image` is what each block's shared memory, `all`, starts with. The names in `wide` are of f64 registers.
    """
    blocks, threads, _ = next(iter(inputs.values())).shape
    data = np.ascontiguousarray(np.concatenate([*inputs.values()], 2, dtype=np.uint32))
    lines, lists, offset = [], {}, 0
    for name, words in [*((name, each.shape[2]) for name, each in inputs.items()), ("d", count)]:
        size = 8 if name in wide else 4
        lists[name] = [f"{name}_{index}" for index in range(4 * words // size)]
        lines.append(f".reg .{'f64' if name in wide else 'b32'} {name}_<{len(lists[name])}>;")
        for register in lists[name] if name != "d" else ():
            lines.append(f"ld.global.b{8 * size} {register}, [from + {offset}];")
            offset += size
    stores = [f"st.global.b{8 * size} [to + {size * at}], {each};" for at, each in enumerate(lists["d"])]
    fill = f"""mov.u32 i, %tid.x; FILL: mad.lo.u32 w, ctaid_x, {SHARED_BYTES // 16}, i; mad.wide.u32 at, w, 16, image;
        ld.global.v4.u32 v, [at]; mov.u32 w, all; mad.lo.u32 w, i, 16, w; st.shared.v4.u32 [w], v;
        add.u32 i, i, ntid_x;
        setp.lt.u32 p, i, {SHARED_BYTES // 16}; @p bra FILL; bar.sync 0;"""
    ptx = f""".version 9.1 .target {target} .address_size 64
        .extern .shared .align 1024 .b8 all[];
        .entry k(.param .u64 p0, .param .u64 p1, .param .u64 p2) {directives} {{
        .reg .b64 from, to, image, at; .reg .b32 t, i, w, x; .reg .v4 .b32 v; .reg .pred p, q; {GEOMETRY}
        ld.param.u64 from, [p0]; ld.param.u64 to, [p1]; ld.param.u64 image, [p2];
        mad.lo.u32 t, ctaid_x, ntid_x, tid_x; mad.wide.u32 from, t, {offset}, from;
        mad.wide.u32 to, t, {4 * count}, to;
        {chr(10).join(lines)}
        {fill if image is not None else ""}
        {body.format(**{name: "{" + ", ".join(each) + "}" for name, each in lists.items()})}
        {" ".join(stores)} }}"""
    out = np.zeros((blocks, threads, count), np.uint32)
    shared = 0 if image is None else SHARED_BYTES + 64
    ptxlab.load(ptx, gpu, timeout=60).get_function("k")(blocks, threads, (data, out, image), shared)
    return out


def multiply(opcode, types, a, b, c, target, gpu=None, bits=None, rest="", **extras):
    """By `mma`, on stacks of matrices. `types` are those of A, B and the sums, and a sparse A has what is kept."""
    bits, (m, n) = bits or bits_of(types[0]), c.shape[1:]
    shifts = [np.uint64(2 * (type == "e2m1" and bits == 8)) for type in types]
    places = a_places(m, a.shape[2], bits), b_places(b.shape[1], bits), sum_places(m, n)
    inputs = {
        name: packed((codes(matrix, type) << shift)[:, *where], bits_of(type) if name == "c" else bits)
        for name, matrix, type, where, shift in zip("abc", (a, b, c), types, places, shifts, strict=True)
    }
    body = f"{opcode} {{d}}, {{a}}, {{b}}, {{c}}{rest};"
    words = run(body, inputs | extras, inputs["c"].shape[2], target, gpu, wide="abcd" * (bits == 64))
    result = np.zeros(c.shape, DTYPES[types[2]])
    result[:, *places[2]] = words.view(result.dtype)
    return result


def multiply_by_warpgroup(
    opcode, types, a, b, c, span=128, transposes=(0, 0), in_registers=False, signs="1, 1", metadata=None
):
    """By `wgmma`, on stacks of matrices."""
    bits, (blocks, _, n), places = bits_of(types[0]), c.shape, sum_places(16, c.shape[2])
    sides = [
        [in_shared(each, bits, span, is_transposed) for each in stack]
        for stack, is_transposed in zip(
            (codes(a, types[0]), codes(b, types[1]).swapaxes(1, 2)), transposes, strict=True
        )
    ]
    image = np.stack([np.concatenate([left[0], right[0]]) for left, right in zip(*sides, strict=True)])
    left, right = (descriptor(at * SHARED_BYTES // 2, *side[0][1:], span) for at, side in enumerate(sides))
    inputs = {"c": packed(codes(c, types[2]).reshape(blocks, 4, 16, n)[:, :, *places], bits_of(types[2]))}
    inputs["a"] = packed(codes(a, types[0]).reshape(blocks, 4, 16, -1)[:, :, *a_places(16, a.shape[2], bits)], bits)
    inputs = {name: each.reshape(blocks, 128, -1) for name, each in inputs.items()}
    operands = ["{d}", "{a}" if in_registers else left, right]
    if metadata is not None:
        inputs["e"], operands = metadata[0], [*operands, "e_0", metadata[1]]
    operands += [1, *[signs] * (types[2] != "s32"), *transposes[in_registers:] * (bits == 16)]
    count = inputs["c"].shape[2]
    body = "".join(f"mov.b32 d_{index}, c_{index};" for index in range(count))
    body += f"fence.proxy.async; wgmma.fence.sync.aligned; {opcode} {', '.join(map(str, operands))};"
    body += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
    result = np.zeros((blocks, 4, 16, n), DTYPES[types[2]])
    result[:, :, *places] = (
        run(body, inputs, count, "sm_90a", image=image).view(result.dtype).reshape(blocks, 4, 32, -1)
    )
    return result.reshape(c.shape)
