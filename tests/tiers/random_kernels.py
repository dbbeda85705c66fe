"""Random kernels that lean towards what tier 2 treats specially: indices, divergence, loops, NaNs and bad accesses.

They are full of races. On one host thread, both tiers must still run them in the same order.
"""

import itertools
import random

import numpy as np
from kernels import GEOMETRY

WORDS, RESULTS = 4096, 16
"""In each buffer, and of each thread."""
_BLOCKS = [(32,), (64,), (128,), (96,), (16, 16), (8, 8), (4, 4, 4), (48, 2), (32, 3), (50,), (5, 7, 2), (20,)]
_SMALL_BLOCKS = [(1,), (2,), (3,), (2, 2), (2, 3), (8,), (4, 2, 2)]
_GRIDS = [(1,), (2,), (3,), (2, 2), (5,), (3, 1, 2)]
_WIDE_GRIDS = [(16,), (37,), (8, 4), (3, 5, 2), (7, 3)]
_SPECIALS = [f"%{name}.{axis}" for name in ("tid", "tid", "ctaid", "ntid") for axis in "xxy"] + ["%tid.z", "%nctaid.x"]
_COPIED_SPECIALS = [name[1:].replace(".", "_") for name in _SPECIALS]
_SMALL = [0, 1, 1, 2, 3, 4, 4, 5, 7, 8, 15, 16, 31, 32, 33, 64, 127, 128, -1, -2, -16, -32]
_EXTREME = [0x7FFFFFF0, 0x7FFFFFFF, 0x80000000, 0xFFFFFFE0, 0x3FFFFFF0, 0x7FC00001, 0xFF800000, 0x3F800000, 0x00FFFFF0]
_COUNTS = {"r": 8, "d": 3, "p": 3, "h": 2}
_HEAD = f""".version 8.0
.target sm_80
.address_size 64
.func (.reg .b32 y) twist(.reg .b32 x) {{ mad.lo.u32 y, x, 5, 1; ret; }}
.func (.param .b32 y) climb(.param .b32 x, .param .align 8 .b8 pair[8]) {{
.reg .b32 a, b, c; .reg .pred p; ld.param.s8 a, [x]; ld.param.v2.b32 {{b, c}}, [pair]; and.b32 c, c, 3;
again: st.param.b32 [y], a; setp.eq.u32 p, c, 0; @p ret;
call (a), twist, (b); xor.b32 b, a, c; sub.u32 c, c, 1; bra again; }}
.visible .entry k(.param .u64 results, .param .u64 source, .param .u64 sink, .param .u32 n) {{
.reg .b32 %r<8>, %c<99>, %t, %a, %b, %fuel, %v<4>; .reg .b64 %d<3>, %x, %source, %sink; .reg .pred %p<3>, %q;
.reg .b16 %h<2>; {GEOMETRY}
ld.param.u64 %source, [source]; ld.param.u64 %sink, [sink]; mov.u32 %fuel, 12;
mad.lo.u32 %a, ctaid_z, nctaid_y, ctaid_y; mad.lo.u32 %t, %a, nctaid_x, ctaid_x;
mad.lo.u32 %t, %t, ntid_z, tid_z; mad.lo.u32 %t, %t, ntid_y, tid_y; mad.lo.u32 %t, %t, ntid_x, tid_x;
.local .align 16 .b8 own[{4 * 64}];"""


