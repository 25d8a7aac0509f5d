"""Eight floats at a time inside kernels, for the loops that the compiler cannot vectorise by itself.

Lanes add, subtract, multiply and divide like arrays, with each other or with a float. Each function's Python
body says what it means; in a kernel it becomes LLVM's portable vector code, with no check on bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from edmstream.jit import Floats, kernel

LANES = 8
Lanes: TypeAlias = Floats

_Function = TypeVar("_Function", bound=Callable[..., Any])
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    """numba's name for `_VECTOR`."""


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _lowered(build: Callable[..., Any], result: Any, *kinds: Any) -> Callable[[_Function], _Function]:
    """In kernels, let `build` stand for a function whose arguments are of these numba types."""

    def register(function: _Function) -> _Function:
        def fits(*given: Any) -> bool:
            return len(given) == len(kinds) and all(map(isinstance, given, kinds))

        typers = {
            1: lambda a: result if fits(a) else None,
            2: lambda a, b: result if fits(a, b) else None,
            3: lambda a, b, c: result if fits(a, b, c) else None,
        }
        type_callable(function)(lambda _: typers[len(kinds)])
        lower_builtin(function, *kinds)(build)
        return function

    return register


def _vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    if kind.layout != "C" or kind.dtype != types.float64:
        raise TypeError(f"lanes need a C-contiguous array of float64, not {kind}")
    data = context.make_array(kind)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


def _sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = arguments[0]
    for apart in (4, 2, 1):
        partners = ir.VectorType(ir.IntType(32), LANES)([lane ^ apart for lane in range(LANES)])
        lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes, partners))
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _within(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    flags = builder.fcmp_ordered("<=", arguments[0], _vector(builder, arguments[1]))
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@_lowered(_load, _LANES, types.Array, types.Integer)
def load(array: Floats, start: int) -> Lanes:
    """The entries from `start` on, counted through the whole array."""
    return array.reshape(-1)[start : start + LANES].copy()


@_lowered(_store, types.none, types.Array, types.Integer, _LanesType)
def store(array: Floats, start: int, lanes: Lanes) -> None:
    """The reverse of `load`."""
    array.reshape(-1)[start : start + LANES] = lanes


@_lowered(lambda _, builder, __, arguments: _vector(builder, arguments[0]), _LANES, types.Float)
def repeated(value: float) -> Lanes:
    """`value` in every lane."""
    return np.full(LANES, value)


@_lowered(_sum, types.float64, _LanesType)
def summed(lanes: Lanes) -> float:
    """The sum of the lanes."""
    return float(lanes.sum())


@_lowered(_within, types.int64, _LanesType, types.Float)
def within(lanes: Lanes, bar: float) -> int:
    """A mask with a bit for each lane that is at most `bar`."""
    return sum(1 << lane for lane in range(LANES) if lanes[lane] <= bar)


@_lowered(lambda _, builder, __, arguments: builder.ctpop(arguments[0]), types.int64, types.Integer)
def bit_count(mask: int) -> int:
    """How many of 64 bits are set."""
    return (mask % 2**64).bit_count()


@kernel
def padded(count: int) -> int:
    """`count`, rounded up to whole lanes."""
    return (count + LANES - 1) // LANES * LANES


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda _, builder, __, pair: getattr(builder, instruction)(*(_vector(builder, v) for v in pair))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _kinds in ((_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType)):
        for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
            _lowered(_arithmetic(_instruction), _LANES, *_kinds)(_operator)
