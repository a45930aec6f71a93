"""A run as ONNX graphs that need no sarc, and the lines of its card that score a text with them."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tokenizers import Tokenizer

from sarcasm_pipeline.core import cleaning
from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.core.streams import Spec, shared_passes
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.encoders.engine import Compute, OnnxEngine
from sarcasm_pipeline.encoders.graphs import Network
from sarcasm_pipeline.encoders.torch_engine import compile_graph
from sarcasm_pipeline.inference.head import RunHead
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.record import RunRecord

_CLEAN_VIEWS = (View.AS_CLEAN, View.WORDS_AS_CLEAN)
_SCRIPT = """\
```python
{imports}

ort.disable_telemetry_events()


def load(name):
    graph = ort.InferenceSession(f"onnx/{{name}}/graph.onnx")
    return lambda output, inputs: graph.run([output], {{one.name: inputs[one.name] for one in graph.get_inputs()}})[0]


{loading}


def probability(text):
    {scoring}
    inputs = {{f"values_{{n}}": one.astype(np.float16) for n, one in enumerate(values)}}
    inputs |= {{f"mask_{{n}}": one.any(2) for n, one in enumerate(values)}}
    return float(head("probability", inputs)[0])


print(probability("Oh good, the train is late again"))
```"""
# A run of one emoji is named once, unless the next is the start of a longer one.
_EMOJI_RUN = r'''"(" + "|".join(map(re.escape, names{n})) + r")(?:\1(?![\u200d\ufe0f\U0001f3fb-\U0001f3ff]))*"'''


class _AsExported(OnnxEngine):
    @classmethod
    def convert(cls, exported: Path, folder: Path) -> None:
        """What ONNX Runtime has optimised is tied to its version and to this processor."""
        for path in exported.parent.iterdir():  # Weights beyond 2 GB lie in files of their own.
            path.replace(folder / ("graph.onnx" if path == exported else path.name))


def export(packed: Run, source: Run) -> list[str]:
    """Write the graphs into `packed`, and return their part of its card. `source` knows where local encoders lie."""
    if (record := packed.record()).head_code:
        raise InputError("a head of your own may branch on its inputs, which a graph would silently fix")
    streams = [one.stream for one in source.record().served_inputs]
    leaders = shared_passes(stream.fingerprint.portable() for stream in streams)
    encoders: dict[Spec, tuple[str, Encoder]] = {}
    for stream in streams:
        if (spec := leaders[stream.fingerprint.portable()]) not in encoders:
            plain = replace(stream, fingerprint=replace(stream.fingerprint, precision="fp32", engine=""))
            encoder = Encoder(plain, "cpu", "torch", stream.fingerprint.tokens, tunings=source.tunings())
            count = sum(other.tower == spec.tower for other in encoders)
            encoders[spec] = (name := f"{spec.tower}_{count + 1}" if count else spec.tower), encoder
            _write_graph(encoder, "int8" if spec.precision == "int8" else "fp32", packed.path / "onnx" / name)
    _write_graph(RunHead(packed, None, "cpu", Compute(engine="torch")), "fp32", packed.path / "onnx" / "head")
    of_inputs = [encoders[leaders[stream.fingerprint.portable()]] for stream in streams]
    return ["## Without sarc", "", *_script(record, of_inputs, packed.path), *_about_graphs(record, of_inputs), ""]


def _write_graph(network: Network, precision: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    compile_graph(network.module(for_export=True), network.examples(), _AsExported, precision, folder)


def _script(record: RunRecord, of_inputs: list[tuple[str, Encoder]], folder: Path) -> list[str]:
    """It also writes what those lines read. There are none for a run that needs a picture, or a tokenizer in Python."""
    views = [one.stream.view.under(record.text_convention) for one in record.served_inputs]
    readers = [(*named, view) for named, view in zip(of_inputs, views, strict=True) if view.field == "text"]
    if not readers or not all(encoder.tower.tokenizer for _, encoder, _ in readers):
        return []
    imports = ["import numpy as np", "import onnxruntime as ort", "from tokenizers import Tokenizer"]
    loading, scoring, values = ['head = load("head")'], ['text = " ".join(text.split())'], []
    tokens: dict[tuple[str, View], str] = {}
    for name, encoder, view in dict.fromkeys(readers):
        n, rules, words = name.removeprefix("text"), encoder.spec.text, "text"
        assert rules
        loading += _write_tokenizer(encoder, folder, name)
        for _ in range((view in _CLEAN_VIEWS) + rules.clean):
            shutil.copyfile(cleaning.__file__, folder / "cleaning.py")
            imports.append("from cleaning import clean  # It lies in this folder, and needs ftfy and regex.")
            words = f"clean({words})"
        if rules.spell_emoji:
            imports.insert(0, "import json, re")
            scoring.append(f'words = emoji{n}.sub(lambda found: f" {{names{n}[found[1]]}} ", {words})')
            words = '" ".join(words.split())'
        words += ".lower()" * rules.lower_case
        for special in encoder.inputs.vocabulary.typed_specials * rules.plain_specials:
            words += f".replace({special!r}, {f'{special[0]} {special[1:]}'!r})"
        tokens[name, view] = variable = f"tokens_{len(tokens) + 1}" if tokens else "tokens"
        scoring.append(f"split = tokenizer{n}.encode({f'{rules.prefix!r} + ' * bool(rules.prefix)}{words})")
        scoring.append(f'{variable} = {{"ids": np.array([split.ids]), "mask": np.array([split.attention_mask])}}')
    for one, (name, encoder), view in zip(record.served_inputs, of_inputs, views, strict=True):
        n, read = name.removeprefix("text"), tokens.get((name, view))
        if not read:
            values.append(f"np.zeros((1, 1, {one.width})),  # No {view.noun}")
        elif one.stream.fingerprint.tokens:
            unpadded = f'[:, : {read}["mask"].sum()]' * (not encoder.with_padding)
            values.append(f'encoder{n}("states", {read}){unpadded},')
        else:
            values.append(f'encoder{n}("pooled", {read})[:, None],')
    scoring += ["values = [", *(f"    {line}" for line in values), "]"]
    parts = {"imports": "\n".join(dict.fromkeys(imports)), "loading": "\n".join(dict.fromkeys(loading))}
    return [
        "In this folder, these lines score a text with `onnxruntime` and `tokenizers`.",
        *_differences(record, views),
        "",
        _SCRIPT.format(**parts, scoring="\n    ".join(scoring)),
        "",
    ]


def _write_tokenizer(encoder: Encoder, folder: Path, name: str) -> list[str]:
    """Returns the lines that load it, and its encoder."""
    assert encoder.tower.tokenizer
    tokenizer, inputs, n = Tokenizer.from_str(encoder.tower.tokenizer), encoder.inputs, name.removeprefix("text")
    tokenizer.enable_truncation(inputs.limit)
    tokenizer.no_padding()
    if inputs.vocabulary.fixed_length:
        tokenizer.enable_padding(length=inputs.limit, pad_id=inputs.vocabulary.padding)
    tokenizer.save(str(folder / "onnx" / name / "tokenizer.json"))
    lines = [
        f'encoder{n}, tokenizer{n} = load("{name}"), Tokenizer.from_file("onnx/{name}/tokenizer.json")',
        f"tokenizer{n}.encode_special_tokens = True  # One that a post spells out stays text.",
    ]
    if encoder.spec.text and encoder.spec.text.spell_emoji:
        (folder / "onnx" / name / "emoji.json").write_text(json.dumps(inputs.emoji_names()))
        lines.append(f'names{n} = json.load(open("onnx/{name}/emoji.json"))  # Of those that its vocabulary lacks')
        lines.append(f'emoji{n} = re.compile({_EMOJI_RUN.format(n=n)} if names{n} else "(?!)")')
    return lines


def _differences(record: RunRecord, views: list[View]) -> Iterator[str]:
    if any(view.field == "text" and view not in (View.TEXT, View.WORDS, *_CLEAN_VIEWS) for view in views):
        yield "Write the text as the benchmark's are written: in lower case, with spaces around punctuation."
    if record.language == "en":
        yield "Unlike sarc, they also give a verdict on a text that is not in English."
    if record.whole_posts:
        yield "They do not read a long text in passages, nor heed an author's own mark, such as `/s`."


def _about_graphs(record: RunRecord, of_inputs: list[tuple[str, Encoder]]) -> Iterator[str]:
    yield (
        "For each of the following, `onnx/head` takes `values_N` in float16, of shape [posts, length, width], and "
        "`mask_N`, which is true where those are real. It gives the calibrated `probability`."
    )
    yield ""
    for number, (one, (name, encoder)) in enumerate(zip(record.served_inputs, of_inputs, strict=True)):
        output, reading = "states" if one.stream.fingerprint.tokens else "pooled", ""
        if pictures := encoder.tower.pictures:
            size = " × ".join(map(str, pictures.resized)) + " on its shorter side" * (len(pictures.resized) == 1)
            reading = (
                f" Its `pixels` are RGB bytes, [pictures, height, width, 3]: the middle {pictures.size[0]} × "
                f"{pictures.size[1]} of a picture that is resized to {size}, with Pillow's filter {pictures.resample}."
            )
        yield f"- N = {number}: the output `{output}` of `onnx/{name}`, for the {one.stream.view.noun}.{reading}"
