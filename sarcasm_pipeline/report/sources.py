"""The run folders and caches behind stored results. One that is gone costs only its own figures."""

from collections.abc import Sequence
from pathlib import Path

from sarcasm_pipeline.core.errors import SarcError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.runs.basis import Basis, State, has_changed, posts_state, run_state
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.predictions import Predictions
from sarcasm_pipeline.runs.results import Result, Study
from sarcasm_pipeline.runs.verdicts import read_seeds
from sarcasm_pipeline.store.index import read_cache


class Sources:
    def __init__(self) -> None:
        self._predictions: dict[tuple[str, ...], list[Predictions]] = {}
        self._posts: dict[str, Sequence[Post]] = {}
        self._states: dict[str, State] = {}
        self.problems: list[str] = []

    def predictions(self, result: Result) -> list[Predictions]:
        paths = tuple(run.predictions for run in result.runs)
        if paths not in self._predictions:
            try:
                self._predictions[paths] = read_seeds(result)
            except SarcError as error:
                self._predictions[paths] = []
                self.problems.append(str(error))
        return self._predictions[paths]

    def posts(self, cache: str) -> Sequence[Post]:
        if cache not in self._posts:
            try:
                self._posts[cache] = read_cache(Path(cache)).dataset.posts
            except SarcError as error:
                self._posts[cache] = []
                self.problems.append(f"Whether the results of {Path(cache).name} are current is unknown. {error}")
        return self._posts[cache]

    def changed(self, basis: Basis) -> list[str]:
        """The names of the caches and runs that are no longer as `basis` has them."""
        return [Path(path).name for path, then in basis.items() if has_changed(then, self._state(path, then))]

    def changed_under(self, study: Study) -> list[str]:
        """An earlier release stored no basis, so its predictions show which posts and labels it scored."""
        if study.basis:
            return self.changed(study.basis)
        result = study.results[0]
        if not ((posts := self.posts(result.cache)) and (seeds := self.predictions(result))):
            return []
        now = {post.id: post.label for post in posts if post.split == result.split}
        return [Path(result.cache).name] * (now != dict(zip(seeds[0].ids, seeds[0].labels.tolist(), strict=True)))

    def _state(self, path: str, then: State) -> State:
        """Empty for what cannot be read."""
        if path not in self._states:
            if "posts" in then:
                posts = self.posts(path)
                self._states[path] = posts_state(posts) if posts else {}
            else:
                try:
                    self._states[path] = run_state(Run(Path(path)).outcome().weights_sha256)
                except SarcError:
                    self._states[path] = {}
        return self._states[path]
