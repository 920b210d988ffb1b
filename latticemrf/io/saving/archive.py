"""Keep a tree of plain values and arrays in an .npz file. docs/saving.md has the format."""

import json
import math
import zipfile
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from latticemrf.backends import arrays
from latticemrf.backends.arrays import Array

# Plain values and arrays by name: all that is needed to build a model again.
State: TypeAlias = dict[str, Any]

FORMAT = "latticemrf"
VERSION = 1
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


class UnreadableError(ValueError):
    """The file is whole, but not one that this release can read."""


def write(file: BinaryIO, model: str, state: State) -> None:
    members: dict[str, Array] = {}
    tree = {name: _encode(value, name, members) for name, value in state.items()}
    header = {"format": FORMAT, "version": VERSION, "model": model, "state": tree}
    text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    np.savez(file, header=text, **members)


def read(file: BinaryIO) -> tuple[str, State]:
    """Return the kind of model and its state."""
    # NumPy stops reading, short of the checksum, if damage has shrunk an array's shape.
    if damaged := zipfile.ZipFile(file).testzip():
        raise ValueError(f"its member {damaged} fails its checksum")
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
        header = json.loads(members["header"].tobytes()) if "header" in members else None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise UnreadableError("it is an archive, but not one that latticemrf.io.save wrote")
        if header["version"] > VERSION:
            raise UnreadableError(
                f"it has format version {header['version']}, and this release reads up to "
                f"{VERSION}: upgrade latticemrf"
            )
        state = {name: _decode(value, members) for name, value in header["state"].items()}
        return header["model"], state


def _encode(value: Any, name: str, members: dict[str, Array]) -> Any:
    """Return JSON in which an object has one key, which names the type of its value."""
    if isinstance(value, np.bool_ | np.number | np.character):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if type(value) in (list, tuple):
        items = [_encode(item, f"{name}.{index}", members) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if type(value) is dict:
        return {"dict": _encode([list(pair) for pair in value.items()], name, members)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": _encode(list(value.get_state()), name, members)}
    if isinstance(value, np.random.Generator) and (
        type(value.bit_generator) in _BIT_GENERATORS.values()
    ):
        return {"generator": _encode(dict(value.bit_generator.state), name, members)}
    if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
        return {"objects": _encode(list(value), name, members)}
    if arrays.on_gpu(value) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
        members[f"state.{name}"] = arrays.to_host(value)
        return {"array": f"state.{name}"}
    raise TypeError(
        f"{name.partition('.')[0]} holds a value of type {type(value).__name__}, and a model "
        "file holds only numbers, strings, bytes, None, arrays, and lists, tuples and dicts of them"
    )


def _decode(value: Any, members: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, members) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    return _DECODERS[kind](members[content] if kind == "array" else _decode(content, members))


def _random_state(state: list[Any]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(tuple(state))
    return generator


def _generator(state: Any) -> np.random.Generator:
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


_DECODERS: dict[str, Any] = {
    "float": float,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "dict": dict,
    "generator": _generator,
    "random_state": _random_state,
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "array": lambda array: array.astype(array.dtype.newbyteorder("="), copy=False),
}
