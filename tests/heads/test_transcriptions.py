"""The heads against plain transcriptions of their papers' equations, in outputs and gradients."""

import pytest
import torch

from benchmarks.plain_mmmoe import PlainMMMoE
from benchmarks.plain_rclmufn import PlainRCLMuFN
from benchmarks.weights import mmmoe_pairs, rclmufn_pairs
from sarcasm_pipeline import Features, Targets, Width
from sarcasm_pipeline.heads.mmmoe import MMMoE, MMMoESettings
from sarcasm_pipeline.heads.rclmufn import RCLMuFN, RCLMuFNSettings

POSTS = 6
TARGETS = Targets(torch.tensor([1.0, 0, 0, 1, 1, 0]), torch.arange(POSTS))
both_kinds = pytest.mark.parametrize("tokens", [False, True], ids=["pooled", "tokens"])


def prepare(head_type, settings):
    """A head, its batch, and that batch as the sequences and masks that a transcription takes."""
    torch.manual_seed(0)
    batch, sequences, masks, widths = {}, {}, {}, {}
    for number, role in enumerate(head_type.roles):
        widths[role], length = 5 + number, 4 + number if settings.tokens else 1
        values = sequences[role] = torch.randn(POSTS, length, widths[role], dtype=torch.float64)
        masks[role] = torch.arange(length) < torch.randint(min(2, length), length + 1, (POSTS, 1))
        batch[role] = Features(values[:, 0], *((values[:, 1:], masks[role][:, 1:]) if settings.tokens else ()))
    head = head_type({role: Width(width, width * settings.tokens) for role, width in widths.items()}, settings).double()
    for embed in head.embed.values():
        embed.tokens = embed.tokens and embed.pooled  # A transcription has one projection for the whole sequence.
    for parameter in head.parameters():
        parameter.data.normal_(std=0.5)  # Fresh norms are all alike, which would hide a mix-up.
    return head, batch, sequences, masks if settings.tokens else None, widths


def assert_same_gradients(head, plain, pairs):
    for ours, theirs in pairs(head, plain, lambda parameter: parameter.grad):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-7)
    # What the head leaves out must be dead in the transcription, and nothing of the head may go unpaired.
    paired = list(pairs(head, plain, lambda parameter: parameter.grad))
    assert sum(ours.numel() for ours, _ in paired) == sum(parameter.numel() for parameter in head.parameters())
    whole = sum(parameter.grad.abs().sum() for parameter in plain.parameters())
    assert sum(theirs.abs().sum() for _, theirs in paired) == pytest.approx(whole.item(), rel=1e-9)
    assert whole > 1


@both_kinds
def test_mmmoe_follows_eq_1_to_9(tokens):
    settings = MMMoESettings(hidden=8, attention_heads=2, dropout=0.0, tokens=tokens)
    head, batch, x, masks, widths = prepare(MMMoE, settings)
    plain = PlainMMMoE(widths["text"], widths["image"], settings).double()
    for ours, theirs in mmmoe_pairs(head, plain, lambda parameter: parameter.data):
        theirs.copy_(ours)
    masks = (masks["text"], masks["image"]) if masks else ()
    torch.testing.assert_close(head(batch).logits, plain(x["text"], x["image"], *masks))
    ours, theirs = head.loss(batch, TARGETS), plain.loss(x["text"], x["image"], TARGETS.labels.double(), *masks)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-6)
    (ours + theirs).backward()
    assert_same_gradients(head, plain, mmmoe_pairs)


@both_kinds
def test_rclmufn_follows_eq_6_to_21(tokens):
    settings = RCLMuFNSettings(hidden=8, attention_heads=2, dropout=0.0, tokens=tokens, alpha=0.8, beta=0.3, gamma=0.6)
    head, batch, x, masks, widths = prepare(RCLMuFN, settings)
    plain = PlainRCLMuFN(widths, settings).double()
    for ours, theirs in rclmufn_pairs(head, plain, lambda parameter: parameter.data):
        theirs.copy_(ours)
    torch.testing.assert_close(head(batch).logits.sigmoid(), plain(x, masks)[:, 1].exp())
    ours, theirs = head.loss(batch, TARGETS), plain.loss(x, TARGETS.labels, masks)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-6)
    (ours + theirs).backward()
    assert_same_gradients(head, plain, rclmufn_pairs)
