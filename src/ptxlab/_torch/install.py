"""Puts the allocator and the operators in place, just before PyTorch first uses CUDA."""

import warnings

import torch

from ptxlab._device.memory import SPACE
from ptxlab._torch import accuracy, allocator, attention, internals, operators, scaled, statistics, tensors  # noqa: F401

_LEFT_ALONE = """
    as_strided view view_as_complex view_as_real unfold _reshape_alias _nested_view_from_buffer _efficientzerotensor
    empty empty_strided resize_ set_ record_stream _fused_sdp_choice
""".split()
"""These launch no kernel."""
_NOT_REGISTERED_FOR_CUDA = "copy_ convolution _convolution convolution_backward ldexp.Tensor ldexp_ ldexp.out".split()
"""These find their CUDA kernels by themselves."""
_SPARSE = """
    _coalesce _to_dense add add_ sub sub_ mul addmm addmv baddbmm bmm mm mv hspmm sspaddmm index_select sum sparse_mask
    _sparse_softmax _sparse_log_softmax _sparse_softmax_backward_data _sparse_log_softmax_backward_data
    _sparse_sum_backward _sparse_sparse_matmul _sparse_csr_sum _sparse_csr_prod sparse_sampled_addmm triangular_solve
    _to_sparse _to_sparse_csr _to_sparse_csc _to_sparse_bsr _to_sparse_bsc
""".split()
"""The other operators on sparse tensors are made of dense ones."""
_NESTED = """
    to_padded_tensor _native_multi_head_attention _transformer_encoder_layer_fwd _softmax _softmax_backward_data bmm
    matmul matmul_backward _nested_from_padded_and_nested_example
""".split()
"""The same for nested ones."""
_libraries: list[object] = []
"""An override lasts as long as its library."""


def install() -> None:
    SPACE.is_host_memory_refused = True
    internals.use_allocator(*allocator.functions())
    internals.answer_statistics(statistics.as_dict, statistics.reset_peaks, statistics.reset_totals)
    # It stands for a long kernel, and ptxlab has no model of time.
    internals.replace_sleep(lambda cycles: None)
    names = [name for name in internals.operators_of("CUDA") if name.partition(".")[0] not in _LEFT_ALONE]
    kernels = {name: operators.stand_in(name) for name in (*names, *_NOT_REGISTERED_FOR_CUDA)}
    kernels |= {name: tensors.described(name) for name in ("empty.memory_format", "empty_like")}
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, kernel in kernels.items():
            library.impl(name, kernel, "CUDA")
        for key, families in (("SparseCUDA", _SPARSE), ("SparseCsrCUDA", _SPARSE), ("NestedTensorCUDA", _NESTED)):
            for name in list(internals.operators_of(key)):
                if name.partition(".")[0] in families:
                    library.impl(name, operators.stand_in(name), key)
