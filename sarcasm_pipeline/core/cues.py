"""Hashtags and emoji: the cues from which a label can be guessed without reading the post."""

import regex

EMOJI = r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X"
# MMSD writes a hashtag as `# word`, and an emoji as `emoji_15`.
_CUE = regex.compile(rf"(?<![\w&])(?:# ?\w+)+|\bemoji_\d+\b|{EMOJI}")


def cues_of(text: str) -> list[str]:
    """As they stand in `text`."""
    return [cue for found in _CUE.findall(text) for cue in regex.split(r"(?<=.)(?=#)", found)]


def is_hashtag(cue: str) -> bool:
    return cue.startswith("#")


def has_hashtag(text: str) -> bool:
    return any(map(is_hashtag, cues_of(text)))


def has_emoji(text: str) -> bool:
    return not all(map(is_hashtag, cues_of(text)))


def strip_cues(text: str) -> str:
    return " ".join(_CUE.sub(" ", text).split())


def without_cues(text: str) -> str:
    """A text of nothing but cues keeps its hashtags' words."""
    return strip_cues(text) or " ".join(cue.lstrip("# ") for cue in cues_of(text) if is_hashtag(cue))
