"""Open a cache for labelling: with the model that chooses posts, for the page or for a sheet."""

import secrets
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sarcasm_pipeline.audit.labels import wrong_labels
from sarcasm_pipeline.core.device import head_device
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.labelling.app import create_app
from sarcasm_pipeline.labelling.choice import next_posts
from sarcasm_pipeline.labelling.learner import Learner
from sarcasm_pipeline.labelling.ledger import TEST, Ledger
from sarcasm_pipeline.labelling.session import Session
from sarcasm_pipeline.labelling.sheets import check_sheet, write_sheet
from sarcasm_pipeline.labelling.standing import estimate
from sarcasm_pipeline.pages.listening import listening
from sarcasm_pipeline.studies.starting import with_start
from sarcasm_pipeline.training.starts import Start


def label_on_page(
    ledger: Ledger,
    start: Path,
    random_share: float,
    doubts: bool,
    port: int,
    device: str | None,
    announce: Callable[[str], None],
) -> None:
    """Until it is interrupted. The address ends in a token, which a browser keeps from every other site."""
    token = secrets.token_urlsafe(16)
    with listening("127.0.0.1", port, lambda url: announce(f"{url}#{token}")) as run:
        with ledger.log.held():  # A folder that cannot be written fails now, and not at the first answer.
            pass
        rows = doubted_rows(ledger, device) if doubts else None
        session = Session(ledger, _learner(ledger, start, device), random_share, rows)
        with closing(session), suppress(KeyboardInterrupt):
            run(create_app(session, token))


def write_next(
    ledger: Ledger, start: Path, random_share: float, count: int, out: Path, device: str | None
) -> dict[str, Any]:
    check_sheet(ledger, out)
    if not any(map(len, ledger.waiting())):
        raise InputError(f"No post of {ledger.cache.path} is left to label, besides copies and skipped ones.")
    opinion = _learner(ledger, start, device).learn(*ledger.lessons())
    offers = next_posts(ledger, opinion.logits, count, random_share)
    check_sheet(ledger, out)  # Extracting may have taken long.
    write_sheet(ledger, [offer.row for offer in offers], out)
    return {"out": str(out), "posts": len(offers), "estimate": estimate(ledger, opinion)}


def doubted_rows(ledger: Ledger, device: str | None) -> list[int]:
    """Those whose labels the audit doubts, the most doubtful first."""
    if (wrong := wrong_labels(ledger.cache, head_device(device))) is None:
        raise InputError(f"{ledger.cache.path} has too few labels of a class for the audit to doubt any. Label more.")
    by_id = {post.id: row for row, post in enumerate(ledger.posts)}
    rows = [by_id[suspect.id] for suspect in wrong.posts]
    if tests := sum(ledger.splits[row] == TEST for row in rows):
        note(
            f"{tests:,} of the {len(rows):,} doubted labels are of test posts, and are left out: to correct only "
            "those that a model contradicts would flatter its score."
        )
    return [row for row in rows if ledger.splits[row] != TEST]


def _learner(ledger: Ledger, path: Path, device: str | None) -> Learner:
    start = Start(path)
    cache = with_start(ledger.cache, start, device)
    if [post.id for post in cache.dataset.posts] != [post.id for post in ledger.posts]:
        raise InputError(f"The posts of {cache.path} have changed meanwhile. Run the command again.")
    return Learner(start, cache, head_device(device))
