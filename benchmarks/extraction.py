"""Extraction, file to disk, against its peers. Models are loaded and warm beforehand."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
import transformers as tf

from benchmarks.harness import Options, print_ratio, race, require_agreement
from benchmarks.plain_engines import PlainLoops
from sarcasm_pipeline.core.device import autocast, cpu_has_bf16
from sarcasm_pipeline.core.posts import Picture, content_key
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.data.pictures import decode_picture, picture_bytes
from sarcasm_pipeline.data.sources import read_datasets
from sarcasm_pipeline.data.synthetic import draw_scene
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.encoders.engine import Compute
from sarcasm_pipeline.extraction.encode import ShardWorker, collect
from sarcasm_pipeline.extraction.jobs import Job
from sarcasm_pipeline.store.features import StreamReader
from sarcasm_pipeline.store.index import Cache, Placement
from sarcasm_pipeline.store.shards import ShardSet, key_array

TORCH = "sarc on torch in fp32"
_LEAST_COSINE = {"fp32": 0.9999, "bf16": 0.99, "int8": 0.99}


class Sarc:
    """One encoder, ready to encode the same texts or picture files into an empty cache again and again."""

    def __init__(self, encoder: str, compute: Compute, inputs: Sequence[Any], scratch: Path) -> None:
        pictures, self._device, self._scratch = isinstance(inputs[0], Path), torch.device(compute.device), scratch
        stream = find_checkpoint(encoder).stream(View.PIXELS if pictures else View.TEXT)
        spec = compute.for_new_stream(stream.fingerprint, self._device)
        if spec.text:  # The peers do not spell emoji out.
            spec = replace(spec, preprocessing=replace(spec.text, spell_emoji=False))
        self._stream = replace(stream, fingerprint=spec)
        self._keys = key_array(content_key(one.read_bytes() if pictures else one.encode()) for one in inputs)
        self._contents = [(Picture(str(one)),) if pictures else one for one in inputs]
        self._worker = ShardWorker(lambda: Encoder(self._stream, compute.device, compute.engine), scratch)
        self.encoder = self._worker.encoder
        self(4)

    def __call__(self, count: int | None = None) -> Callable[[], np.ndarray]:
        """Encode, and give a function that reads the features back, off the clock."""
        self._worker.cache_dir = folder = Path(tempfile.mkdtemp(dir=self._scratch))
        stream, shard_set, keys = self._stream, ShardSet(folder, self._stream.fingerprint), self._keys[:count]
        job = Job(stream, keys, self._contents[:count], {shard_set: shard_set.lacks(keys)})
        collect(job, self._worker(job.tasks()), self._device)

        def read() -> np.ndarray:
            cache = Cache(folder / "index.h5", None, {stream: Placement.on(shard_set, keys)})
            return StreamReader(cache, stream).read(np.arange(len(keys)))

        return read


def minilm(options: Options) -> None:
    """MiniLM on 1,500 texts of MMSD2.0"""
    _against_peers(options, "minilm", _real_texts(options, 1500), avx2=1.05, avx512=1.3)


def bert(options: Options) -> None:
    """BERT on 256 texts of MMSD2.0"""
    _against_peers(options, "bert-base", _real_texts(options, 256), avx2=1.05, avx512=1.15)


def resnet(options: Options) -> None:
    """ResNet-50 on 96 real pictures"""
    _against_peers(options, "resnet50", real_pictures(options, 96), avx2=1.2, avx512=1.3, transformer=False)


def siglip(options: Options) -> None:
    """SigLIP on 24 real pictures"""
    _against_peers(options, "siglip-b16", real_pictures(options, 24), avx2=1.2, avx512=1.3)


def clip(options: Options) -> None:
    """CLIP L/14-336's shape, with random weights, on 4 real pictures"""
    (folder, _), files = _random_clip(options), real_pictures(options, 4)
    computes = {"sarc": Compute("cpu"), TORCH: Compute("cpu", "torch")}
    laps = race({name: Sarc(folder, one, files, options.scratch) for name, one in computes.items()}, options.rounds)
    require_agreement("the engines", laps["sarc"].output(), laps[TORCH].output(), _LEAST_COSINE["fp32"])
    print_ratio(laps, "sarc", TORCH, 1.2)


