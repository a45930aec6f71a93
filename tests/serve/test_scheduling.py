"""What is slow or large goes one at a time, and holds up no plain request."""

import asyncio
import threading

from PIL import Image

from sarcasm_pipeline import Detector
from sarcasm_pipeline.data import pictures
from sarcasm_pipeline.data.memory import post_from
from sarcasm_pipeline.encoders.inputs import TextInputs
from sarcasm_pipeline.inference import ensemble
from sarcasm_pipeline.serve.scheduling import Scheduler
from tests.support import encoded


def test_a_plain_request_passes_explanations_and_large_pictures_which_go_one_at_a_time(demo_run, monkeypatch):
    scheduler = Scheduler(ensemble.Ensemble(ensemble.EnsembleOptions([demo_run])))
    large, small = (encoded(Image.new("RGB", (side, side)), "JPEG") for side in (4100, 8))
    decode, released, decoding, most = pictures.decode_picture, threading.Event(), [], []

    def held(data):
        decoding.append(data)
        most.append(len(decoding))
        assert released.wait(60)
        decoding.pop()
        return decode(small)

    def ask(image, explained=False):
        return asyncio.ensure_future(scheduler.answer(lambda: post_from("view", image, None, None, None), explained))

    async def clients():
        slow = [ask(small, explained=True), ask(small, explained=True), ask(large), ask(large)]
        assert "probability" in await ask(None) and not any(one.done() for one in slow)
        finished = []
        for one in slow:
            one.add_done_callback(finished.append)
        released.set()
        assert all("probability" in answer for answer in await asyncio.gather(*slow))
        assert finished[-1] is slow[1]

    monkeypatch.setattr(pictures, "decode_picture", held)
    asyncio.run(clients())
    assert max(most) == 1


def test_explaining_a_long_text_reads_it_whole_only_once(demo_run, monkeypatch):
    detector, prepare, lengths = Detector.from_pretrained(demo_run), TextInputs.prepare, []
    monkeypatch.setattr(
        TextInputs, "prepare", lambda inputs, texts: lengths.append(len(texts[0])) or prepare(inputs, texts)
    )
    explained = detector.explain("such a lovely view " * 5000)
    assert len(explained["words"]) == 77 and sorted(lengths)[-2] <= 2000
