"""`ptxlab run --trace` and `--profile`."""

import json
import re

import pytest
from click.testing import CliRunner
from kernels import text

from ptxlab._cli.main import main


@pytest.fixture
def run(tmp_path):
    def run(body, line, **parts):
        (tmp_path / "k.ptx").write_text(text(body, **parts))
        return CliRunner().invoke(main, ["run", str(tmp_path / "k.ptx"), "u32x4096", "--json", *line.split()])

    return lambda *arguments, **parts: json.loads(run(*arguments, **parts).stdout)


def test_a_trace_has_one_threads_values_up_to_its_fault(run):
    body = """cvt.rn.f32.u32 %f1, %t;
    neg.s32 %r1, %t;
    setp.eq.u32 %p1, %t, 0;
    @%p1 add.u32 %r0, %r0, 1;
    shfl.sync.idx.b32 %r2, %t, 0, 31, -1;
    ld.global.u32 %r3, [%mine + 15764];"""
    result = run(body, "--grid 4 --block 40 --cluster 2 --trace 3:35")
    values = [re.split(r";\s*", line)[-1] for line in result["trace"][-6:]]
    assert values[:5] == [
        "%t=155 -> %f1=155",
        "%t=155 -> %r1=-155",
        "%t=155 -> %p1=false",
        "%p1=false %r0=0 (not taken)",
        "%t=155 -> %r2=152",
    ]
    assert re.fullmatch("%mine=0x[0-9a-f]+", values[5]) and result["error"]["type"] == "MemoryFault"
    assert "names the thread (40, 0, 0)" in run(body, "--block 40 --trace 40")["error"]["message"]


@pytest.mark.parametrize(
    ("type", "stride", "sectors", "conflicts"),
    [
        ("u32 %r2", 0, 1, 0),
        ("u32 %r2", 4, 4, 0),
        ("u32 %r2", 8, 8, 1),
        ("u32 %r2", 128, 32, 31),
        ("u32 %r2", 132, 32, 0),
        ("u8 %r2", 1, 1, 0),
        ("u64 %rd2", 8, 8, 0),
        ("v4.u32 {%r2, %r3, %r4, %r5}", 16, 16, 0),
        ("v4.u32 {%r2, %r3, %r4, %r5}", 32, 32, 4),
    ],
)
def test_sectors_and_banks(run, type, stride, sectors, conflicts):
    body = f""".shared .align 16 .b8 s[8192]; mov.u32 %r1, s; mad.lo.u32 %r1, %t, {stride}, %r1;
    mad.wide.u32 %rd1, %t, {stride}, %out;
    ld.shared.{type}, [%r1]; ld.global.{type}, [%rd1];"""
    (row,) = [each for each in run(body, "--block 32 --profile")["profile"] if each["shared_requests"]]
    assert (row["instructions"], row["global_requests"], row["sectors"], row["bank_conflicts"]) == (
        2,
        1,
        sectors,
        conflicts,
    )


def test_divergence_by_source_line_and_a_page_that_keeps_text_as_text(run, tmp_path):
    (source := tmp_path / "<b>.cu").write_text("if (t < 40)\n</td><script>alert(1)</script>\n")
    body = ".loc 1 1 1\nsetp.ge.u32 %p1, %t, 40; @%p1 bra END;\n.loc 1 2 1\nmov.u32 %r0, 1;\nEND:\n.loc 1 3 1"
    rows = run(body, f"--block 96 --html {tmp_path}/p.html", top=f'.file 1 "{source}"')["profile"]
    names = "instructions", "thread_instructions", "divergent_branches"
    assert [[row[name] for name in names] for row in rows if row["file"] == str(source)][:2] == [
        [6, 192, 1],
        [2, 40, 0],
    ]
    page = (tmp_path / "p.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page and "<b>" not in page
