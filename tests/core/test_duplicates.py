from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from sarcasm_pipeline.core.duplicates import Duplicates, content_marks, overlap
from sarcasm_pipeline.core.posts import Picture, Post, content_key
from sarcasm_pipeline.data.pictures import picture_hash
from sarcasm_pipeline.runs.seen import Seen
from sarcasm_pipeline.runs.upgrades import content_of_format_3
from tests.support import encoded, noise

TEXT = "Love waiting 2 hours & more for the bus"
A, B = (Picture("a.jpg"),), (Picture("b.jpg"),)


def showing(image, text="", kind="PNG"):
    data = encoded(image, kind)
    return Post(text=text, picture_key=content_key(data), picture_hashes=(picture_hash(data),))


def families(posts):
    return Duplicates(posts).family.tolist()


@pytest.mark.parametrize(
    "copy",
    [
        f"RT @x: {TEXT}",
        f"RT @a: RT @b_c : {TEXT}",
        f"@x @y@mastodon.social {TEXT} https://t.co/abc",
        f"{TEXT.upper()}  pic.twitter.com/abc",
        f"<p>{TEXT.replace('&', '&amp;')}</p>",
    ],
)
def test_a_repost_is_a_copy(copy):
    posts = [Post(text=f"{TEXT} https://t.co/xyz"), Post(text=f"{TEXT}, really"), Post(text=copy)]
    assert Duplicates(posts).original.tolist() == families(posts) == [0, 1, 0]
    assert overlap(posts[1:], content_marks(posts[:1])).copies.tolist() == [False, True]


def test_a_cut_retweet_and_other_punctuation_are_of_the_family():
    long = f"{TEXT}, " * 5
    posts = [Post(text=text) for text in (long, f"RT @someone: {long}"[:139] + "…", TEXT, f"{TEXT}!! 🙃")]
    assert families(posts) == [0, 0, 2, 2] and Duplicates(posts).original.tolist() == [0, 1, 2, 3]


def test_a_resized_picture_is_the_same_picture():
    posts = [showing(noise(n, (400, 300)), f"caption number {n}") for n in range(60)]
    small = [showing(noise(n, (400, 300)).resize((200, 150)), f"caption number {n}", "JPEG") for n in range(60)]
    captioned = [replace(post, text=f"other words for {n}") for n, post in enumerate(small)]
    assert Duplicates(posts + small).original.tolist() == families(posts + captioned) == [*range(60)] * 2
    found = overlap(small + captioned, content_marks(posts[:30]))
    assert np.flatnonzero(found.copies).tolist() == [*range(30)]
    assert np.flatnonzero(found.relatives).tolist() == [*range(30), *range(60, 90)]


def test_hashes_are_near_by_four_bits_wherever_those_lie():
    random = np.random.default_rng(0)
    hashes = [1 << 63 | one for one in random.integers(1 << 63, size=400).tolist()]
    flips = [sum(1 << bit for bit in random.permutation(63)[: 4 + n % 2].tolist()) for n in range(400)]
    posts = [Post(picture_hashes=(one << 64,)) for one in [*hashes, *map(int.__xor__, hashes, flips)]]
    assert families(posts)[400:] == [n + 400 * (n % 2) for n in range(400)]


def test_stock_replies_and_blank_pictures_chain_nothing():
    def grey(n):
        return Image.fromarray(np.random.default_rng(n).integers(250, 253, (40, 40), dtype=np.uint8))

    replies = [showing(noise(n), "lol") for n in range(10)]
    white = [showing(Image.new("RGB", (40, 40), "white"), f"on white, number {n}") for n in range(10)]
    faint = [showing(grey(n), f"nearly white, number {n}") for n in range(10)]
    logo = [showing(noise(99), f"with a placeholder, number {n}") for n in range(70)]
    assert families([*replies, *white, *faint, *logo, replies[0]]) == [*range(100), 0]
    assert not overlap([showing(noise(50), "lol"), showing(noise(99), "new")], content_marks(replies + logo))[1].any()


@pytest.mark.parametrize("count", [3, 4])
def test_a_run_knows_the_relatives_that_the_splits_keep_together(count):
    posts = [Post(text="oh great", context=f"thread {n}") for n in range(count)]
    related = overlap(posts, content_marks(posts[:2])).relatives
    assert related[2] == (families(posts)[2] == 0) == (count == 3)


def test_a_run_knows_every_kind_of_relative():
    long, (first, second, third) = f"{TEXT}, " * 5, (showing(noise(n)).picture_hashes[0] for n in range(3))
    learnt = [Post(text=long), Post(text="What a day this is"), Post(text="two", picture_hashes=(first, second))]
    new = [Post(text=f"RT @someone: {long}"[:139] + "…"), Post(text="What a day this is!!")]
    new += [Post(text="other words", picture_hashes=(third, second)), Post(text="a stranger")]
    assert families([*learnt, *new])[3:] == [0, 1, 2, 6]
    assert overlap(new, content_marks(learnt)).relatives.tolist() == [True, True, True, False]


def test_posts_with_nothing_but_a_link_or_nothing_at_all_are_different():
    assert families([Post(text="https://a.b/1"), Post(text="https://a.b/2"), Post(), Post()]) == [0, 1, 2, 3]
    assert families([]) == []


def test_the_same_id_and_text_make_a_relative_and_no_copy():
    seen = Seen.of([Post("7", "lol", context="my cat died")], [], np.empty(0))
    new = [Post("7", "lol", context="what a match"), Post("8", "lol", context="my cat died")]
    assert seen.overlap(new).copies.tolist() == [False, True]
    stock = [Post(str(number), "yeah right", context=f"thread {number}") for number in range(5)]
    grown = [Post("3", "yeah right", context="thread 3\nmore"), Post("9", "yeah right", context="another")]
    assert Seen.of(stock, [], np.empty(0)).overlap(grown).relatives.tolist() == [True, False]


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        (Post(text="nice", pictures=A), Post(text="Nice", pictures=A), True),
        (Post(text="nice", pictures=A), Post(text="nice", pictures=B), False),
        (Post(text="nice", tags="dog"), Post(text="nice", tags="cat"), False),
        (Post(text="nice"), Post(text="nice", pictures=A, context="rain"), True),
        (Post(text="nice", context="sun"), Post(text="nice", context="rain"), False),
        (Post(text="RT @x: nice"), Post(text="nice"), True),
        (Post(picture_key="1" * 64), Post(picture_key="1" * 64), True),
        (Post(picture_key="1" * 64), Post(), False),
    ],
)
@pytest.mark.parametrize("stored", [np.copy, lambda marks: content_of_format_3(marks[:, :5])])
def test_posts_are_copies_in_all_that_both_sides_know_also_by_the_marks_of_format_3(ours, theirs, same, stored):
    assert overlap([ours], stored(content_marks([theirs]))).copies.tolist() == [same]
