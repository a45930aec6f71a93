from hypothesis import given
from hypothesis import strategies as st

from sarcasm_pipeline.core.posts import Dataset, Post
from sarcasm_pipeline.data.splitting import assign_splits


def split(posts):
    return assign_splits(Dataset("d", posts))


def test_a_split_is_stratified_ignores_the_order_and_mostly_survives_new_posts():
    posts = [Post(str(n), f"text {n}", int(n % 10 == 0), "") for n in range(1100)]
    first = split(posts[:1000])
    assert [tuple(of.values()) for of in first.counts().values()] == [(700, 70), (150, 15), (150, 15)]
    assert split(posts[999::-1]).posts[::-1] == first.posts
    assert sum(old == new for old, new in zip(first.posts, split(posts).posts, strict=False)) > 970


def test_a_picture_that_many_posts_share_goes_to_train():
    posts = [Post(str(n), f"text {n}", n % 2, "", picture_key="logo" * (n < 40)) for n in range(100)]
    made = split(posts)
    assert {post.split for post in made.posts[:40]} == {"train"} and made.counts()["test"]["posts"] > 10


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(0, 1), st.booleans()), min_size=1))
def test_no_text_or_picture_is_on_two_sides(cells):
    posts = [
        Post(str(n), (f" TEXT  {text}" if loud else f"text {text}") * bool(text), label, "", picture_key="k" * picture)
        for n, (text, picture, label, loud) in enumerate(cells)
    ]
    sides = {}
    for post, (text, picture, *_) in zip(split(posts).posts, cells, strict=True):
        for key in {text, -picture} - {0}:
            assert sides.setdefault(key, post.split) == post.split
