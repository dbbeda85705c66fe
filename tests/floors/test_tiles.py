"""Tile IR, with bytecode from cuTile and each tileiras as we install it."""

import cuda.tile as ct
import pytest
from cuda.tile import compilation

from ptxlab import ParseError, SetupError, toolkits

VERSIONS = ["13.1", "13.2", "13.3", "13.4", "13.5"]


@ct.kernel
def increment(source, result):
    ct.store(result, (ct.bid(0),), ct.load(source, (ct.bid(0),), (128,)) + 1)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    array = compilation.ArrayConstraint(
        ct.float32, 1, index_dtype=ct.int32, stride_lower_bound_incl=0, alias_groups=(), may_alias_internally=False
    )
    signature = compilation.KernelSignature(
        [array, array], compilation.CallingConvention.cutile_python_v1(), "increment"
    )
    for version in VERSIONS:
        compilation.export_kernel(
            increment,
            [signature],
            str(folder / version),
            gpu_code="sm_100",
            output_format="tileir_bytecode",
            bytecode_version=version,
        )
    return {version: folder / version for version in VERSIONS}


def test_a_files_version(files, cli):
    assert [str(toolkits.bytecode_version(path)) for path in files.values()] == VERSIONS
    assert cli("toolkit", "bytecode", files["13.2"]).stdout == "13.2\n"
    with pytest.raises(ParseError, match="not Tile IR"):
        toolkits.bytecode_version(b"\x7fTileIR\0\x0d")


@pytest.mark.ptxlab(tileiras=True)
def test_a_mismatch_is_foretold_exactly_when_tileiras_refuses(files, toolkit):
    name = toolkit.name
    assert [*map(str, toolkit.bytecode_versions)] == [each for each in VERSIONS if each <= name]
    assert str(toolkit.disassembler_version) == (name if name >= "13.4" else "None")
    for version, gpu in [*((each, "sm_100") for each in {"13.1", name, "13.5"}), (name, "sm_80"), (name, "sm_90")]:
        result = toolkit.compile_tile(files[version].read_bytes(), gpu, check=False)
        assert result.ok == (version <= name and name >= {"sm_80": "13.2", "sm_90": "13.3"}.get(gpu, ""))
        assert (toolkits.tile_mismatch(version, toolkit, gpu) is None) == result.ok
        assert [each.kernel for each in result.resources] == ["increment"] * result.ok


@pytest.mark.ptxlab(tileiras=True)
def test_negotiation(toolkit):
    assert str(toolkits.negotiate_bytecode("14.0", toolkit, "sm_100")) == toolkit.name == str(toolkit.bytecode)
    assert str(toolkits.negotiate_bytecode(["13.1", "14.0"], toolkit.name, "sm_100")) == "13.1"
    with pytest.raises(SetupError, match=rf"not 14\.0, so emit {toolkit.name} or install tileiras 14\.0"):
        toolkits.negotiate_bytecode(["14.0"], toolkit, "sm_100")
    for gpu in ("sm_75", "sm_100a"):
        with pytest.raises(SetupError, match=f"not {gpu}, whatever the bytecode"):
            toolkits.negotiate_bytecode("13.5", toolkit, gpu)


@pytest.mark.ptxlab(tileiras=True)
def test_the_matrix(files, toolkit, cli):
    cells = cli("matrix", files["13.2"], "--toolkit", toolkit.ptxas, "--target", "sm_75,sm_100", "--json").json
    assert [cell["status"] for cell in cells] == ["no such target", "ok" if toolkit.name >= "13.2" else "refused"]
