"""Pictures whose colour stands for the words in them. The fixture `read` reads those."""

from pathlib import Path

from PIL import Image

from tests.support import sarc, write_csv

WORDS = ("awful day", "lovely view", "")


def picture(words, number=0):
    Image.new("RGB", (8, 8), (words, number, 0)).save(name := f"{words}-{number}.png")
    return name


def extract(bert, rows, *flags, status=0):
    return sarc("extract", "--encoder", bert, "--data", write_csv(Path("posts.csv"), rows), *flags, status=status)
