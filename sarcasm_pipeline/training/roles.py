"""Give each of a head's roles a stream of the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.files import json_digest
from sarcasm_pipeline.core.streams import TOKEN_STATES, Stream
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.extraction.source import extract_command
from sarcasm_pipeline.heads.base import text_role
from sarcasm_pipeline.heads.settings import Settings
from sarcasm_pipeline.runs.record import Input, RunRecord
from sarcasm_pipeline.store.index import Cache

_SUGGESTED = {
    "text": ("bert-base", "minilm"),
    "image": ("resnet50", "clip-l14-336"),
}


def head_inputs(cache: Cache, roles: Sequence[str], chosen: Mapping[str, str], settings: Settings) -> list[Input]:
    """All that a head with these `roles` reads. The user has `chosen` the encoders of some."""
    inputs = assign_roles(cache, roles, chosen, settings.tokens, settings.tune_blocks)
    if settings.ocr and "image" in roles:
        inputs.append(extra_input(cache, inputs, View.OCR))
    if settings.context:
        inputs += _context_inputs(cache, [one for one in inputs if one.role == text_role(roles)])
    if settings.tune_blocks:
        inputs = below_blocks(cache, inputs, settings.tune_blocks)
    if settings.ocr and "image" not in roles:  # The picture's words then follow the text.
        inputs = [
            replace(one, stream=in_view(cache, one.stream, View.WORDS)) if one.stream.view == View.TEXT else one
            for one in inputs
        ]
    return inputs


def assign_roles(
    cache: Cache, roles: Sequence[str], chosen: Mapping[str, str], tokens: bool, blocks: int = 0
) -> list[Input]:
    """`text` and `image` go to the joint encoder, or else the earliest that fits; `aux_…` go to the next.

    Image tags only stand in for pictures that the cache has not encoded.
    """
    inputs = []
    for role in roles:
        side = role.removeprefix("aux_")
        cuts = {s.name: s for s in cache.streams if s.name.endswith(f":below-{blocks}") and s.view.side == side}
        pooled = cuts.get(chosen.get(role, "")) or _pooled_stream(cache, role, chosen)
        tuned = {pooled.name, f"{pooled.name}:below-{blocks}"} & cuts.keys()  # Tuned blocks give tokens of their own.
        streams = [pooled, _token_stream(cache, pooled)] if tokens and not tuned else [pooled]
        inputs += [Input(role, stream, cache.streams[stream].width) for stream in streams]
    return inputs


def sides_of(cache: Cache) -> list[str]:
    """Those of `text` and `image` that the cache has a stream for."""
    had = {stream.side for stream in cache.streams if stream.fingerprint.plainly_pooled}
    return [side for side in ("text", "image") if side in had]


def has_picture_words(cache: Cache) -> bool:
    """Whether `extract` has encoded the words in its pictures."""
    return any(
        one.view == View.OCR and not (one.fingerprint.tuned or one.fingerprint.imported) for one in cache.streams
    )


def extra_input(cache: Cache, inputs: Sequence[Input], view: View, tokens: bool = False) -> Input:
    """A view that adds to a side, such as `ocr`, by the encoder of the post's own text if it has read that too.

    Its role is the view's name.
    """
    own = [one.stream for one in inputs if one.stream.view in (View.TEXT, View.TAGS)]
    streams = [stream for stream in cache.streams if stream.view == view and stream.fingerprint.plainly_pooled]
    if not streams:
        line = extract_command(cache, replace(own[0], view=view)) if own else extract_command(cache, "minilm", view)
        raise InputError(f"{cache.path} has no features of the {view.noun}. Add them with:\n  {line}")
    stream = next((one for one in streams if own and one.encoder == own[0].encoder), streams[0])
    stream = _token_stream(cache, stream) if tokens else stream
    return Input(view.value, stream, cache.streams[stream].width)


def below_blocks(cache: Cache, inputs: Sequence[Input], blocks: int) -> list[Input]:
    """Where the cache has an input's states below so many blocks, they take the place of its features and tokens."""
    cuts: dict[str, Input] = {}
    for one in inputs:
        wanted = replace(one.stream, fingerprint=one.stream.fingerprint.cut_below(blocks))
        if stream := cache.stream_like(wanted):
            cuts[one.role] = Input(one.role, stream, cache.streams[stream].width)
    if not cuts:
        wanted = replace(inputs[0].stream, fingerprint=inputs[0].stream.fingerprint.cut_below(blocks))
        raise InputError(
            f"{cache.path} has no states below the last {blocks} blocks of this head's encoders. "
            f"Add them with:\n  {extract_command(cache, wanted)}"
        )
    return list(dict.fromkeys(cuts.get(one.role, one) for one in inputs))


def in_view(cache: Cache, stream: Stream, view: View) -> Stream:
    """Another view of the posts through the same encoder: as the cache has it, or else would."""
    twin = replace(stream, view=view)
    return cache.stream_like(twin) or twin


def in_cache(cache: Cache, wanted: Stream) -> Stream:
    """A stream of another cache or of a run: as this cache has it, or else under a name that is free in it."""
    if had := cache.stream_like(wanted):
        return had
    wanted = cache.relocated(wanted)
    taken = any(one.name == wanted.name for one in cache.streams)
    return replace(wanted, encoder=f"{wanted.encoder}-{wanted.fingerprint.digest[:6]}") if taken else wanted


