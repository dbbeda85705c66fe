import json

import pytest

# pytester forgets the modules that a run imports, and NumPy cannot be imported twice.
import ptxlab._testing.session
import ptxlab.testing  # noqa: F401
from ptxlab._testing.options import SET_BY_CI

# It answers as a release would, and refuses any text that has one of the words in REFUSES.
PTXAS = """#!/bin/sh
case "$1" in
--version) echo "V{release}.1"; exit;;
--help) echo "--gpu-name Allowed values: {archs} Default value"; exit;;
esac
if grep -q 99.9 input.ptx; then echo "current version is '{ptx}'"; exit 1; fi
for word in $REFUSES; do
    if grep -q $word input.ptx; then echo "ptxas input.ptx, line 1; error : bad $word"; exit 1; fi
done
touch output.cubin
"""
RELEASES = {
    "12.4": ("8.4", "sm_50 sm_70 sm_75 sm_80 sm_90 sm_90a"),
    "13.3": ("9.3", "sm_75 sm_80 sm_90 sm_90a sm_100 sm_100a sm_100f sm_103 sm_103a sm_103f sm_120"),
    "14.0": ("10.0", "sm_80 sm_90 sm_90a sm_130"),
}


@pytest.fixture
def run(pytester, monkeypatch):
    """Runs pytest on a project. Its toolkits are stand-ins, of which 14.0 is newer than ptxlab."""
    for name in (*SET_BY_CI, "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("ptxlab._toolkit.search._candidates", lambda: ((path, "installed") for path in tools))
    monkeypatch.setenv("PTXLAB_CACHE_DIR", str(pytester.path / ".cache"))
    tools = []
    for release, (ptx, archs) in RELEASES.items():
        (path := pytester.path / f".cache/toolkits/{release}/ptxas/bin/ptxas").parent.mkdir(parents=True)
        path.write_text(PTXAS.format(release=release, ptx=ptx, archs=archs))
        path.chmod(0o755)
        tools.append(path)

    def run(line="", source=None):
        if source:
            pytester.makepyfile(test_it=f"import numpy as np, pytest\n{source}")
        words = line.split() if isinstance(line, str) else line
        result = pytester.runpytest("-p", "no:cacheprovider", "--ptxlab-json=report.json", *words)
        report = pytester.path / "report.json"
        result.report = json.loads(report.read_text()) if report.exists() else None
        result.tests = {
            each["test"].partition("::")[2]: each["reason"] or each["outcome"]
            for each in (result.report or {}).get("tests", ())
        }
        result.text = f"{result.stdout.str()}\n{result.stderr.str()}"
        report.unlink(missing_ok=True)
        return result

    run.tools = tools
    return run


@pytest.fixture(params=["", "-n 2"], ids=["alone", "xdist"])
def workers(request):
    return request.param
