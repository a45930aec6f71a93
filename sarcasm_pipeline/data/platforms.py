"""The platforms whose exports are read as they come. Each is a row of `PLATFORMS`.

A row says at which places a post's parts are, however an export has nested, flattened or spelt them. The place
`user.screen_name` is found in `{"user": {"screenName": …}}`, in the columns `user.screen_name`, `user/screenName` and
`User Screen Name`, and in a CSV cell `user` that holds a printed dict.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sarcasm_pipeline.data.text_files import parse_printed

# What Reddit leaves in place of a text
DELETED = re.compile(r"\s*\[\s*(deleted|removed)( by (user|moderator|reddit\b.*))?\s*\]\s*", re.IGNORECASE)
EXACT_BELOW = 10**15  # A spreadsheet keeps 15 digits of a number, and writes zeros for the rest.
ROUNDED_ID = re.compile(r"\d([.,]\d{1,20})?[eE]\+\d{1,3}")  # By a spreadsheet
_ESCAPES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_MISSING = ("", "NA", "nan", "None")  # As R and pandas write no value
_EXCERPT = r"(?s)\A(\.{3}|…).*(\.{3}|…)\Z"  # Of an article, around the words that were searched for
_NO_TITLE = "Comment"  # A much-copied PRAW script gives it to every comment.


def _unescaped(text: str) -> str:
    """X and Reddit escape these three characters, and no others."""
    return re.sub("|".join(_ESCAPES), lambda escape: _ESCAPES[escape[0]], text)


def _with_line_breaks(text: str) -> str:
    return _unescaped(text).replace("\\n", "\n")


def _without_html(text: str) -> str:
    """Only paragraphs and line breaks part words: a mention or a link is made of several tags."""
    text = re.sub(r"<br\s*/?>|</(?:p|li|blockquote|h\d)>", "\n", text)
    return html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", "", text)).strip()


def _within(holders: str, places: str) -> str:
    """Each of the places in each of the holders. The holder `.` is the post itself."""
    return " ".join(f"{holder}.{place}".lstrip(".") for holder in holders.split() for place in places.split())


@dataclass(frozen=True)
class Platform:
    """A part is at the first of its places that is filled. Spaces part the places."""

    name: str
    marks: str  # Any one of these places tells the platform. Those joined by `+` must be there together.
    text: str
    id: str
    date: str
    reply_to: str = ""  # The id of its parent
    context: str = ""  # The text of its parent
    title: str = ""  # It is read before the text, except in a reply, where it is the thread's.
    columns: Mapping[str, str] = field(default_factory=dict)  # What posts are grouped by
    replies: str = ""  # Lists of posts within a post
    unrelated: str = ""  # Columns that only have the name of a post's part
    decode: Callable[[str], str] = str
    markup: str = ""  # If given, only a text from one of these places is decoded.
    cut: str = ""  # The pattern of a text whose end the export has left out

    def places(self, header: Sequence[str]) -> dict[str, str]:
        """The plain columns that a table with this header has values for, each with its places."""
        own = {"id": self.id, "text": f"{self.title} {self.text}", "date": self.date, "context": self.context}
        every = {**own, "reply_to": self.reply_to, **self.columns}
        return {name: places for name, places in every.items() if starts(tuple(header), places)}

    def text_of(self, cells: Mapping[str, Any]) -> str:
        body = self.words(cells, self.text)
        title = self.words(cells, self.title) if self.title and first(cells, self.reply_to) is None else ""
        if not title or title == _NO_TITLE or DELETED.fullmatch(title) or body.startswith(title):
            return body or title
        return f"{title}\n\n{body}" if body and not DELETED.fullmatch(body) else title

    def words(self, cells: Mapping[str, Any], places: str) -> str:
        text = "" if (value := first(cells, places)) is None else str(value)
        return self.decode(text) if not self.markup or value in values_at(cells, self.markup) else text


def first(cells: Mapping[str, Any], places: str) -> Any:
    return next(filter(is_filled, values_at(cells, places)), None)


def exact_id(cells: Mapping[str, Any], places: str) -> str | None:
    """The first that nothing has rounded. Meltwater puts quotes around an id to keep spreadsheets from that."""
    for value in filter(is_filled, values_at(cells, places)):
        id = str(int(value) if isinstance(value, float) and abs(value) < EXACT_BELOW else value)
        if not ROUNDED_ID.fullmatch(id):
            return re.sub(r'^"(.+)"$', r"\1", id)
    return None


def is_filled(value: Any) -> bool:
    """Whether it is a single value, and not a missing one."""
    return not isinstance(value, Mapping | list | tuple | None) and str(value).strip() not in _MISSING


_X_TEXT = (
    "note_tweet.text note_tweet.note_tweet_results.result.text extended_tweet.full_text legacy.full_text full_text "
    "raw_content text content tweet rendered_content"
)
_X_ORIGINAL = (
    "retweeted_status legacy.retweeted_status_result.result referenced_tweets.retweeted retweeted_tweet retweet"
)
_X: dict[str, Any] = {
    # A retweet's own text is cut short, and the original's is whole.
    "text": _within(f"{_X_ORIGINAL} .", _X_TEXT),
    "id": "id_str id rest_id tweet_id status_id",
    "date": "created_at legacy.created_at",
    "reply_to": "in_reply_to_status_id_str in_reply_to_status_id referenced_tweets.replied_to.id in_reply_to_tweet_id "
    "in_reply_to_id reply_to_status_id",
    "context": _within("referenced_tweets.replied_to", "note_tweet.text text"),
    "columns": {
        "author": _within("user author core.user_results.result.legacy .", "screen_name username") + " author_id",
        "language": "lang legacy.lang",
    },
    "cut": r"(?s)\ART @.*…\Z|… https://t\.co/\w+\Z",
}
_REDDIT: dict[str, Any] = {
    "date": "created_utc created",
    "reply_to": "parent_id link_id",
    "columns": {"subreddit": "subreddit.display_name subreddit_name", "author": "author.name"},
    "replies": "replies.data.children replies comments",
    "decode": _unescaped,
}
_BLUESKY_RECORD = "post.record record commit.record value"
_YOUTUBE_COMMENT = "snippet.top_level_comment.snippet top_level_comment.snippet snippet ."

# The first that fits is taken, so the tools that gather several platforms come before those.
PLATFORMS = (
    Platform(
        "Brandwatch",
        marks="query_id+page_type query_name+full_text query_name+snippet resource_id+full_text",
        text="full_text text snippet title",
        id="id resource_id mention_id url",
        date="date",
        reply_to="twitter_reply_to x_reply_to parent_post_id",
        cut=_EXCERPT,
    ),
    Platform(
        "Meltwater",
        marks="hit_sentence opening_text+url",
        text="full_text text hit_sentence opening_text headline title",
        id="id tweet_id document_id url",
        date="date",
        columns={"author": "influencer author_handle author_name"},
        cut=_EXCERPT,
    ),
    Platform("X", marks="__twarc.version+author.id+referenced_tweets.retweeted.id", **_X, decode=_with_line_breaks),
    Platform(
        "X",
        marks="id_str full_text extended_tweet.full_text note_tweet.text legacy.full_text edit_history_tweet_ids "
        "referenced_tweets referenced_tweets.retweeted.id retweeted_status retweet_text author_id+conversation_id "
        "public_metrics.retweet_count raw_content+url rendered_content retweeted_tweet in_reply_to_status_id "
        "text+retweet_count+lang",
        **_X,
        decode=_unescaped,
    ),
    Platform(
        "Reddit",  # Comments, in a table that may also tell of their thread
        marks="subreddit+comment_id comment_body",
        text="comment_body comment_text comment body text selftext",
        id="comment_id id",
        **_REDDIT,
    ),
    Platform(
        "Reddit",
        marks="selftext subreddit body+link_id body+created_utc title+created_utc title+comms_num title+num_comments "
        "title+upvote_ratio title+body title+post_text body+parsed_community_name",
        text="text selftext body comment content post_text",
        title="title",
        id="id post_id",
        **_REDDIT,
    ),
    Platform(
        "Mastodon",
        marks="content+account.acct content+spoiler_text content+reblogs_count content+favourites_count",
        text="reblog.content content",
        id="id uri",
        date="created_at",
        reply_to="in_reply_to_id",
        columns={"author": "account.acct account.username", "language": "reblog.language"},
        decode=_without_html,
    ),
    Platform(
        "Mastodon",  # An outbox, which has only the address of a post that was boosted
        marks="type+object.content type+actor+object content+attributed_to",
        text="object.content content",
        id="object.id id",
        date="object.published published",
        reply_to="object.in_reply_to in_reply_to",
        columns={"author": "actor object.attributed_to attributed_to"},
        unrelated="context",
        decode=_without_html,
    ),
    Platform(
        "Bluesky",
        marks="post.record.text record.text+uri value.text+uri did+time_us",
        text=_within(_BLUESKY_RECORD, "text"),
        id="post.uri uri commit.cid",
        date=_within(_BLUESKY_RECORD, "created_at"),
        reply_to=_within(_BLUESKY_RECORD, "reply.parent.uri"),
        context="reply.parent.record.text parent.post.record.text",
        columns={"author": "post.author.handle author.handle did", "language": _within(_BLUESKY_RECORD, "langs.0")},
        replies="replies",
        unrelated="labels",
    ),
    Platform(
        "YouTube",
        marks=_within(_YOUTUBE_COMMENT, "text_original text_display") + " cid+text+votes cid+comment "
        "text+author_is_uploader comment+video_id comment_text+video_id+likes",
        text=_within(_YOUTUBE_COMMENT, "text_original text_display") + " text comment comment_text",
        id="id cid comment_id snippet.top_level_comment.id",
        date=_within(_YOUTUBE_COMMENT, "published_at") + " time_parsed timestamp",
        reply_to="snippet.parent_id parent_id reply_to_cid",
        columns={
            "author": _within(_YOUTUBE_COMMENT, "author_display_name"),
            "video": _within(_YOUTUBE_COMMENT, "video_id"),
        },
        replies="replies.comments",
        unrelated="photo",  # The author's
        decode=_without_html,
        markup=_within(_YOUTUBE_COMMENT, "text_display"),
    ),
)


def platform_of(posts: Iterable[Mapping[str, Any]]) -> Platform | None:
    """That of the first of the posts that has one's marks, and a place for its text."""
    for post in posts:
        for platform in PLATFORMS:
            if starts(tuple(post), f"{platform.text} {platform.title}") and any(
                all(any(True for _ in values_at(post, mark)) for mark in marks.split("+"))
                for marks in platform.marks.split()
            ):
                return platform
    return None


def values_at(cells: Mapping[str, Any], places: str) -> Iterator[Any]:
    """What is at each of the `places`, which spaces part. In a list, a step is a number from 0 or an item's `type`."""
    for key, rest in starts(tuple(cells), places):
        yield from _inside(cells[key], rest)


@lru_cache(maxsize=4096)
def starts(keys: tuple[str, ...], places: str) -> list[tuple[str, str]]:
    """The keys with which the places start, each with the rest of its place."""
    known, found = {_bare(str(key)): key for key in reversed(keys)}, []
    for steps in (place.split(".") for place in places.split()):
        for taken in range(len(steps), 0, -1):
            if (start := _bare("".join(steps[:taken]))) in known:
                found.append((known[start], ".".join(steps[taken:])))
    return found


def _inside(value: Any, place: str) -> Iterator[Any]:
    if not place:
        yield value
        return
    value = parse_printed(value) if isinstance(value, str) else value
    if isinstance(value, list | tuple):
        kinds = {str(item.get("type")): item for item in value if isinstance(item, dict)}
        value = kinds | {str(number): item for number, item in enumerate(value)}
    if isinstance(value, dict):
        yield from values_at(value, place)


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    return re.sub(r"[\s_./-]", "", name.lower())
