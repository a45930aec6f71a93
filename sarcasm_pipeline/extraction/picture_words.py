"""From a post's pictures to their words, alike for a cache and for a new post."""

from collections.abc import Iterable, Mapping

from sarcasm_pipeline.core.posts import Picture, content_key
from sarcasm_pipeline.data.cells import MAX_CHARACTERS
from sarcasm_pipeline.data.pictures import BadPicture, decode_picture, or_raise, picture_bytes
from sarcasm_pipeline.encoders.ocr import PictureReader

_REMEMBERED = 10_000


def joined(keys: Iterable[str], words: Mapping[str, str]) -> str:
    """The words of the pictures with these content keys. Their order and repeats make no difference."""
    return " ".join(filter(None, (words[key] for key in sorted(set(keys)))))[:MAX_CHARACTERS]


class PictureWords:
    """Threads may share it. It remembers recent pictures, since files and requests repeat them."""

    def __init__(self) -> None:
        self.reader = PictureReader()
        self._recent: dict[str, str] = {}

    def of_bytes(self, data: bytes | BadPicture) -> tuple[str, str]:
        """A picture's content key and its words. Raises BadPicture."""
        data = or_raise(data)
        if (words := self._recent.get(key := content_key(data))) is None:
            if len(self._recent) >= _REMEMBERED:
                self._recent.clear()
            self._recent[key] = words = self.reader.read(decode_picture(data))
        return key, words

    def of_post(self, pictures: Iterable[Picture]) -> str:
        """Raises BadPicture, which names the picture."""
        words: dict[str, str] = {}
        for picture, data in picture_bytes(pictures):
            try:
                words.update([self.of_bytes(data)])
            except BadPicture as problem:
                raise BadPicture(f"The picture {picture} cannot be read: {problem}.") from None
        return joined(words, words)