def gpu_clip(options: Options, device: str = "cuda", count: int = 4096) -> None:
    """On a GPU: CLIP L/14-336's shape, with random weights, on 4,096 drawn pictures"""
    (folder, model), random = _random_clip(options), Random(0)
    files = [options.scratch / f"{number}.jpg" for number in range(count)]
    for path in files:
        draw_scene(random.random() < 0.5, random)[0].resize((1024, 768)).save(path)
    sarc, dtype = Sarc(folder, Compute(device), files, options.scratch), torch.float16 if device == "cuda" else None
    model.to(device, dtype)
    processor = tf.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pixels = torch.cat(
        [processor(decode_picture(path.read_bytes()), return_tensors="pt").pixel_values for path in files]
    )
    ready = [batch.to(device, dtype) for batch in pixels.split(sarc.encoder.pictures_per_batch)]

    def bare() -> torch.Tensor:
        with torch.inference_mode(), autocast(torch.device(device)):
            return torch.cat([model(batch).image_embeds for batch in ready])

    bare()  # The first pass chooses kernels.
    laps = race({"sarc": sarc, "the bare forward pass": bare}, options.rounds)
    require_agreement("sarc and the bare pass", laps["sarc"].output(), laps["the bare forward pass"].output, 0.999)
    print_ratio(laps, "sarc", "the bare forward pass", 0.9)


def _against_peers(
    options: Options, encoder: str, inputs: list[Any], avx2: float, avx512: float, transformer: bool = True
) -> None:
    """In each precision that this CPU has: against the faster plain loop, and against torch in fp32."""
    has = torch.cpu.get_capabilities()
    targets = {"fp32": avx512 if has.get("avx512_f") else avx2}
    if cpu_has_bf16() and find_spec("openvino"):
        targets["bf16"] = 2.4
    if transformer and has.get("avx2"):
        targets["int8"] = 3 if has.get("avx512_vnni") or has.get("avx_vnni") else 1.7
    plain = PlainLoops(find_checkpoint(encoder), inputs, options.scratch)
    peers = {precision: plain.loops(precision) for precision in targets}
    contenders: dict[str, Any] = {TORCH: Sarc(encoder, Compute("cpu", "torch"), inputs, options.scratch)}
    for precision in targets:
        contenders[f"sarc in {precision}"] = Sarc(encoder, Compute("cpu", None, precision), inputs, options.scratch)
        contenders |= peers[precision]
    laps = race(contenders, options.rounds)
    exact = laps[TORCH].output()
    for precision, target in targets.items():
        ours = f"sarc in {precision}"
        require_agreement(f"{ours} and torch", laps[ours].output(), exact, _LEAST_COSINE[precision])
        for peer in peers[precision]:  # They give only the last layer, and their int8 is the less faithful one.
            theirs, least = laps[peer].output, 0.8 if precision == "int8" else _LEAST_COSINE[precision]
            require_agreement(f"{peer} and torch", theirs, exact[:, -theirs.shape[1] :], least)
        print_ratio(laps, ours, min(peers[precision], key=lambda peer: laps[peer].median), 1.05)
        print_ratio(laps, ours, TORCH, target)
        print(f"  {ours}: {len(inputs) / laps[ours].median:,.1f} a second")


def _real_texts(options: Options, count: int) -> list[str]:
    (mmsd2,) = read_datasets(options.data, "mmsd2")
    return Random(0).sample(sorted({post.words() for post in mmsd2.posts} - {""}), count)


def real_pictures(options: Options, most: int) -> list[Path]:
    """Copies, as files, of the first distinct pictures of MMSD2.0 that are at hand."""
    (mmsd2,) = read_datasets(options.data, "mmsd2", options.image_dir)
    files: dict[str, Path] = {}
    for _, data in picture_bytes(post.pictures[0] for post in mmsd2.posts):
        if isinstance(data, bytes):
            files.setdefault(key := content_key(data), options.scratch / f"{key}.jpg").write_bytes(data)
            if len(files) == most:
                break
    if not files:
        raise SystemExit("No picture of MMSD2.0 was found. Name their folder with --image-dir.")
    return list(files.values())


def _random_clip(options: Options) -> tuple[str, Any]:
    vision = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
    vision |= {"image_size": 336, "patch_size": 14, "projection_dim": 768}
    config, folder = tf.CLIPConfig(vision_config=vision, projection_dim=768), options.scratch / "clip"
    torch.manual_seed(0)
    model = tf.CLIPVisionModelWithProjection(config.vision_config).eval()
    model.save_pretrained(folder)
    config.save_pretrained(folder)
    tf.CLIPImageProcessorPil(size={"shortest_edge": 336}, crop_size=336).save_pretrained(folder)
    return str(folder), model
