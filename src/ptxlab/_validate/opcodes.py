"""Finds an opcode's forms, and holds its spelling to ptxas's rules."""

import functools
import itertools
from typing import NamedTuple

from ptxlab._isa import chapters, variants  # noqa: F401 - importing registers the instructions
from ptxlab._isa.definition import DEFINITIONS, Form
from ptxlab._isa.floors import Floor
from ptxlab._validate.findings import Need

_IN_NAMES = {
    "mul mad mul24 mad24 madc clmad dp2a": "lo hi wide",
    "bar barrier": "cta warp cluster arrive wait red",
    "cp applypriority": "reduce async bulk prefetch tensor mbarrier arrive commit_group wait_group wait_all",
    "st red": "async bulk",
    "multimem": "ld_reduce st red cp reduce async bulk",
    "mbarrier": "init inval check_layout pending_count expect_tx complete_tx "
    "arrive arrive_drop test_wait try_wait parity",
    "tcgen05": "alloc dealloc relinquish_alloc_permit shift cp commit ld st red spcompress mma ws wait::ld wait::st",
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
_TAKEN_FOR = {"tex tld4": {"uni": ""}, "mapa getctarank": {"s32": "u32", "s64": "u64"}}
"""Words that the manual does not have there, and what ptxas takes them for."""
_MAY_REPEAT = {"sync", "approx", "cc", "sat", "satfinite", "shiftamt", "uni", "L2::evict_first", "L2::evict_unchanged"}


class Reading(NamedTuple):
    forms: list[Form]
    flaw: str
    """Why ptxas would refuse its spelling, if so."""
    refusal: str
    """Why ptxlab cannot run it, if so."""
    minds_values: bool
    """Whether some form takes only certain constants."""


@functools.cache
def read(opcode: str) -> Reading:
    name, *words = opcode.split(".")
    others = next((table for names, table in _TAKEN_FOR.items() if name in names.split()), {})
    if others.keys() & words:
        return read(".".join(filter(None, [name, *(others.get(word, word) for word in words)])))
    completed, refusal = _completed(name, words), ""
    if completed and name != "wgmma":
        refusal = f"'{opcode}' cannot run: ptxas takes it, but it does not say what to test"
    forms = completed or variants.find_forms(opcode)
    minds_values = any(each.values or each.name == "_fraction" for form in forms for each in form.parameters)
    return Reading(forms, _misspelling(opcode, forms[0]), refusal, minds_values)


def need_of(opcode: str, form: Form) -> Need:
    withdrawn = form.definition.withdrawn
    return Need(opcode, form.floor, Floor.parse(withdrawn) if withdrawn else None, form)


def _completed(name: str, words: list[str]) -> list[Form]:
    if name not in _NOT_INSISTED_ON or _NOT_INSISTED_ON[name] in words or (name == "vote" and "sync" in words):
        return []
    return [form for each in DEFINITIONS[name] if (form := each.match(name, [*words, _NOT_INSISTED_ON[name]]))]


def _misspelling(opcode: str, form: Form) -> str:
    name, *words = opcode.split(".")
    if any(words.count(word) > form.words.count(word) for word in set(words) - _MAY_REPEAT):
        return f"'{opcode}' repeats a modifier"
    in_name = next((words.split() for names, words in _IN_NAMES.items() if name in names.split()), [])
    leading = [*itertools.takewhile(in_name.__contains__, form.words)]
    return "" if words[: len(leading)] == leading else f"'{opcode}' must start with '{'.'.join([name, *leading])}'"
