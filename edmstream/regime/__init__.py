"""Regime shifts, early warnings and anomalies."""
