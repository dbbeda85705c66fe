"""`tcgen05`: Blackwell's tensor memory, and the products that accumulate in it."""

import functools

from ptxlab._isa.declared.matrices import repeated, repeats
from ptxlab._isa.definition import Form, declare

_declare = functools.partial(declare, group="tensor-core instructions")
DATA_CENTRE = "8.6 sm_100f sm_110f"
RUBIN = "9.4 sm_107f"
GROUP = "cta_group::1|cta_group::2"
MULTICAST = "multicast::cluster|multicast::cluster::16b|multicast::cluster::32b"
MULTICAST_FLOORS = {"multicast::cluster::16b": "9.4", "multicast::cluster::32b": RUBIN}
_EXACT = "8.6 sm_100a sm_103a sm_107a sm_110a"


def mask(form: Form) -> list[str]:
    """The operand that names the blocks of a multicast."""
    return [f"mask:b{32 if 'multicast::cluster::32b' in form else 16}^"] * bool(form.pick(MULTICAST))


_EXCLUSIVE = {"exclusive": "9.4"}
_COLUMNS = "columns:u32=32/64/128/256/512"
_declare(f"tcgen05.alloc.{GROUP}.sync.aligned.shared::cta?.b32 [a], {_COLUMNS}", DATA_CENTRE)
_declare(f"tcgen05.dealloc.{GROUP}.sync.aligned.b32 address^, {_COLUMNS}", DATA_CENTRE)
_declare(
    f"tcgen05.alloc.exclusive.{GROUP}.sync.aligned.shared::cta?.b32 [a], columns:u32=32-576%32", DATA_CENTRE, _EXCLUSIVE
)
_declare(f"tcgen05.dealloc.exclusive.{GROUP}.sync.aligned.b32 address^, columns:u32=32-576%32", DATA_CENTRE, _EXCLUSIVE)
_declare(f"tcgen05.relinquish_alloc_permit.{GROUP}.sync.aligned", DATA_CENTRE)
_declare("tcgen05.wait::ld|wait::st.sync.aligned", DATA_CENTRE)
_declare("tcgen05.fence::before_thread_sync|fence::after_thread_sync", DATA_CENTRE)
_declare(f"tcgen05.shift.{GROUP}.down [a:u32]", _EXACT)
for _shape in ("128x256b|4x256b|128x128b", "64x128b.warpx2::02_13|warpx2::01_23", "32x128b.warpx4"):
    for _formats in ("", ".b8x16.b6x16_p32|b4x16_p64"):
        _declare(f"tcgen05.cp.{GROUP}.{_shape}{_formats} [a:u32], descriptor:b64^", DATA_CENTRE)
_declare(
    f"tcgen05.commit.{GROUP}.mbarrier::arrive::one.sync_restrict::shared::read::mma::a?.shared::cluster?.{MULTICAST}?.b64",
    DATA_CENTRE,
    MULTICAST_FLOORS | {"sync_restrict::shared::read::mma::a": RUBIN},
    operands=lambda form: ", ".join(["[barrier]", *mask(form)]),
)


def _transfer(form: Form) -> str:
    count, offset = (
        repeats(form) * (2 if "16x128b" in form else 4 if "16x256b" in form else 1),
        ["offset:u32#"] * ("16x32bx2" in form),
    )
    if "st" in form:
        return ", ".join(["[a:u32]", *offset, f"r:b32*{count}!"])
    data = [f"d:b32*{-(-count // 32)}", f"d2:b32*{count // 2}"] if "spcompress" in form else [f"d:b32*{count}"]
    return ", ".join([*data, *["d3:1%"] * ("red" in form), "[a:u32]", *offset])


