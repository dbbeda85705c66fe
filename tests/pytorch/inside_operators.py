"""What a project's tests do on `cuda`. test_pytorch.py runs this under `exec` as two GPUs. The CPU is the oracle."""

import copy
import gc
import io

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.varlen import varlen_attn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def outputs_and_gradients(module, inputs, device):
    module = copy.deepcopy(module).to(device)
    inputs = [each.detach().to(device).requires_grad_() for each in inputs]
    output = module(*inputs)
    output = output[0] if isinstance(output, tuple) else output
    output.square().sum().backward()
    return [each.cpu() for each in (output, *(each.grad for each in (*inputs, *module.parameters())))]


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.LSTM(6, 5, 2, bidirectional=True), (4, 3, 6)),
        (lambda: nn.GRU(6, 5, 2), (4, 3, 6)),
        (lambda: nn.GRUCell(6, 5, bias=False), (3, 6)),
        (lambda: nn.RNN(6, 5), (4, 3, 6)),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, dropout=0), (4, 3, 16)),
        (lambda: nn.Sequential(nn.Conv2d(3, 6, 3, groups=3), nn.BatchNorm2d(6), nn.MaxPool2d(2)), (2, 3, 8, 8)),
        (lambda: nn.BatchNorm1d(6).eval(), (3, 6)),
        (lambda: nn.RMSNorm((3, 6)), (4, 3, 6)),
    ],
)
def test_layers(make, shape):
    torch.backends.cudnn.enabled = True
    module, x = make(), torch.randn(shape)
    assert_close(*(outputs_and_gradients(module, [x], device) for device in ("cuda", "cpu")), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("make", [lambda: nn.LayerNorm(128), lambda: nn.LogSoftmax(1), nn.GLU])
def test_half_precision_is_rounded_once(make):
    module, x = make().bfloat16().cuda(), torch.randn(64, 128, device="cuda").bfloat16().requires_grad_()
    wide_module, wide_x = copy.deepcopy(module).float().cpu(), x.detach().float().cpu().requires_grad_()
    y, wide_y = module(x), wide_module(wide_x)
    assert torch.equal(y.cpu(), wide_y.bfloat16())
    grad = torch.randn_like(wide_y).bfloat16()
    y.backward(grad.cuda())
    wide_y.backward(grad.float())
    for own, exact in zip(module.parameters(), wide_module.parameters(), strict=True):
        assert torch.equal(own.grad.cpu(), exact.grad.bfloat16())


def test_long_rows_and_far_tails_keep_their_accuracy():
    x = torch.randn(4, 32000, device="cuda", requires_grad=True)
    exact = x.detach().cpu().double().requires_grad_()
    for each in (x, exact):
        (each.log_softmax(1) * 0.1).sum().backward()
    assert_close(x.grad.cpu().double(), exact.grad, atol=1e-7, rtol=1e-6)
    # Here tanh is still one step from -1, once it is rounded to single precision.
    assert nn.functional.gelu(torch.tensor(-5.125, device="cuda"), approximate="tanh").item() == -5.125 * 2**-25


class Attention(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, *inputs):
        return nn.functional.scaled_dot_product_attention(*inputs, **self.options)


@pytest.mark.parametrize(
    ("backend", "heads", "has_bias", "options"),
    [
        (SDPBackend.FLASH_ATTENTION, 4, False, {"is_causal": True}),
        (SDPBackend.FLASH_ATTENTION, 2, False, {"enable_gqa": True, "scale": 0.5}),
        (SDPBackend.EFFICIENT_ATTENTION, 4, True, {}),
    ],
)
def test_fused_attention(backend, heads, has_bias, options):
    inputs = [torch.randn(2, count, 8, 16).half() for count in (4, heads, heads)]
    inputs += [torch.randn(2, 1, 8, 8).half()] if has_bias else []
    expected = outputs_and_gradients(Attention(**options), [each.float() for each in inputs], "cpu")
    with sdpa_kernel(backend):
        found = outputs_and_gradients(Attention(**options), inputs, "cuda")
    assert_close([each.float() for each in found], expected, atol=3e-2, rtol=1e-2)


def each_alone(inputs, lengths, mask):
    parts = zip(*(each.transpose(0, 1).split(lengths, 1) for each in inputs), strict=True)
    return torch.cat([Attention(attn_mask=mask(len(part[0][0])))(*part) for part in parts], 1).transpose(0, 1)


@pytest.mark.parametrize("kind", ["varlen", "nested"])
def test_attention_on_packed_sequences(kind):
    lengths, starts = [3, 7, 2], torch.tensor([0, 3, 10, 12], dtype=torch.int32, device="cuda")
    module, inputs = nn.Module(), [torch.randn(12, 2, 16).half() for _ in range(3)]

    def window(size):
        return torch.ones(size, size, dtype=torch.bool).tril().triu(-2) if kind == "varlen" else None

    def packed(*inputs):
        if kind == "varlen":
            return varlen_attn(*inputs, starts, starts, 7, 7, window_size=(2, 0))
        nested = (torch.nested.nested_tensor_from_jagged(each, starts.long()).transpose(1, 2) for each in inputs)
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            return Attention()(*nested).transpose(1, 2).values()

    module.forward = lambda *inputs: each_alone(inputs, lengths, window)
    expected = outputs_and_gradients(module, [each.float() for each in inputs], "cpu")
    module.forward = packed
    found = outputs_and_gradients(module, inputs, "cuda")
    assert_close([each.float() for each in found], expected, atol=3e-2, rtol=1e-2)


@pytest.mark.parametrize("shape", [(2, 4, 4), (3, 5), (5, 3)])
def test_lu_without_pivoting(shape):
    matrix = torch.randn(shape, dtype=torch.float64, device="cuda")
    permutation, lower, upper = torch.linalg.lu(matrix, pivot=False)
    assert_close([lower @ upper, lower, upper], [matrix, lower.tril(), upper.triu()])
    assert not permutation.numel()
    assert torch.linalg.lu_factor_ex(torch.ones_like(matrix), pivot=False).info.unique().tolist() == [2]


def test_attention_drops_the_same_weights_forward_and_backward():
    query, key = torch.randn(2, 1, 1, 8, 8, device="cuda")
    value = torch.eye(8, device="cuda")[None, None].requires_grad_()
    weights = nn.functional.scaled_dot_product_attention(query, key, value, dropout_p=0.5)
    weights.backward(value.detach())
    assert 10 < (weights == 0).sum() < 54
    assert_close(value.grad, weights.mT)


@pytest.mark.parametrize("options", [{}, {"fused": True}, {"foreach": False}])
def test_training_with_mixed_precision(options):
    x, start = torch.randn(16, 8), nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 4))
    losses = {}
    for device in ("cpu", "cuda"):
        model, is_mixed = copy.deepcopy(start).to(device), device == "cuda"
        optimiser, scaler = torch.optim.AdamW(model.parameters(), 0.01, **options), torch.GradScaler(enabled=is_mixed)
        for _ in range(5):
            with torch.autocast("cuda", enabled=is_mixed):
                logits = model(x.to(device))
                loss = nn.functional.cross_entropy(logits, torch.arange(16, device=device) % 4)
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            losses.setdefault(device, []).append(loss.item())
    assert logits.dtype == torch.float16
    assert_close(losses["cuda"], losses["cpu"], atol=1e-2, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.cfloat, torch.uint16])
