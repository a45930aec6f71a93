"""Engines run a module from tensors to tensors. They know threads, batches and precision, and no model type."""
