"""Frozen encoders, through transformers."""
