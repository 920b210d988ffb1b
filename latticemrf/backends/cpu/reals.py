"""Read float32 and float64 arrays with the same compiled code."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from latticemrf.backends.arrays import Array
from latticemrf.backends.cpu.lanes import intrinsic


def as_bytes(values: Array) -> Array:
    """View a contiguous array with one more axis, of each value's 4 or 8 bytes."""
    view = values[..., None].view(np.uint8)
    view.flags.writeable = False
    return view


@intrinsic
def real_at(typing: Any, array: Any, index: Any) -> Any:
    """Return a value of a view made by `as_bytes`, as float64. No index may be negative."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = context.make_array(array)(context, builder, values[0])
        *sides, n_bytes = cgutils.unpack_tuple(builder, parts.shape)
        place, along = cgutils.intp_t(0), cgutils.unpack_tuple(builder, values[1])
        for side, value, kind in zip(sides, along, index, strict=True):
            step = context.cast(builder, value, kind, types.intp)
            place = builder.add(builder.mul(place, side), step)

        def load(kind: Any) -> Any:
            start = builder.bitcast(parts.data, kind.as_pointer())
            return builder.load(builder.gep(start, [place]), align=1)

        result = cgutils.alloca_once(builder, ir.DoubleType())
        with builder.if_else(builder.icmp_signed("==", n_bytes, n_bytes.type(8))) as (wide, narrow):
            with wide:
                builder.store(load(ir.DoubleType()), result)
            with narrow:
                builder.store(builder.fpext(load(ir.FloatType()), ir.DoubleType()), result)
        return builder.load(result)

    return types.float64(array, index), lower
