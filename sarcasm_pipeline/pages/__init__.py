"""What the report, the page of `sarc serve` and the labelling page have in common."""

from importlib.resources import files


def style_sheet() -> str:
    return (files(__name__) / "style.css").read_text("utf-8")
