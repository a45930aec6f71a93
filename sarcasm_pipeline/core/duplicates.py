"""Which posts are the same post.

Copies say the same, in reply to the same, and show the same: a repost, or the post with another link or with its
picture resized. A family holds the posts that share a text, a picture or a group, directly or through others. A model
that has learnt one of a family knows something of the rest, so a family stays in one split and in one fold.

A run and a label log know their posts again by digests of their parts. Those are part of the stored formats.
"""

import re
import struct
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, combinations
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from sarcasm_pipeline.core.cleaning import LINK, clean
from sarcasm_pipeline.core.posts import SPLITS, Post, clean_text, content_key
from sarcasm_pipeline.core.views import View

if TYPE_CHECKING:
    from PIL.Image import Image

Part = TypeVar("Part")

HELD_OUT = 0.15  # The share of valid, and of test

# What a repost adds or changes
_TRIMMINGS = re.compile(
    rf"^(?:rt ?:? ?(?:@\w+|<user>) ?:? ?)+|^\.(?=@)|{LINK}|<user>|(?<!\w)@\w+(?:@[\w-]+(?:\.[\w-]+)+)?"
)
# Signs of HTML, Markdown, escapes, a wrong encoding or invisible characters
_MARKUP = re.compile(r"&#?\w+;|</?(?!user>)\w|\]\(|\*\*|\\[nru]|[ÂÃâð][^\x00-\x7f]|[\u200b\u200e\u200f\u2060\ufeff]")
_PUNCTUATION = re.compile(r"[\W_]+")
_KEPT_BY_A_RETWEET = 70  # Letters and digits, at the least, of a text that was cut to 140 characters

# A picture has two hashes of 64 bits, by its frequencies and by its gradients. The first is the steadier, except on
# smooth pictures. Resizing and recompressing seldom change more than so many bits of both.
_NEAR_BITS = (4, 2)
_BLANK_SPREAD = 3  # In grey levels

# A short reply or a blank picture is stock if more than a few different posts have it, and so is anything that more
# have than could be held out. It tells nothing about one post, and would chain all into one family.
_SHORT_REPLY, _FEW, _MANY = 12, 3, 20
_TIE_COLUMNS = 10  # How many `_tie_marks` there are


class Duplicates:
    """Each array has an entry for each post."""

    def __init__(self, posts: Sequence[Post]) -> None:
        self._posts = posts
        self.texts = [plain_text(post.text) for post in posts]

    @cached_property
    def pictures(self) -> list[frozenset[int | str]]:
        """A name for each of a post's pictures, by the best that is known of them. Those that look alike share it."""
        hashes = sorted({one for post in self._posts for one in post.picture_hashes if not _blank(one)})
        first = _alike(np.array([divmod(one, 1 << 64) for one in hashes], dtype=np.uint64).reshape(-1, 2))
        names = {one: hashes[row] for one, row in zip(hashes, first.tolist(), strict=True)}
        known = ([names.get(one, one) for one in post.picture_hashes] or _unhashed(post) for post in self._posts)
        return list(map(frozenset, known))

    @cached_property
    def original(self) -> np.ndarray:
        """The row of the post's first copy."""
        wholes = map(_copied_parts, self._posts, self.texts, self.pictures)
        return _first_rows(parts if any(parts) else row for row, parts in enumerate(wholes))

    @cached_property
    def family(self) -> np.ndarray:
        """The row of the first post of its family."""
        rows, marks = _stacked(map(_tie_marks, self._posts, self.texts), _TIE_COLUMNS)
        links = [
            np.stack([np.arange(len(self._posts)), self.original]),
            rows[_ties(marks, self.original[rows])],
            _links((row, post.group) for row, post in enumerate(self._posts)),
        ]
        return _components(np.hstack(links), len(self._posts))

    def family_splits(self, splits: np.ndarray) -> np.ndarray:
        """The first split that any of the post's family is in. Both are as `split_numbers` gives them."""
        first = np.full(len(splits), len(SPLITS))
        np.minimum.at(first, self.family, splits)
        return first[self.family]

    def shuffle_keys(self) -> np.ndarray:
        """Random numbers that reposts share, and 0 for a post with nothing in it.

        Pictures count by their names, since they may be read, or moved, between two sittings of labelling.
        """
        both = zip(self.texts, self._posts, strict=True)
        parts = ([text, clean_text(post.context), post.file_names_key() or post.tags] for text, post in both)
        return np.array([any(of) and int(content_key(ascii(of).encode())[:15], 16) for of in parts], dtype=np.int64)


