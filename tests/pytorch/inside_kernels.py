"""The user's own kernels on CUDA tensors. test_pytorch.py runs this under `exec`, where `test_bad_*` must fail."""

import copy

import pytest
import torch
import triton
import triton.language as tl
from torch import nn
from torch.testing import assert_close


@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, at < count) * 2, at < count)  # the faulty line


def tuned(*blocks):
    return triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], key=[])(double)


def test_triton():
    x = torch.arange(100.0, device="cuda")
    double[(1,)](x, y := torch.empty_like(x), 100, 128)
    assert_close(y, x * 2)
    with pytest.raises(ValueError, match="cpu tensor"):
        double[(1,)](x.cpu(), y, 100, 128)


def test_bad_overrun():
    x, short = torch.ones(128, device="cuda"), torch.empty(4, 25, device="cuda")  # the short tensor
    double[(1,)](x, short, 128, 128)


def test_bad_empty_input():
    double[(1,)](torch.empty(128, device="cuda"), torch.empty(128, device="cuda"), 128, 128)


def test_configurations_that_agree():
    x, y = torch.arange(256.0, device="cuda"), torch.empty(256, device="cuda")
    tuned(64, 128, 256)[lambda chosen: (256 // chosen["BLOCK"],)](x, y, 256)
    assert_close(y, x * 2)


def test_bad_configuration():
    """The grid suits only the first."""
    x = torch.arange(256.0, device="cuda")
    tuned(128, 64)[(2,)](x, torch.zeros_like(x), 256)


def test_bad_launch_on_the_wrong_gpu():
    x = torch.ones(128, device="cuda:1")
    double[(1,)](x, torch.empty_like(x), 128, 128)


def test_a_graph_of_kernels_and_operators():
    x, graph = torch.ones(128, device="cuda"), torch.cuda.CUDAGraph()
    double[(1,)](x, torch.empty_like(x), 128, 128)
    with torch.cuda.graph(graph):
        double[(1,)](x + 1, y := torch.empty_like(x), 128, 128)
        total = y.sum()
    del y
    x.fill_(2)
    graph.replay()
    assert total.item() == 6 * 128


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compiled_training(mode):
    torch.manual_seed(0)
    torch.compiler.reset()
    model, x = nn.Sequential(nn.Linear(8, 32), nn.LayerNorm(32), nn.SiLU()), torch.randn(4, 8)
    on_gpu = copy.deepcopy(model).cuda()
    compiled = torch.compile(on_gpu, mode=mode)
    for step in range(4):
        for module, given in ((model, x), (compiled, x.cuda())):
            module.zero_grad()
            module(given + step).square().sum().backward()
        assert_close(on_gpu[0].weight.grad.cpu(), model[0].weight.grad, atol=1e-3, rtol=1e-3)


def test_graphs_of_a_compiled_function_run_once_and_guard_their_outputs():
    norm, x = nn.BatchNorm1d(4).cuda(), torch.ones(8, 4, device="cuda")
    compiled = torch.compile(norm, mode="reduce-overhead")
    with torch.no_grad():
        assert not any(compiled(x).any() for _ in range(4)) and norm.num_batches_tracked.item() == 4
    increment = torch.compile(lambda x: x + 1, mode="reduce-overhead")
    outputs = [increment(x * step) for step in range(4)]
    assert outputs[-1].unique().item() == 4
    with pytest.raises(RuntimeError, match="overwritten by a subsequent run"):
        outputs[0].sum()


def test_kernels_that_pytorch_compiles_with_nvrtc():
    x = torch.arange(4.0, device="cuda")
    square = torch.cuda.jiterator._create_jit_fn("template <typename T> T square(T x) { return x * x; }")
    assert square(x).tolist() == [0, 1, 4, 9]
