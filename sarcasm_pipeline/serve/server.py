"""Listen, load the models once, and serve."""

from collections.abc import Callable

import torch

from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleChoice
from sarcasm_pipeline.pages.listening import listening
from sarcasm_pipeline.serve.app import create_app


def serve(choice: EnsembleChoice, host: str, port: int, announce: Callable[[str], None]) -> None:
    with listening(host, port, announce) as run:
        ensemble = Ensemble(choice)
        app = create_app(ensemble)
        if not ensemble.encoders.use_torch:
            torch.set_num_threads(1)  # Its idle threads would spin, on cores that the encoders need.
        run(app)
