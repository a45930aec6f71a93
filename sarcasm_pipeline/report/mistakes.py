"""The posts that a head gets most confidently wrong, with their text and picture."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sarcasm_pipeline.core.posts import Picture, Post
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, read_pictures
from sarcasm_pipeline.metrics import decide
from sarcasm_pipeline.runs.predictions import Predictions

_OF_EACH_CLASS = 4
_MOST_PICTURES = 6  # Of a post
_THUMBNAIL = (320, 320)


@dataclass(frozen=True)
class Mistake:
    id: str
    sarcastic: bool
    probability: float
    text: str
    tags: str
    context: str
    picture_urls: list[str]


@dataclass(frozen=True)
class Mistakes:
    title: str
    posts: list[Mistake]


def confident_mistakes(title: str, seeds: Sequence[Predictions], posts: Mapping[str, Post]) -> Mistakes:
    """By the mean probability over seeds, against their mean threshold."""
    ids, labels = seeds[0].ids, seeds[0].labels
    probabilities = np.mean([seed.probabilities for seed in seeds], axis=0)
    threshold = float(np.mean([seed.threshold for seed in seeds]))
    order = np.argsort(-np.abs(probabilities - labels), kind="stable")
    wrong = order[decide(probabilities[order], threshold) != labels[order]]
    rows = [row for label in (1, 0) for row in wrong[labels[wrong] == label][:_OF_EACH_CLASS]]
    shown = {row: posts.get(ids[row]) for row in rows}
    urls = _thumbnails([picture for post in shown.values() if post for picture in post.pictures[:_MOST_PICTURES]])
    mistakes = [
        Mistake(
            id=ids[row],
            sarcastic=bool(labels[row]),
            probability=float(probabilities[row]),
            text=post.text if post else "(This post is no longer in its cache.)",
            tags=post.tags if post else "",
            context=post.context if post else "",
            picture_urls=[urls[picture] for picture in post.pictures if picture in urls] if post else [],
        )
        for row, post in shown.items()
    ]
    return Mistakes(title, mistakes)


def _thumbnails(pictures: Sequence[Picture]) -> dict[Picture, str]:
    """Drawn anew as JPEG, so that nothing but pixels reaches the page. The page says where one is absent."""
    urls = {}
    for picture, data in read_pictures(pictures):
        if isinstance(data, BadPicture):
            continue
        try:
            image = decode_picture(data)
        except BadPicture:
            continue
        image.thumbnail(_THUMBNAIL)
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=85, comment=b"")
        urls[picture] = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return urls
