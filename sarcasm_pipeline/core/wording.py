"""Settings and recipes in words."""

from collections.abc import Mapping


def assignments(settings: Mapping[str, object]) -> list[str]:
    """Each setting as `--set` takes it."""
    return [f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in settings.items()]


def describe(head: str, preset: str, overrides: Mapping[str, object]) -> str:
    details = [*([] if preset == "fast" else [preset]), *assignments(overrides)]
    return f"{head} ({', '.join(details)})" if details else head
