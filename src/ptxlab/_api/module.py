from typing import TYPE_CHECKING, Any

from ptxlab._api.kernel import Kernel
from ptxlab._device.contexts import CudaContext
from ptxlab._device.modules import LoadedKernel, LoadedModule
from ptxlab._engine.program import preparing
from ptxlab._errors import LaunchError, did_you_mean
from ptxlab._ptx import module as syntax
from ptxlab._ptx.mangling import plain_name
from ptxlab._ptx.syntax import Variable
from ptxlab._validate.module import JudgedModule

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_MOST_LISTED = 12


class Module:
    """Loaded PTX, with its own copy of its variables. It comes from `load`."""

    __module__ = "ptxlab"

    def __init__(self, context: CudaContext, module: JudgedModule) -> None:
        self._loaded, self._module = LoadedModule(context, module), module
        self._kernels: dict[str, Kernel] = {}

    @property
    def kernel_names(self) -> list[str]:
        """As they are in the PTX, in its order."""
        return list(self._module.kernels)

    @property
    def ptx(self) -> str:
        """The text that the lines of errors refer to. For a `.cu` file, it is what NVRTC made."""
        return self._module.source.text

    def get_function(self, name: str) -> Kernel:
        """A kernel, checked and ready to launch. A C++ kernel can go by its plain name if that is unique."""
        function = self._kernel_named(name)
        with preparing():
            if function.name not in self._kernels:
                self._kernels[function.name] = Kernel(LoadedKernel(self._loaded, function))
        return self._kernels[function.name]

    def get_global(self, name: str, dtype: "DTypeLike" = "uint8") -> "NDArray[Any]":
        """A `.global` or `.const` variable, as a flat array that shares its memory."""
        import numpy as np

        variable = self._variable_named(name)
        with preparing():
            _, memory = self._loaded.memory.place(variable)
            self._loaded.memory.publish()
        try:
            return np.frombuffer(memory, dtype)
        except (TypeError, ValueError) as error:
            raise LaunchError(
                f"'{name}' has {len(memory)} bytes, which is no whole number of {dtype}: {error}"
            ) from None

    def _kernel_named(self, name: str) -> syntax.Function:
        function = self._module.functions.get(name) if isinstance(name, str) else None
        if function and function.is_kernel and function.is_defined:
            return function
        return self._module.functions[self._find("kernel", name, self.kernel_names)]

    def _variable_named(self, name: str) -> Variable:
        variables = self._module.variables
        names = [name for name, variable in variables.items() if variable.space in ("global", "const")]
        return variables[self._find("variable", name, names)]

    def _find(self, what: str, name: str, names: list[str]) -> str:
        if not isinstance(name, str):
            raise LaunchError(f"a {what}'s name must be a string, not {name!r}")
        plain, has_arguments, _ = name.partition("<")
        found = [name] if name in names else [each for each in names if plain_name(each) == plain]
        if len(found) == 1 and not has_arguments:
            return found[0]
        listed = ", ".join((found or names)[:_MOST_LISTED])
        if len(found or names) > _MOST_LISTED:
            listed += ", ..."
        if found:
            raise LaunchError(f"'{name}' could be any of: {listed}; use the mangled name")
        hint = did_you_mean(name, map(plain_name, names[:5000]))
        raise LaunchError(f"{self._module.source.name} has no {what} '{name}' (it has {listed or 'none'}){hint}")

    def __repr__(self) -> str:
        return f"<ptxlab.Module {self._module.source.name} on {self._loaded.context.device.gpu}>"
