"""Give each of a head's roles a stream of the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sarcasm_pipeline.core.errors import InputError, unknown
from sarcasm_pipeline.core.streams import TOKEN_STATES, Stream
from sarcasm_pipeline.runs.record import Input
from sarcasm_pipeline.store.index import Cache
from sarcasm_pipeline.store.rerun import extract_line, line_for

_SUGGESTED = {
    "text": ("bert-base", "minilm"),
    "tags": ("bert-base", "minilm"),
    "pixels": ("resnet50", "clip-l14-336"),
}


def assign_roles(cache: Cache, roles: Sequence[str], chosen: Mapping[str, str], tokens: bool) -> list[Input]:
    """`text` and `image` go to the joint encoder, or else the earliest that fits; `aux_…` go to the next."""
    inputs = []
    for role in roles:
        pooled = _pooled_stream(cache, role, chosen)
        streams = [pooled, _token_stream(cache, pooled)] if tokens else [pooled]
        inputs += [Input(role, stream, cache.streams[stream].width) for stream in streams]
    return inputs


def ocr_input(cache: Cache, inputs: Sequence[Input]) -> Input:
    """The text inside the picture, by the encoder of the post's own text if it has read that too."""
    own = [one.stream for one in inputs if one.stream.view in ("text", "tags")]
    streams = [stream for stream in cache.streams if stream.view == "ocr"]
    if not streams:
        line = line_for(cache, replace(own[0], view="ocr")) if own else extract_line(cache, "minilm", "ocr")
        raise InputError(f"{cache.path} has no features of the text inside pictures. Add them with:\n  {line}")
    stream = next((one for one in streams if own and one.encoder == own[0].encoder), streams[0])
    return Input("ocr", stream, cache.streams[stream].width)


def cue_free_twin(cache: Cache, stream: Stream) -> Stream:
    """A stream of texts, without their hashtags and emoji: as the cache has it, or else would."""
    twin = replace(stream, view="cue-free")
    return next((one for one in cache.streams if one.interchangeable(twin)), twin)


def same_inputs(cache: Cache, inputs: Sequence[Input]) -> list[Input]:
    """A run's inputs as another cache has them, or the reason why it does not."""
    found = []
    for one in inputs:
        stream = next((stream for stream in cache.streams if stream.interchangeable(one.stream)), None)
        if stream is None:
            raise InputError(
                f"The run's {one.role} features are {one.stream.name}, and {cache.path} has "
                f"{_what_instead(cache, one.stream)}. Features of different encoders are not comparable. "
                f"Add the run's with:\n  {line_for(cache, one.stream)}"
            )
        found.append(Input(one.role, stream, one.width))
    return found


def _pooled_stream(cache: Cache, role: str, chosen: Mapping[str, str]) -> Stream:
    side = role.removeprefix("aux_")
    fitting = [stream for stream in cache.streams if stream.side == side and not stream.fingerprint.tokens]
    if role in chosen and fitting:
        for stream in fitting:
            if chosen[role] in (stream.encoder, stream.name):
                return stream
        raise unknown(f"{side} stream in {cache.path}:", chosen[role], [stream.name for stream in fitting])
    if role == side:
        view = "text" if side == "text" else "pixels"
        joint = {s.encoder for s in cache.streams if s.view == "text"} & {
            s.encoder for s in cache.streams if s.view == "pixels"
        }
        fitting.sort(key=lambda stream: not (stream.encoder in joint and stream.view == view))
    else:
        first = _pooled_stream(cache, side, chosen)
        view = first.view
        fitting = sorted((s for s in fitting if s != first), key=lambda stream: stream.view != view)
    if fitting:
        return fitting[0]
    had = {stream.encoder for stream in cache.streams if stream.view == view}
    encoder = next(name for name in _SUGGESTED[view] if name not in had)
    or_tags = f"\nor, without pictures:\n  {extract_line(cache, 'minilm', 'tags')}" if role == "image" else ""
    raise InputError(
        f"{cache.path} has no stream for the role {role}: it has {_names(cache)}. Add one with:\n"
        f"  {extract_line(cache, encoder, view)}{or_tags}"
    )


def _token_stream(cache: Cache, pooled: Stream) -> Stream:
    for stream in cache.streams:
        if stream.name == f"{pooled.name}:tokens":
            return stream
    wanted = replace(pooled, fingerprint=replace(pooled.fingerprint, pooling=TOKEN_STATES))
    raise InputError(
        f"{cache.path} has no token features for {pooled.name}. Add them with:\n  {line_for(cache, wanted)}"
    )


def _what_instead(cache: Cache, wanted: Stream) -> str:
    for stream in cache.streams:
        if stream.name == wanted.name:
            return f"that name, but its {'; its '.join(wanted.fingerprint.differences(stream.fingerprint))}"
    return f"only {_names(cache)}"


def _names(cache: Cache) -> str:
    return ", ".join(stream.name for stream in cache.streams)
