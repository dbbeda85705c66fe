"""Holds every operator of PyTorch's OpInfo database on `cuda` to the CPU, forward and backward.

    ptxlab exec -- python tests/pytorch/opinfo.py [--dtypes float32,float16] [--samples 6] [--every 10] [NAME...]

The reference is the CPU's result in the same type, or in double precision. Random and uninitialised results are held
to their shapes alone. It fails if an operator neither agrees nor is refused.
"""

import argparse
import collections
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

WITHOUT_FIXED_VALUES = """
    empty rand normal uniform bernoulli multinomial cauchy exponential geometric dropout rrelu fractional_max _lowrank
    multi_head_attention
""".split()
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
REFUSALS = ("ptxlab cannot", "no kernel image is available")


def attend(query, key, value, bias, is_causal, aligns_ends, scale):
    """The CPU's attention, for the two kinds that it lacks. Only their first result is held to it."""
    mask = torch.ones(query.shape[1], key.shape[1], dtype=torch.bool)
    mask = mask.tril(key.shape[1] - query.shape[1] if aligns_ends else 0) if is_causal else bias
    inputs = (each.transpose(1, 2) for each in (query, key, value))
    return torch.nn.functional.scaled_dot_product_attention(*inputs, attn_mask=mask, scale=scale).transpose(1, 2)


def flash(query, key, value, is_causal, scale, **_):
    return attend(query, key, value, None, is_causal, True, scale)


def efficient(query, key, value, bias, custom_mask_type, scale, cu_seqlens_q, **_):
    if cu_seqlens_q is not None:
        raise RuntimeError("packed sequences are tested in inside_operators.py")
    return attend(query, key, value, bias, custom_mask_type, custom_mask_type == 2, scale)


REFERENCES = {
    "torch.ops.aten._flash_attention_forward": flash,
    "torch.ops.aten._efficient_attention_forward": efficient,
}


def on_cpu(value, widened):
    def move(each):
        if not isinstance(each, torch.Tensor):
            if isinstance(each, torch.device | str) and str(each).startswith("cuda"):
                return "cpu"
            return torch.float64 if widened and each is widened else each
        if each.layout == torch.strided and each.storage_offset() and not each.is_conj():
            # `as_strided` reads the storage around a view.
            whole = torch.empty(0, dtype=each.dtype).set_(each.untyped_storage().cpu())
            copy = whole.as_strided(each.shape, each.stride(), each.storage_offset())
        else:
            copy = each.detach().cpu()
        return (copy.double() if copy.dtype == widened else copy).requires_grad_(each.requires_grad)

    return tree_map(move, value)


def results(op, given):
    """The outputs, and then the gradients of a weighted sum of them."""
    first, rest, keywords = given
    outputs = tree_leaves(op(first, *rest, **keywords))
    inputs, roots = (
        [each for each in tree_leaves(group) if isinstance(each, torch.Tensor) and each.requires_grad]
        for group in (given, outputs)
    )
    if not inputs or not roots:
        return outputs
    roots = [each.to_dense().abs().square() if each.is_complex() else each.to_dense() for each in roots]
    weights = [(torch.arange(each.numel()) % 4 / 4 + 1).reshape(each.shape).to(each) for each in roots]
    return [*outputs, *torch.autograd.grad(roots, inputs, weights, allow_unused=True)]


def assert_same(found, expected, tolerance, is_random):
    for ours, theirs in zip(found, expected, strict=True):
        if not isinstance(ours, torch.Tensor):
            assert ours is theirs or ours == theirs or (ours != ours and theirs != theirs), f"{ours} is not {theirs}"
            continue
        assert ours.shape == theirs.shape, f"the shape is {ours.shape}, and not {theirs.shape}"
        if ours.numel() and not is_random:
            ours, theirs = (each.detach().cpu().to_dense() for each in (ours, theirs))
            size = max(theirs.to(torch.complex128).abs().nan_to_num(0, 0, 0).max().item(), 1)
            limit = tolerance if ours.is_floating_point() or ours.is_complex() else 0
            torch.testing.assert_close(ours, theirs.to(ours.dtype), rtol=limit, atol=limit * size, equal_nan=True)


def compare(op, sample, dtype):
    """Returns whether the CPU had a result to compare with."""
    given, mismatch = (sample.input, sample.args, sample.kwargs), None
    is_random = any(word in op.name for word in WITHOUT_FIXED_VALUES) or sample.kwargs.get("dropout_p")
    if op.name in REFERENCES:
        # These samples are views that were made without autograd, so no gradient would reach them.
        given = tree_map_only(torch.Tensor, lambda each: each.detach().requires_grad_(each.requires_grad), given)
    copies = [on_cpu(given, widened) for widened in (None, dtype)]
    found = results((lambda *given, **more: op(*given, **more)[0]) if op.name in REFERENCES else op, given)
    for copy in copies:
        try:
            expected = results(REFERENCES.get(op.name, op), copy)
        except RuntimeError:
            continue
        try:
            assert_same(found, expected, TOLERANCES[dtype], is_random)
            return True
        except AssertionError as error:
            mismatch = error
    if mismatch:
        raise mismatch
    return False


def verdict(op, dtype, count):
    has_backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
    try:
        samples = list(op.sample_inputs("cuda", dtype, requires_grad=has_backward, set_seed=False))
        compared = [compare(op, sample, dtype) for sample in samples[:: -(-len(samples) // count) or 1]]
    except Exception as error:
        if "CUDA' backend" in str(error):
            return "is not on a GPU either", ""
        is_refused = any(words in str(error) for words in REFUSALS)
        return "is refused" if is_refused else "DIFFERS", " ".join(repr(error).split())[:200]
    return "agrees" if any(compared) else "has no result on the CPU", ""


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--dtypes", default="float32,float16,bfloat16")
    parser.add_argument("--samples", type=int, default=6)
    parser.add_argument("--every", type=int, default=1)
    chosen, differing = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    for dtype in (getattr(torch, name) for name in chosen.dtypes.split(",")):
        counts = collections.Counter()
        for op in op_db[:: chosen.every]:
            if dtype in op.supported_dtypes("cuda") and (not chosen.names or op.name in chosen.names):
                torch.manual_seed(0)
                outcome, reason = verdict(op, dtype, chosen.samples)
                counts[outcome] += 1
                if outcome != "agrees":
                    print(dtype, op.full_name, outcome, reason, flush=True)
        print(f"{dtype}: {dict(counts)}", flush=True)
        differing += counts["DIFFERS"]
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
