"""The decorators behind every compiled loop, and the array types those loops take."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Callee(CPUDispatcher):  # type: ignore[misc]
    """A kernel as other kernels call it."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Otherwise a count that starts at 0 gets one compilation for the constant, and one for the rest.
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """What `numba.njit` makes, except that other kernels call a twin with no entry from Python.

    Most kernels never need that entry, and leaving it out saves a sixth of the first compile.
    """

    @cached_property
    def _numba_type_(self) -> Any:
        self._twin = _Callee(self.py_func, targetoptions=self.targetoptions | {"no_cpython_wrapper": True})
        return self._twin._numba_type_


def _compile(function: _Function, **options: Any) -> _Function:
    # Without inlining, each caller carries its own optimised copy of a callee and the first one loaded serves
    # all, so a process that compiles and one that reads the cache would differ in the last bits.
    options |= {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": True}
    compiled = _Kernel(function, targetoptions=options)
    with suppress(RuntimeError):  # nowhere to write the cache: a read-only install with no home
        compiled.enable_caching()
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """Compile with IEEE arithmetic, in the order written."""
    return _compile(function, fastmath=False)


def fast_kernel(function: _Function) -> _Function:
    """Compile with sums free to vectorise. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract", "arcp", "nsz"})
