"""The web page and its API. They need the extra `serve`."""