def test_types(dtype):
    x = torch.rand(5, 3) * 9
    assert torch.equal(
        x.cuda().to(dtype).t().contiguous().cpu().view(torch.uint8), x.to(dtype).t().contiguous().view(torch.uint8)
    )


def test_views_alias_and_out_arguments_grow():
    x = torch.zeros(4, 4, device="cuda")
    x[1:3, ::2] += 1
    x.view(torch.int32)[0, 0] = 0x40000000
    assert x.sum().item() == 6
    out = torch.empty(0, device="cuda")
    assert torch.add(x, 1, out=out) is out and out.sum().item() == 22
    with pytest.warns(UserWarning, match="was resized"):
        assert torch.cat([x, x], out=out).shape == (8, 4) and out.sum().item() == 12


def test_overlap_is_refused():
    x = torch.zeros(4, device="cuda")
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])


def test_seeds_and_generators():
    def draws(**options):
        return [torch.rand(4, device="cuda", **options).tolist() for _ in range(2)]

    first, host_state = draws(), torch.get_rng_state()
    state, later = torch.cuda.get_rng_state(), draws()
    torch.cuda.set_rng_state(state)
    assert draws() == later != first and first[0] != first[1]
    assert draws(generator=torch.Generator("cuda").manual_seed(0)) == first
    nn.functional.dropout(torch.ones(9, device="cuda"))
    assert torch.equal(torch.get_rng_state(), host_state)
    with pytest.raises(RuntimeError, match="Expected a 'cuda' device type for generator"):
        draws(generator=torch.Generator())


