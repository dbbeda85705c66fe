"""How the host computes one operator, given CPU tensors."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ptxlab._device import journal
from ptxlab._device.journal import ReportKind
from ptxlab._torch import internals, substitutes

_HALVES = (torch.float16, torch.bfloat16)
_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.complex32: torch.complex64}
_PRODUCTS = "mm bmm addmm baddbmm addbmm addmv dot vdot _addmm_activation convolution convolution_backward".split()
"""A GPU has none of these for integers. In half precision it sums them in single, and the CPU's own are very slow."""
_ROUNDED_ONCE = """
    nll_loss_forward nll_loss2d_forward embedding_dense_backward _embedding_bag _embedding_bag_backward glu_backward
    avg_pool2d_backward _adaptive_avg_pool3d grid_sampler_2d grid_sampler_3d upsample_linear1d upsample_bicubic2d
    upsample_trilinear3d logit rsqrt grid_sampler_2d_backward grid_sampler_3d_backward
""".split()
"""In half precision a GPU computes these in single too, where the CPU rounds on the way."""
_LACKS_HALF = re.compile(r"(not implemented for|Unsupported dtype|of type:|complex tensor, but got).*(Half|BFloat16)")
"""How the CPU's kernels say so."""
_GROUPS = (list, tuple)


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Over each tensor in a result or an argument."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, _GROUPS):
        changed = [mapped(change, each) for each in value]
        return changed if isinstance(value, list) else tuple(changed)
    if isinstance(value, dict):
        return {name: mapped(change, each) for name, each in value.items()}
    return value


def tensors_in(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def members_of(result: Any) -> list[Any]:
    """Also those that are None, since kernels differ in which results they leave out."""
    return [each for part in result for each in members_of(part)] if isinstance(result, _GROUPS) else [result]


class HostKernel:
    def __init__(self, name: str) -> None:
        self.name, self.operator = name, internals.overload(name)
        self.arguments = internals.arguments_of(self.operator)
        self._written = [(index, each.name) for index, each in enumerate(self.arguments) if each.is_written]
        family = name.partition(".")[0].rstrip("_")
        self._is_product = family in _PRODUCTS and "dtype" not in name
        self._is_rounded_once = self._is_product or family in _ROUNDED_ONCE
        self._rules = substitutes.RULES.get(family)
        self._function = substitutes.BY_NAME.get(name) or self._own()

    def _own(self) -> Callable[..., Any]:
        if internals.has_host_kernel(self.name):
            return internals.bare_call(self.operator)
        return internals.decomposition(self.operator) or (lambda *_, **__: self.refuse("without a GPU's own kernel"))

    def refuse(self, why: str) -> NoReturn:
        message = f"ptxlab cannot run the operator aten::{self.name} {why}"
        journal.report(ReportKind.UNSUPPORTED, message)
        raise NotImplementedError(message)

    def call(self, function: Callable[..., Any], arguments: Any, keywords: dict[str, Any]) -> Any:
        """A number that C++ has wrapped as a tensor arrives as a number again, and few operators take that back."""
        try:
            return function(*arguments, **keywords)
        except RuntimeError as error:
            if "Expected a value of type 'Tensor'" not in str(error):
                raise
        model = tensors_in(arguments)[0]
        wrapped = [
            torch.tensor(given, dtype=torch.result_type(model, given), device="cpu")
            if each.is_tensor and isinstance(given, int | float | complex)
            else given
            for each, given in zip(self.arguments, arguments, strict=False)
        ]
        return function(*wrapped, **keywords)

    def written(self, arguments: Any, keywords: dict[str, Any]) -> list[Any]:
        """The tensors that it writes in place."""
        if not self._written:
            return []
        return tensors_in([arguments[at] if at < len(arguments) else keywords.get(name) for at, name in self._written])

    def check(self, arguments: Any) -> None:
        """At the call, even if it runs later."""
        if self._rules:
            self._rules(*arguments)
        if self._is_product and not (arguments[0].is_floating_point() or arguments[0].is_complex()):
            raise NotImplementedError(f'"{self.name.partition(".")[0]}_cuda" not implemented for {arguments[0].dtype}')

    def compute(self, arguments: Any, keywords: dict[str, Any]) -> Any:
        if self._is_rounded_once and arguments[0].dtype in _HALVES:
            given = tensors_in((arguments, keywords))
            dtypes = {each.dtype for each in given if self._is_product or each.is_floating_point()}
            if len(dtypes) == 1:
                return self._widened(arguments, keywords)
        try:
            return self.call(self._function, arguments, keywords)
        except substitutes.Unsupported as option:
            self.refuse(f"with the option '{option}'")
        except RuntimeError as error:
            if not _LACKS_HALF.search(str(error)):
                raise
        return self._widened(arguments, keywords)

    def _widened(self, arguments: Any, keywords: dict[str, Any]) -> Any:
        """In single precision, with one rounding at the end."""
        narrow = [each.dtype for each in tensors_in((arguments, keywords)) if each.dtype in _WIDER]
        copies: dict[int, Any] = {}

        def widen(tensor: Any) -> Any:
            return copies.setdefault(id(tensor), tensor.to(_WIDER.get(tensor.dtype, tensor.dtype)))

        wide_arguments, wide_keywords = mapped(widen, (arguments, keywords))
        if keywords.get("dtype") in _WIDER:
            narrow.insert(0, keywords["dtype"])
            wide_keywords["dtype"] = _WIDER[keywords["dtype"]]
        result = self.call(self._function, wide_arguments, wide_keywords)
        originals = {id(copies[id(each)]): each for each in self.written(arguments, keywords)}
        for original in originals.values():
            if (wide := copies[id(original)]) is not original:
                substitutes.into(original, wide)
        real = torch.float16 if narrow[0] == torch.complex32 else narrow[0]
        narrower = {torch.float32: real, torch.complex64: torch.complex32 if real == torch.float16 else torch.complex64}

        def restore(tensor: Any) -> Any:
            if id(tensor) in originals:
                return originals[id(tensor)]
            return tensor.to(narrower.get(tensor.dtype, tensor.dtype))

        return mapped(restore, result)
