"""A run's model card, in the form that Hugging Face shows."""

import re

from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.core.wording import assignments
from sarcasm_pipeline.metrics import decide, wilson_interval
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import RunRecord


def model_card(run: Run) -> str:
    record, threshold = run.record(), run.outcome().threshold
    views = {one.stream.view for one in record.inputs}
    flags = " --encoder FOLDER" * any(one.stream.fingerprint.local for one in record.inputs)
    flags += " --head FILE.py:CLASS" * bool(record.head_code)
    lines = [
        "---",
        "library_name: sarc",
        "tags: [sarcasm-detection]",
        *([f"language: {record.language!r}"] if record.language else []),
        "---",
        "# A sarcasm detector for sarc",
        "",
        "```sh",
        f'sarc predict --run OWNER/NAME{flags} --text "Oh good, the train is late again"',
        "```",
        "",
        "## What it reads",
        "",
        *dict.fromkeys(_reading(one.stream) for one in record.inputs),
        *([] if View.PIXELS in views else ["", "It does not see the scene in a picture."]),
        "",
        "## Training",
        "",
        f"{_training(record)} This folder holds no post, id or feature of a post.",
        "",
        "## Scores",
        "",
        f"It calls a post sarcastic from probability {threshold:.3g}.",
        *_scores(run),
        "",
        "## Data and terms",
        "",
        "Before you publish this, say here where the posts came from, who labelled them, and under which terms the "
        "model may be used."
        + (f" It contains the model {_code(record.start.name)}, whose terms apply too." if record.start else ""),
    ]
    return "\n".join(lines) + "\n"


def _training(record: RunRecord) -> str:
    train = record.counts["train"]
    posts = (
        f"{train['posts']:,} training posts of {_code(record.dataset)}, of which {train['sarcastic']:,} are sarcastic"
    )
    if record.start:
        posts += f", and from {record.chosen:,} picked validation posts" * bool(record.chosen)
        return f"It is the model {_code(record.start.name)}, with a linear correction that was learnt from {posts}."
    settings = "".join(f", with {_code(setting)}" for setting in assignments(record.overrides))
    return f"The head {_code(record.head)} learnt from {posts}. Its preset is {_code(record.preset)}{settings}."


def _scores(run: Run) -> list[str]:
    if (record := run.record()).chosen:
        return ["Its validation posts were picked in `sarc label`, and give no fair score. Add those of `sarc eval`."]
    labels = (seen := run.seen()).valid_labels.astype(bool)
    flagged = decide(seen.valid_probabilities, run.outcome().threshold)
    shares = {
        "Sarcastic posts that it finds": flagged[labels],
        "Other posts that it flags": flagged[~labels],
        "Flagged posts that are sarcastic": labels[flagged],
    }
    flattered = "" if record.start else " Those also chose its epoch and its threshold, which flatters it."
    return [
        f"These figures are of its {len(labels):,} validation posts.{flattered}",
        "Expect much less on posts of another kind.",
        "",
        "| | share | 95% interval | posts |",
        "|---|---:|---:|---:|",
        *(_row(name, int(hits.sum()), len(hits)) for name, hits in shares.items() if len(hits)),
    ]


def _reading(stream: Stream) -> str:
    fingerprint = stream.fingerprint
    what = "text, followed by the words in the picture" if stream.view.joins_ocr else stream.view.noun
    tuned = f", with its last blocks ({fingerprint.blocks}) tuned" * bool(fingerprint.tuned)
    elsewhere = ". That came from a folder, which users need a copy of" * stream.fingerprint.local
    return f"- The {what}, through {_code(stream.source)} at {_code(fingerprint.revision[:8])}{tuned}{elsewhere}."


def _row(name: str, hits: int, posts: int) -> str:
    low, high = wilson_interval(hits, posts)
    return f"| {name} | {hits / posts:.1%} | {low:.1%} to {high:.1%} | {posts:,} |"


def _code(name: str) -> str:
    """A user's name for something, which must not become markup."""
    return "`" + re.sub(r"[`\s]", " ", name) + "`"