def test_a_seed_gives_a_gpus_values():
    """As many public programs have printed them on NVIDIA's GPUs."""
    assert_close(torch.rand(4, device="cuda").tolist(), [0.3990, 0.5167, 0.0249, 0.9401], atol=1e-4, rtol=0)
    assert_close(torch.rand(4, device="cuda").tolist(), [0.9722, 0.7910, 0.4690, 0.3300], atol=1e-4, rtol=0)
    torch.manual_seed(0)
    columns = torch.empty(2, 2, device="cuda").T.normal_()
    assert_close(columns.tolist(), [[-0.9247, -2.6438], [-0.4253, 0.1452]], atol=1e-4, rtol=0)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_deterministic_mode_fills_only_what_is_empty(deterministic):
    x = torch.arange(3.0, device="cuda")
    assert (x + 1).tolist() == [1, 2, 3] and x.nonzero().tolist() == [[1], [2]]
    assert torch.empty(2, device="cuda").isnan().all()
    test_layers(lambda: nn.TransformerEncoderLayer(16, 2, 32, dropout=0), (4, 3, 16))


@pytest.mark.parametrize(
    "run",
    [
        lambda x: nn.functional.adaptive_avg_pool2d(x, 3).sum().backward(),
        lambda x: x.detach().histc(),
        lambda x: x.median(0),
        lambda x: x.detach().flatten().long().bincount(x.detach().flatten()),
        lambda x: nn.functional.nll_loss(x, x[:, 0].long()),
    ],
)
def test_deterministic_mode_refuses_what_a_gpu_cannot_repeat(deterministic, run):
    x = torch.zeros(1, 1, 4, 4, device="cuda", requires_grad=True)
    assert x.long().flatten().bincount().tolist() == [16]
    with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
        run(x)
    torch.use_deterministic_algorithms(True, warn_only=True)
    with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
        run(x)


def test_what_a_gpu_refuses():
    x = torch.ones(2, 2, device="cuda")
    for other in (x.cpu(), x.to("cuda:1")):
        with pytest.raises(RuntimeError, match="same device"):
            x + other
    with pytest.raises(RuntimeError, match="not implemented for"):
        x.long() @ x.long()
    with pytest.raises(RuntimeError, match="cuda"):
        torch.tensor(1.0).add_(x.sum())
    assert (x * torch.tensor(3.0))[torch.tensor([1])].tolist() == [[3, 3]]


def test_an_operator_that_cannot_run_is_refused_by_name():
    x = torch.ones(2, 2, device="cuda")
    with pytest.raises(NotImplementedError, match="aten::batch_norm_stats"):
        torch.batch_norm_stats(x, 1e-5)


def test_streams_events_and_pinned_memory():
    side, pinned, result = torch.cuda.Stream(), torch.arange(4.0).pin_memory(), torch.zeros(4, pin_memory=True)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    x = pinned.to("cuda", non_blocking=True)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        result.copy_(x * 2, non_blocking=True)
        x.record_stream(side)
        end.record()
    del x
    end.synchronize()
    assert result.tolist() == [0, 2, 4, 6] and start.elapsed_time(end) > 0


def test_a_graph_replays_with_new_inputs_and_new_random_values():
    x, layer, graph = torch.zeros(2, 3, device="cuda"), nn.Linear(3, 2).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y, noise = layer(x.relu() + 1).softmax(1), torch.rand(3, device="cuda")
    noises = []
    for _ in range(2):
        x.copy_(values := torch.randn(2, 3))
        graph.replay()
        assert_close(y.cpu(), copy.deepcopy(layer).cpu()(values.relu() + 1).softmax(1))
        noises.append(noise.tolist())
    assert noises[0] != noises[1]


def test_a_second_gpu():
    x = torch.arange(3.0, device="cuda:1")
    with torch.cuda.device(1):
        assert (x + torch.ones(3, device="cuda")).device == x.device
    assert (x.to("cuda:0") * 2).tolist() == [0, 2, 4]


