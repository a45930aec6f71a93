"""Take features that another program has made into a cache, from a NumPy array."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.posts import Post, content_key
from sarcasm_pipeline.core.streams import IMPORTED, PATCH_GRID, TOKEN_STATES, Spec, Stream
from sarcasm_pipeline.core.threads import chunks
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.store.features import ids_path
from sarcasm_pipeline.store.index import Cache, Placement, extend_index
from sarcasm_pipeline.store.shards import DTYPE, key_array, write_shard
from sarcasm_pipeline.store.upkeep import leased_shard_sets

_IMPORTABLE = (View.TEXT, View.PIXELS, View.TAGS, View.OCR, View.CONTEXT, View.CUE_FREE)
_POSTS_AT_ONCE = 2048


@dataclass(frozen=True)
class Imported:
    stream: str
    rows: int
    width: int
    posts_without: int


def import_stream(cache: Cache, name: str, path: Path) -> Imported:
    """Each feature is keyed by its own values, since another program may have read any part of the post."""
    values, ids = _read(path)
    stream, posts = _stream(cache, name, values.shape[1]), cache.dataset.posts
    rows = _rows_of_posts(posts, ids, stream, ids_path(path))
    keys: list[str] = []
    with leased_shard_sets(cache.path.parent) as shard_sets:
        shard_set = shard_sets(stream.fingerprint)
        for some in chunks(rows, _POSTS_AT_ONCE):
            features = [_as_stored(values[own], path) for own in some]
            keys += (own_keys := [content_key(feature.tobytes()) if len(feature) else "" for feature in features])
            lacking = zip(own_keys, features, shard_set.lacks(key_array(own_keys)), strict=True)
            if new := {key: feature for key, feature, lacks in lacking if lacks}:
                shard_set.adopt(write_shard(cache.path.parent, stream.fingerprint, list(new), list(new.values())))
        extend_index(cache, replace(cache, streams={stream: Placement.on(shard_set, key_array(keys))}))
    return Imported(stream.name, len(values), values.shape[1], keys.count(""))


def _read(path: Path) -> tuple[np.ndarray, list[str]]:
    values, ids = _array(path, "features"), _array(ids_path(path), "post id of each row")
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiu":
        raise InputError(f"{path} holds {values.dtype} of shape {values.shape}. Save numbers of shape [rows, width].")
    if ids.shape != values.shape[:1] or ids.dtype.kind not in "Uiu":
        raise InputError(
            f"{ids_path(path)} holds {ids.dtype} of shape {ids.shape}. Save an id for each of the {len(values):,} "
            "rows, as strings or whole numbers: floats round long ids."
        )
    return values, ids.astype(str).tolist()


def _array(path: Path, what: str) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not read the {what} from {path} ({getattr(error, 'strerror', None) or error}). "
            "Write it with numpy.save, as an array of numbers or of dtype str, not of objects."
        ) from error


def _stream(cache: Cache, name: str, width: int) -> Stream:
    """Streams of one name and width count as the same model, so that a run can be scored on another cache."""
    whole = name.removesuffix(":tokens")
    encoder, _, view_name = whole.rpartition(":")
    if not encoder or view_name not in _IMPORTABLE:
        raise InputError(
            f"Name the stream MODEL:VIEW, such as llava:text or llava:pixels, with :tokens after it for a row "
            f"for each token. The views are {', '.join(_IMPORTABLE)}."
        )
    view = View(view_name)
    pooling = IMPORTED if whole == name else TOKEN_STATES if view.tower == "text" else PATCH_GRID
    stream = Stream(encoder, encoder, view, Spec(IMPORTED, encoder, view.tower, f"{width} wide", pooling, "fp32"))
    if any(had.encoder == encoder and not had.fingerprint.imported for had in cache.streams):
        raise InputError(f"{cache.path} has sarc's own features under the name {encoder}. Choose another name.")
    return stream


def _rows_of_posts(posts: Sequence[Post], ids: Sequence[str], stream: Stream, path: Path) -> list[list[int]]:
    rows = defaultdict(list)
    for row, id in enumerate(ids):
        rows[id].append(row)
    if strangers := rows.keys() - {post.id for post in posts}:
        raise InputError(
            f"{len(strangers):,} ids in {path} are no post's in this cache, such as {min(strangers)[:60]!r}. "
            "Take the ids from the file of posts, or from `sarc cache export`."
        )
    if not stream.fingerprint.tokens and (twice := [id for id, own in rows.items() if len(own) > 1]):
        raise InputError(f"The post {twice[0]!r} has several rows. Keep one, or end the stream's name in :tokens.")
    if missing := [post.id for post in posts if post.id not in rows and post.content(stream.view)]:
        raise InputError(
            f"{len(missing):,} posts that have a {stream.view.noun} have no row in {path}, such as {missing[0]!r}. "
            "Add their features, or take those posts out of the cache's file."
        )
    return [rows.get(post.id, []) for post in posts]


def _as_stored(values: np.ndarray, path: Path) -> np.ndarray:
    with np.errstate(over="ignore"):
        stored = np.asarray(values, dtype=DTYPE)
    if not np.isfinite(stored).all():
        raise InputError(f"{path} holds values that fp16 cannot (NaN, or beyond ±65504). Mend or scale them.")
    return stored
