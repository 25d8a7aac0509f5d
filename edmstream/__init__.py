"""Streaming Empirical Dynamic Modeling: forecasts and regime-shift alerts for live feeds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edmstream.forecast.auto import AutoEDM as AutoEDM
    from edmstream.forecast.multiview import Multiview as Multiview
    from edmstream.forecast.simplex import Simplex as Simplex
    from edmstream.forecast.smap import SMap as SMap
    from edmstream.monitor import Monitor as Monitor
    from edmstream.state import StateError as StateError
    from edmstream.step import Alert as Alert
    from edmstream.step import Step as Step

# Names load on first use: river, numba and FAISS take over a second, and `--help` needs none of them.
_MODULES = {
    "Alert": "step",
    "Monitor": "monitor",
    "AutoEDM": "forecast.auto",
    "Multiview": "forecast.multiview",
    "SMap": "forecast.smap",
    "Simplex": "forecast.simplex",
    "StateError": "state",
    "Step": "step",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'edmstream' has no attribute {name!r}")
    return getattr(import_module(f"edmstream.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
