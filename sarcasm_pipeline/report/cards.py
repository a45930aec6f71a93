"""Posts as a page shows them: their text and pictures, and which of them a head gets most confidently wrong."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sarcasm_pipeline.core.posts import CLASSES, Picture, Post
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, or_raise, picture_bytes
from sarcasm_pipeline.runs.predictions import FOLD_THRESHOLD, Predictions, Verdicts

# For a head's mistakes
_OF_EACH_CLASS = 4
_MOST_PICTURES = 6  # Of a post
_PICTURE_SIDE = 640

Marked = tuple[str, str, str]  # The words before the mark, in it, and after it


@dataclass(frozen=True)
class Card:
    id: str
    verdict: str
    probabilities: str
    text: Marked
    picture_words: Marked | None
    tags: str
    context: str
    picture_urls: list[str]
    lacks_picture: bool


@dataclass(frozen=True)
class Cards:
    title: str
    count: str
    posts: list[Card]
    open: bool = False


def card_of(
    post: Post, verdict: str, probabilities: str, urls: dict[Picture, str], marked: Sequence[Marked] = ()
) -> Card:
    """`urls` are `thumbnails`. `marked` has its text and its picture's words, in place of the text as it is."""
    text, words = marked or ((post.text, "", ""), None)
    pictures = [urls[picture] for picture in post.pictures if picture in urls]
    lacks = bool(post.pictures and not pictures)
    words = words if words and any(words) else None
    return Card(post.id, verdict, probabilities, text, words, post.tags, post.context, pictures, lacks)


def thumbnails(posts: Sequence[Post], most: int, side: int) -> dict[Picture, str]:
    """Of the `most` first pictures of each. Drawn anew as JPEG, so that nothing but pixels reaches the page."""
    urls = {}
    for picture, data in picture_bytes(picture for post in posts for picture in post.pictures[:most]):
        try:
            image = decode_picture(or_raise(data))
        except BadPicture:  # The page says that it is absent.
            continue
        image.thumbnail((side, side))
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=70, comment=b"")
        urls[picture] = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return urls


def confident_mistakes(title: str, seeds: Sequence[Predictions], posts: Sequence[Post]) -> Cards:
    """Of each class, the posts that the most seeds get wrong, and among those the furthest off."""
    ids, labels = seeds[0].ids, seeds[0].labels
    probabilities = np.stack([seed.probabilities for seed in seeds], axis=1)
    own = (np.broadcast_to(seed.extras.get(FOLD_THRESHOLD, seed.threshold), len(ids)) for seed in seeds)
    thresholds = np.stack([*own], axis=1)
    wrong = Verdicts.of(seeds).flagged != labels[:, None]
    order = np.lexsort((-(np.abs(probabilities - labels[:, None]) * wrong).sum(1), -wrong.sum(1)))
    order = order[wrong[order].any(1)]
    rows = [row for label in (1, 0) for row in order[labels[order] == label][:_OF_EACH_CLASS]]
    by_id = {post.id: post for post in posts}
    shown = {row: by_id.get(ids[row]) or Post(ids[row], "(This post is no longer in its cache.)") for row in rows}
    urls, cards = thumbnails([*shown.values()], _MOST_PICTURES, _PICTURE_SIDE), []
    for row, post in shown.items():
        by = f" by {wrong[row].sum()} of {len(seeds)} seeds" if seeds[1:] else ""
        verdict = f"Labelled {CLASSES[labels[row]]}, but predicted {CLASSES[1 - labels[row]]}{by}."
        scores = ", ".join(map(_beside_threshold, probabilities[row][wrong[row]], thresholds[row][wrong[row]]))
        cards.append(card_of(post, verdict, f"Probability of sarcasm: {scores}.", urls))
    return Cards(f"{title}: the most confident errors", _errors_in_words(wrong, len(rows)), cards)


def _beside_threshold(probability: float, threshold: float) -> str:
    """With as many digits as it takes to tell them apart."""
    places = next((places for places in range(3, 9) if round(probability, places) != round(threshold, places)), 3)
    return f"{probability:.{places}f} (threshold {round(threshold, places):.{places}g})"


def _errors_in_words(wrong: np.ndarray, shown: int) -> str:
    (posts, seeds), erring = wrong.shape, wrong.any(1).sum()
    if not erring:
        return f"It made no errors on {posts:,} posts."
    count = f"Its {seeds} seeds gave {wrong.sum():,} wrong verdicts, on" if seeds > 1 else "It is wrong about"
    return f"{count} {erring:,} of {posts:,} posts." + f" These are {shown} of them." * int(shown < erring)
