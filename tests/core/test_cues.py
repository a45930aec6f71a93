import pytest
from hypothesis import given
from hypothesis import strategies as st

from sarcasm_pipeline.core.cues import cues_of, strip_cues, without_cues


@pytest.mark.parametrize(
    ("text", "cues", "rest"),
    [
        ("so # great ! emoji_15 # not", ["# great", "emoji_15", "# not"], "so !"),
        ("Thanks#x C# &#39; #Not#Really👍🏽🇩🇪 ok", ["#Not", "#Really", "👍🏽", "🇩🇪"], "Thanks#x C# &#39; ok"),
        ("👨‍👩‍👧 #größe_2", ["👨‍👩‍👧", "#größe_2"], "größe_2"),
        ("room 12 * 3", [], "room 12 * 3"),
    ],
)
def test_cues_in_raw_and_tokenised_texts(text, cues, rest):
    assert (cues_of(text), without_cues(text)) == (cues, rest)


@given(st.lists(st.sampled_from(["day", "#day", "# day", "🙃", "emoji_1", "!"])))
def test_every_word_is_either_a_cue_or_kept(words):
    text = " ".join(words)
    assert cues_of(text) == [word for word in words if word not in ("day", "!")]
    assert strip_cues(text).split() == [word for word in words if word in ("day", "!")]
