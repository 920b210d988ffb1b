"""CuPy's ufuncs and array functions, as NumPy's behind CuPy's narrower signatures."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tests.emulator.counters import counters
from tests.emulator.device_array import compute, ndarray, operand, unwrap

_UFUNCS = """
    abs absolute add arctan arctan2 arctanh bitwise_and bitwise_count bitwise_not bitwise_or
    bitwise_xor cbrt ceil copysign cos cosh divide divmod equal exp exp2 expm1 fabs floor
    floor_divide fmax fmin fmod frexp greater greater_equal hypot invert isfinite isinf isnan ldexp
    left_shift less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
    logical_or logical_xor matmul maximum minimum mod multiply negative nextafter not_equal positive
    power reciprocal remainder right_shift rint sign signbit sin sinh sqrt square subtract tan tanh
    true_divide trunc
"""

# Each function's parameters, under CuPy's names. A mark says what a parameter takes:
#   @  a device array          ~  a device array, a scalar or None
#   +  a list of device arrays    no mark: an option, which is no array of either kind
# Those after a * are keyword-only here, because NumPy orders them differently.
SIGNATURES = {
    "all": "@a axis ~out keepdims",
    "allclose": "@a ~b rtol atol equal_nan",
    "amax": "@a axis ~out keepdims",
    "amin": "@a axis ~out keepdims",
    "any": "@a axis ~out keepdims",
    "append": "@arr ~values axis",
    "arange": "start stop step dtype",
    "argmax": "@a axis * ~out keepdims",
    "argmin": "@a axis * ~out keepdims",
    "argsort": "@a axis kind",
    "argwhere": "@a",
    "around": "@a decimals ~out",
    "array_equal": "@a1 @a2 equal_nan",
    "array_split": "@ary indices_or_sections axis",
    "ascontiguousarray": "@a dtype",
    "asfortranarray": "@a dtype",
    "average": "@a axis ~weights",
    "bincount": "@x ~weights minlength",
    "broadcast_to": "@array shape",
    "clip": "@a ~a_min ~a_max ~out",
    "column_stack": "+tup",
    "concatenate": "+tup axis ~out * dtype casting",
    "copy": "@a order",
    "copyto": "@dst ~src casting ~where",
    "count_nonzero": "@a axis",
    "cumprod": "@a axis dtype ~out",
    "cumsum": "@a axis dtype ~out",
    "diag": "@v k",
    "diagonal": "@a offset axis1 axis2",
    "diff": "@a n axis ~prepend ~append",
    "dot": "@a @b ~out",
    "expand_dims": "@a axis",
    "eye": "N M k dtype",
    "fill_diagonal": "@a ~val wrap",
    "flatnonzero": "@a",
    "flip": "@a axis",
    "histogram": "@x ~bins range density ~weights",
    "hstack": "+tup",
    "identity": "n dtype",
    "indices": "dimensions dtype",
    "interp": "@x @xp @fp",
    "isclose": "@a ~b rtol atol equal_nan",
    "isin": "@element @test_elements assume_unique invert",
    "isneginf": "@x",
    "isposinf": "@x",
    "linspace": "start stop num endpoint * dtype",
    "max": "@a axis ~out keepdims",
    "mean": "@a axis dtype ~out keepdims",
    "median": "@a axis ~out * keepdims",
    "min": "@a axis ~out keepdims",
    "moveaxis": "@a source destination",
    "nan_to_num": "@x copy nan posinf neginf",
    "nanmax": "@a axis ~out keepdims",
    "nanmin": "@a axis ~out keepdims",
    "nansum": "@a axis dtype ~out keepdims",
    "nonzero": "@a",
    "outer": "@a @b ~out",
    "packbits": "@a",
    "pad": "@array pad_width mode * constant_values",
    "partition": "@a kth axis",
    "percentile": "@a ~q axis * method keepdims",
    "prod": "@a axis dtype ~out keepdims",
    "ptp": "@a axis ~out keepdims",
    "put_along_axis": "@arr @indices ~values axis",
    "quantile": "@a ~q axis * method keepdims",
    "ravel": "@a order",
    "ravel_multi_index": "+multi_index dims mode",
    "repeat": "@a repeats axis",
    "reshape": "@a newshape order",
    "roll": "@a shift axis",
    "round": "@a decimals ~out",
    "searchsorted": "@a @v side",
    "sort": "@a axis kind",
    "split": "@ary indices_or_sections axis",
    "squeeze": "@a axis",
    "stack": "+tup axis ~out * dtype casting",
    "std": "@a axis dtype ~out ddof keepdims",
    "sum": "@a axis dtype ~out keepdims",
    "swapaxes": "@a axis1 axis2",
    "take": "@a ~indices axis ~out",
    "take_along_axis": "@a @indices axis",
    "tensordot": "@a @b axes",
    "tile": "@A reps",
    "trace": "@a offset axis1 axis2 dtype",
    "transpose": "@a axes",
    "tril": "@m k",
    "triu": "@m k",
    "union1d": "@arr1 @arr2",
    "unique": "@ar return_index return_inverse return_counts axis",
    "unravel_index": "@indices dims order",
    "var": "@a axis dtype ~out ddof keepdims",
    "vdot": "@a @b",
    "vstack": "+tup",
    "where": "@condition ~x ~y",
}

# These take any number of device arrays, and the keywords listed.
_VARIADIC = {
    "atleast_1d": (),
    "atleast_2d": (),
    "broadcast_arrays": (),
    "einsum": ("dtype", "optimize"),
    "ix_": (),
    "meshgrid": ("copy", "indexing", "sparse"),
}

# How often CuPy waits within these, to learn the size of the result or to check the values.
_HIDDEN_WAITS = {
    "argwhere": 1,
    "bincount": 2,
    "flatnonzero": 1,
    "nonzero": 1,
    "union1d": 1,
    "unique": 1,
    "unravel_index": 2,
}

# These look at shapes and dtypes only, so they take anything and return host values.
_INSPECTIONS = ("may_share_memory", "ndim", "result_type", "shape", "shares_memory", "size")


def _option(value: Any) -> Any:
    if isinstance(value, ndarray | np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: expected no array")
    return value


_CONVERSIONS = {
    "@": unwrap,
    "~": lambda value: None if value is None else operand(value),
    "+": lambda values: [unwrap(value) for value in values],
}


def _refuse_keywords(name: str, given: dict[str, Any], allowed: Any) -> None:
    for keyword in given:
        if keyword not in allowed:
            raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")


def _refuse_unordered_scan(a: np.ndarray, axis: int | None = None, **_: Any) -> None:
    if axis is None and a.dtype.kind == "f":
        raise ValueError("with no axis CuPy uses CUB's scan, whose rounding differs between runs")


def _ufunc(name: str) -> Callable[..., Any]:
    ufunc = getattr(np, name)

    def call(*args: Any, out: ndarray | None = None, **kwargs: Any) -> Any:
        _refuse_keywords(name, kwargs, ("casting", "dtype"))
        if out is not None:
            kwargs["out"] = unwrap(out)
        given = [out, *args[ufunc.nin :]]
        # NumPy would keep the layout of the inputs.
        return compute(ufunc, given, *map(operand, args), order="C", **kwargs)

    def at(a: ndarray, indices: ndarray, b: Any) -> None:
        compute(ufunc.at, [], unwrap(a), unwrap(indices), operand(b))

    if name == "add":
        call.at = at
    return call


def _function(name: str, signature: str) -> Callable[..., Any]:
    function = getattr(np, name)
    words = signature.split()
    positional = words.index("*") if "*" in words else len(words)
    conversions = {
        word.lstrip("@~+"): _CONVERSIONS.get(word[0], _option) for word in words if word != "*"
    }

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > positional:
            raise TypeError(f"{name}() takes at most {positional} positional arguments")
        _refuse_keywords(name, kwargs, conversions)
        host_args = [convert(arg) for convert, arg in zip(conversions.values(), args, strict=False)]
        host_kwargs = {key: conversions[key](value) for key, value in kwargs.items()}
        if name in ("cumsum", "cumprod"):
            _refuse_unordered_scan(*host_args[:2], **host_kwargs)
        if name == "interp" and not host_args[0].flags.c_contiguous:
            raise NotImplementedError("Non-C-contiguous x is currently not supported")
        counters.synchronisations += _HIDDEN_WAITS.get(name, 0)
        return compute(function, [*args, *kwargs.values()], *host_args, **host_kwargs)

    return call


def _variadic(name: str, keywords: tuple[str, ...]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        _refuse_keywords(name, kwargs, keywords)
        host_args = [arg if isinstance(arg, str) else unwrap(arg) for arg in args]
        if name == "einsum":  # CuPy promises no layout, so give the one that kernels cannot take
            kwargs["order"] = "F"
        return compute(getattr(np, name), list(args), *host_args, **kwargs)

    return call


def _inspection(name: str) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        return getattr(np, name)(*(unwrap(a) if isinstance(a, ndarray) else a for a in args))

    return call


def make_functions() -> dict[str, Callable[..., Any]]:
    """Return every function of this module's tables, by name."""
    return {
        **{name: _ufunc(name) for name in _UFUNCS.split()},
        **{name: _function(name, signature) for name, signature in SIGNATURES.items()},
        **{name: _variadic(name, keywords) for name, keywords in _VARIADIC.items()},
        **{name: _inspection(name) for name in _INSPECTIONS},
    }
