"""A run made fit to publish."""
