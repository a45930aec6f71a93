"""Which posts to ask about next."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sarcasm_pipeline.labelling.ledger import Ledger


@dataclass(frozen=True)
class Offer:
    row: int
    random: bool = False


def next_posts(
    ledger: Ledger, logits: np.ndarray, count: int, random_share: float, busy: Collection[int] = ()
) -> list[Offer]:
    """Those that the model is least sure of, which are the likeliest where sarcasm is rare; and some at random."""
    random, choosable = (rows[~np.isin(rows, list(busy))] for rows in ledger.waiting())
    had = len(ledger.log.answers) + len(busy)
    due = round(random_share * (had + count)) - round(random_share * had)
    drawn = random[: max(due, count - len(choosable))]
    wanted, doubt = min(count - len(drawn), len(choosable)), np.abs(logits[choosable])
    chosen = choosable[np.argpartition(doubt, wanted - 1)[:wanted]] if wanted else choosable[:0]
    offers = [*(Offer(row, random=True) for row in drawn.tolist()), *map(Offer, chosen.tolist())]
    # Their order gives away neither a score nor which are random.
    return sorted(offers, key=lambda offer: int(ledger.feed.lot[offer.row]) // 1000 % 1_000_003)
