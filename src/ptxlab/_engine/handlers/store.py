"""The handlers of this process: loaded from the cache, or compiled, when first needed."""

import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from ptxlab._cache import Cache
from ptxlab._engine import native
from ptxlab._engine.handlers import generator
from ptxlab._engine.handlers.observed import tells_watcher
from ptxlab._isa import tables
from ptxlab._isa.variants import Variant
from ptxlab._lanes.builder import FunctionCode

if TYPE_CHECKING:
    from ptxlab._lanes.llvm import LoadedCode


class _CodeLoader:
    def __init__(self) -> None:
        from ptxlab._lanes import host, llvm

        processor = llvm.host()
        host.features = frozenset(each[1:] for each in processor.features.split(",") if each[:1] == "+")
        self.has_avx512 = host.has("avx512bw")
        self._compile = functools.partial(llvm.compile_object, processor=processor)
        self.cache = Cache(f"{llvm.VERSION} {processor} {tables.title()}")
        self._linker = llvm.Linker(native.symbols())
        self.loaded = weakref.WeakValueDictionary[str, "LoadedCode"]()
        self._lasting: dict[str, LoadedCode] = {}

    def load(self, key: str, generate: Callable[[], FunctionCode]) -> int:
        """The address of code that lasts as long as the process."""
        if key not in self._lasting:
            self._lasting[key] = self.borrow(key, generate)
        return self._lasting[key].address

    def borrow(self, key: str, generate: Callable[[], FunctionCode]) -> "LoadedCode":
        """An entry of the cache is a line with the routines that it calls, its note, and its object code."""
        if loaded := self.loaded.get(key):
            return loaded
        generate, entry = functools.cache(generate), self.cache.get(key)
        if entry is None:
            entry = f"{' '.join(generate().routines)}\n{generate().note}\n".encode() + self._compile(generate().ir)
            self.cache.put(key, entry)

        def routine(symbol: str) -> int:
            return self.load(symbol, lambda: generate().routines[symbol]())

        symbols, note, code = entry.split(b"\n", 2)
        loaded = self.loaded[key] = self._linker.link(code, {each: routine(each) for each in symbols.decode().split()})
        loaded.note = note
        return loaded


loader = functools.cache(_CodeLoader)


def stop_handler() -> int:
    return loader().load("stop", generator.stop_code)


class HandlerStore(dict[Variant, int]):
    """Maps a variant to the address of its handler on one architecture. Use it under `program.LOCK`."""

    def __init__(self, sm: int, is_observed: bool) -> None:
        self._sm, self._is_observed = sm, is_observed
        self.enter = loader().load("entry", generator.entry_code)
        self.observe = loader().load("observer", generator.observer_code) if is_observed else 0
        self.stop = stop_handler() if is_observed else 0

    @functools.cached_property
    def observe_if_eventful(self) -> int:
        return loader().load("calm observer", lambda: generator.observer_code(is_calm=True))

    @functools.cached_property
    def skip(self) -> int:
        return loader().load("skip", generator.skip_code)

    def __missing__(self, variant: Variant) -> int:
        tells = self._is_observed and tells_watcher(variant)
        key = variant.key
        if variant.form.definition.varies_by_gpu:
            key += f" on sm_{self._sm}"
        if tells:
            key += ", observed"
        address = self[variant] = loader().load(key, lambda: generator.handler_code(variant, self._sm, tells))
        return address


handlers = functools.cache(HandlerStore)
