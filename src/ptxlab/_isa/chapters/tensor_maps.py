"""`tensormap`: editing a tensor map on the device."""

from ptxlab._isa import tensor_map
from ptxlab._isa.chapters.memory import SCOPES, order_before
from ptxlab._isa.definition import Op, declare, instruction, per_thread
from ptxlab._isa.floors import BLACKWELL, LEFT_OPEN
from ptxlab._isa.tensor_map import ALIGNMENT, MOST_AXES, SIZE
from ptxlab._isa.warp import Pointer
from ptxlab._lanes import memory
from ptxlab._lanes.operations import minimum
from ptxlab._lanes.values import Value

_MAPS = f"sm_90a {BLACKWELL}"
_MAP = "global|shared::cta?.b1024"
_REPLACE = "tensormap.replace.tile"
_CLASSES = "alloc_small|alloc_large|alloc_same"


@instruction(f"{_REPLACE}.global_address.{_CLASSES}?.{_MAP}.b64 [map], value", f"8.3 {_MAPS}", {_CLASSES: "9.5"})
@instruction(f"{_REPLACE}.rank.{_MAP}.b32 [map], value", f"8.3 {_MAPS}")
@instruction(f"{_REPLACE}.box_dim|global_dim|element_stride.{_MAP}.b32 [map], axis:u32#=0-4, value", f"8.3 {_MAPS}")
@instruction(f"{_REPLACE}.global_stride.{_MAP}.b64 [map], axis:u32#=0-4, value", f"8.3 {_MAPS}")
@per_thread
def replace(op: Op, map: Pointer, *operands: Value) -> None:
    field = tensor_map.field(op.warp.reach(map, SIZE, ALIGNMENT, writes=True), op.words[2])
    if len(operands) == 2:
        op.warp.require(operands[0] < MOST_AXES, "a tensor has no axis {}", operands[0])
        field = field.at(operands[0])
    # What is too large must not wrap to a value that is valid.
    field.set(minimum(operands[-1], field.type.highest).to(field.type))


for _field, _values, _floor in (
    ("elemtype", "0-12", f"8.3 {_MAPS}"),
    ("elemtype", "13-15", f"8.7 {BLACKWELL}"),
    ("interleave_layout", "0-2", f"8.3 {_MAPS}"),
    ("swizzle_mode", "0-3", f"8.3 {_MAPS}"),
    ("swizzle_mode", "4", "8.8 sm_103a sm_107a"),
    ("swizzle_atomicity", "0-3", f"8.6 {BLACKWELL}"),
    ("fill_mode", "0-1", f"8.3 {_MAPS}"),
):
    instruction(f"{_REPLACE}.{_field}.{_MAP}.b32 [map], value#={_values}", _floor)(replace)
declare(f"{_REPLACE}.alloc_small|alloc_large.{_MAP} [map]", f"9.5 {_MAPS}", reason=LEFT_OPEN)
declare(f"tensormap.query.alloc_class_large.{_MAP} p:pred, [map]", f"9.5 {_MAPS}", reason=LEFT_OPEN)


@instruction(
    f"tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.{SCOPES}.sync.aligned "
    "[to], [from_:source], _size:u32#=128",
    "8.3 sm_90",
)
def publish(op: Op, to: Pointer, source: Pointer) -> None:
    op.warp.gather()
    target, own = (
        op.warp.reach(each._replace(address=each.address.lane(0)), SIZE, SIZE, writes=each is to)
        for each in (to, source)
    )
    memory.copy(target, own, SIZE)
    order_before(op)
