"""What the measures of a run's audit come to, what to do about it, and the posts that show it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.metrics import decide, tenth_of
from sarcasm_pipeline.runs.audits import Finding

_NOTABLE = 0.03  # Of macro F1
_BADLY_CALIBRATED = 0.05
# What is shuffled, and the head that does without it
_SHUFFLES = {"pictures shuffled": ("picture", "text-only"), "texts shuffled": ("text", "image-only")}
_AGAINST_CUES = "Train with --preset robust, which also shows each post without its hashtags and emoji."
_AGAINST_TYPOS = "If your posts are often misspelt, add such posts to the training set, or try a larger text encoder."


def run_findings(
    measures: Mapping[str, Any],
    posts: Sequence[Post],
    seen: np.ndarray,
    whole: np.ndarray,
    changed: Mapping[str, np.ndarray],
) -> Iterator[Finding]:
    """`seen` marks the posts that the run learnt from. `whole` and `changed` are probabilities."""
    ids, labels = [post.id for post in posts], np.array([post.label for post in posts])

    def right(probabilities: np.ndarray) -> np.ndarray:
        return decide(probabilities, measures["threshold"]) == labels

    if measures["seen_in_training"]:
        yield Finding(
            "leak",
            f"It was trained or validated on {measures['seen_in_training']:,} of these posts.",
            "Its scores here are too high. Take these posts out of the test split, and run `sarc extract` again.",
            "Posts that it has learnt from",
            list(compress(ids, seen)),
        )
    for change in measures["changes"]:
        name, difference = change["name"], change["difference"]
        moved = f"{name}, macro F1 moves by {100 * difference['mean']:+z.1f} points"
        if name in _SHUFFLES and difference["mean"] > -_NOTABLE:
            part, head = _SHUFFLES[name]
            yield Finding(
                name,
                f"It hardly needs the right {part}: with {moved}.",
                f"Compare it with `sarc eval --head {head}`, and use that head if it is as good. If the {part} should "
                f"matter, try another encoder for it, or label more posts whose {part} decides.",
                f"Posts that it also gets right with another post's {part}",
                list(compress(ids, right(whole) & right(changed[name]))),
            )
        elif name not in _SHUFFLES and difference["mean"] <= -_NOTABLE and difference["high"] < 0:
            yield Finding(
                name,
                f"It leans on the text's surface: with {moved}.",
                _AGAINST_TYPOS if name == "typos" else _AGAINST_CUES,
                "Posts whose verdict turns from right to wrong",
                list(compress(ids, right(whole) & ~right(changed[name]))),
            )
    calibration = measures["calibration"]
    if calibration["error"] > max(_BADLY_CALIBRATED, calibration["noise"]):
        worst = max(calibration["bins"], key=lambda one: one["posts"] * abs(one["probability"] - one["sarcastic"]))
        yield Finding(
            "calibration",
            f"Its probabilities are off by {100 * calibration['error']:.1f} points on average.",
            "Use its probabilities only to rank posts. To mend them, train again with validation posts that are like "
            "these, and with the setting calibrate=true.",
            f"Posts scored from {worst['low']:.1f} to {worst['high']:.1f}, where it is furthest off",
            list(compress(ids, tenth_of(whole) == round(10 * worst["low"]))),
        )
