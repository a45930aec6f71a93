"""Synthetic posts: sarcastic when the caption's mood contradicts the drawn scene, so neither side alone tells."""

import csv
import io
import math
from collections.abc import Callable
from itertools import product
from pathlib import Path
from random import Random
from typing import TypeVar

from PIL import Image, ImageDraw

from sarcasm_pipeline.core.duplicates import Duplicates, perceptual_hash
from sarcasm_pipeline.core.files import atomic, write_text
from sarcasm_pipeline.core.posts import Post

_POSTS_PER_SPLIT = {"train": 480, "valid": 120, "test": 240}
MOODS = {
    True: ("wonderful", "lovely", "perfect", "gorgeous", "delightful", "fantastic", "beautiful", "brilliant"),
    False: ("awful", "miserable", "horrible", "dreadful", "terrible", "depressing", "disgusting", "hideous"),
}
_SUBJECTS = ("view", "morning", "afternoon", "weekend", "holiday", "day out", "walk home", "start to the week")
_SENTENCES = (
    "such a {mood} {subject}",
    "this {subject} is just {mood}",
    "another {mood} {subject} for us",
    "honestly, the {subject} looks {mood}",
    "our {subject} turned out {mood}",
    "{mood} {subject}, as you can see",
)
_ENDINGS = ("", "!", " today", " again", " #nofilter", " right now", ", friends")

Item = TypeVar("Item")

_SPARE_SCENES = 15  # A few come out alike.
_SCENE = 160  # Pixels on each side
FRAME = 240  # Those of the picture around it

