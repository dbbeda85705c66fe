"""Finds an opcode's forms, as strictly as ptxas."""

import functools
import itertools

from ptxlab._isa import chapters, variants  # noqa: F401 - importing registers the instructions
from ptxlab._isa.definition import DEFINITIONS, Definition, Form
from ptxlab._isa.variants import Invalid

_IN_NAMES = {
    "mul mad mul24 mad24 madc clmad dp2a": "lo hi wide",
    "bar barrier": "cta warp cluster arrive wait red",
    "cp applypriority": "reduce async bulk prefetch tensor mbarrier arrive commit_group wait_group wait_all",
    "st red": "async bulk",
    "multimem": "ld_reduce st red cp reduce async bulk",
    "mbarrier": "init inval check_layout pending_count expect_tx complete_tx "
    "arrive arrive_drop test_wait try_wait parity",
    "tcgen05": "alloc dealloc relinquish_alloc_permit shift cp commit ld st red spcompress mma ws",
    "fabric": "try_get try_put try_red try_pullred try_atom async tensor submit wait",
    "wmma wgmma": "load store mma a b c d mma_async fence commit_group wait_group",
    "tex txq suld sust sured": "base level grad b p",
    "createpolicy": "range fractional cvt",
    "clusterlaunchcontrol": "try_cancel async query_cancel",
    "tensormap": "replace query alloc_class_large cp_fenceproxy",
    "fence membar": "proxy",
    "setmaxnreg": "inc dec",
    "cvta div shf": "to full l r",
}
"""To ptxas these words are part of the instruction's name, so they must follow it at once and in order."""
_NOT_INSISTED_ON = {"testp": "number", "vote": "any", "wgmma": "aligned"}
"""The manual wants such a word, but ptxas does without."""
_MAY_REPEAT = {"sync", "approx", "cc", "sat", "satfinite", "shiftamt", "uni", "L2::evict_first", "L2::evict_unchanged"}


def definitions_of(name: str) -> list[Definition]:
    return DEFINITIONS.get(name, [])


forms_of = functools.cache(variants.find_forms)
"""As `load` does, in any order of the modifiers."""


def _completed(name: str, words: list[str]) -> list[Form]:
    if name not in _NOT_INSISTED_ON or (name == "vote" and "sync" in words):
        return []
    return [form for each in definitions_of(name) if (form := each.match(name, [*words, _NOT_INSISTED_ON[name]]))]


@functools.cache
def strict_forms_of(opcode: str) -> list[Form]:
    name, *words = opcode.split(".")
    forms = _completed(name, words) or forms_of(opcode)
    if any(words.count(word) > forms[0].words.count(word) for word in set(words) - _MAY_REPEAT):
        raise Invalid(f"'{opcode}' repeats a modifier")
    in_name = next((words.split() for names, words in _IN_NAMES.items() if name in names.split()), [])
    leading = [*itertools.takewhile(in_name.__contains__, forms[0].words)]
    if words[: len(leading)] != leading:
        raise Invalid(f"'{opcode}' must start with '{'.'.join([name, *leading])}'")
    return forms
