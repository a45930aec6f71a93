"""The last blocks on stored states, against the whole encoder."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sarcasm_pipeline.core.streams import BELOW_BLOCKS
from sarcasm_pipeline.core.views import View
from sarcasm_pipeline.encoders import tuning
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.encoders.encoder import Encoder
from sarcasm_pipeline.encoders.families import FAMILIES
from sarcasm_pipeline.encoders.tuning import TunedBlocks
from sarcasm_pipeline.heads.inputs import Padded
from sarcasm_pipeline.runs.folder import Run
from tests import tiny
from tests.support import noise

CPU = torch.device("cpu")
TOWERS = [(name, tower) for name, family in FAMILIES.items() if family.tunable for tower in family.towers]


def with_spec(stream, **changes):
    return replace(stream, fingerprint=replace(stream.fingerprint, **changes))


def encode(stream, **options):
    encoder = Encoder(stream, CPU, "torch", tokens=True, **options)
    if stream.view == View.TEXT:
        inputs = encoder.inputs.prepare(["such a lovely view", "awful", "our walk home turned out hideous!"])
    else:
        inputs = [encoder.inputs.prepare(noise(seed)) for seed in range(3)]
    return list(encoder.run(dict(enumerate(inputs))).values())


@pytest.mark.parametrize(("model_type", "tower"), TOWERS)
def test_changed_blocks_on_stored_states_give_what_the_changed_encoder_gives(model_type, tower, tmp_path):
    number = TOWERS.index((model_type, tower))
    count, rank = 1 + number % 3, 4 * (number % 2)
    checkpoint = find_checkpoint(str(tiny.model(tmp_path / "model", model_type)))
    frozen = checkpoint.stream(View.TEXT if tower == "text" else View.PIXELS)
    cut = with_spec(frozen, pooling=BELOW_BLOCKS, blocks=count)
    below = encode(cut, pooled=False)
    stored = Padded.of([one.tokens for one in below], below[0].tokens.shape[1], CPU)
    blocks = TunedBlocks(cut, CPU, rank).eval()
    before = blocks(stored.values, stored.mask)[0].detach()
    plain = np.stack([one.pooled for one in encode(frozen)])
    width = min(plain.shape[1], below[0].tokens.shape[1])
    assert np.allclose(before[:, -width:], plain[:, -width:], atol=5e-3)

    torch.manual_seed(0)
    for weights in blocks.parameters():
        weights.data += 0.05 * torch.randn_like(weights)
    pooled, tokens, mask = (values.detach() for values in blocks(stored.values, stored.mask))
    assert (pooled - before).abs().max() > 0.02 and pooled.shape[1] == blocks.width
    digest = Run(tmp_path / "run").add_tuning(blocks.changes())
    (file,) = (tmp_path / "run").iterdir()
    whole = encode(with_spec(cut, pooling=blocks.pooling, tuned=digest), tunings={digest: file})
    for row, feature in enumerate(whole):
        assert np.allclose(pooled[row], feature.pooled, atol=5e-3)
        assert np.allclose(tokens[row][mask[row]], feature.tokens, atol=1e-2)


def test_a_cpu_with_bf16_learns_in_it_and_still_scores_in_fp32(bert, monkeypatch):
    stream = find_checkpoint(str(bert)).stream(View.TEXT)
    blocks = TunedBlocks(with_spec(stream, pooling=BELOW_BLOCKS, blocks=2), CPU, rank=2)
    states = torch.randn(3, 5, 96, generator=torch.Generator().manual_seed(0))

    def pooled(bf16, learning):
        monkeypatch.setattr(tuning, "cpu_has_bf16", lambda: bf16)
        return blocks.train(learning)(states, torch.ones(3, 5, dtype=torch.bool))[0]

    exact, quick = pooled(bf16=False, learning=True), pooled(bf16=True, learning=True)
    assert torch.equal(pooled(bf16=True, learning=False), exact)
    assert 0 < (quick - exact).abs().max() < 0.05 and quick.dtype == torch.float32
