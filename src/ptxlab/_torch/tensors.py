"""A CUDA tensor as a CPU tensor over the same bytes, and a CPU result as a CUDA tensor."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ptxlab._device.locking import LOCK
from ptxlab._device.memory import SPACE, MemoryBlock
from ptxlab._device.operations import Patch, Range
from ptxlab._device.status import Failure
from ptxlab._torch import allocator, internals


def is_dense(tensor: Any) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def described(name: str) -> Callable[..., Any]:
    """An operator that allocates, with the shape of its result noted for reports."""
    allocate = internals.cuda_kernel(name)
    return internals.plainly(lambda *arguments, **keywords: allocator.describe(allocate(*arguments, **keywords)))


def allocated_like(model: Any, device: Any) -> Any:
    return allocator.describe(torch.empty_strided(model.shape, model.stride(), dtype=model.dtype, device=device))


def _span(tensor: Any) -> int:
    """In bytes, from its first element to the end of its last."""
    if tensor.is_contiguous() or not tensor.numel():
        return int(tensor.nbytes)
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size())


def range_of(tensor: Any, is_written: bool) -> Range:
    return Range(tensor.data_ptr(), _span(tensor), is_written)


def patches_of(found: list[Any], is_written: bool) -> list[Patch]:
    """Of those that are in a device's memory, or pinned."""
    return [
        Patch(
            each.data_ptr(), size, is_written, [*zip(each.shape, (step * size for step in each.stride()), strict=True)]
        )
        for each in found
        if is_dense(each) and (size := each.element_size()) and SPACE.find(each.data_ptr())
    ]


@functools.cache
def _blank(dtype: Any) -> Any:
    """Its `new` is the cheapest way to another."""
    return torch.empty(0, dtype=dtype, device=internals.CPU)


def on_host(tensor: Any) -> Any:
    """It is valid while the tensor's memory is. A sparse or nested tensor is copied instead."""
    if not is_dense(tensor):
        return tensor.detach().cpu()
    address, dtype = tensor.data_ptr(), tensor.dtype
    if not address:
        if tensor.numel():
            raise RuntimeError("a CUDA tensor has no memory: it may have run out, or the storage was resized to 0")
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype, device="cpu")
    block: MemoryBlock | None = allocator.note_use(tensor, address)
    if not block:
        with LOCK:
            block = SPACE.find(address)
    if not block:
        return _not_allocated(tensor)
    # All tensors over one allocation share a storage, so that an operator sees which of them overlap.
    start, skew = divmod(address - block.start, dtype.itemsize)
    if (storage := block.notes.get((skew, block.host))) is None:
        storage = block.notes[skew, block.host] = internals.storage_at(block.host + skew, block.size - skew)
    view = _blank(dtype).new().set_(storage, start, tensor.shape, tensor.stride())
    return internals.with_lazy_bits_of(tensor, view) if dtype.is_complex or tensor.is_neg() else view


def _not_allocated(tensor: Any) -> Any:
    try:
        SPACE.locate(tensor.data_ptr(), _span(tensor), may_be_pageable=False)
    except Failure as failure:
        raise RuntimeError(f"CUDA error: an illegal memory access was encountered: {failure.note}") from None


def on_device(result: Any, device: Any) -> Any:
    """Takes over the memory of a CPU tensor that nothing else will use."""
    if not is_dense(result):
        return result.to(device)
    if result.is_conj() or result.is_neg():
        result = result.resolve_conj().resolve_neg()
    storage = result.untyped_storage()
    # A storage that cannot grow is an input's.
    if not storage.resizable() or not storage.nbytes() == result.nbytes == _span(result):
        result = result.clone()
    allocator.handover.result = result
    try:
        if not torch.are_deterministic_algorithms_enabled():
            return allocated_like(result, device)
        # Then `empty` fills what it allocates, and a bare storage does not.
        storage = torch.UntypedStorage(result.nbytes, device=device)
        tensor = torch.empty(0, dtype=result.dtype, device=device)
        return allocator.describe(tensor.set_(storage, 0, result.shape, result.stride()))
    finally:
        allocator.handover.result = None
