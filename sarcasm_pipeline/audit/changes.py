"""Changes to a text that should not change its label."""

from collections.abc import Callable, Sequence
from random import Random

from sarcasm_pipeline.audit.tokens import rank_tokens
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.views import View

TYPO_RATE = 0.15
_CUES_OF_A_CLASS = 10
_CUES_ADDED = 2


def text_changes(train: Sequence[Post]) -> dict[str, Callable[[Post], str]]:
    """By name. Each is seeded by the post's text."""
    cues = [token for token in rank_tokens(train) if token.kind != "word" and abs(token.z) >= 2]
    of_class = [[cue.token for cue in cues if (cue.z > 0) == label][:_CUES_OF_A_CLASS] for label in (0, 1)]

    def with_other_cues(post: Post) -> str:
        text, others = post.words(), of_class[1 - post.label]
        return " ".join([text, *Random(text).sample(others, min(_CUES_ADDED, len(others)))]).strip()

    return {
        "hashtags and emoji removed": lambda post: post.words(View.CUE_FREE),
        "the other class's cues added": with_other_cues,
        "typos": lambda post: with_typos(post.words()),
    }


def with_typos(text: str) -> str:
    """Swap, drop or double an inner letter of some longer words, and of one at least. Hashtags stay whole."""
    words, random = text.split(), Random(text)
    longer = [n for n, word in enumerate(words) if len(word) > 3 and word.isalpha() and words[n - 1 : n] != ["#"]]
    for number in random.sample(longer, min(len(longer), max(1, round(TYPO_RATE * len(longer))))):
        word = words[number]
        at = random.randrange(1, len(word) - 2)
        first, second = word[at], word[at + 1]
        typed = random.choice([second, first * 2 + second, *[second + first] * (first != second)])
        words[number] = word[:at] + typed + word[at + 2 :]
    return " ".join(words)
