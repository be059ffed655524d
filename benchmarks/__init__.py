"""Timings of handkit beside its baselines."""
