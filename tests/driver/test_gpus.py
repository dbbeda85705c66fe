"""The limits of each architecture, against `cuda_occupancy.h` and CCCL's `arch_traits.h`."""

import subprocess

import pytest
from programs import TOOLKIT

from driver.conftest import PROGRAMS
from ptxlab._device.attributes import attributes
from ptxlab._engine import gpus


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    program, include = tmp_path_factory.mktemp("traits") / "traits", TOOLKIT / "include"
    command = ["c++", "-std=c++17", "-w", f"-I{include}", f"-I{include / 'cccl'}", PROGRAMS / "traits.cpp"]
    subprocess.run([*command, TOOLKIT / "lib/libcudart_static.a", "-ldl", "-o", program], check=True)
    return [line.split() for line in subprocess.check_output([program], text=True).splitlines()]


def test_attributes(rows):
    expected = {int(sm): rest for kind, sm, *rest in rows if kind == "attributes"}
    numbers = [int(each.partition("=")[0]) for each in expected[50]]
    assert {sm: [f"{n}={attributes(gpus.find(f'sm_{sm}'))[n]}" for n in numbers] for sm in expected} == expected


def test_occupancy(rows):
    cases = [[*map(int, rest)] for kind, *rest in rows if kind == "blocks"]
    assert len(cases) > 1000
    assert [case for case in cases if gpus.of_architecture(case[0]).resident_blocks(*case[1:4]) != case[4]] == []
