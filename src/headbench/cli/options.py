"""The options that all commands share, written once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from headbench.catalogue import METHODS, METRICS, TASKS

_model, _settings, _output = (
    partial(Option, rich_help_panel=panel, show_default=False) for panel in ("Model", "Settings", "Output")
)


@dataclass
class Shared:
    model: Annotated[str | None, _model(help="Hub id, TransformerLens alias or folder (gpt2).", metavar="NAME")] = None
    revision: Annotated[str | None, _model(help="Branch, tag or commit on the Hub.", metavar="REV")] = None
    device: Annotated[str | None, _model(help="auto (default), cpu, cuda, cuda:N or mps.", metavar="NAME")] = None
    dtype: Annotated[str | None, _model(help="float32 (default), split, tf32, bfloat16, float16.", metavar="NAME")] = (
        None
    )
    trust_remote_code: Annotated[bool, _model("--trust-remote-code", help="Run the model's own code.")] = False
    session: Annotated[Path | None, _model(help="Its model, set and settings are the defaults.", metavar="FILE")] = None
    any_model: Annotated[bool, _model("--any-model", help="Apply the session's sets to another model.")] = False

    task: Annotated[str | None, _settings(help=f"A file, or one of {', '.join(TASKS)}.", metavar="NAME")] = None
    method: Annotated[str | None, _settings(help=f"One of {', '.join(METHODS)}.", metavar="NAME")] = None
    metric: Annotated[str | None, _settings(help=f"One of {', '.join(METRICS)}.", metavar="NAME")] = None
    positions: Annotated[str | None, _settings(help="Knock out at all (default) or last.", metavar="WHICH")] = None
    prompt: Annotated[str | None, _settings(help="The prompt.", metavar="TEXT")] = None
    data: Annotated[str | None, _settings(help="builtin (default), paper, or a folder.", metavar="SOURCE")] = None
    word_length: Annotated[int | None, _settings(help="Tokens a word, in vocabulary lists.", metavar="INT")] = None
    n: Annotated[int | None, _settings(help="How many prompts.", metavar="INT")] = None
    seed: Annotated[int | None, _settings(help="For prompts and sampling (0).", metavar="INT")] = None

    json: Annotated[bool, _output("--json", help="Print one JSON document.")] = False
    export: Annotated[list[Path] | None, _output(help="Write a .csv, .json, .md, .png or .svg.", metavar="FILE")] = None
    figures: Annotated[str | None, _output(help="In a .md export: png (default) or svg.", metavar="KIND")] = None
    save_prompts: Annotated[Path | None, _output(help="Write the token ids that were used.", metavar="FILE")] = None
    no_cache: Annotated[bool, _output("--no-cache", help="Neither read nor write cached scores.")] = False


def with_shared(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, which reach it as its first argument.

    They count wherever they stand, before the command's name or after it.
    """
    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [p.replace(kind=keyword) for p in inspect.signature(function).parameters.values()][1:]
    shared = [inspect.Parameter(f.name, keyword, default=f.default, annotation=f.type) for f in fields(Shared)]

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
