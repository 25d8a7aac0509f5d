"""Fits the weights of the alert rule on generated streams."""
