"""Frozen encoders: what each one is, how its inputs are prepared, and the engines that run it."""