def same_inputs(cache: Cache, record: RunRecord, split: str) -> list[Input]:
    """A run's inputs for scoring a split of any cache, prepared as `predict` would prepare those posts.

    Where the cache has the run's encoder but has prepared its posts otherwise, the stream is one that
    `add_streams` must first add. Any other encoder is refused.
    """
    posts, found = [post for post in cache.dataset.posts if post.split == split], []
    for one in record.inputs:
        view = one.stream.view.under(record.text_convention)
        if view == one.stream.view or all(post.words(view) == post.words(one.stream.view) for post in posts):
            view = one.stream.view
        wanted = replace(one.stream, view=view)
        stream = cache.stream_like(wanted) or _addable(cache, wanted)
        if stream is None:
            raise InputError(
                f"The run's {one.role} features are {one.stream.name}, and {cache.path} has "
                f"{_what_instead(cache, one.stream)}. Features of different encoders are not comparable. "
                f"Add the run's with:\n  {extract_command(cache, one.stream)}"
            )
        found.append(Input(one.role, stream, one.width))
    return found


def _context_inputs(cache: Cache, text: list[Input]) -> list[Input]:
    """One for each of the text's own: pooled, and tokens if the head reads those."""
    without = "To train without the posts' context, leave out --set context=true."
    try:
        context = [extra_input(cache, text, View.CONTEXT, one.stream.fingerprint.tokens) for one in text]
    except InputError as error:
        raise InputError(f"{error}\n{without}") from error
    if text[1:] and context[1].stream.encoder != text[1].stream.encoder:
        raise InputError(
            f"The context's tokens follow the text's, so both need one encoder, and {text[1].stream.encoder} has not "
            f"read the context. Run `sarc extract` again with that encoder and --tokens. {without}"
        )
    return context


def _addable(cache: Cache, wanted: Stream) -> Stream | None:
    """`wanted` under a name that is free, if the cache has read its side with the same model."""
    if wanted.fingerprint.tuned and (
        wanted.view.tower == "text" or any(had.view == wanted.view for had in cache.streams)
    ):
        return cache.relocated(wanted)  # Only its run can make it, and no `extract`.
    views = (View.TEXT,) if wanted.view.side == "text" else (wanted.view,)
    for had in cache.streams:
        alike = had.fingerprint.prepared_as(wanted.fingerprint)
        if had.view in views and not alike.imported and alike.portable() == wanted.fingerprint.portable():
            suffix = "" if alike == had.fingerprint else f"-{json_digest([str(alike.preprocessing), alike.engine])[:6]}"
            return Stream(had.encoder + suffix, had.source, wanted.view, alike)
    return None


def _pooled_stream(cache: Cache, role: str, chosen: Mapping[str, str]) -> Stream:
    side = role.removeprefix("aux_")
    fitting = [stream for stream in cache.streams if stream.side == side and stream.fingerprint.plainly_pooled]
    if role in chosen and fitting:
        for stream in fitting:
            if chosen[role] in (stream.encoder, stream.name):
                return stream
        raise unknown(f"{side} stream in {cache.path}:", chosen[role], [stream.name for stream in fitting])
    if role == side:
        view = View.TEXT if side == "text" else View.PIXELS
        joint = {s.encoder for s in cache.streams if s.view == View.TEXT} & {
            s.encoder for s in cache.streams if s.view == View.PIXELS
        }
        fitting.sort(key=lambda stream: (stream.view != view, stream.encoder not in joint))
    else:
        first = _pooled_stream(cache, side, chosen)
        view = first.view
        fitting = sorted((s for s in fitting if not same_model(s, first)), key=lambda stream: stream.view != view)
    if fitting:
        return fitting[0]
    had = {stream.encoder for stream in cache.streams if stream.view == view}
    encoder = next(name for name in _SUGGESTED[view.tower] if name not in had)
    or_tags = f"\nor, without pictures:\n  {extract_command(cache, 'minilm', View.TAGS)}" if role == "image" else ""
    raise InputError(
        f"{cache.path} has no stream for the role {role}: it has {_names(cache)}. Add one with:\n"
        f"  {extract_command(cache, encoder, view)}{or_tags}"
    )


def same_model(stream: Stream, other: Stream) -> bool:
    """Also under other preprocessing, as `eval` adds it for another cache's run."""
    return other.interchangeable(replace(stream, fingerprint=stream.fingerprint.prepared_as(other.fingerprint)))


def _token_stream(cache: Cache, pooled: Stream) -> Stream:
    for stream in cache.streams:
        if stream.name == f"{pooled.name}:tokens":
            return stream
    wanted = replace(pooled, fingerprint=replace(pooled.fingerprint, pooling=TOKEN_STATES))
    raise InputError(
        f"{cache.path} has no token features for {pooled.name}. Add them with:\n  {extract_command(cache, wanted)}"
    )


def _what_instead(cache: Cache, wanted: Stream) -> str:
    for stream in cache.streams:
        if stream.name == wanted.name:
            return f"that name, but its {'; its '.join(wanted.fingerprint.differences(stream.fingerprint))}"
    return f"only {_names(cache)}"


def _names(cache: Cache) -> str:
    return ", ".join(stream.name for stream in cache.streams)