def copy_key(post: Post) -> int:
    """Equal for copies, where posts come one at a time. Pictures then look alike only if their hashes are equal."""
    pictures = sorted({*map(str, post.picture_hashes or _unhashed(post))})
    return _mark(ascii(_copied_parts(post, plain_text(post.text), tuple(pictures))))


def labelled_as(posts: Iterable[Post]) -> set[tuple[str, str, int]]:
    """The posts word for word, each with its label: what a later version of their file has kept or lost."""
    return {(post.words(), post.file_names_key(), post.label) for post in posts}


def split_numbers(posts: Iterable[Post]) -> np.ndarray:
    """Each post's place in `SPLITS`, or one past the last if it has no split."""
    numbers = {split: number for number, split in enumerate(SPLITS)}
    return np.array([numbers.get(post.split, len(SPLITS)) for post in posts], dtype=int)


def plain_text(text: str) -> str:
    """Equal for a text and its reposts. One of nothing but links and mentions keeps them."""
    # Cleaning takes several times as long as the rest, and few texts need it.
    text = clean(text) if _MARKUP.search(text) else unicodedata.normalize("NFKC", text)
    text = clean_text(text).casefold()
    return " ".join(_TRIMMINGS.sub(" ", text).split()) or text


def letters_of(plain: str) -> str:
    """Of a `plain_text`. Texts that share them are of one family."""
    return _PUNCTUATION.sub("", plain) or plain


def perceptual_hash(picture: "Image") -> int:
    """That of a picture with next to nothing in it would be noise, so such a one gets a digest of its pixels."""
    import imagehash

    frequencies, gradients = imagehash.phash(grey := picture.convert("L")), imagehash.dhash(grey)
    # Half of the first one's bits are set, unless most frequencies are absent.
    if np.asarray(grey.resize((32, 32))).std() < _BLANK_SPREAD or frequencies.hash.sum() < 28:
        return int(content_key(picture.tobytes())[:16], 16)
    varied = 10 <= gradients.hash.sum() <= 54  # All skies, and all pages of text, slope alike.
    return int(f"{frequencies}{gradients if varied else '0' * 16}", 16)


def _copied_parts(post: Post, text: str, pictures: Hashable) -> tuple[Hashable, ...]:
    """Without a text, pictures that look alike may be one meme with different words in it, so their bytes count."""
    return text, plain_text(post.context), (pictures if text else post.picture_key or pictures) or post.tags


def _tie_marks(post: Post, text: str) -> list[tuple[int, ...]]:
    """What may tie a post to others, in a row for each of its pictures. `text` is its plain text."""
    letters = letters_of(text)
    start = letters[:_KEPT_BY_A_RETWEET] * (len(letters) >= _KEPT_BY_A_RETWEET)
    words = _mark(text), _mark(letters), _mark(start), len(letters) <= _SHORT_REPLY, text.endswith("...")
    # Screenshots may all look alike, and then only their bytes tell.
    whole = _bits(post.picture_key) * (not any(map(_blank, post.picture_hashes)))
    pictures: list[tuple[int, ...]] = [
        (_mark(str(one)), True, 0, 0) if _blank(one) else (0, False, *struct.unpack(">qq", one.to_bytes(16)))
        for one in post.picture_hashes
    ] or [(_mark(name), False, 0, 0) for name in _unhashed(post) or [""]]
    return [(*words, whole, *picture) for picture in pictures]


