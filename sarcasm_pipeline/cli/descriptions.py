"""Caches and runs, in words."""

from typing import Any

from sarcasm_pipeline.core.wording import assignments
from sarcasm_pipeline.report.tables import METRIC_TITLES, Table


def cache_summary(about: dict[str, Any]) -> list[str | Table]:
    splits = [[name, f"{of['posts']:,}", f"{of['sarcastic']:,}"] for name, of in about["splits"].items()]
    streams = [
        [
            stream["name"],
            f"{stream['fingerprint']['checkpoint']} @ {stream['fingerprint']['revision'][:8]}",
            stream["fingerprint"]["precision"],
            *(f"{stream[key]:,}" for key in ("width", "posts_without")),
            f"{stream['bytes'] / 1e6:,.1f}",
        ]
        for stream in about["streams"]
    ]
    header = ["stream", "checkpoint", "precision", "width", "posts without", "MB"]
    return [
        f"Cache of {about['dataset']}: {about['posts']:,} posts{_caveats(about)}",
        Table("Posts", ["split", "posts", "sarcastic"], splits),
        Table("Streams", header, streams, figures=range(3, 6)),
    ]


def run_summary(about: dict[str, Any]) -> list[str]:
    lines = [
        f"Run: {about['run']}",
        f"{about['head']} ({about['preset']}), seed {about['seed']}, on {about['dataset']}{_caveats(about)}",
        f"Encoders: {', '.join(assignments(about['encoders']))}",
    ]
    if not (outcome := about["outcome"]):
        return [
            *lines,
            f"Unfinished, after {len(about['history'])} epochs. The same `sarc train` resumes it.",
        ]
    scores = ", ".join(f"{title} {100 * outcome['valid'][name]:.2f}" for name, title in METRIC_TITLES.items())
    best = f"Best epoch: {outcome['best_epoch']} of {len(about['history'])}; {outcome['parameters']:,} parameters"
    return [*lines, best, f"Validation: {scores}"]


def run_details(about: dict[str, Any]) -> list[str]:
    return [f"{key.title()}: {', '.join(assignments(about[key]))}" for key in ("settings", "provenance")]


def _caveats(about: dict[str, Any]) -> str:
    sample = ["a sample (--limit)"] if about["sample"] else []
    skipped = [f"{about['skipped']:,} posts skipped for bad pictures"] if about["skipped"] else []
    return "".join(f"; {caveat}" for caveat in [f"image source: {about['image_source']}", *sample, *skipped])
