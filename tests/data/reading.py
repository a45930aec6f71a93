"""Write a file of posts into the working folder, and read it."""

import json
from pathlib import Path

from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.tables import read_table


def written(content, name):
    text = content if isinstance(content, str) else json.dumps(content)
    Path(name).write_text(text, encoding="utf-8", newline="")
    return Path(name)


def posts(content, name="posts.csv", image_dir=None, **options):
    return read_table(written(content, name), ReadingOptions(**options), image_dir).posts


def parts(posts, *names):
    found = [tuple(getattr(post, name) for name in names) for post in posts]
    return found if len(names) > 1 else [one for (one,) in found]
