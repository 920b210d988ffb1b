"""Changes to a function before Numba finds its types. None changes what the function does."""

import operator
from collections.abc import Callable
from typing import Any

from numba import extending, types
from numba.core import cgutils, ir
from numba.core.analysis import dead_branch_prune
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, get_definition, guard

_COMPARISONS = {operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge}


class _Rewrite(FunctionPass):  # type: ignore[misc]
    """Replaces the value of each assignment by what `rewritten` returns."""

    def __init__(self) -> None:
        super().__init__()

    def rewritten(self, state: Any, value: Any) -> Any:
        raise NotImplementedError

    def run_pass(self, state: Any) -> bool:
        changes = [
            (assignment, value)
            for block in state.func_ir.blocks.values()
            for assignment in block.find_insts(ir.Assign)
            if (value := self.rewritten(state, assignment.value)) is not None
        ]
        for assignment, value in changes:
            assignment.value = value
        if changes:
            state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return bool(changes)


@register_pass(mutates_CFG=True, analysis_only=False)
class DropImpossibleBranches(_Rewrite):
    """Compiles only the branches that a model can take.

    A named tuple's class may list, in a dict `possible`, all values that some of its fields take.
    A test of such a field that comes out the same for all of them becomes a constant.
    """

    _name = "latticemrf_drop_impossible_branches"

    def run_pass(self, state: Any) -> bool:
        if changed := super().run_pass(state):
            dead_branch_prune(state.func_ir, state.args)
            state.func_ir._definitions = build_definitions(state.func_ir.blocks)
        return changed

    def rewritten(self, state: Any, value: Any) -> Any:
        if isinstance(value, ir.Expr) and len(outcomes := self._outcomes(state, value)) == 1:
            return ir.Const(outcomes.pop(), value.loc, use_literal_type=False)
        return None

    def _outcomes(self, state: Any, value: Any) -> set[Any]:
        """Return all that an expression can be, or an empty set if that is unknown."""
        if isinstance(value, ir.Var):
            value = guard(get_definition, state.func_ir, value)
        if isinstance(value, ir.Const | ir.Global):
            return {value.value} if isinstance(value.value, int) else set()
        if not isinstance(value, ir.Expr):
            return set()
        if value.op == "getattr":
            owner = guard(get_definition, state.func_ir, value.value)
            kind = state.args[owner.index] if isinstance(owner, ir.Arg) else None
            possible = getattr(getattr(kind, "instance_class", None), "possible", {})
            return set(possible.get(value.attr, ()))
        if value.op == "binop" and value.fn in _COMPARISONS:
            left, right = self._outcomes(state, value.lhs), self._outcomes(state, value.rhs)
            return {value.fn(first, second) for first in left for second in right}
        return set()


def _extreme(symbol: str) -> Callable[..., Any]:
    def extreme(typing: Any, *numbers: Any) -> Any:
        kind = typing.unify_types(*map(types.unliteral, numbers))

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(cgutils.unpack_tuple(builder, values[0]), numbers, strict=True)
            best, *others = (context.cast(builder, *pair, kind) for pair in pairs)
            compare = builder.fcmp_ordered
            if isinstance(kind, types.Integer):
                compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
            for other in others:
                best = builder.select(compare(symbol, other, best), other, best)
            return best

        is_known = isinstance(kind, types.Integer | types.Float)
        return (kind(types.StarArgTuple.from_types(numbers)), lower) if is_known else None

    return extending.intrinsic(extreme)  # type: ignore[no-any-return]


@extending.intrinsic  # type: ignore[untyped-decorator]
def _whole(typing: Any, number: Any) -> Any:
    kind = types.unliteral(number) if isinstance(number, types.Integer) else types.intp
    return kind(number), lambda context, builder, _, values: context.cast(
        builder, values[0], number, kind
    )


_INTRINSICS = {"min": _extreme("<"), "max": _extreme(">"), "int": _whole}


@register_pass(mutates_CFG=False, analysis_only=False)
class UseScalarIntrinsics(_Rewrite):
    """Writes `min`, `max` and `int` in place. Numba compiles a function for each mix of types."""

    _name = "latticemrf_use_scalar_intrinsics"

    def rewritten(self, state: Any, value: Any) -> Any:
        if isinstance(value, ir.Global) and value.name in _INTRINSICS:
            return ir.Global(f"_{value.name}", _INTRINSICS[value.name], value.loc)
        return None
