"""Run one job: read, encode and write, a shard at a time."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import Picture, content_key
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.threads import chunks, map_ahead
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, read_pictures
from sarcasm_pipeline.encoders.image import ImageTower
from sarcasm_pipeline.encoders.text import TextTower
from sarcasm_pipeline.encoders.tower import Feature
from sarcasm_pipeline.extraction.plan import Job
from sarcasm_pipeline.store.shards import DTYPE

TEXTS_PER_SHARD = 2048
PICTURES_PER_SHARD = 256


def run_jobs(jobs: Sequence[Job], device: torch.device, cache_dir: Path) -> Iterator[dict[str, str]]:
    """Encode job after job. After each, yield why pictures failed to decode, by content key."""
    towers = [open_tower(job, device) for job in jobs]
    _state_disk_space(jobs, towers, cache_dir)
    for job in jobs:
        yield run_job(job, towers.pop(0))  # Each model is let go before the next one loads.


def open_tower(job: Job, device: torch.device) -> TextTower | ImageTower:
    kind = TextTower if job.fingerprint.tower == "text" else ImageTower
    return kind(job.source, job.fingerprint, device, job.tokens)


def run_job(job: Job, tower: TextTower | ImageTower) -> dict[str, str]:
    bad: dict[str, str] = {}
    if isinstance(tower, TextTower):
        unit, shard_size, encoded = "texts", TEXTS_PER_SHARD, tower.encode(_text_batches(job, tower))
    else:
        unit, shard_size, encoded = "pictures", PICTURES_PER_SHARD, tower.encode(_picture_batches(job, tower, bad))
    features: dict[str, Feature] = {}
    with progress(f"{job.encoder}: {unit}", len(job.texts) + len(job.pictures), unit) as advance, closing(encoded):
        for batch in encoded:
            features |= batch
            if len(features) >= shard_size:
                _write(job, features)
                features = {}
            advance(len(batch))
    _write(job, features)
    return bad


def _state_disk_space(jobs: Sequence[Job], towers: Sequence[TextTower | ImageTower], cache_dir: Path) -> None:
    needed = DTYPE.itemsize * sum(
        tower.token_values(list(job.texts.values()))
        if isinstance(tower, TextTower)
        else tower.token_values(list(job.pictures))
        for job, tower in zip(jobs, towers, strict=True)
        if job.tokens
    )
    if needed:
        cache_dir.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(cache_dir).free
        message = f"Token features will take about {needed / 1e6:,.1f} MB; {cache_dir} has {free / 1e6:,.0f} MB free."
        if needed > free:
            raise SarcError(f"{message} Make room, choose another --cache-dir, or leave out --tokens.")
        note(message)


def _text_batches(job: Job, tower: TextTower) -> Iterator[dict[str, list[int]]]:
    # Shards of like length leave almost no padding. Dealing them out of order keeps the time left honest.
    shards = list(chunks(sorted(job.texts, key=lambda key: len(job.texts[key])), TEXTS_PER_SHARD))
    for number in [*np.random.default_rng(0).permutation(len(shards) - 1), -1]:
        for batch in tower.batches({key: job.texts[key] for key in shards[number]}):
            job.truncated += sum(
                tower.truncates(job.texts[key]) for key, ids in batch.items() if len(ids) == tower.limit
            )
            yield batch
    if job.truncated:
        note(f"{job.encoder} read only the first {tower.limit} tokens of {job.truncated:,} longer texts.")


def _picture_batches(job: Job, tower: ImageTower, bad: dict[str, str]) -> Iterator[dict[str, np.ndarray]]:
    """Pictures as the model takes them. Why one could not be decoded goes into `bad`."""
    keys = {picture: key for key, picture in job.pictures.items()}

    def prepare(item: tuple[Picture, bytes | BadPicture]) -> tuple[str, np.ndarray | None]:
        picture, data = item
        try:
            if isinstance(data, BadPicture):
                raise data
            if content_key(data) != keys[picture]:
                raise BadPicture("it changed while sarc was reading it")
            return keys[picture], tower.prepare(decode_picture(data))
        except BadPicture as problem:
            bad[keys[picture]] = str(problem)
            return keys[picture], None

    prepared = map_ahead(prepare, read_pictures(keys), ahead=2 * tower.batch_size)
    yield from map(dict, chunks(((key, pixels) for key, pixels in prepared if pixels is not None), tower.batch_size))


def _write(job: Job, features: dict[str, Feature]) -> None:
    for shelf in job.shelves:
        new = {
            key: values
            for key, feature in features.items()
            if key not in shelf
            and (values := feature.tokens if shelf.fingerprint.tokens else feature.pooled) is not None
        }
        if new:
            shelf.add(list(new), list(new.values()))
