"""The Python API. The screen and the commands do all their work through it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, Unpack

import torch

from headbench import __version__, experiments, scores
from headbench.documents import validate
from headbench.engine.loading import load
from headbench.heads import Head, HeadSpec, select
from headbench.jobs import R, job
from headbench.knockouts.compare import compare
from headbench.knockouts.generation import generate
from headbench.knockouts.lab import Lab, PromptRecords
from headbench.presets import read_preset
from headbench.progress import OnProgress, ignore
from headbench.report import Report
from headbench.results import Generation, Knockout, Score, Tokens
from headbench.settings import Options, Sampling, Settings
from headbench.store import Store, cache_folder
from headbench.tasks.task import prompt_tokens


class Bench:
    """One model, loaded and ready for experiments.

    Every measurement takes the settings `task`, `method`, `n`, `seed` and `data` as keyword arguments.
    Each returns its final result, or with `.stream(...)` a run of ever better ones. A mistake in the
    arguments raises `HeadbenchError`.
    """

    def __init__(
        self,
        model: str | PathLike[str] = "gpt2",
        *,
        revision: str | None = None,
        device: str = "auto",
        dtype: str = "float32",
        cache: bool = True,
        on_progress: OnProgress = ignore,
    ) -> None:
        loaded, self.info = load(fspath(model), revision, device, dtype, on_progress)
        store = Store(cache_folder() / "scores" if cache else None, [self.info.weights, dtype])
        self._lab = Lab(loaded, store, on_progress)
        self._used: dict[str, PromptRecords] = {}
        self.sets: Mapping[str, Sequence[Head]] = {}
        """Named sets that a head spec may refer to."""

    def heads(self, spec: HeadSpec, **options: Unpack[Options]) -> list[Head]:
        """The heads in a spec such as `"5.5,L7H10"`, `"5.*"` or `"top10:induction"`."""
        return select(spec, self.info.shape, self.sets, lambda name: self.score(name, **options).ranking())

    @job
    def score(self, name: str, **options: Unpack[Options]) -> Iterator[Score]:
        """A score for every head, with its standard error."""
        return scores.score(self._lab, name, validate(Settings, options))

    @job
    def knockout(
        self, heads: HeadSpec, *, control: bool = True, **options: Unpack[Options]
    ) -> Iterator[Knockout]:
        """The effect of each head alone and of all together, and with `control` also on ordinary text."""
        settings = validate(Settings, options)
        return compare(self._lab, self.heads(heads, **options), settings, control=control)

    @job
    def generate(
        self,
        text: str | None = None,
        /,
        heads: HeadSpec = (),
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        sampling_seed: int | None = None,
        **options: Unpack[Options],
    ) -> Iterator[Generation]:
        """Continue a prompt, intact and with `heads` out. Greedy unless a temperature is given."""
        if text is not None:
            options["prompt"] = text
        settings = validate(Settings, options)
        seed = settings.seed if sampling_seed is None else sampling_seed
        sampling = validate(Sampling, {"max_tokens": max_tokens, "temperature": temperature, "seed": seed})
        return generate(self._lab, self.heads(heads, **options), settings, sampling)

    @job
    def tokenize(self, prompt: str) -> Iterator[Tokens]:
        """A prompt's tokens as the model will see them, BOS first."""
        source = self._lab.source("builtin")
        tokens = prompt_tokens(source, validate(Settings, {"prompt": prompt}).prompt)
        yield Tokens(tokens, source.tokenizer.pieces(tokens))

    @job
    def run(self, preset: str | PathLike[str], **options: Unpack[Options]) -> Iterator[Report]:
        """Run a preset, given its name or its file. Keyword arguments override its settings."""
        loaded, document = read_preset(preset)
        return experiments.run(self._lab, loaded, document, validate(Settings, loaded.over({}, options)))

    def prompts(self) -> Iterator[dict[str, Any]]:
        """The token ids behind the latest result, one record a prompt."""
        return (record for records in list(self._used.values()) for record in records())

    def share_time(self, pause: Callable[[], None]) -> None:
        """Have `pause` called between small steps. It may use this bench, or raise to cancel the work."""
        self._lab.model.pause = pause

    def _supervise(self, start: Callable[[], Iterator[R]]) -> Iterator[R]:
        """Run a job without gradients, and label its results with the model."""
        lab, info = self._lab, self.info
        stamp = {
            "revision": info.revision,
            "device": info.device,
            "dtype": info.dtype,
            "headbench": __version__,
        }
        used: dict[str, PromptRecords] = {}
        results = None
        try:
            while True:
                outer, lab.used = lab.used, used
                try:
                    with torch.inference_mode():
                        results = results or start()
                        result = next(results, None)
                finally:
                    lab.used = outer
                if result is None:
                    return
                result.model, result.settings = info.name, result.settings | stamp
                self._used = used
                yield result
        finally:
            lab.store.flush()
