"""One model with everything worth keeping between measurements."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from headbench.corpus import load_corpus
from headbench.engine.model import Model
from headbench.knockouts.evaluator import Evaluator
from headbench.knockouts.methods import Method
from headbench.progress import OnProgress
from headbench.settings import Settings
from headbench.store import Store, digest
from headbench.tasks import BUILDERS
from headbench.tasks.source import Source

PromptRecords = Callable[[], Iterable[dict[str, Any]]]


class Lab:
    def __init__(self, model: Model, store: Store, on_progress: OnProgress) -> None:
        self.model = model
        self.store = store
        self.on_progress = on_progress
        self.used: dict[str, PromptRecords] = {}
        """How to write out the prompts behind the latest result."""
        self.source = lru_cache(4)(self._source)
        self._evaluators = lru_cache(32)(self._evaluator)

    def evaluator(self, settings: Settings, *, listed: bool = True) -> Evaluator:
        """The one evaluator for these settings. Unless it is a mere control, its prompts are `listed`."""
        if settings.task != "prompt":
            settings = settings.model_copy(update={"prompt": ""})
        evaluator = self._evaluators(settings)
        if listed:
            self.used[digest(evaluator.settings)] = lambda: _records(evaluator)
        return evaluator

    def _source(self, data: str) -> Source:
        return Source(self.model, load_corpus(data))

    def _evaluator(self, settings: Settings) -> Evaluator:
        source = self.source(settings.data)
        task = BUILDERS[settings.task](source, settings)
        method = Method(settings.method, self.model, source, task, self.store, self.on_progress)
        described = {
            "task": task.name,
            "method": method.name,
            "metric": "loss",
            "n": len(task.rows),
            "seed": settings.seed,
            "data": source.corpus.source,
        }
        if task.name == "prompt":
            described["prompt"] = settings.prompt
        return Evaluator(self.model, task, method, described, self.on_progress)


def _records(evaluator: Evaluator) -> Iterator[dict[str, Any]]:
    for index, row in enumerate(evaluator.task.rows):
        record = {"task": evaluator.task.name, "tokens": row.tokens, "start": row.start}
        if index == 0 and evaluator.method.name == "mean":
            record["mean_prompts"] = evaluator.method.prompts
        yield record
