"""Stage 1: posts through frozen encoders into the store."""
