REGISTERS = " ".join(f".reg .{type} {type}_;" for type in "pred b16 b32 u32 s32 f32 b64 u64 f64".split())


def module(*lines, version="9.0", target="sm_90", top=""):
    """`top` is line 4, and the first of `lines` is line 6."""
    head = f".version {version}\n.target {target}\n.address_size 64\n{top}\n.visible .entry k() {{ {REGISTERS}"
    return "\n".join([head, *lines, "}\n"])
