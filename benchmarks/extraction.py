"""Extraction against its peers. Models are loaded beforehand; sarc's time includes writing its shards."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
import transformers as tf
from PIL import Image

from benchmarks.harness import Options, count_operations, print_profile, print_ratio, race, require_agreement
from sarcasm_pipeline.core.device import autocast, default_precision
from sarcasm_pipeline.core.posts import Picture, content_key
from sarcasm_pipeline.core.streams import Stream
from sarcasm_pipeline.data.pictures import decode_picture, read_pictures
from sarcasm_pipeline.data.scenes import draw_scene
from sarcasm_pipeline.data.sources import read_datasets
from sarcasm_pipeline.encoders.checkpoints import NAMED, find_checkpoint
from sarcasm_pipeline.extraction.encode import collect
from sarcasm_pipeline.extraction.jobs import Job
from sarcasm_pipeline.extraction.shard_worker import ShardWorker
from sarcasm_pipeline.store.index import Cache, Placement
from sarcasm_pipeline.store.reader import StreamReader
from sarcasm_pipeline.store.shards import ShardSet, key_array

CPU = torch.device("cpu")
PEER_BATCH = 32


class Sarc:
    """One tower, ready to encode the same texts or picture files into an empty cache again and again."""

    def __init__(self, encoder: str, precision: str, inputs: Sequence[Any], scratch: Path, device: Any = CPU) -> None:
        checkpoint, self._scratch = find_checkpoint(encoder), scratch
        pictures = isinstance(inputs[0], Path)
        fingerprint = checkpoint.fingerprint("image" if pictures else "text", precision)
        self._stream = Stream(encoder, checkpoint.source, "pixels" if pictures else "text", fingerprint)
        self._keys = key_array(content_key(one.read_bytes() if pictures else one.encode()) for one in inputs)
        self._contents = [Picture(str(one)) if pictures else one for one in inputs]
        self._worker = ShardWorker(self._stream, False, device, scratch)
        self.tower: Any = self._worker.tower
        _ = self.tower.model

    def __call__(self) -> Callable[[], np.ndarray]:
        """Encode, and give a function that reads the features back, off the clock."""
        self._worker.cache_dir = folder = Path(tempfile.mkdtemp(dir=self._scratch))
        stream, shard_set = self._stream, ShardSet(folder, self._stream.fingerprint)
        job = Job(stream, self._keys, self._contents, {shard_set: shard_set.lacks(self._keys)})
        collect(job, self._worker(job.tasks()))

        def read() -> np.ndarray:
            cache = Cache(folder / "index.h5", None, {stream: Placement.on(shard_set, self._keys)}, {})
            return StreamReader(cache, stream).read(np.arange(len(self._keys)))

        return read


def bert(options: Options) -> None:
    """BERT on 2,000 texts of MMSD2.0"""
    from sentence_transformers import SentenceTransformer

    (mmsd2,) = read_datasets(options.data, "mmsd2")
    texts = Random(0).sample(sorted({post.words() for post in mmsd2.posts} - {""}), 2000)
    source = NAMED["bert-base"][0]
    model, tokenizer = tf.AutoModel.from_pretrained(source).eval(), tf.AutoTokenizer.from_pretrained(source)
    sorting = SentenceTransformer(source, device="cpu")
    sorting.max_seq_length = 77

    @torch.inference_mode()
    def papers_loop() -> torch.Tensor:
        means = []
        for batch in _batches(texts):
            inputs = tokenizer(batch, padding="max_length", max_length=77, truncation=True, return_tensors="pt")
            mask = inputs["attention_mask"][..., None]
            means.append((model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1))
        return torch.cat(means)

    fp32, int8 = (Sarc("bert-base", precision, texts, options.scratch) for precision in ("fp32", "int8"))
    peers = {"the papers' loop": papers_loop, "sentence-transformers": lambda: sorting.encode(texts, batch_size=32)}
    laps = race({"sarc": fp32, "sarc int8": int8, **peers}, options.rounds)
    for peer in peers:
        require_agreement(f"sarc and {peer}", laps["sarc"].output()[:, -768:], laps[peer].output, 0.9999)
    require_agreement("int8 and fp32", laps["sarc int8"].output(), laps["sarc"].output(), 0.99)
    print_ratio(laps, "sarc", "the papers' loop", 3.3)
    print_ratio(laps, "sarc", "sentence-transformers", 1.1)
    print_ratio(laps, "sarc int8", "sentence-transformers", 2)
    ids = fp32.tower.tokenize(texts)
    sample = [row for row in ids if len(row) == 20][:50]
    a_token = count_operations(lambda: fp32.tower.run(sample)) / (20 * len(sample))
    for name, sarc in (("sarc", fp32), ("sarc int8", int8)):
        print_profile(a_token * sum(map(len, ids)), laps[name].median, lambda sarc=sarc: sarc.tower.run(sample))


def resnet(options: Options) -> None:
    """ResNet-50 on up to 428 real pictures, file to disk"""
    files, source = _real_pictures(options, 428), NAMED["resnet50"][0]
    sarc, model = Sarc("resnet50", "fp32", files, options.scratch), tf.AutoModel.from_pretrained(source).eval()
    loop = _plain_loop(source, files, lambda pixels: model(pixel_values=pixels).pooler_output.flatten(1))
    laps = race({"sarc": sarc, "a plain loop": loop}, options.rounds)
    require_agreement("sarc and a plain loop", laps["sarc"].output(), laps["a plain loop"].output, 0.9999)
    print_ratio(laps, "sarc", "a plain loop", 1.5)
    _profile_pictures(sarc, files, laps["sarc"].median)


def siglip(options: Options) -> None:
    """SigLIP on 64 real pictures, file to disk"""
    source = NAMED["siglip-b16"][0]
    model = tf.SiglipVisionModel.from_pretrained(source).eval()
    _transformer(options, "siglip-b16", source, _real_pictures(options, 64), lambda x: model(x).pooler_output)


def clip(options: Options) -> None:
    """CLIP L/14-336's shape, with random weights, on 8 real pictures, file to disk"""
    folder, model = _random_clip(options)
    _transformer(options, folder, folder, _real_pictures(options, 8), lambda x: model(x).image_embeds)