class RandomKernel:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.is_private = rng.random() < 0.25
        """Its blocks are small, and can be packed."""
        self.block = rng.choice(_SMALL_BLOCKS if self.is_private else _BLOCKS)
        self.grid = rng.choice(_WIDE_GRIDS if self.is_private else _GRIDS)
        self.recklessness, self.floatiness = rng.choice([0, 0, 0.02, 0.2]), rng.choice([0, 0.1, 0.5])
        self.numbers, self.counters, self.labels, self.breaks = itertools.count(), itertools.count(), [], []
        lines = [_HEAD, *[f".shared .align 16 .b8 tile[{4 * WORDS}];"] * (not self.is_private)]
        for index in range(_COUNTS["r"]):
            start = rng.choice([*_SPECIALS, "%t", "%t", "%t", self.constant(), None])
            lines.append(f"mov.u32 %r{index}, {start};" if start is not None else f"ld.param.u32 %r{index}, [n];")
        lines += [f"cvt.u64.u32 %d{i}, %r{i}; setp.lt.u32 %p{i}, %r{i}, %r{i + 3};" for i in range(3)]
        lines += ["cvt.u16.u32 %h0, %r0; mov.b16 %h1, 3;", *self.statements(rng.randint(6, 22), 0)]
        lines += [f"ld.param.u64 %x, [results]; mad.wide.u32 %x, %t, {4 * RESULTS}, %x;"]
        outputs = [f"st.global.u32 [%x+{4 * i}], %r{i};" for i in range(8)]
        outputs += [f"st.global.u64 [%x+{32 + 8 * i}], %d{i};" for i in range(3)]
        outputs += ["st.global.u16 [%x+56], %h0;", "@%p0 st.global.u16 [%x+58], 1;", "@%p1 st.global.u16 [%x+60], 1;"]
        self.text = "\n".join([*lines, *rng.sample(outputs, rng.randint(2, len(outputs))), "}"])

    def arguments(self):
        """Both buffers hold small numbers, floats, and NaNs of any kind."""
        rng, threads = np.random.default_rng(self.random.getrandbits(32)), np.prod(self.grid) * np.prod(self.block)
        kinds = rng.integers(0, 40, WORDS), rng.standard_normal(WORDS, np.float32).view(np.uint32)
        words = np.choose(rng.integers(0, 3, WORDS), [*kinds, rng.integers(0, 1 << 23, WORDS) | 0x7F800000])
        source, n = words.astype(np.uint32), np.uint32(self.random.choice([3, 17, 40, 64, 100]))
        return np.zeros(threads * RESULTS, np.uint32), source, source[::-1].copy(), n

    def pick(self, *choices):
        return self.random.choice(choices)

    def register(self, kind="r"):
        return f"%{kind}{self.random.randrange(_COUNTS[kind])}"

    def constant(self):
        return self.random.choice(_EXTREME if self.random.random() < 0.1 else _SMALL)

    def operand(self, kind="r"):
        return self.register(kind) if self.random.random() < 0.5 else self.constant() if kind != "h" else 5

    def position(self):
        """Of a bit field. A constant one must be a byte."""
        operand = self.operand()
        return operand % 256 if isinstance(operand, int) else operand

    def index(self):
        return self.pick("%t", "tid_x", self.register(), self.register())

    def guard(self):
        return f"@{self.pick('', '!')}{self.register('p')} " if self.random.random() < 0.15 else ""

    def label(self):
        return f"L{next(self.numbers)}"

    def statements(self, count, depth):
        makers = {
            self.arithmetic: 10,
            self.mix_bits: 1,
            self.access: 5,
            self.compare: 1,
            self.leave: 0.25,
            self.jump: 0.5,
        }
        makers |= {self.choose: 1.5, self.repeat: 1, self.switch: 0.1} if depth < 3 else {}
        makers |= {} if self.is_private else {self.cooperate: 1.5}
        chosen = self.random.choices([*makers], [*makers.values()], k=count)
        return [line for maker in chosen for line in maker(depth)]

    def arithmetic(self, _):
        r, d, h, p, pick = self.register, lambda: self.register("d"), self.register("h"), self.register("p"), self.pick
        sign, to = pick("u", "s"), r()
        if self.random.random() < self.floatiness:
            return [self.guard() + self.floating_point(to)]
        if self.random.random() < self.floatiness / 4:
            return [f"{self.guard()}mov.b32 {to}, {pick(0, 0x7FC00001, 0xFFC00000)};"]
        line = pick(
            f"{pick('add', 'add', 'sub', 'mul.lo')}.s32 {to}, {self.index()}, {self.operand()};",
            f"{pick('add', 'sub', 'min', 'max', 'mul.hi', 'div', 'rem')}.{sign}32 {to}, {self.operand()}, {r()};",
            f"mad.lo.s32 {to}, {pick(r(), *_COPIED_SPECIALS)}, {self.operand()}, {self.index()};",
            f"{pick('and', 'or', 'xor')}.b32 {to}, {self.index()}, {self.operand()};",
            f"{pick('shl.b', 'shr.u', 'shr.s')}32 {to}, {self.index()}, {pick(1, 2, 3, 4, 5, 6, 31, 32, r())};",
            f"mov.b32 {to}, {pick(self.operand(), '%t', *_SPECIALS)};",
            pick(f"not.b32 {to}, {r()};", f"neg.s32 {to}, {r()};", f"selp.b32 {to}, {r()}, {self.operand()}, {p};"),
            pick(f"cvt.{sign}64.{sign}32 {d()}, {r()};", f"mul.wide.{sign}32 {d()}, {r()}, {self.operand()};"),
            f"{pick('add.s', 'sub.s', 'mul.lo.s', 'and.b', 'or.b')}64 {d()}, {d()}, {self.operand('d')};",
            f"{pick('shl.b', 'shr.u', 'shr.s')}64 {d()}, {d()}, {pick(1, 4, 5, 31, 32, 33, 64)};",
            pick(f"cvt.u32.u64 {to}, {d()};", f"mov.b64 {{%r0, %r1}}, {d()};", f"mov.b64 {d()}, {{{r()}, {r()}}};"),
            pick(f"cvt.u16.u32 {h}, {r()};", f"cvt.{sign}32.{sign}16 {to}, {h};", f"add.s16 {h}, {h}, 9000;"),
            pick(f"cvt.{sign}32.{sign}8 {to}, {r()};", f"add.cc.u32 {to}, {r()}, {r()};", f"addc.u32 {to}, {r()}, 0;"),
        )
        return [self.guard() + line]

    def mix_bits(self, _):
        """Under a choice, which LLVM merges with them."""
        a, b, c, to = (self.register() for _ in range(4))
        line = self.pick(
            f"copysign.f32 %a, {a}, {b};",
            f"lop3.b32 %a, {a}, {b}, {self.pick(c, 0xFF00FF)}, {self.pick(0xCA, 0xE4, self.random.randrange(256))};",
            f"bfi.b32 %a, {a}, {b}, {self.position()}, 9;",
            f"bfe.{self.pick('u', 's')}32 %a, {a}, {self.position()}, 7;",
            f"prmt.b32 %a, {a}, {b}, {self.pick(c, 0x7610, 0x1032)};",
            f"shf.{self.pick('l', 'r')}.wrap.b32 %a, {a}, {self.pick(a, b)}, {self.operand()};",
            f"{self.pick('popc', 'clz', 'brev')}.b32 %a, {a};",
            f"dp4a.{self.pick('u', 's')}32.{self.pick('u', 's')}32 %a, {a}, {b}, {c};",
            f"{self.pick('add', 'max')}.f16x2 %a, {a}, {b};",
        )
        return [line, f"selp.b32 {to}, %a, {self.pick(a, b, c)}, {self.register('p')};"]

    def floating_point(self, to):
        r, d, pick = self.register, lambda: self.register("d"), self.pick
        return pick(
            f"{pick('add', 'mul', 'sub', 'add.ftz', 'mul.sat', 'div.rn', 'min', 'add.rz')}.f32 {to}, {to}, {r()};",
            f"fma.rn{pick('', '.ftz')}.f32 {to}, {r()}, {pick(r(), '0f3F800000', '0f7FC00123')}, {to};",
            f"{pick('neg', 'abs', 'sqrt.rn', 'ex2.approx', 'cvt.rni.f32', 'cvt.rzi.s32')}.f32 {to}, {r()};",
            pick(f"cvt.rn.f32.s32 {to}, {r()};", f"cvt.f64.f32 {d()}, {r()};", f"cvt.rn.f32.f64 {to}, {d()};"),
            pick(f"{pick('add', 'mul', 'sub')}.f64 {d()}, {d()}, {d()};", f"fma.rn.f64 {d()}, {d()}, {d()}, {d()};"),
            pick(f"cvt.rn.f16.f32 %h0, {r()};", f"cvt.f32.f16 {to}, %h0;", f"copysign.f32 {to}, {r()}, {r()};"),
            f"setp.{pick('lt', 'geu', 'nan')}.f32 {r('p')}, {r()}, {r()};",
        )

    def test(self, to):
        relation, sign = self.pick("lt", "le", "gt", "ge", "eq", "ne"), self.pick("u", "s")
        return f"setp.{relation}.{sign}32 {to}, {self.pick(self.index(), 'ctaid_x')}, {self.operand()};"

    def compare(self, _):
        p = lambda: self.register("p")  # noqa: E731
        logic = f"{self.pick('and', 'or', 'xor')}.pred {p()}, {p()}, {p()};"
        return [self.guard() + self.pick(self.test(p()), self.test(p()), logic, f"mov.pred {p()}, 1;")]

    def access(self, _):
        spaces = ["source", "sink", "sink", "local"] + ["shared", "shared", "generic"] * (not self.is_private)
        space, (type, size) = self.pick(*spaces), self.pick(*[("u32", 4)] * 4, ("u64", 8), ("s8", 1), ("v4.u32", 16))
        room = (64 if space == "local" else WORDS) * 4 // size
        stride, is_reckless = self.pick(1, 1, 1, 2, 3, 17), self.random.random() < self.recklessness
        lines = [f"mad.lo.s32 %a, {self.index()}, {stride}, {self.pick(0, 0, 1, -3, 'ctaid_x')};"]
        if is_reckless and self.pick(0, 1):
            # Only the last lanes' last accesses are outside, if any.
            lines = [f"add.s32 %a, tid_x, {room - self.block[0] - self.pick(0, 1, 2, 3)};"]
        guard = self.guard()
        if not is_reckless and self.random.random() < 0.4:
            lines, guard = [*lines, f"setp.lt.u32 %q, %a, {room - 4};"], "@%q "
        elif not is_reckless:
            lines += [f"and.b32 %a, %a, {room // 2 - 1};"]
        base = {"source": "%source", "sink": "%sink", "local": "own"}.get(space, "tile")
        lines += [f"{'cvta.shared' if space == 'generic' else 'mov'}.u64 %x, {base};"]
        lines += [f"mad.wide.{self.pick('s', 'u')}32 %x, %a, {size}, %x;"]
        named = {"source": ".global", "sink": self.pick(".global", ""), "generic": ""}.get(space, f".{space}")
        for _ in range(self.pick(1, 1, 2, 3)):
            address = f"[%x+{self.pick(0, 1, 2, 3) * size + (is_reckless and self.pick(0, 0, 0, 2))}]"
            value = self.register("d" if size == 8 else "r")
            value = "{%r" + ", %r".join(map(str, self.random.sample(range(8), 4))) + "}" if size == 16 else value
            if size == 4 and space not in ("source", "local") and self.random.random() < 0.25:
                update = f"{named}.{self.pick('add.u32', 'add.f32', 'max.s32', 'xor.b32', 'inc.u32')}"
                start = self.pick(f"red{update}", f"atom{update} {self.register()},")
                lines += [f"{guard}{start} {address}, {value};"]
                continue
            is_load = space == "source" or self.random.random() < 0.5
            lines += [
                guard
                + (f"ld{named}.{type} {value}, {address};" if is_load else f"st{named}.{type} {address}, {value};")
            ]
        return lines

    def cooperate(self, depth):
        to, value, mode = self.register(), self.register(), self.pick("bfly", "down", "idx")
        return self.pick(
            *[["bar.sync 0;"]] * (4 if depth == 0 or self.recklessness else 0),
            [f"activemask.b32 %a; vote.sync.ballot.b32 {to}, {self.register('p')}, %a;"],
            [f"activemask.b32 %a; shfl.sync.{mode}.b32 {to}, {value}, {self.operand()}, 31, %a;"],
            [f"activemask.b32 %a; bfind.u32 %b, %a; shfl.sync.idx.b32 {to}, {value}, %b, 31, %a;"],
            [f"vote.sync.any.pred %p0, {self.register('p')}, -1;"] if depth == 0 else [],
            [f"{self.guard()}atom.global.add.{self.pick('u32', 'f32')} {to}, [%sink+{self.pick(0, 8)}], {value};"],
            [f"{self.guard()}call ({to}), twist, ({value});"],
            [
                f"{{ .param .b32 x, y; .param .align 8 .b8 pair[8]; st.param.b32 [x], {self.operand()};",
                f"st.param.b32 [pair], {value}; st.param.b32 [pair+4], {self.index()};",
                f"call (y), climb, (x, pair); ld.param.b32 {to}, [y]; }}",
            ],
            [f"bar.red.popc.u32 {to}, 1, {self.register('p')};"] if depth == 0 else [],
        )

    def leave(self, _):
        return [self.test("%q"), f"@%q {self.pick('ret', 'exit', 'trap' if self.recklessness > 0.1 else 'ret')};"]

    def jump(self, _):
        """Out of a loop, or back to anywhere, while there is fuel."""
        if self.breaks and self.random.random() < 0.6:
            return [self.test("%q"), f"@%q bra {self.pick(*self.breaks)};"]
        self.labels.append(self.label())
        condition = [self.test("%q"), "setp.gt.and.s32 %q, %fuel, 0, %q; sub.s32 %fuel, %fuel, 1;"]
        return [f"{self.labels[-1]}:", *condition, f"@%q bra {self.pick(*self.labels)};"]

    def choose(self, depth):
        otherwise, end = self.label(), self.label()
        head = self.pick([self.test("%q"), f"@%q bra {otherwise};"], [f"@!{self.register('p')} bra {otherwise};"])
        first, second = (self.statements(self.pick(*counts), depth + 1) for counts in ((1, 2, 4), (0, 0, 2)))
        return [*head, *first, *[f"bra {end};"] * bool(second), f"{otherwise}:", *second, f"{end}:"]

    def switch(self, depth):
        table, *cases = (self.label() for _ in range(3))
        head = [f"{table}: .branchtargets {', '.join(cases)};", f"and.b32 %a, {self.index()}, 1; brx.idx %a, {table};"]
        return [*head, *(line for case in cases for line in (f"{case}:", *self.statements(1, depth + 1)))]

    def repeat(self, depth):
        """Some are long enough to use up a warp's turn."""
        start, end, counter = self.label(), self.label(), f"%c{next(self.counters)}"
        is_uniform, longest = self.random.random() < 0.5, 2047 if depth == 0 and self.random.random() < 0.3 else 3
        first = f"mov.u32 {counter}, {longest};" if is_uniform else f"and.b32 {counter}, {self.index()}, {longest};"
        self.breaks.append(end)
        body = self.statements(self.pick(1, 3, 5), depth + 1)
        self.breaks.pop()
        body += ["bar.sync 0;"] * (is_uniform and depth == 0 and not self.is_private and self.pick(0, 1))
        # The order in which warps get here shows where their turns end. A count never looks like a spin.
        body += ["atom.global.add.u32 %v0, [%sink+16], 1; mad.lo.u32 %r7, %r7, 3, %v0;"] * (
            longest > 3 and not self.is_private
        )
        step = f"add.s32 {(walker := self.register())}, {walker}, {self.pick(1, 32, counter)};"
        last = f"setp.gt.s32 %q, {counter}, 0; sub.s32 {counter}, {counter}, 1; @%q bra {start};"
        return [first, f"{start}:", *body, step, last, f"{end}:"]
