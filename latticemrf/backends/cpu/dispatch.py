"""Let compiled code call one name for several kinds of named tuple."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from numba.extending import overload

from latticemrf.backends.cpu.compiling import _OPTIONS, Function

Tuple = TypeVar("Tuple", bound=tuple[Any, ...])


def narrowed(subclasses: Sequence[Any], values: Tuple) -> Tuple:
    """Return a named tuple as the first of its `subclasses` whose `possible` values it has."""
    for subclass in subclasses:
        if all(getattr(values, field) in allowed for field, allowed in subclass.possible.items()):
            return cast(Tuple, subclass(*values))
    return values


def by_tuple_class(special: type, instead: Callable[..., Any]) -> Callable[[Function], Function]:
    """Inline the decorated function, or `instead` where its first argument is a `special`.

    The choice is made while compiling, so neither pays for the other.
    """

    def register(function: Function) -> Function:
        def choose(*types: Any) -> Callable[..., Any]:
            return instead if types[0].instance_class is special else function

        overload(function, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(choose)
        return function

    return register
