"""Caches and runs, in words."""

from pathlib import Path
from typing import Any

from sarcasm_pipeline.core.posts import UNLABELLED
from sarcasm_pipeline.core.wording import assignments, verdict_in_words
from sarcasm_pipeline.metrics import THRESHOLD
from sarcasm_pipeline.report.tables import METRIC_TITLES, Table, span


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
    from sarcasm_pipeline.runs.folder import Run  # Imports torch, which describing a cache can do without.
    from sarcasm_pipeline.studies.validation import OPTIMISTIC, validation_support

    support, scores = validation_support(Run(Path(about["run"]))), []
    for name, title in METRIC_TITLES.items():
        if (score := outcome["valid"].get(name)) is not None:
            interval = span(support["intervals"][name])
            scores.append(f"  {title} {100 * score:.2f}" + f" ({interval})" * bool(interval))
    best = f"Best epoch: {outcome['best_epoch']} of {len(about['history'])}; {outcome['parameters']:,} parameters"
    posts = f"{support['posts']:,} posts, of which {support['sarcastic']:,} are sarcastic"
    validation = [f"Validation: {posts}. In percent, with 95% intervals:", *scores]
    threshold = f"Sarcastic from probability {about['threshold']:.3g}"
    if about["chosen"]:
        validation = [f"Validation: {posts}. `sarc label` picked such posts, so only `sarc eval` gives a fair score."]
    if start := about["start"]:
        lines += [
            f"Started from {start['name']}",
            *validation,
            f"{threshold}, which flags as many posts as it expects.",
        ]
    else:
        lines += [best, *validation, *[OPTIMISTIC] * (not about["chosen"])]
        lines += [f"{threshold}, as chosen on the validation posts."] * (about["threshold"] != THRESHOLD)
    if about["chosen"]:
        return lines
    return [*lines, *(f"Warning: {warning}" for warning in (*about["warnings"], *support["warnings"]))]


def run_details(about: dict[str, Any]) -> list[str]:
    return [f"{key.title()}: {', '.join(assignments(about[key]))}" for key in ("settings", "provenance")]


def explanation_summary(explanation: dict[str, Any]) -> list[str | Table]:
    parts: list[str | Table] = [
        verdict_in_words(explanation),
        "An effect is the log-odds lost when a part is taken away: above 0, it speaks for sarcasm.",
        Table("Sides", ["side", "effect"], [[side, f"{by:+z.2f}"] for side, by in explanation["sides"].items()]),
    ]
    for key, title in {"words": "words", "ocr_words": "words in the picture", "tags": "tags"}.items():
        if strongest := sorted(explanation[key], key=lambda word: -abs(word["effect"]))[:8]:
            rows = [[word["word"], f"{word['effect']:+z.2f}"] for word in strongest]
            parts.append(Table(f"The strongest {title}", ["word", "effect"], rows))
    grids = [explanation["regions"], *explanation["more_regions"]] if explanation["regions"] else []
    for number, regions in enumerate(grids, 1):
        rows = [
            [name, *(f"{effect:+z.2f}" for effect in row)]
            for name, row in zip(("top", "", "", "bottom"), regions, strict=True)
        ]
        title = f"Picture {number}: regions" if grids[1:] else "Picture regions"
        parts.append(Table(title, ["", "left", "", "", "right"], rows))
    if gates := explanation["gates"]:
        parts.append(Table("Gate", ["experts", "weight"], [[name, f"{weight:.1%}"] for name, weight in gates.items()]))
    return parts


def _caveats(about: dict[str, Any]) -> str:
    sample = ["a sample (--limit)"] if about["sample"] else []
    skipped = [f"{about['skipped']:,} posts skipped for bad pictures"] if about["skipped"] else []
    return "".join(f"; {caveat}" for caveat in [f"image source: {about['image_source']}", *sample, *skipped])
