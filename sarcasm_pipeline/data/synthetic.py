"""Synthetic posts: sarcastic when the caption's mood contradicts the scene, so neither side alone tells."""

import csv
import io
from itertools import product
from pathlib import Path
from random import Random

from sarcasm_pipeline.core.files import atomic, write_text
from sarcasm_pipeline.data.scenes import draw_scene

SIZES = {"train": 480, "valid": 120, "test": 240}
MOODS = {
    True: ("wonderful", "lovely", "perfect", "gorgeous", "delightful", "fantastic", "beautiful", "brilliant"),
    False: ("awful", "miserable", "horrible", "dreadful", "terrible", "depressing", "disgusting", "hideous"),
}
_SUBJECTS = (
    "view",
    "morning",
    "afternoon",
    "weekend",
    "holiday",
    "day out",
    "walk home",
    "start to the week",
)
_SENTENCES = (
    "such a {mood} {subject}",
    "this {subject} is just {mood}",
    "another {mood} {subject} for us",
    "honestly, the {subject} looks {mood}",
    "our {subject} turned out {mood}",
    "{mood} {subject}, as you can see",
)
_ENDINGS = ("", "!", " today", " again", " #nofilter", " right now", ", friends")


def write_posts(folder: Path) -> Path:
    """Write `synthetic.csv` and its pictures, the same each time.

    Each caption and each picture is in one sarcastic and one sincere post, both in the same split.
    """
    random = Random(0)
    captions = {}
    for happy, moods in MOODS.items():
        parts = product(_SENTENCES, moods, _SUBJECTS, _ENDINGS)
        captions[happy] = [line.format(mood=mood, subject=subject) + end for line, mood, subject, end in parts]
        random.shuffle(captions[happy])
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["id", "text", "image", "label", "split", "scene_box"])
    for split, size in SIZES.items():
        for group in range(size // 4):
            texts = {happy: captions[happy].pop() for happy in (False, True)}
            for pleasant in (False, True):
                picture = f"synthetic-pictures/{split}-{2 * group + pleasant:03}.png"
                drawn, box = draw_scene(pleasant, random)
                with atomic(folder / picture) as scratch:
                    drawn.save(scratch, "PNG")
                for happy, text in texts.items():
                    id = f"{split}-{4 * group + 2 * pleasant + happy:04}"
                    writer.writerow([id, text, picture, int(happy != pleasant), split, " ".join(map(str, box))])
    write_text(folder / "synthetic.csv", table.getvalue())
    return folder / "synthetic.csv"
