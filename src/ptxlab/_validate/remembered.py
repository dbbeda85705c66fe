"""Functions that were found faultless and bound in an earlier process, by the whole text of their module."""

import functools
import hashlib
import io
import pickle
from typing import Any

from ptxlab._cache import FUNCTION, Cache
from ptxlab._isa.definition import DEFINITIONS, Form
from ptxlab._isa.variants import Variant
from ptxlab._ptx.module import Function, ParsedModule
from ptxlab._ptx.syntax import Variable
from ptxlab._validate import fusing
from ptxlab._validate.binder import Bound

_cache = functools.cache(lambda: Cache("bound functions"))


@functools.cache
def _form(name: str, index: int, words: tuple[str, ...]) -> Form:
    return Form(DEFINITIONS[name][index], name, words)


@functools.cache
def _described(variant: Variant) -> bytes:
    form = variant.form
    return pickle.dumps(
        (form.name, DEFINITIONS[form.name].index(form.definition), form.words, variant.guard, variant.operands)
    )


@functools.cache
def _variant(description: bytes) -> Variant:
    name, index, words, guard, operands = pickle.loads(description)
    return Variant(_form(name, index, words), guard, operands)


def _item(name: str) -> Function | Variable:
    """Stands for the reader's method."""
    raise NotImplementedError


class _BoundPickler(pickle.Pickler):
    """What belongs to the module goes by its name."""

    def __init__(self, file: io.BytesIO, module: ParsedModule) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._module = module

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Variant:
            return _variant, (_described(value),)
        if type(value) is Function and self._module.functions.get(value.name) is not value:
            raise pickle.PicklingError("it is declared only inside a function")
        if type(value) is Function or (type(value) is Variable and self._module.variables.get(value.name) is value):
            return _item, (value.name,)
        return NotImplemented


class _BoundUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, module: ParsedModule) -> None:
        super().__init__(io.BytesIO(data))
        self._module = module

    def find_class(self, where: str, name: str) -> Any:
        module = self._module
        if name == _item.__name__:
            return lambda item: module.functions.get(item) or module.variables[item]
        return _global(where, name)


_global = functools.cache(pickle.Unpickler(io.BytesIO()).find_class)


class RememberedFunctions:
    def __init__(self, module: ParsedModule, is_relocatable: bool) -> None:
        digest = hashlib.sha256(module.source.text.encode(errors="surrogatepass")).hexdigest()
        self._prefix = f"{FUNCTION}{digest} {is_relocatable} {fusing.is_asked_for()} "

    def get(self, module: ParsedModule, function: Function) -> Bound | None:
        if (data := _cache().get(self._prefix + function.name)) is None:
            return None
        header, bound = _BoundUnpickler(data, module).load()
        vars(function).setdefault("header", header)
        return bound  # type: ignore[no-any-return]

    def put(self, module: ParsedModule, function: Function, bound: Bound) -> None:
        try:
            _BoundPickler(file := io.BytesIO(), module).dump((function.header, bound))
        except pickle.PicklingError:
            return
        _cache().put(self._prefix + function.name, file.getvalue())