def test_saving_and_loading():
    torch.save({"x": torch.arange(3.0, device="cuda")[1:]}, file := io.BytesIO())
    file.seek(0)
    loaded = torch.load(file)["x"]
    assert loaded.is_cuda and loaded.tolist() == [1, 2]


def test_memory_statistics():
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    kept = (torch.ones(1000, device="cuda") + 1).sum()
    assert torch.cuda.memory_allocated() - before == 512 and torch.cuda.max_memory_allocated() - before == 8192
    del kept
    torch.cuda.empty_cache()
    assert torch.cuda.memory_allocated() == before and "Allocated memory" in torch.cuda.memory_summary()
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 40, device="cuda")


def test_the_profiler():
    with torch.profiler.profile() as profile:
        torch.ones(2, 2, device="cuda").sin()
    assert "aten::sin" in [event.key for event in profile.key_averages()]


def test_a_loader_with_workers():
    torch.ones(1, device="cuda")
    loader = DataLoader(TensorDataset(torch.arange(8.0)), 2, num_workers=2, pin_memory=True)
    assert sum(batch.cuda(non_blocking=True).sum() for (batch,) in loader).item() == 28


def test_sparse_gradients():
    table = nn.Embedding(5, 2, sparse=True).cuda()
    table(torch.tensor([1, 1, 3], device="cuda")).sum().backward()
    assert table.weight.grad.coalesce().to_dense()[:, 0].tolist() == [0, 2, 0, 1, 0]


def test_an_encoder_that_nests_its_padded_input():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 2).eval()
    x, padding = torch.randn(2, 4, 16), torch.arange(4) > torch.tensor([[1], [3]])
    with torch.no_grad():
        expected = encoder(x, src_key_padding_mask=padding)
        assert_close(encoder.cuda()(x.cuda(), src_key_padding_mask=padding.cuda()).cpu(), expected)


def test_a_fused_optimiser_in_a_graph():
    weight, rate = torch.ones(4, device="cuda", requires_grad=True), torch.tensor(0.125, device="cuda")
    weight.grad, optimiser = torch.ones_like(weight), torch.optim.Adam([weight], rate, fused=True, capturable=True)
    optimiser.step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        optimiser.step()
    rate.fill_(0.25)
    graph.replay()
    assert_close(weight.tolist(), [0.625] * 4, atol=1e-4, rtol=0)


def test_products_of_fp8_follow_a_gpus_rules():
    a, b = (torch.ones(16, 256).to(torch.float8_e4m3fn) for _ in range(2))
    blocks, one = torch.tensor([[1.0, 3]]), torch.ones(())

    def product(device, *given):
        with torch.cuda.device(device):
            return torch._scaled_mm(*(each.cuda() for each in given), out_dtype=torch.bfloat16)

    assert product(1, a, b.T, blocks.expand(16, 2), blocks.T).unique().item() == 128 * (1 + 9)
    for device, second, rule in ((0, b.T, "capability"), (1, b[:8].T, "divisible"), (1, b.T.contiguous(), "column")):
        with pytest.raises(RuntimeError, match=rule):
            product(device, a, second, one, one)


def test_waits_are_refused_on_request():
    x = torch.ones(2, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        (x + 1)[x.long()].to("cpu", non_blocking=True)
        for wait in (x.sum().item, x.cpu, x.nonzero, lambda: x[x > 0]):
            with pytest.raises(RuntimeError, match="synchronizing"):
                wait()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_batch_norm_in_half_precision():
    module, x = nn.BatchNorm1d(3), torch.randn(8, 3).half()
    expected = outputs_and_gradients(module, [x.float()], "cpu")
    found = outputs_and_gradients(module.half(), [x], "cuda")
    assert_close([each.float() for each in found], expected, atol=2e-2, rtol=1e-2)


def test_gradients_of_bags():
    table = nn.EmbeddingBag(5, 2, mode="sum").cuda()
    sums = table(torch.tensor([1, 1, 3, 4], device="cuda"), torch.tensor([0, 1, 1], device="cuda"))
    (sums * torch.tensor([[1], [10], [100]], device="cuda")).sum().backward()
    assert table.weight.grad[:, 0].tolist() == [0, 101, 0, 100, 100]
