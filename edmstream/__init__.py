"""Streaming Empirical Dynamic Modeling: forecasts and regime-shift alerts for live feeds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edmstream.analysis.causal_states import CausalStates as CausalStates
    from edmstream.analysis.crossmap import ccm as ccm
    from edmstream.analysis.crossmap import ccm_pairs as ccm_pairs
    from edmstream.analysis.jacobians import interactions as interactions
    from edmstream.analysis.scans import scan_embedding as scan_embedding
    from edmstream.analysis.scans import scan_horizon as scan_horizon
    from edmstream.analysis.scans import scan_theta as scan_theta
    from edmstream.analysis.tracker import CrossMapTracker as CrossMapTracker
    from edmstream.detector import RegimeDetector as RegimeDetector
    from edmstream.forecast.auto import AutoEDM as AutoEDM
    from edmstream.forecast.multiview import Multiview as Multiview
    from edmstream.forecast.simplex import Simplex as Simplex
    from edmstream.forecast.smap import SMap as SMap
    from edmstream.monitor import Monitor as Monitor
    from edmstream.report.report import Report as Report
    from edmstream.state import StateError as StateError
    from edmstream.step import Alert as Alert
    from edmstream.step import Step as Step

# Names load on first use: river, numba and FAISS take over a second, and `--help` needs none of them.
_MODULES = {
    "Alert": "step",
    "Monitor": "monitor",
    "RegimeDetector": "detector",
    "AutoEDM": "forecast.auto",
    "Multiview": "forecast.multiview",
    "SMap": "forecast.smap",
    "Simplex": "forecast.simplex",
    "StateError": "state",
    "Step": "step",
    "CausalStates": "analysis.causal_states",
    "CrossMapTracker": "analysis.tracker",
    "ccm": "analysis.crossmap",
    "ccm_pairs": "analysis.crossmap",
    "interactions": "analysis.jacobians",
    "scan_embedding": "analysis.scans",
    "scan_horizon": "analysis.scans",
    "scan_theta": "analysis.scans",
    "Report": "report.report",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'edmstream' has no attribute {name!r}")
    return getattr(import_module(f"edmstream.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
