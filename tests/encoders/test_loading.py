import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.encoders import checkpoints
from sarcasm_pipeline.encoders.checkpoints import find_checkpoint
from sarcasm_pipeline.encoders.text import TextTower
from tests.support import cosines, refusal


@pytest.fixture
def folder(tmp_path, bert):
    return shutil.copytree(bert, tmp_path / "model")


def text_tower(folder):
    checkpoint = find_checkpoint(str(folder))
    return TextTower(checkpoint.source, checkpoint.fingerprint("text", "fp32"), torch.device("cpu"), tokens=False)


def test_missing_weights_are_refused(folder, posts):
    weights = load_file(folder / "model.safetensors")
    save_file({k: v.clone() for k, v in weights.items() if "layer.1." not in k}, folder / "model.safetensors")
    assert "left random" in refusal("extract", "--encoder", folder, "--data", posts)


def test_a_folder_without_a_tokenizer_is_refused(folder, posts):
    for path in folder.glob("tokenizer*"):
        path.unlink()
    assert "no tokenizer files" in refusal("extract", "--encoder", folder, "--data", posts)


def test_a_typo_and_an_unknown_model_type_are_refused(folder, posts):
    assert "Did you mean 'minilm'" in refusal("extract", "--encoder", "minilim", "--data", posts)
    (folder / "config.json").write_text('{"model_type": "whisper"}')
    assert "'whisper' model" in refusal("extract", "--encoder", folder, "--data", posts)


def test_a_model_that_cannot_be_downloaded_is_never_replaced(posts, monkeypatch, tmp_path):
    def offline(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(checkpoints.hub, "resolve_revision", offline)
    message = refusal("extract", "--encoder", "clip-l14-336", "--data", posts, status=1)
    assert "openai/clip-vit-large-patch14-336" in message and "no route" in message
    assert not (tmp_path / "cache").exists()


def test_a_half_precision_checkpoint_runs_in_fp32_on_a_cpu(folder):
    text_tower(folder).model.half().save_pretrained(folder)
    assert text_tower(folder).model.dtype == torch.float32


def test_only_the_needed_tower_loads(clip):
    assert not [name for name, _ in text_tower(clip).model.named_parameters() if "vis" in name]


def test_batches_side_by_side_give_the_same_features_and_restore_the_threads(bert):
    tower, before = text_tower(bert), torch.get_num_threads()
    batches = [next(tower.batches({str(n): "a view " * n})) for n in range(1, 12)]
    torch.set_num_threads(2)
    try:
        together = list(tower.encode(batches))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    for batch, features in zip(batches, together, strict=True):
        (key,) = batch
        assert features[key].pooled == pytest.approx(tower.run([batch[key]])[0].pooled, abs=1e-5)


def test_a_batch_that_does_not_fit_is_halved(bert, monkeypatch):
    tower = text_tower(bert)
    texts = tower.tokenize([f"view {' '.join(str(number))}" for number in range(20)])
    expected, forward, sizes, room = tower.run(texts), tower._forward, [], 6

    def cramped(model, batch):
        sizes.append(len(batch))
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return forward(model, batch)

    monkeypatch.setattr(tower, "_forward", cramped)
    assert cosines([one.pooled for one in tower.run(texts)], [one.pooled for one in expected]).min() > 0.99999
    assert sizes == [20, 10, 5, 5, 5, 5]
    room = 0
    with pytest.raises(SarcError, match="does not fit"):
        tower.run(texts)
