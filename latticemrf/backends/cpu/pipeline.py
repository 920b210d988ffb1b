"""Numba's compiler, without the work that steps do not need. It halves the wait for a step."""

import functools
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import compiler, types, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.errors import TypingError

from latticemrf.backends.cpu.linking import HelperLibrary, StepLibrary
from latticemrf.backends.cpu.rewrites import DropImpossibleBranches, UseScalarIntrinsics

# Steps have no closures, array expressions, with blocks or literal arguments.
_UNUSED_PASSES = {
    "AnnotateTypes",
    "DeadBranchPrune",
    "FindLiterallyCalls",
    "InlineClosureLikes",
    "InlineInlinables",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "MakeFunctionToJitFunction",
    "NopythonRewrites",
    "RewriteSemanticConstants",
    "WithLifting",
}
_Function: Any = types.functions.BaseFunction
_find_call_type = _Function.get_call_type


class StepCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """Compiles one function. What it cannot do goes to Numba's own compiler."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._arguments = arguments

    def compile_extra(self, function: Any) -> Any:
        try:
            with _collector_paused(), _operator_types_remembered():
                return super().compile_extra(function)
        except Exception:  # a private part of Numba may have changed
            return compiler.Compiler(*self._arguments).compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        state, passes = self.state, PassManager("latticemrf")
        library = HelperLibrary if state.flags.no_cpython_wrapper else StepLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        for each, description in compiler.DefaultPassBuilder.define_nopython_pipeline(state).passes:
            if each.__name__ not in _UNUSED_PASSES:
                passes.add_pass(each, description)
            if each is untyped_passes.IRProcessing:
                passes.add_pass(DropImpossibleBranches)
                passes.add_pass(UseScalarIntrinsics)
        passes.finalize()
        return [passes]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Stop Python's garbage collector from searching the compiler's objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _operator_types_remembered() -> Iterator[None]:
    """Numba tries dozens of templates at each use of an operator. Its lock is held here."""
    before, _Function.get_call_type = _Function.get_call_type, _call_type
    try:
        yield
    finally:
        _Function.get_call_type = before


def _call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    if getattr(function.typing_key, "__module__", None) != "_operator":
        return _find_call_type(function, context, arguments, keywords)
    if (found := _operator_type(function, context, tuple(arguments))) is None:
        raise TypingError(f"{function} does not take {arguments}")
    return found


@functools.cache
def _operator_type(function: Any, context: Any, arguments: tuple[Any, ...]) -> Any:
    try:
        return _find_call_type(function, context, arguments, {})
    except TypingError:
        return None
