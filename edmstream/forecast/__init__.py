"""Forecasters, the local solver they share, and their intervals."""