def _ties(marks: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Links between the rows of `_tie_marks` that share a part, unless it is stock. Copies share their `original`."""
    text, letters, start, short, cut, whole, picture, blank, *_ = marks.T
    never, most = np.zeros(len(marks)), max(_MANY, HELD_OUT * len(np.unique(original)))
    retweeted = start * np.isin(start, start[cut > 0])
    parts = (text, short), (letters, short), (retweeted, never), (whole, never), (picture, blank), (_look(marks), never)
    links, count = [], original.max(initial=0) + 1
    for part, slight in parts:
        rows = np.flatnonzero(part)
        _, first, numbers = np.unique(part[rows], return_index=True, return_inverse=True)
        owners = np.bincount(np.unique(numbers * count + original[rows]) // count)
        own = owners <= np.where(np.bincount(numbers, slight[rows]), _FEW, most)
        links.append(np.stack([rows, rows[first][numbers]])[:, own[numbers]])
    return np.hstack(links)


def _look(marks: np.ndarray) -> np.ndarray:
    """A number that pictures share if they look alike, or 0. Their hashes are the last two columns."""
    return np.where(marks[:, -2], _alike(marks[:, -2:].astype(np.uint64)) + 1, 0)


def _stacked(marks: Iterable[list[tuple[int, ...]]], columns: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row the number of its post, and the rows of all posts."""
    numbered = ((number, *row) for number, rows in enumerate(marks) for row in rows)
    table = np.fromiter(chain.from_iterable(numbered), np.int64).reshape(-1, 1 + columns)
    return table[:, 0], table[:, 1:]


def _mark(text: str) -> int:
    return _bits(text and content_key(text.encode(errors="surrogatepass")))


def _bits(key: str) -> int:
    return int(key[:16] or "0", 16) >> 1


def _blank(picture: int | str) -> bool:
    return isinstance(picture, int) and picture < 1 << 64


def _unhashed(post: Post) -> list[str]:
    return [post.picture_key] if post.picture_key else list(map(str, post.pictures))


def _first_rows(keys: Iterable[Hashable]) -> np.ndarray:
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)], dtype=int)


def _links(parts: Iterable[tuple[int, str]]) -> np.ndarray:
    first: dict[str, int] = {}
    return np.array([(row, first.setdefault(part, row)) for row, part in parts if part], dtype=int).reshape(-1, 2).T


