"""The commands. Each reads its arguments, makes one call to `Bench` and hands over the result."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from headbench import __version__
from headbench.cli.options import Shared, with_shared
from headbench.errors import HeadbenchError, unknown

if TYPE_CHECKING:
    from headbench.cli.invocation import Invocation

app = Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Heads = Annotated[
    str | None,
    Option(help="5.5,7.10 or L7H10, 5.*, top10:induction, or a set of the session.", show_default=False),
]


def command(function: Callable[..., None]) -> Callable[..., None]:
    return app.command(function.__name__.rstrip("_"))(with_shared(function))


def begin(shared: Shared, default_model: str | None = None) -> "Invocation":
    from headbench.cli.invocation import Invocation

    return Invocation(shared, default_model)


def _version(asked: bool) -> None:
    if asked:
        print(f"headbench {__version__}")
        raise Exit


@app.callback(invoke_without_command=True)
@with_shared
def bench(
    shared: Shared,
    preset: Annotated[str | None, Option(help="Run a preset as the bench opens.", metavar="NAME")] = None,
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_version, is_eager=True)
    ] = False,
) -> None:
    """A lab bench for attention heads. With no command, it opens in the terminal."""
    from headbench.presets import read_preset

    run = begin(shared, read_preset(preset)[0].model if preset else None)
    if shared.json or shared.save_prompts:
        raise HeadbenchError("--json and --save-prompts go with a command, such as score; see --help")
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise HeadbenchError(
            "the bench needs a terminal (try ssh -t); without one, use the commands score, knockout, generate "
            "or run (see --help)"
        )
    from headbench.worker.client import Worker

    worker = Worker(run.spec)  # the model loads while the screen's own code does
    from headbench.tui.app import HeadbenchApp
    from headbench.tui.desk import Desk

    desk = Desk(run.session, shared.session, saved=run.opened)
    HeadbenchApp(worker, desk, preset=preset, given=run.given, any_model=shared.any_model).run()


@command
def score(
    shared: Shared,
    names: Annotated[list[str], Argument(help="induction, token, concept or effect.", metavar="NAME...")],
    top: Annotated[int, Option(help="How many heads to list; 0 for all.", min=0)] = 15,
) -> None:
    """Score every head."""
    from headbench.display.views import score_report
    from headbench.settings import SCORES

    run = begin(shared)
    for name in names:
        if name not in SCORES:
            raise unknown("score", name, SCORES)
    scores = {name: run.wait(run.bench.score.stream(name, **run.options)) for name in dict.fromkeys(names)}
    first, *others = scores.values()
    settings = first.settings.copy()
    for other in others:  # what they differ in stays with each score
        settings = {k: v for k, v in (other.settings | settings).items() if other.settings.get(k, v) == v}
    document = {
        "model": first.model,
        "settings": settings,
        "scores": {n: s.to_json() for n, s in scores.items()},
    }
    run.finish(document, [score_report(score, top or None) for score in scores.values()])


@command
def knockout(
    shared: Shared,
    heads: Heads = None,
    control: Annotated[bool, Option(help="Repeat the knockouts on ordinary text.")] = True,
) -> None:
    """Knock heads out one at a time and all together."""
    from headbench.display.views import knockout_report

    run = begin(shared)
    chosen = run.heads(heads)
    result = run.wait(run.bench.knockout.stream(chosen, control=control, **run.options))
    run.finish(result, [knockout_report(result)])


@command
def generate(
    shared: Shared,
    heads: Heads = None,
    max_tokens: Annotated[int | None, Option(help="How many new tokens (24).", min=1, metavar="N")] = None,
    temperature: Annotated[
        float | None, Option(help="0, the default, is greedy.", min=0, metavar="T")
    ] = None,
) -> None:
    """Continue a prompt, intact and with heads out."""
    from headbench.display.generation import generation_lines, generation_report

    run = begin(shared)
    if not run.session.prompt:
        raise HeadbenchError("the prompt is empty; type some text")
    chosen, saved = run.heads(heads, required=False), run.session.generation
    job = run.bench.generate.stream(
        heads=chosen,
        max_tokens=max_tokens or saved.max_tokens,
        temperature=saved.temperature if temperature is None else temperature,
        sampling_seed=saved.seed if shared.seed is None else shared.seed,
        **run.options,
    )
    result = run.wait(job)
    run.finish(result, [generation_report(result)], generation_lines(result, run.out.width))


@command
def run_(
    shared: Shared,
    preset: Annotated[str, Argument(help="A name from `headbench presets`, or a file.")],
) -> None:
    """Run a preset, and show measured beside published figures."""
    from headbench.presets import read_preset

    loaded, _ = read_preset(preset)
    run = begin(shared, loaded.model)
    report = run.wait(run.bench.run.stream(preset, **loaded.over(run.options, run.given)))
    run.finish(report, [report])


@command
def presets(shared: Shared) -> None:
    """List the built-in presets."""
    from headbench.presets import FOLDER, preset_names, read_preset

    found = {name: read_preset(name)[0] for name in preset_names()}
    if shared.json:
        entries = [
            {"name": name, "title": p.title, "source": p.source, "file": str(FOLDER / f"{name}.yaml")}
            for name, p in found.items()
        ]
        print(json.dumps({"presets": entries}))
        return
    for name, preset in found.items():
        print(f"{name:{max(map(len, found))}}  {preset.title}")
    print(f"\nRun one with `headbench run NAME`. To change one, copy it from {FOLDER}")
