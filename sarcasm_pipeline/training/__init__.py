"""Stage 2: heads on cached features."""
