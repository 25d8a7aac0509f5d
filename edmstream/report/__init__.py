"""Plotly figures of everything that edmstream finds, and one page that holds them all."""
