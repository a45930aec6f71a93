"""Caches and runs, as JSON and in words."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.posts import UNLABELLED
from sarcasm_pipeline.core.streams import Stream, image_source
from sarcasm_pipeline.core.wording import assignments
from sarcasm_pipeline.metrics import THRESHOLD
from sarcasm_pipeline.report.tables import METRIC_TITLES, Table, span
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.validation import OPTIMISTIC, run_warnings, validation_support
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.store.shards import read_layout


def describe_cache(path: Path) -> dict[str, Any]:
    """Checks every shard, so that a cache that looks whole here is whole."""
    cache = read_cache(path)
    streams = []
    for stream, placement in cache.streams.items():
        shards = [path.parent / name for name in placement.shards]
        for shard in shards:
            read_layout(shard)
        streams.append(
            {
                "name": stream.name,
                **_stream_json(stream),
                "width": placement.width,
                "posts_without": int((placement.shard < 0).sum()),
                "shards": len(shards),
                "bytes": sum(shard.stat().st_size for shard in shards),
            }
        )
    return {
        "kind": "cache",
        "dataset": cache.dataset.name,
        "posts": len(cache.dataset.posts),
        "splits": cache.dataset.counts(),
        "unlabelled": len(cache.dataset.rows(UNLABELLED)),
        "sample": cache.dataset.limit is not None,
        "skipped": len(cache.dataset.skipped),
        "image_source": image_source(cache.streams),
        "streams": streams,
    }


def describe_run(run: Run) -> dict[str, Any]:
    record = run.record()
    inputs = {
        name: [{**asdict(one), "stream": _stream_json(one.stream)} for one in of] if of else None
        for name, of in (("inputs", record.inputs), ("tuned_inputs", record.tuned_inputs))
    }
    return {
        "kind": "run",
        "run": str(run.path),
        **record.to_json(),
        **inputs,
        "finished": record.outcome is not None,
        "sample": record.limit is not None,
        "image_source": record.image_source,
        "encoders": record.encoders,
        "history": run.history(),
        "threshold": record.outcome and run.outcome().threshold,
        "warnings": run_warnings(run) if record.outcome else [],
    }


def cache_summary(about: dict[str, Any]) -> list[str | Table]:
    splits = [[name, f"{of['posts']:,}", f"{of['sarcastic']:,}"] for name, of in about["splits"].items()]
    splits += [[UNLABELLED, f"{about['unlabelled']:,}", ""]] if about["unlabelled"] else []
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
    threshold = f"Sarcastic from probability {about['threshold']:.3g}"
    if start := about["start"]:
        lines += [f"Started from {start['name']}", *_validation(about)]
    else:
        lines += [
            f"Best epoch: {outcome['best_epoch']} of {len(about['history'])}; {outcome['parameters']:,} parameters"
        ]
        lines += [*_validation(about), *[OPTIMISTIC] * (not about["chosen"])]
    if start or about["chosen"]:
        lines.append(f"{threshold}, which flags as many of the cache's posts as it expects to be sarcastic.")
    elif about["threshold"] != THRESHOLD:
        lines.append(f"{threshold}, as chosen on the validation posts.")
    return [*lines, *(f"Warning: {warning}" for warning in about["warnings"])]


def run_details(about: dict[str, Any]) -> list[str]:
    return [f"{key.title()}: {', '.join(assignments(about[key]))}" for key in ("settings", "provenance")]


def _validation(about: dict[str, Any]) -> list[str]:
    if about["outcome"]["valid"] is None:
        return ["Validation: none. It has learnt from those posts too, so only `sarc eval` gives a fair score."]
    support = validation_support(Run(Path(about["run"])))
    posts = f"Validation: {support['posts']:,} posts, of which {support['sarcastic']:,} are sarcastic."
    if about["chosen"]:
        return [posts]  # A warning says why there are no scores.
    if support["sarcastic"] in (0, support["posts"]):
        return [f"{posts} One class gives no score."]
    lines = [f"{posts} In percent, with 95% intervals:"]
    for name, title in METRIC_TITLES.items():
        if (score := about["outcome"]["valid"][name]) is not None:
            interval = span(support["intervals"][name])
            lines.append(f"  {title} {100 * score:.2f}" + f" ({interval})" * bool(interval))
    return [*lines, *(f"Warning: {warning}" for warning in support["warnings"])]


def _stream_json(stream: Stream) -> dict[str, Any]:
    fingerprint = {**asdict(stream.fingerprint), "preprocessing": str(stream.fingerprint.preprocessing)}
    return {**asdict(stream), "fingerprint": fingerprint}


def _caveats(about: dict[str, Any]) -> str:
    sample = ["a sample (--limit)"] if about["sample"] else []
    skipped = [f"{about['skipped']:,} posts skipped for bad pictures"] if about["skipped"] else []
    return "".join(f"; {caveat}" for caveat in [f"image source: {about['image_source']}", *sample, *skipped])
