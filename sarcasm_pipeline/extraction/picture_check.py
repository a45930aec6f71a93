"""Key every picture by its bytes, and find the bad ones before a model loads."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from pathlib import Path

from sarcasm_pipeline.core.errors import InputError, listing
from sarcasm_pipeline.core.files import atomic, write_text
from sarcasm_pipeline.core.posts import Dataset, Picture, Post, Skipped, content_key, pictures_key
from sarcasm_pipeline.core.progress import note, progress
from sarcasm_pipeline.core.threads import map_ahead
from sarcasm_pipeline.data.pictures import BadPicture, check_picture, picture_bytes
from sarcasm_pipeline.data.sources import FETCH_ADVICE, PUBLISHED_COUNTS

_LISTED = 20

Fault = tuple[Picture, str]  # A bad picture, and why it is so


def with_pictures_on_disk(dataset: Dataset, cache_dir: Path) -> Dataset:
    """An index holds only places, so a picture that came as bytes is written into the cache folder."""

    def placed(picture: Picture) -> Picture:
        if not picture.data or picture.row >= 0:
            return replace(picture, data=b"")
        path = cache_dir.resolve() / "pictures" / content_key(picture.data)
        if not path.is_file() or path.read_bytes() != picture.data:
            with atomic(path) as scratch:
                scratch.write_bytes(picture.data)
        return Picture(str(path))

    def on_disk(post: Post) -> Post:
        inline = any(picture.data for picture in post.pictures)
        return replace(post, pictures=tuple(map(placed, post.pictures))) if inline else post

    return replace(dataset, posts=list(map(on_disk, dataset.posts)))


def key_pictures(
    datasets: Sequence[Dataset], sound: Container[str] | None
) -> tuple[list[Dataset], dict[Picture, str], dict[Picture, str]]:
    """The keyed datasets, each picture's key, and why each bad one is so. `sound` keys are trusted, or all if None."""

    def inspect(item: tuple[Picture, bytes | BadPicture]) -> tuple[Picture, str | BadPicture]:
        picture, data = item
        if isinstance(data, BadPicture):
            return picture, data
        key = content_key(data)
        try:
            if sound is not None and key not in sound:
                check_picture(data)
        except BadPicture as problem:
            return picture, BadPicture(str(problem))  # Without the traceback, which holds the bytes.
        return picture, key

    pictures = {picture for dataset in datasets for post in dataset.posts for picture in post.pictures}
    keys: dict[Picture, str] = {}
    bad: dict[Picture, str] = {}
    with progress("Checking pictures", len(pictures), "pictures") as advance:
        for picture, outcome in map_ahead(inspect, picture_bytes(pictures), ahead=32):
            if isinstance(outcome, BadPicture):
                bad[picture] = str(outcome)
            else:
                keys[picture] = outcome
            advance(1)

    def keyed(post: Post) -> Post:
        sound = all(picture in keys for picture in post.pictures)
        return replace(post, picture_key=pictures_key(map(keys.__getitem__, post.pictures)) if sound else "")

    return [replace(dataset, posts=list(map(keyed, dataset.posts))) for dataset in datasets], keys, bad


def without_bad_pictures(
    dataset: Dataset, fault: Callable[[Post], Fault | None], skip: bool, cache_dir: Path, otherwise: str = ""
) -> Dataset:
    """Move the posts with bad pictures to the skipped ones if the user asked for that, or else stop."""
    faulty = [(post, *found) for post in dataset.posts if (found := fault(post))]
    if not faulty:
        return dataset
    lines = [f"post {post.id}: {picture}: {reason}" for post, picture, reason in faulty]
    report = (
        f"{len(faulty):,} of the {len(dataset.posts):,} posts in {dataset.name} have a missing or unreadable "
        f"picture:\n{listing(lines, _LISTED)}"
    )
    if len(lines) > _LISTED:
        full_list = cache_dir / f"{dataset.name}.bad-pictures.txt"
        write_text(full_list, "\n".join(lines) + "\n")
        report += f", all listed in {full_list}"
    if len(faulty) == len(dataset.posts):
        otherwise = f". {otherwise}" if otherwise else ", or do without them: --image-source tags, or none."
        raise InputError(
            f"{report}\nName their folder with --image-dir{otherwise}"
            + (f"\n{FETCH_ADVICE}" if dataset.name in PUBLISHED_COUNTS else "")
        )
    if not skip:
        raise InputError(
            f"{report}\nMend them, name their folder with --image-dir, or leave those posts out with --skip-bad-images."
        )
    note(f"{report}\nSkipping them.")
    skipped = [*dataset.skipped, *(Skipped(post.id, post.split, reason) for post, _, reason in faulty)]
    return replace(dataset, posts=[post for post in dataset.posts if not fault(post)], skipped=skipped)
