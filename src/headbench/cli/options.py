"""The options that all commands share, written once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option


def _option(text: str, metavar: str, panel: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def _flag(name: str, text: str, panel: str) -> Any:
    return Option(name, help=text, rich_help_panel=panel)


@dataclass
class Shared:
    model: Annotated[
        str | None, _option("Hub id, TransformerLens alias or folder (gpt2).", "NAME", "Model")
    ] = None
    revision: Annotated[str | None, _option("Branch, tag or commit on the Hub.", "REV", "Model")] = None
    device: Annotated[str | None, _option("auto (default), cpu, cuda, cuda:N or mps.", "NAME", "Model")] = (
        None
    )
    dtype: Annotated[str | None, _option("float32 (default), bfloat16 or float16.", "NAME", "Model")] = None
    session: Annotated[
        Path | None, _option("Session whose model, set and settings are the defaults.", "FILE", "Model")
    ] = None
    any_model: Annotated[
        bool, _flag("--any-model", "Apply the session's sets to another model.", "Model")
    ] = False
    task: Annotated[str | None, _option("induction (default), text or prompt.", "NAME", "Settings")] = None
    method: Annotated[
        str | None, _option("mean (default), task-mean, position-mean, resample or zero.", "NAME", "Settings")
    ] = None
    prompt: Annotated[str | None, _option("The prompt.", "TEXT", "Settings")] = None
    data: Annotated[
        str | None, _option("builtin (default), or a folder of your own.", "SOURCE", "Settings")
    ] = None
    n: Annotated[int | None, _option("How many prompts.", "N", "Settings")] = None
    seed: Annotated[int | None, _option("Seed for prompts and sampling (0).", "N", "Settings")] = None
    json: Annotated[bool, _flag("--json", "Print one JSON document.", "Output")] = False
    no_cache: Annotated[bool, _flag("--no-cache", "Neither read nor write cached scores.", "Output")] = False
    save_prompts: Annotated[Path | None, _option("Write the token ids that were used.", "FILE", "Output")] = (
        None
    )


def with_shared(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, which reach it as its first argument.

    They count wherever they stand, before the command's name or after it.
    """
    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [p.replace(kind=keyword) for p in inspect.signature(function).parameters.values()][1:]
    shared = [
        inspect.Parameter(f.name, keyword, default=f.default, annotation=f.type) for f in fields(Shared)
    ]

    @wraps(function)
    def command(context: Context, **values: Any) -> None:
        given = {p.name: value for p in shared if (value := values.pop(p.name)) is not p.default}
        context.obj = (context.obj or {}) | given
        if context.invoked_subcommand is None:
            function(Shared(**context.obj), **values)

    parameters = [inspect.Parameter("context", keyword, annotation=Context), *own, *shared]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    return command