Colour = tuple[int, int, int]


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
        captions[happy] = _unrelated(captions[happy], lambda text: Post(text=text))
    count = sum(_POSTS_PER_SPLIT.values()) // 4 + _SPARE_SCENES
    drawings = [(pleasant, *draw_scene(pleasant, random)) for _ in range(count) for pleasant in (False, True)]
    drawings = _unrelated(drawings, lambda drawing: Post(picture_hashes=(perceptual_hash(drawing[1]),)))
    scenes = {kind: iter([one[1:] for one in drawings if one[0] == kind]) for kind in (False, True)}
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["id", "text", "image", "label", "split", "scene_box"])
    for split, size in _POSTS_PER_SPLIT.items():
        for group in range(size // 4):
            texts = {happy: captions[happy].pop() for happy in (False, True)}
            for pleasant in (False, True):
                picture = f"synthetic-pictures/{split}-{2 * group + pleasant:03}.png"
                drawn, box = next(scenes[pleasant])
                with atomic(folder / picture) as scratch:
                    drawn.save(scratch, "PNG")
                for happy, text in texts.items():
                    id = f"{split}-{4 * group + 2 * pleasant + happy:04}"
                    writer.writerow([id, text, picture, int(happy != pleasant), split, " ".join(map(str, box))])
    write_text(folder / "synthetic.csv", table.getvalue())
    return folder / "synthetic.csv"


def _unrelated(items: list[Item], as_post: Callable[[Item], Post]) -> list[Item]:
    """One of each family, so that none lies in two splits."""
    return [items[row] for row in sorted(set(Duplicates(list(map(as_post, items))).family.tolist()))]


class _Canvas:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.image = Image.new("RGB", (_SCENE, _SCENE))
        self.draw = ImageDraw.Draw(self.image)
        self.horizon = random.randint(95, 125)

    def near(self, colour: Colour) -> Colour:
        red, green, blue = (min(255, max(0, value + self.random.randint(-18, 18))) for value in colour)
        return red, green, blue

    def land(self, sky: Colour, ground: Colour) -> None:
        self.draw.rectangle((0, 0, _SCENE, self.horizon), self.near(sky))
        self.draw.rectangle((0, self.horizon, _SCENE, _SCENE), self.near(ground))

    def spot(self, top: int, bottom: int) -> tuple[int, int]:
        return self.random.randint(15, _SCENE - 15), self.random.randint(top, bottom)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self.draw.circle((x, y), radius, self.near(colour))

    def sun(self) -> None:
        (x, y), radius = self.spot(20, 50), self.random.randint(11, 18)
        for ray in range(12):
            dx, dy = math.cos(ray * math.pi / 6), math.sin(ray * math.pi / 6)
            self.draw.line((x, y, x + dx * radius * 1.7, y + dy * radius * 1.7), (255, 215, 40), 2)
        self.disc(x, y, radius, (255, 220, 50))

    def clouds(self, colour: Colour) -> None:
        for _ in range(self.random.randint(2, 4)):
            x, y = self.spot(10, 45)
            for offset in (-14, 0, 14):
                self.disc(x + offset, y + self.random.randint(-4, 4), self.random.randint(10, 16), colour)

    def rain(self) -> None:
        slant = self.random.randint(-5, 5)
        for _ in range(self.random.randint(40, 80)):
            x, y = self.random.randrange(_SCENE), self.random.randint(40, _SCENE)
            self.draw.line((x, y, x + slant, y + 10), self.near((175, 185, 205)))

    def house(self, wall: Colour) -> tuple[int, int]:
        x, y, half = self.spot(0, 0)[0], self.horizon + 10, self.random.randint(18, 28)
        self.draw.rectangle((x - half, y - 35, x + half, y), self.near(wall))
        self.draw.polygon([(x - half - 5, y - 35), (x + half + 5, y - 35), (x, y - 58)], self.near((90, 45, 35)))
        return x, y


def _meadow(canvas: _Canvas) -> None:
    canvas.land((130, 200, 250), (90, 190, 80))
    canvas.sun()
    for _ in range(canvas.random.randint(6, 14)):
        x, y = canvas.spot(canvas.horizon + 4, _SCENE - 5)
        petal = canvas.random.choice([(250, 90, 130), (255, 255, 255), (250, 160, 40)])
        for dx, dy in ((-4, 0), (4, 0), (0, -4), (0, 4)):
            canvas.disc(x + dx, y + dy, 3, petal)
        canvas.disc(x, y, 2, (250, 225, 60))


def _beach(canvas: _Canvas) -> None:
    canvas.land((150, 215, 250), (245, 220, 150))
    canvas.draw.rectangle((0, canvas.horizon - 22, _SCENE, canvas.horizon), canvas.near((30, 160, 215)))
    canvas.sun()
    x, y = canvas.spot(canvas.horizon - 10, canvas.horizon + 5)
    canvas.draw.line((x, y, x, y + 30), (120, 80, 50), 2)
    canvas.draw.pieslice((x - 24, y - 18, x + 24, y + 18), 180, 360, canvas.near((240, 70, 80)))


def _rainbow(canvas: _Canvas) -> None:
    canvas.land((165, 215, 250), (110, 200, 95))
    x, radius = canvas.spot(0, 0)[0], canvas.random.randint(60, 85)
    for band, colour in enumerate([(235, 60, 60), (250, 160, 40), (250, 230, 60), (70, 190, 90), (110, 90, 220)]):
        reach = radius - 5 * band
        canvas.draw.arc((x - reach, canvas.horizon - reach, x + reach, canvas.horizon + reach), 180, 360, colour, 6)
    canvas.clouds((250, 250, 250))


def _balloons(canvas: _Canvas) -> None:
    canvas.land((185, 225, 250), (130, 205, 110))
    canvas.house((250, 235, 200))
    for _ in range(canvas.random.randint(4, 8)):
        x, y = canvas.spot(15, 75)
        canvas.draw.line((x, y, x + 3, y + 35), (90, 90, 90))
        canvas.disc(x, y, 10, canvas.random.choice([(240, 60, 80), (250, 205, 50), (70, 130, 240), (235, 120, 210)]))


def _storm(canvas: _Canvas) -> None:
    canvas.land((60, 65, 85), (45, 60, 45))
    x = canvas.spot(0, 0)[0]
    bolt = [(x + canvas.random.randint(-12, 12), y) for y in range(30, canvas.horizon + 1, 16)]
    canvas.draw.line(bolt, (255, 250, 170), 3)
    canvas.clouds((35, 35, 48))
    canvas.rain()


def _flood(canvas: _Canvas) -> None:
    canvas.land((115, 120, 128), (85, 80, 60))
    canvas.house((130, 120, 110))
    canvas.draw.rectangle((0, canvas.horizon - 10, _SCENE, _SCENE), canvas.near((95, 85, 60)))
    canvas.clouds((70, 72, 80))
    canvas.rain()


def _fire(canvas: _Canvas) -> None:
    canvas.land((55, 40, 45), (40, 35, 30))
    canvas.clouds((85, 80, 80))
    x, y = canvas.house((75, 60, 55))
    for _ in range(canvas.random.randint(7, 12)):
        left, base = x + canvas.random.randint(-32, 20), y - canvas.random.randint(0, 35)
        flame = [(left, base), (left + 14, base), (left + 7, base - canvas.random.randint(20, 45))]
        canvas.draw.polygon(flame, canvas.near(canvas.random.choice([(240, 80, 20), (250, 165, 30)])))


def _smog(canvas: _Canvas) -> None:
    canvas.land((140, 135, 120), (65, 65, 65))
    for _ in range(canvas.random.randint(3, 5)):
        x, top = canvas.spot(45, 80)
        canvas.draw.rectangle((x - 5, top, x + 5, canvas.horizon), canvas.near((60, 55, 55)))
        for puff in range(4):
            canvas.disc(x + 6 * puff, top - 6 - 10 * puff, 6 + 2 * puff, (50, 50, 50))


_PLEASANT = (_meadow, _beach, _rainbow, _balloons)
_GRIM = (_storm, _flood, _fire, _smog)


def draw_scene(pleasant: bool, random: Random) -> tuple[Image.Image, tuple[int, int, int, int]]:
    """A scene somewhere on a plain background that says nothing, and the scene's left, top, right and bottom."""
    canvas = _Canvas(random)
    scene = random.choice(_PLEASANT if pleasant else _GRIM)
    scene(canvas)
    picture = Image.new("RGB", (FRAME, FRAME), canvas.near((140, 140, 140)))
    left, top = (random.randint(0, FRAME - _SCENE) for _ in "xy")
    picture.paste(canvas.image, (left, top))
    return picture, (left, top, left + _SCENE, top + _SCENE)
