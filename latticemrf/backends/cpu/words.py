"""A Numba type for 8 words of 32 bits, which hold one bit for each of 256 sites.

Arrays are contiguous, and are indexed as if flat. Numbers mix with words as with NumPy arrays.
"""

import functools
import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from latticemrf.backends.cpu.lanes import intrinsic
from latticemrf.backends.cpu.vectors import VectorType, define_operator, lowering, repeat
from latticemrf.backends.philox import KEY_STEPS, MULTIPLIERS, ROUNDS, WORD

Words: TypeAlias = Any

N_WORDS, N_BITS = 8, 32
_WORD = ir.IntType(N_BITS)
_WORDS, _PAIRS = ir.VectorType(_WORD, N_WORDS), ir.VectorType(ir.IntType(64), N_WORDS // 2)
_BYTES, _BITS = ir.VectorType(ir.IntType(8), N_BITS), ir.VectorType(ir.IntType(1), N_BITS)

_words = VectorType("words", types.uint32, N_WORDS)
_lowering = functools.partial(lowering, _words)


def _emit(instruction: str, builder: Any, first: Any, second: Any) -> Any:
    return getattr(builder, instruction)(first, second)


_INSTRUCTIONS = {"and": "and_", "or": "or_", "lshift": "shl", "rshift": "lshr"}
for _name in (*_INSTRUCTIONS, "xor", "add"):
    for _function in (getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")):
        _instruction = _INSTRUCTIONS.get(_name, _name)
        define_operator(_function, _words, _words, functools.partial(_emit, _instruction))


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), kind.as_pointer())


@intrinsic
def read(typing: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _WORDS), align=4)

    return _words(array, types.intp), lower


@intrinsic
def read_one(typing: Any, array: Any, index: Any) -> Any:
    """Put one word of an array in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = builder.load(_address(context, builder, signature, values, _WORD))
        return repeat(builder, word, N_WORDS)

    return _words(array, types.intp), lower


@intrinsic
def write(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, _WORDS), align=4)

    return types.void(array, types.intp, _words), lower


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Put a number in every lane."""
    return _words(number), _lowering(lambda builder, value: value)


@intrinsic
def select(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Take the bits of `chosen` where `mask` has a 1, and those of `other` elsewhere."""

    def emit(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
        return builder.xor(builder.and_(builder.xor(chosen, other), mask), other)

    return _words(mask, chosen, other), _lowering(emit)


@intrinsic
def nonzero_lanes(typing: Any, value: Any) -> Any:
    """Return a number whose bit k tells whether word k is not 0."""

    def emit(builder: Any, value: Any) -> Any:
        flags = builder.icmp_unsigned("!=", value, _WORDS(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(N_WORDS)), ir.IntType(64))

    return types.int64(_words), _lowering(emit)


@intrinsic
def count_bits(typing: Any, value: Any) -> Any:
    """Count the ones in each word."""

    def emit(builder: Any, value: Any) -> Any:
        kind, name = ir.FunctionType(_WORDS, [_WORDS]), f"llvm.ctpop.v{N_WORDS}i{N_BITS}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])

    return _words(_words), _lowering(emit)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Return the sum of the words, modulo 2 ** 32."""

    def emit(builder: Any, value: Any) -> Any:
        lanes = (builder.extract_element(value, _WORD(lane)) for lane in range(N_WORDS))
        return builder.zext(functools.reduce(builder.add, lanes), ir.IntType(64))

    return types.int64(_words), _lowering(emit)


@intrinsic
def read_signs(typing: Any, array: Any, index: Any) -> Any:
    """Return a word whose bits tell which of 32 int8 values are positive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        signs = builder.load(_address(context, builder, signature, values, _BYTES), align=1)
        return builder.bitcast(builder.icmp_signed(">", signs, _BYTES(None)), _WORD)

    return types.uint32(array, types.intp), lower


@intrinsic
def write_signs(typing: Any, array: Any, index: Any, word: Any) -> Any:
    """Write 32 int8 values: 1 for each 1 in `word`, and -1 for each 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        signs = builder.select(builder.bitcast(values[2], _BITS), _BYTES(1), _BYTES(-1))
        builder.store(signs, _address(context, builder, signature, values, _BYTES), align=1)

    return types.void(array, types.intp, types.uint32), lower


@intrinsic
def philox(typing: Any, counters: Any, key: Any) -> Any:
    """Map a tuple of counters, four words after four, to as many random words.

    The counters take their rounds in turn, so that none waits for its last multiplication.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # The widening multiplication takes the low half of 64 bits, so even and odd lanes part.
        even = [builder.bitcast(each, _PAIRS) for each in cgutils.unpack_tuple(builder, values[0])]
        words = even + [builder.lshr(each, _PAIRS(N_BITS)) for each in even]
        keys = cgutils.unpack_tuple(builder, values[1])
        for index in range(ROUNDS):
            key_0, key_1 = (
                repeat(builder, builder.add(word, word.type(index * step)), _PAIRS.count)
                for word, step in zip(keys, KEY_STEPS, strict=True)
            )
            for start in range(0, len(words), 4):
                a, b, c, d = words[start : start + 4]
                first, second = (
                    builder.mul(builder.and_(word, _PAIRS(WORD)), _PAIRS(multiplier))
                    for word, multiplier in zip((a, c), MULTIPLIERS, strict=True)
                )
                a = builder.xor(builder.lshr(second, _PAIRS(N_BITS)), builder.xor(b, key_0))
                c = builder.xor(builder.lshr(first, _PAIRS(N_BITS)), builder.xor(d, key_1))
                words[start : start + 4] = a, second, c, first
        order = _WORDS([lane - lane % 2 + lane % 2 * N_WORDS for lane in range(N_WORDS)])
        halves = [builder.bitcast(each, _WORDS) for each in words]
        pairs = zip(halves[: len(even)], halves[len(even) :], strict=True)
        joined = [builder.shuffle_vector(*pair, order) for pair in pairs]
        return context.make_tuple(builder, counters, joined)

    return counters(counters, types.UniTuple(types.int64, 2)), lower
