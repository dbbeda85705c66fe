from pathlib import Path

import pytest
from modules import module

TANH = "tanh.approx.f32 f32_, f32_;"


@pytest.mark.parametrize(
    ("line", "before", "words", "after"),
    [
        (TANH, "9.5 sm_80", "12.4", "8.4 sm_80"),
        (TANH, "9.0 sm_120", "12.4", "8.4 sm_90"),
        (TANH, "7.0 sm_75", "13.0", "7.0 sm_75"),
        (TANH, "7.0 sm_75", "12.9 --target sm_100", "8.6 sm_100"),
        (TANH, "8.0 sm_90a", "11.8", "7.8 sm_90"),
        ("tcgen05.fence::before_thread_sync;", "9.4 sm_107a", "12.9", "8.8 sm_103f"),
        ("tcgen05.fence::before_thread_sync;", "9.0 sm_110a", "12.9", "8.8 sm_101a"),
        ("tcgen05.fence::before_thread_sync;", "8.7 sm_101a", "13.0", "8.7 sm_101a"),
        ("shfl.up.b32 b32_, b32_, 1, 0;", "6.0 sm_60", "12.9 --target sm_75", "6.3 sm_75"),
    ],
)
def test_the_header_that_is_chosen(cli, line, before, words, after):
    def text(header):
        return module(line, version=header.split()[0], target=header.split()[1])

    Path("k.ptx").write_text(text(before))
    assert cli("retarget", "k.ptx", "--toolkit", *words.split()).exit_code == 0
    assert Path("k.ptx").read_text() == text(after)


@pytest.mark.parametrize("target", ["sm_75", "sm_90a", "sm_107a", "sm_121f"])
def test_the_result_assembles(cli, toolkit, target):
    Path("k.ptx").write_text(module(TANH, version="9.5", target=target))
    assert cli("retarget", "k.ptx", "--toolkit", toolkit.name).exit_code == 0
    assert toolkit.assemble(Path("k.ptx").read_text()).ok


def test_no_other_byte_changes(cli):
    template = b"// .version 1.0 \xff\r\n.version\t%b /* .target sm_10 */\r\n.target %b, texmode_unified\r\n\r\n"
    Path("k.ptx").write_bytes(template % (b"9.5", b"sm_120"))
    Path("k.ptx").chmod(0o640)
    assert cli("retarget", "k.ptx", "--toolkit", "11.8", "-o", "-").stdout_bytes == template % (b"7.8", b"sm_90")
    cli("retarget", "k.ptx", "--toolkit", "11.8")
    assert (Path("k.ptx").read_bytes(), Path("k.ptx").stat().st_mode & 0o777) == (template % (b"7.8", b"sm_90"), 0o640)


def test_the_lines_that_prevent_it(cli):
    text = module(TANH, "red.global.add.noftz.f32 [b64_], f32_;", version="9.4")
    Path("k.ptx").write_text(text)
    result = cli("retarget", "k.ptx", "--toolkit", "13.3", "--json")
    assert (result.exit_code, [each["line"] for each in result.json["errors"]]) == (1, [7, None])
    assert Path("k.ptx").read_text() == text


def test_a_target_that_the_toolkit_lacks(cli):
    Path("k.ptx").write_text(module())
    result = cli("retarget", "k.ptx", "--toolkit", "12.4", "--target", "sm_100")
    assert (result.exit_code, "has no sm_100" in result.stderr) == (2, True)
