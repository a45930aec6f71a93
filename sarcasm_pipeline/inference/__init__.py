"""New posts through a run: scores and explanations, without a cache."""
