"""Commands on a machine where something is amiss, and files in each spelling that an editor saves."""

import codecs
import errno
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from kernels import text
from programs import PTXLAB

from ptxlab import _files
from ptxlab._cli.main import main
from ptxlab._conform import known

RACY = text(".shared .u32 caf; st.shared.u32 [caf], %t; // d\xe9j\xe0 vu")
SPELLINGS = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
}
# A file's name, its text, and a command that reads it.
TYPED = {
    "k.ptx": (RACY, "run k.ptx --block 2 u32x2"),
    "k.cu": ('__global__ void k() { printf("d\xe9j\xe0\\n"); }\n', "run k.cu"),
    "hidden": ("# d\xe9j\xe0 vu\nrace k\n", "run plain.ptx --block 2 u32x2 --check race --suppress hidden"),
    "copy.ptx": (RACY, "diff --canonical plain.ptx copy.ptx"),
}


@pytest.mark.filterwarnings("ignore::ptxlab.InvalidPtxWarning")
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", TYPED)
def test_each_spelling_gives_the_same(tmp_path, monkeypatch, name, spelling):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.ptx").write_bytes(RACY.encode())
    (typed, command), results = TYPED[name], []
    for data in (typed.encode(), SPELLINGS[spelling](typed)):
        (tmp_path / name).write_bytes(data)
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        results.append((result.exit_code, result.stdout))
    assert results[0] == results[1] and results[0][0] == 0


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_known_list_in_each_spelling(tmp_path, spelling):
    typed = '[[known]]\noperation = "add.u32"\nreason = "d\xe9j\xe0 vu"\n'
    (path := tmp_path / "known.toml").write_bytes(SPELLINGS[spelling](typed))
    assert "d\xe9j\xe0 vu" in repr(known.read(path))


def shell(script, folder):
    done = subprocess.run(["sh", "-c", script, "sh", *PTXLAB], cwd=folder, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stderr


@pytest.mark.parametrize("command", ["--help", "floor add.f32", "run k.ptx u32x1", "run k.ptx u32x1 --json"])
@pytest.mark.parametrize(("output", "cause"), [("> /dev/full", errno.ENOSPC), (">&-", errno.EBADF)])
def test_output_that_cannot_be_written(tmp_path, command, output, cause):
    (tmp_path / "k.ptx").write_text(text(""))
    message = f"SetupError: cannot write the output: {os.strerror(cause)}\n"
    assert shell(f'"$@" {command} {output}', tmp_path) == (2, message)


def test_a_deleted_working_folder(tmp_path):
    (tmp_path / "k.ptx").write_text(RACY)
    options = f"--block 2 u32x2 --check race --sarif {tmp_path}/log.sarif"
    status, message = shell(f'mkdir gone; cd gone; rmdir ../gone; "$@" run {tmp_path}/k.ptx {options}', tmp_path)
    assert (status, message) == (2, "SetupError: the working folder has been deleted\n")


def test_no_temporary_folder():
    script = "import tempfile; tempfile._candidate_tempdir_list = list; from ptxlab._cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "exec", "--json", "true"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "")
    assert "No usable temporary directory" in json.loads(done.stdout)["error"]["message"]


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "kept").write_text("earlier")
    with pytest.raises(Exception, match="No space left"), _files.replacing(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
