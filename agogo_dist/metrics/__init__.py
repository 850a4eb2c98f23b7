"""Aggregation, logging and diagnostics of a run."""
