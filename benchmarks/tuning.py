"""An epoch of tuning from the cache, beside the same blocks tuned through the whole encoder."""

import functools
import math

import numpy as np
import torch
import transformers
from torch import nn
from torch.nn import functional as F

from benchmarks.harness import Options, print_ratio, race, require_agreement
from sarcasm_pipeline.encoders.tuning import learning_precision
from sarcasm_pipeline.extraction.extract import Request, extract
from sarcasm_pipeline.heads.registry import find_head
from sarcasm_pipeline.store.index import read_cache
from sarcasm_pipeline.training.examples import load_examples
from sarcasm_pipeline.training.loop import Trainer
from sarcasm_pipeline.training.recipe import Recipe

_CPU = torch.device("cpu")
_POSTS = 512


def tune_epoch(options: Options) -> None:
    """An epoch of 512 MMSD2.0 posts: E5-small's last two blocks of 12, and MiniLM's last two of 6."""
    for encoder in ("e5-small", "minilm"):
        print(f"  {encoder}")
        _race(encoder, 2, options)


def _race(encoder: str, blocks: int, options: Options) -> None:
    folder = options.scratch / encoder
    sample = {"dataset": "mmsd2", "image_source": "none", "limit": _POSTS}
    (path,) = extract(Request([encoder], options.data, cache_dir=folder, tune_blocks=blocks, **sample)).caches
    plan = Recipe(find_head("text-only"), overrides={"tune_blocks": blocks}).plan(cache := read_cache(path))
    (train,) = load_examples(cache, plan.record.inputs, ["train"], _CPU)
    trainer = Trainer(model := plan.new_model(_CPU), plan.settings, seed=0)

    # The peer is given its tokens ready, and the same batches of like length. It has no dropout in its blocks either.
    source, prefix = plan.record.inputs[0].stream.source, "query: " * (encoder == "e5-small")
    texts = [prefix + post.words() for post in cache.dataset.posts if post.split == "train"]
    tokenize = functools.partial(
        transformers.AutoTokenizer.from_pretrained(source), padding=True, truncation=True, max_length=77
    )
    rows = train.shuffled_batches(plan.settings.batch_size, 0, np.random.default_rng(0))
    batches = [(tokenize([texts[n] for n in of], return_tensors="pt"), torch.tensor(train.labels[of])) for of in rows]
    whole = transformers.AutoModel.from_pretrained(source).eval().requires_grad_(False)
    head = nn.Linear(width := whole.config.hidden_size, 1)
    tuned = whole.encoder.layer[-blocks:].requires_grad_()
    optimizer = torch.optim.AdamW([*tuned.parameters(), *head.parameters()], 2e-4, fused=True)

    def pooled(inputs: transformers.BatchEncoding) -> torch.Tensor:
        mask = inputs["attention_mask"][..., None]
        return (whole(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)

    def plain_epoch() -> None:
        for inputs, labels in batches:
            with learning_precision(inputs["input_ids"].shape[1]):
                features = pooled(inputs)
            loss = F.binary_cross_entropy_with_logits(head(features.float())[:, 0], labels.float())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        assert math.isfinite(loss.item())

    with torch.no_grad():
        ours = model.tuning(train.take(rows[0]))[0].values[:, 0, -width:]
        require_agreement("features above the blocks", ours, pooled(batches[0][0]), 0.9999)
    trainer.start(train)
    laps = race({"sarc": lambda: trainer.epoch(train, 0), "whole encoder": plain_epoch}, options.rounds)
    print_ratio(laps, "sarc", "whole encoder", 2.0)
