"""Look for leaks and shortcuts in a dataset, and for what a run really reads."""
