"""Sum a vector of lanes."""

from typing import Any

from llvmlite import ir
from numba import types

from latticemrf.backends.cpu.lanes import intrinsic


@intrinsic
def total_of(typing: Any, lanes: Any) -> Any:
    """Return the sum of the lanes, by adding halves."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, word = values[0], ir.IntType(32)
        while half := value.type.count // 2:
            orders = (ir.VectorType(word, half)([*range(at, at + half)]) for at in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, each) for each in orders))
        return builder.extract_element(value, word(0))

    return types.float32(lanes), lower
