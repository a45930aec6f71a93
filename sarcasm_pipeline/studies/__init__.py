"""Protocols, comparisons, ablations and sweeps: many runs to one result."""
