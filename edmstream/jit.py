"""The decorators behind every compiled loop, and the array types those loops take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Where a count starts from a plain 0, each kernel that it is passed to is compiled twice.
ZERO = cast(int, np.int64(0))

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compile(function: _Function, **options: Any) -> _Function:
    # Without inlining, each caller carries its own optimised copy of a callee and the first one loaded serves
    # all, so a process that compiles and one that reads the cache would differ in the last bits.
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": True}
    try:
        return cast(_Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # nowhere to write the cache: a read-only install with no home
        return cast(_Function, numba.njit(function, **options))


def kernel(function: _Function) -> _Function:
    """Compile with IEEE arithmetic, in the order written."""
    return _compile(function, fastmath=False)


def fast_kernel(function: _Function) -> _Function:
    """Compile with sums free to vectorise. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "arcp", "nsz"})