def _components(links: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` rows, the first that the [2, n] `links` connect it to."""
    from scipy.sparse import coo_array  # Scoring a post does not wait for SciPy.
    from scipy.sparse.csgraph import connected_components

    _, numbers = connected_components(coo_array((np.ones(links.shape[1]), tuple(links)), (count, count)), False)
    return np.unique(numbers, return_index=True)[1][numbers]


def _alike(hashes: np.ndarray) -> np.ndarray:
    """For each row of the [pictures, 2] `hashes`, the first that is near it by either, directly or through others."""
    links = [pairs for column, bits in zip(hashes.T, _NEAR_BITS, strict=True) for pairs in _near(column, bits)]
    return _components(np.hstack(links), len(hashes))


def _near(hashes: np.ndarray, bits: int) -> Iterator[np.ndarray]:
    """Links between the rows whose hashes differ in at most so many `bits`. 0 stands for no hash.

    Cut into `bits` + 2 blocks, such hashes agree in two whole blocks. So only those are compared.
    """
    rows = np.flatnonzero(hashes)
    distinct, first, numbers = np.unique(hashes[rows], return_index=True, return_inverse=True)
    yield np.stack([rows, rows[first][numbers]])
    blocks = [sum(1 << bit for bit in range(block, 64, bits + 2)) for block in range(bits + 2)]
    for one, other in combinations(blocks, 2):
        order = np.argsort(keys := distinct & np.uint64(one | other))
        keys, places, step = keys[order], np.arange(len(order)), 1
        while len(places := places[places + step < len(order)]):
            places = places[keys[places] == keys[places + step]]
            pairs = np.stack([order[places], order[places + step]])
            yield rows[first[pairs[:, np.bitwise_count(distinct[pairs[0]] ^ distinct[pairs[1]]) <= bits]]]
            step += 1


# What a run keeps of its posts

_TEXT, _CONTEXT, _PIXELS, _TAGS, _FILES, _PLAIN_CONTEXT, _PLAIN_TEXT = range(7)  # The ties begin with the plain text.
_LOOK = _PLAIN_TEXT + _TIE_COLUMNS - 2


def content_marks(posts: Sequence[Post], text: View = View.TEXT) -> np.ndarray:
    """63 bits of each part of a post, or 0 where it lacks that. A post has one row, or one for each picture."""
    return _content_marks(posts, text)[1]


def _content_marks(posts: Sequence[Post], text: View) -> tuple[np.ndarray, np.ndarray]:
    def rows(post: Post) -> list[tuple[int, ...]]:
        own, context, tags = (_mark(post.words(view).casefold()) for view in (text, View.CONTEXT, View.TAGS))
        exact = own, context, _bits(post.picture_key), tags, _bits(post.file_names_key())
        plain = _mark(plain_text(post.context))
        return [(*exact, plain, *ties) for ties in _tie_marks(post, plain_text(post.words(text)))]

    return _stacked(map(rows, posts), _PLAIN_TEXT + _TIE_COLUMNS)


class Overlap(NamedTuple):
    """For each post, whether the others hold one like it."""

    copies: np.ndarray
    relatives: np.ndarray  # Of its family. A group's name means nothing in another file, and does not count.
    texts: np.ndarray


def overlap(posts: Sequence[Post], theirs: np.ndarray, text: View = View.TEXT, marks: Container[int] = ()) -> Overlap:
    """`theirs` are the `content_marks` of other posts, whose texts were written as in the view `text`.

    A post with the id and text of one of them, by their `marks`, is its relative, though its other parts have changed.
    Without a text a mark is only an id, which may be the number of a row.
    """
    marked = np.array([bool(post.words()) and post.mark() in marks for post in posts], np.bool_)
    rows, own = _content_marks(posts, text)
    ties = (both := np.vstack([own, theirs]))[:, _PLAIN_TEXT:].copy()
    both[:, _LOOK] = _look(both)
    ours, theirs = both[: len(rows)], both[len(rows) :]
    known = [_TEXT, _PLAIN_TEXT, *np.flatnonzero(ours.any(0) & theirs.any(0)).tolist()]
    forms = [(_TEXT, _CONTEXT), (_PLAIN_TEXT, _PLAIN_CONTEXT)]
    wholes = [_comparable(known, form, (_PIXELS, _TAGS, _FILES)) for form in forms]
    copies = np.any([_among(ours, theirs, columns) for columns in wholes], axis=0)
    copies |= _among(ours, theirs, _comparable(known, forms[1], [_LOOK])) & (ours[:, _LOOK] > 0)

    family = _components(_ties(ties, np.unique(_joined(both, wholes[1]), return_inverse=True)[1]), len(both))
    relatives = copies | np.isin(family[: len(rows)], family[len(rows) :])
    texts = _among(ours, theirs, [_TEXT]) | _among(ours, theirs, [_PLAIN_TEXT])
    copies, relatives, texts = (np.bincount(rows, found, len(posts)) > 0 for found in (copies, relatives, texts))
    return Overlap(copies, relatives | marked, texts | marked)


def _among(ours: np.ndarray, theirs: np.ndarray, columns: list[int]) -> np.ndarray:
    return np.isin(_joined(ours, columns), _joined(theirs, columns)) & ours[:, columns].any(1)


def _joined(marks: np.ndarray, columns: list[int]) -> np.ndarray:
    """The weights keep a text and its context from passing for each other."""
    return marks[:, columns] @ (2 * np.array(columns) + 1)


def _comparable(known: Container[Part], words: Iterable[Part], pictures: Iterable[Part]) -> list[Part]:
    """A part that one side lacks altogether was not read, and cannot tell posts apart. Of pictures the first counts."""
    return [part for part in words if part in known] + [part for part in pictures if part in known][:1]


# What a label log keeps of its posts

_LOGGED: dict[str, Callable[[Post], str]] = {
    "text": lambda post: post.key(View.TEXT)[:16],
    "context": lambda post: post.context and post.key(View.CONTEXT)[:16],
    "pixels": lambda post: post.picture_key[:16],
    "files": lambda post: post.file_names_key()[:16],
    "tags": lambda post: post.tags and post.key(View.TAGS)[:16],
}


class PostIndex:
    """Finds a post by its exact content, under any id and in any row, also once its context or pictures are read."""

    def __init__(self, posts: Sequence[Post]) -> None:
        self._posts = posts
        self._parts = {name for name, key in _LOGGED.items() if any(map(key, posts))}
        self._indexes: dict[tuple[str, ...], dict[str, list[int]]] = {}

    def digests(self, post: Post) -> dict[str, str]:
        return {name: key(post) for name, key in _LOGGED.items() if name in self._parts}

    def rows(self, digests: dict[str, str]) -> list[int]:
        parts = tuple(_comparable(self._parts & digests.keys(), ("text", "context"), ("pixels", "files", "tags")))
        if not any(wanted := [digests[name] for name in parts]):
            return []
        if parts not in self._indexes:
            self._indexes[parts] = defaultdict(list)
            for row, post in enumerate(self._posts):
                self._indexes[parts][" ".join([_LOGGED[name](post) for name in parts])].append(row)
        return self._indexes[parts].get(" ".join(wanted), [])