_TRANSFER = f"sync.aligned.16x64b|16x128b|16x256b|32x32b|16x32bx2.{repeated(128)}"
_TOO_MANY = ["16x128b x128", "16x256b x64|x128"]
_declare(f"tcgen05.ld.{_TRANSFER}.pack::16b?.b32", DATA_CENTRE, never=_TOO_MANY, operands=_transfer)
_declare(f"tcgen05.st.{_TRANSFER}.unpack::16b?.b32", DATA_CENTRE, never=_TOO_MANY, operands=_transfer)
_declare(
    f"tcgen05.ld.red.sync.aligned.32x32b|16x32bx2.{repeated(128, 2)}.min|max.abs?.NaN?.f32|u32|s32",
    "8.8 sm_103f sm_110f",
    never=["abs|NaN !f32"],
    operands=_transfer,
)
_declare(
    f"tcgen05.ld.red?.spcompress.sync.aligned.32x32b.{repeated(128, 4)}.min|max.sp::2:4.abs?.NaN?.f32.b2",
    "9.4 sm_107a",
    never=["NaN !red"],
    operands=_transfer,
)


def _product(form: Form, a: str, has_mask: bool, is_scaled: bool) -> str:
    operands = [
        "[d:u32]",
        a,
        "b:b64^",
        *["[metadata:u32]"] * bool(form.pick("sp|decompress::lut::b")),
        "instruction:b32^",
    ]
    operands += ["[scale_a:u32]", "[scale_b:u32]"] * ("block_scale" in form)
    operands += [f"disabled:b32*{8 if 'cta_group::2' in form else 4}!"] * has_mask + ["accumulates:pred"]
    return ", ".join(operands + ["scale:u32#=0-15"] * is_scaled + ["zeroed:b64^?"] * ("ws" in form))


def _collector(*buffers: str) -> str:
    return "|".join(
        f"collector::{buffer}::{use}" for buffer in buffers for use in ("fill", "use", "lastuse", "discard")
    )


_KINDS = "kind::f16|kind::tf32|kind::f8f6f4|kind::i8|kind::ti16"
_SCALE_SIZES = "scale_vec::1X|scale_vec::2X|scale_vec::4X"
_HINTS = f"decompress::lut::b?.{_collector('a')}?.{_collector('b')}?"
_FLOORS = {
    "kind::i8": "8.6 sm_100a sm_110a",
    "kind::mxf4nvf4": "8.7",
    "block16|block32": "8.8",
    _SCALE_SIZES: _EXACT,
    "sp kind::mxf4|kind::mxf4nvf4": _EXACT,
    f"kind::ti16|decompress::lut::b|{_collector('b')}": RUBIN,
}
_CONFLICTS = [
    "decompress::lut::b sp|ashift",
    "decompress::lut::b !kind::f8f6f4|kind::mxf8f6f4",
    "ashift collector::a::fill|collector::a::use",
    "kind::mxf8f6f4 scale_vec::2X|scale_vec::4X|block16",
    "kind::mxf4 scale_vec::1X|scale_vec::4X|block16",
    "kind::mxf4nvf4 !scale_vec::2X|scale_vec::4X|block16|block32",
]


def _products(syntax: str, floor: str = DATA_CENTRE, has_mask: bool = False, is_scaled: bool = False) -> None:
    for a, never in (("a:b64^", [*_CONFLICTS, "ashift"]), ("[a:u32]", _CONFLICTS)):
        operands = functools.partial(_product, a=a, has_mask=has_mask, is_scaled=is_scaled)
        _declare(f"tcgen05.mma.{syntax}", floor, _FLOORS, never=never, operands=operands)


for _has_mask in (False, True):
    _products(f"sp?.{GROUP}.{_KINDS}.ashift?.{_HINTS}", has_mask=_has_mask)
    _products(f"sp?.{GROUP}.kind::f16|kind::tf32.ashift?.{_HINTS}", "8.6 sm_100f", _has_mask, is_scaled=True)
_products(f"sp?.{GROUP}.kind::mxf8f6f4|kind::mxf4|kind::mxf4nvf4.block_scale.{_SCALE_SIZES}|block16|block32?.{_HINTS}")
_products(f"ws.sp?.cta_group::1.{_KINDS}.{_collector('b0', 'b1', 'b2', 'b3')}?")
