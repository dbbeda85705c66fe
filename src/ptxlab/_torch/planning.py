"""The results of a call that will run later, in a graph or behind other work. Meta tensors give their shapes."""

from typing import Any

import torch

from ptxlab._torch import internals, tensors
from ptxlab._torch.calls import OperatorCall
from ptxlab._torch.kernels import mapped, members_of, tensors_in


class NeedsValues(Exception):
    """The host must wait for the call, as for `nonzero` or `item`. Or the call is wrong, and running it will say so."""


def put_off(call: OperatorCall, device: Any) -> Any:
    """Returns what the operator does, as tensors that the call will fill."""
    metas: dict[int, Any] = {}
    is_copy = call.kernel.name == "copy_"
    scalars = [each for each in call.originals.values() if each.is_cpu and not is_copy]

    if internals.returns_nothing(call.kernel.operator) and call.kernel.name.partition(".")[0].endswith("_"):
        # No shape changes, and the fused optimisers have no meta kernels.
        call.replace(scalars, torch.clone)
        call.put_off([None])
        return None

    def as_meta(view: Any) -> Any:
        if any(view is each for each in scalars):
            return view
        return metas.setdefault(
            id(view), torch.empty_strided(view.shape, view.stride(), dtype=view.dtype, device="meta")
        )

    arguments, keywords = mapped(as_meta, (call.arguments, call.keywords))
    if "device" in keywords:
        keywords["device"] = "meta"
    try:
        result = call.kernel.call(call.kernel.operator, arguments, keywords)
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError):
        raise NeedsValues from None
    if isinstance(result, int | float | complex) or not all(map(tensors.is_dense, tensors_in(result))):
        raise NeedsValues

    in_place = {id(metas[id(view)]): call.originals[id(view)] for view in call.written}
    outgrown = [view for view in call.written if view.shape != metas[id(view)].shape]
    call.replace(outgrown, lambda view: tensors.on_host(call.originals[id(view)].resize_(metas[id(view)].shape)))
    # A GPU takes a value from the host when the operator is called.
    call.replace(scalars, torch.clone)
    result = mapped(
        lambda meta: in_place[id(meta)] if id(meta) in in_place else tensors.allocated_like(meta, device), result
    )
    fresh = {id(each) for each in tensors_in(result)} - {*map(id, in_place.values())}
    call.put_off([call.view(each) if id(each) in fresh else None for each in members_of(result)])
    return result
