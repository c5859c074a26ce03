"""Prompts for the model, and the registry of tasks."""

from collections.abc import Callable

from headbench.settings import Settings
from headbench.tasks import basic, ioi, own, vocabulary
from headbench.tasks.source import Source
from headbench.tasks.task import Task

BUILDERS: dict[str, Callable[[Source, Settings], Task]] = {
    "induction": basic.induction,
    "text": basic.text,
    "prompt": basic.prompt,
    "ioi": ioi.ioi,
    **dict.fromkeys(vocabulary.HEADINGS, vocabulary.vocabulary),
}


def build(source: Source, settings: Settings) -> Task:
    return (BUILDERS[settings.task] if isinstance(settings.task, str) else own.own)(source, settings)
