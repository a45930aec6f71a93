"""Read the words in a picture, with the models that come inside RapidOCR's wheel."""

import math
import re
import threading
from collections.abc import Iterator, Sequence
from importlib import metadata, resources
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import clean_text
from sarcasm_pipeline.core.threads import thread_count
from sarcasm_pipeline.encoders.engine import onnxruntime

_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
# The detector enlarges a picture until its shorter side has 736 pixels, so its memory is bounded by shape and size.
_MOST_PIXELS = 2_000_000
_MOST_ASPECT = 4
_SETTINGS = {"Global.max_side_len": 3000, "Rec.rec_batch_num": 1}  # A batch would be padded to its longest line.
# A tall picture would be scaled down until no word is left, so it is read in pieces.
_PIECE_ASPECT, _LEAST_PIECE_HEIGHT, _MOST_PIECES = 2.5, 2000, 16
_CALM_ROWS = 9
_RULES = 2  # It goes up with any change to a reading that no setting here shows, so that stored ones are made again.
_MOST_LANES = 16
_FEWEST_CHARACTERS = 3  # In a picture without words, it often takes some shape for a letter or two.

# What a phone and an app draw around the words in a screenshot
_NUMBER = r"\d[\d.,]*\s?[km]?"
_COUNTED = r"(?:re(?:post|tweet)|quote(?: tweet)?|like|bookmark|view|comment|share|point|upvote)s?|repl(?:y|ies)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(?:\s?[ap]\.?m\.?)?"
_DATE = rf"(?:{_MONTH}\s?\d\d?|\d\d?\s?{_MONTH})(?:,?\s?\d{{2,4}})?|\d\d?/\d\d?/\d{{2,4}}"
_AGE = r"\d+\s?(?:[smhdwy]|(?:min|minute|hr|hour|day|week|month|year)s?)\.?(?:\s?ago)?"
_HANDLE = r"(?:@|u/|r/)[\w.-]+"
# Only a screen shows these,
_SURE = rf"{_NUMBER}\s?(?:{_COUNTED})|{_TIME}|{_HANDLE}|[345]g|lte|(?:post|tweet) your reply|twitter (?:for|web) \w+"
# and these are dropped only beside them.
_LIKELY = (
    rf"{_DATE}|{_AGE}|{_NUMBER}%?|{_COUNTED}|post|tweet|thread|follow(?:ing)?|subscribe|translate (?:post|tweet)|"
    r"replying to|show (?:more|this thread)|delivered|read|today|yesterday|imessage|text message|verizon|at&t|t-mobile"
)
_PART = re.compile(rf"(?:(?P<sure>{_SURE})|{_LIKELY})(?![^\W\d])", re.IGNORECASE)
_AUTHOR = re.compile(rf"[^@]{{1,40}}{_HANDLE}\s?[·•.-]\s?(?:{_AGE}|{_DATE})\W*", re.IGNORECASE)
_LONGEST_NAME = 3  # In words
_FEWEST_SIGNS = 2  # A meme may well show a time, or its maker's handle.


def reader_settings() -> dict[str, Any]:
    """Everything that decides a reading."""
    limits = {"pixels": _MOST_PIXELS, "aspect": _MOST_ASPECT, "characters": _FEWEST_CHARACTERS, "rules": _RULES}
    return {"rapidocr": metadata.version("rapidocr"), **_MODELS, **_SETTINGS, **limits}


class PictureReader:
    """Threads may share it: `lanes` of them read at once, on a core each. The models load with the first picture."""

    def __init__(self) -> None:
        self.lanes = min(thread_count(), _MOST_LANES)
        self._turn, self._loading = threading.Semaphore(self.lanes), threading.Lock()
        self._engine: Any = None

    def read(self, picture: Image.Image) -> str:
        """The words of an RGB picture, from top to bottom, without a screenshot's clock, counters and buttons."""
        with self._loading:
            self._engine = self._engine or _load()
        with self._turn:
            lines = [line for piece in _pieces(picture) for line in self._lines(piece)]
        words = clean_text(" ".join(without_interface(lines)))
        return words if len(words) >= _FEWEST_CHARACTERS else ""

    def _lines(self, piece: Image.Image) -> tuple[str, ...]:
        return getattr(self._engine(_bounded(piece)), "txts", None) or ()


def _load() -> Any:
    onnxruntime()
    from rapidocr import RapidOCR

    # Unless it is given their paths, RapidOCR downloads models that it finds missing or changed.
    paths = {f"{step}.model_path": resources.files("rapidocr") / "models" / name for step, name in _MODELS.items()}
    if missing := [path.name for path in paths.values() if not path.is_file()]:
        raise SarcError(f'This RapidOCR lacks its model {missing[0]}. Run: pip install --force "rapidocr==3.10.*"')
    threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    return RapidOCR(
        params={**{k: str(v) for k, v in paths.items()}, **_SETTINGS, **threads, "Global.log_level": "critical"}
    )


def _pieces(picture: Image.Image) -> Iterator[Image.Image]:
    """From top to bottom. Each cut goes through the calmest rows near its place, and so between two lines."""
    width, height = picture.size
    count = min(math.ceil(height / max(_PIECE_ASPECT * width, _LEAST_PIECE_HEIGHT)), _MOST_PIECES)
    reach, cuts = height // count // 8, [0]
    for place in (height * number // count for number in range(1, count)):
        rows = np.asarray(picture.crop((0, place - reach, width, place + reach)).convert("L"), np.int16)
        edges = np.abs(np.diff(rows)).sum(1)
        cuts.append(place - reach + int(np.convolve(edges, np.ones(_CALM_ROWS), "valid").argmin()) + _CALM_ROWS // 2)
    for top, bottom in pairwise([*cuts, height]):
        piece = picture.crop((0, top, width, bottom))
        if count == 1 or not piece.getcolors(1):  # A blank piece would cost as much as any.
            yield piece


def _bounded(picture: Image.Image) -> Image.Image:
    """A thin picture gets a margin, and a large one is scaled down."""
    frame = [max(side, math.ceil(max(picture.size) / _MOST_ASPECT)) for side in picture.size]
    if (scale := math.sqrt(_MOST_PIXELS / math.prod(frame))) < 1:
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        picture, frame = picture.resize(size, reducing_gap=2), [round(side * scale) for side in frame]
    framed = Image.new("RGB", (frame[0], frame[1]))
    framed.paste(picture, ((framed.width - picture.width) // 2, (framed.height - picture.height) // 2))
    return framed


def without_interface(lines: Sequence[str]) -> list[str]:
    """Whole lines go: the clock, the counters, the buttons and who wrote it. Any other picture keeps all its lines."""
    kept: list[str] = []
    signs, after_words = 0, False
    for line in lines:
        if _AUTHOR.fullmatch(line):
            signs, after_words = signs + _FEWEST_SIGNS, False
        elif re.search(r"\w", _PART.sub("", line)):
            kept.append(line)
            after_words = True
        else:
            signs += sum(bool(part["sure"]) for part in _PART.finditer(line))
            if after_words and re.fullmatch(_HANDLE, line) and len(kept) == 1 and len(kept[0].split()) <= _LONGEST_NAME:
                kept.pop()
            after_words = False
    return kept if signs >= _FEWEST_SIGNS else list(lines)