def gpu_clip(options: Options, device: Any = "cuda", count: int = 4096) -> None:
    """On a GPU: CLIP L/14-336's shape, with random weights, on 4,096 drawn pictures, file to disk"""
    device, (folder, model), random = torch.device(device), _random_clip(options), Random(0)
    files = [options.scratch / f"{number}.jpg" for number in range(count)]
    for path in files:
        draw_scene(random.random() < 0.5, random)[0].resize((1024, 768)).save(path)
    sarc = Sarc(folder, default_precision(device), files, options.scratch, device)
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    model.to(device, dtype)
    ready = [batch.to(device, dtype) for batch in _ready(sarc, files).split(sarc.tower.batch_size)]

    def bare() -> torch.Tensor:
        with torch.inference_mode(), autocast(device):
            return torch.cat([model(batch).image_embeds for batch in ready])

    bare()  # The first pass chooses kernels.
    laps = race({"sarc": sarc, "the bare forward pass": bare}, options.rounds)
    require_agreement("sarc and the bare pass", laps["sarc"].output(), laps["the bare forward pass"].output, 0.999)
    print_ratio(laps, "sarc", "the bare forward pass", 0.9)


def _transformer(options: Options, encoder: str, source: str, files: list[Path], forward: Callable) -> None:
    fp32, int8 = (Sarc(encoder, precision, files, options.scratch) for precision in ("fp32", "int8"))
    ready = _ready(fp32, files).split(fp32.tower.batch_size)
    peers = {
        "the bare forward pass": torch.inference_mode()(lambda: torch.cat([forward(batch) for batch in ready])),
        "a plain loop": _plain_loop(source, files, forward),
    }
    laps = race({"sarc": fp32, "sarc int8": int8, **peers}, options.rounds)
    for peer in peers:
        require_agreement(f"sarc and {peer}", laps["sarc"].output(), laps[peer].output, 0.9999)
    require_agreement("int8 and fp32", laps["sarc int8"].output(), laps["sarc"].output(), 0.99)
    print_ratio(laps, "sarc", "the bare forward pass", 0.92)
    print_ratio(laps, "sarc int8", "a plain loop", 1.7)
    _profile_pictures(fp32, files, laps["sarc"].median)


def _plain_loop(source: str, files: list[Path], forward: Callable) -> Callable[[], torch.Tensor]:
    processor = tf.AutoImageProcessor.from_pretrained(source, backend="pil")

    @torch.inference_mode()
    def loop() -> torch.Tensor:
        batches = ([Image.open(path).convert("RGB") for path in batch] for batch in _batches(files))
        return torch.cat([forward(processor(images=batch, return_tensors="pt")["pixel_values"]) for batch in batches])

    return loop


def _profile_pictures(sarc: Sarc, files: list[Path], seconds: float) -> None:
    sample = list(_ready(sarc, files[:2]).numpy())
    print_profile(
        count_operations(lambda: sarc.tower.run(sample)) / 2 * len(files), seconds, lambda: sarc.tower.run(sample)
    )
    decoding = race({"decoding and resizing alone, on one thread": lambda: _ready(sarc, files)}, rounds=1)
    share = next(iter(decoding.values())).median / (seconds * torch.get_num_threads())
    print(f"  That is {share:.0%} of sarc's processor time; {len(files) / seconds:.2f} pictures a second.")


def _ready(sarc: Sarc, files: list[Path]) -> torch.Tensor:
    return torch.from_numpy(np.stack([sarc.tower.prepare(decode_picture(path.read_bytes())) for path in files]))


def _real_pictures(options: Options, most: int) -> list[Path]:
    """Copies, as files, of the first distinct pictures of MMSD2.0 that are at hand."""
    (mmsd2,) = read_datasets(options.data, "mmsd2", options.image_dir)
    files: dict[str, Path] = {}
    for _, data in read_pictures(post.pictures[0] for post in mmsd2.posts):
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


def _batches(items: list[Any]) -> list[list[Any]]:
    return [items[start : start + PEER_BATCH] for start in range(0, len(items), PEER_BATCH)]
