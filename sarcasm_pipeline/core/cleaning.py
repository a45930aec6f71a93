"""Take off a text what a platform or an export put on it, and keep what its author wrote.

Runs store the name of this preparation, so a change to what it returns needs a new name.
"""

import regex

_TAGS = "a|b|i|u|p|br|hr|em|strong|span|div|img|li|ol|ul|pre|code|blockquote|sup|del|h[1-6]"
LINK = r"(?:https?://|\bwww\.(?=\w)|pic\.twitter\.com/)\S+|<url>"
_HANDLE = r"(?<![\w@])(?:@\w+(?:[.-]\w+)*(?:@[\w-]+(?:\.[\w-]+)+)?|<user>|(?<!/)/?u/[\w-]+)"
_REWRITES = [
    (regex.compile(pattern, regex.IGNORECASE), replacement)
    for pattern, replacement in (
        # Tags, of which only those of blocks part words
        (r"</?(?:p|br|hr|div|li|blockquote|h[1-6])(?:\s[^<>]*)?/?>", " "),
        (rf"</?(?:{_TAGS})(?:\s+[\w-]+=[^<>]*)?\s?/?>", ""),
        (r"<s>([^<>]*)</s>", r"\1"),  # Alone, `</s>` is an author's mark.
        # Markdown's links and bold. Single asterisks are the author's own stress.
        (r"\[([^\[\]]+)\]\((?:https?://|/)[^\s()]*\)", r"\1"),
        (r"\*\*(?=[^\s*])([^*]+)(?<=\S)\*\*(?!\w)", r"\1"),
        # Invisible characters, but for those that join an emoji's parts
        (r"(?<!\p{Extended_Pictographic}[\p{Emoji_Modifier}\ufe0f]?)\u200d|[^\P{Cf}\u200d]|[\ufe0e\ufe0f\u034f]", ""),
        (LINK, " "),
        (_HANDLE, "@user"),
        (r"^\s*(?:(?:RT\s*:?\s*|\.)?@user\b[\s:,]*)+", ""),
        (r"\s+", " "),
        (r"@user(?: @user\b)+", "@user"),
        # What a tokeniser leaves: `do n't`, `it 's`, and a space before punctuation that is no smiley
        (r"(?<=\w) (?=n't\b)|(?<=\w) (')(?: (?=t\b))?(?=(?:s|t|m|d|re|ve|ll)\b)", r"\1"),
        (r"(?<=\w) ' (?=(?:s|m|d|re|ve|ll)\b)", "'"),
        (r" (?=[.,!?:;]+(?: |$))", ""),
    )
]
_ESCAPE = regex.compile(r"(?:\\u[0-9a-fA-F]{4})+|(?:\\[rn])+")


def clean(text: str) -> str:
    """Emoji, case and hashtags stay. A text of nothing but links and mentions is left as it is."""
    import ftfy  # It takes a tenth of a second, which `--help` need not wait for.

    cleaned = ftfy.fix_text(_ESCAPE.sub(_unescaped, text), normalization="NFKC", unescape_html=True)
    for pattern, replacement in _REWRITES:
        cleaned = pattern.sub(replacement, cleaned)
    return cleaned.strip() or text


def _unescaped(found: regex.Match[str]) -> str:
    """ftfy then joins the two halves of an escaped emoji."""
    return found[0].encode().decode("unicode_escape")
