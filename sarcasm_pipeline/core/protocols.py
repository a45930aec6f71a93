"""Which cache a head trains on, and which it is tested on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

BENCHMARKS = {"mmsd": "MMSD", "mmsd2": "MMSD2.0"}
PROTOCOLS = {
    "mmsd": ("mmsd", "mmsd"),
    "mmsd2": ("mmsd2", "mmsd2"),
    "mmsd3": ("mmsd", "mmsd2"),
    "mmsd4": ("mmsd2", "mmsd"),
}


@dataclass(frozen=True)
class Protocol:
    train: Path  # Its train and valid splits are used.
    test: Path

    @classmethod
    def named(cls, name: str, cache_dir: Path) -> Self:
        train, test = PROTOCOLS[name]
        return cls(cache_dir / f"{train}.h5", cache_dir / f"{test}.h5")

    @classmethod
    def within(cls, cache: Path) -> Self:
        return cls(cache, cache)


def protocol_name(trained_on: str, tested_on: str) -> str:
    names = {pair: name for name, pair in PROTOCOLS.items()}
    return names.get((trained_on, tested_on), tested_on if trained_on == tested_on else f"{trained_on} → {tested_on}")


def protocol_title(name: str) -> str:
    """With the datasets spelled out, because an unrelated dataset is also called MMSD3.0."""
    if name not in PROTOCOLS:
        return name
    return f"{name} ({' → '.join(dict.fromkeys(BENCHMARKS[dataset] for dataset in PROTOCOLS[name]))})"
