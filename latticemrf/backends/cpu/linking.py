"""Optimise a step once, with its helpers linked in.

Numba would optimise each helper twice and make machine code of it, and then do all that again in
each of its callers.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary


class StepLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The code of a function that Python calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                if not any(b"alwaysinline" in each for each in function.attributes):
                    function.add_function_attribute("noinline")  # a subroutine has one copy
                function.linkage = "internal"  # so that unused arguments are dropped
        passes = self._codegen._module_pass_manager()
        if isinstance(passes, tuple):
            passes[0].run(self._final_module, passes[1])
        else:  # before Numba 0.62, the passes expect their input to be simplified
            super()._optimize_final_module()


class HelperLibrary(StepLibrary):
    """The code of a function that only compiled code calls. It stays in LLVM's own form."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0
