"""One run of a command: its options merged with the session's, and its output."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from headbench import export, model_names
from headbench.catalogue import DTYPES, SCORES
from headbench.cli.options import Shared
from headbench.errors import HeadbenchError, choose
from headbench.files import check_writable, replacing
from headbench.heads import Head, select
from headbench.model_names import ModelSpec
from headbench.progress import Progress
from headbench.report import Report
from headbench.results import Result
from headbench.session import Session
from headbench.settings import Options, Settings, read_options

if TYPE_CHECKING:
    from headbench.bench import Bench
    from headbench.cli.watch import Watch

R = TypeVar("R", bound=Result)
DEFAULT_MODEL = "gpt2"


class Invocation:
    """Whatever can be checked without the model is checked before it loads."""

    def __init__(self, shared: Shared, default_model: str | None = None) -> None:
        self.shared = shared
        typed = {key: value for key in Settings.model_fields if (value := getattr(shared, key)) is not None}
        settings = read_options(typed)
        given: Any = {key: getattr(settings, key) for key in typed}
        self.given: Options = given
        """The settings that were typed on the command line."""
        self.opened = Session.load(shared.session) if shared.session else None
        model = shared.model or (self.opened and self.opened.model) or default_model or DEFAULT_MODEL
        base = self.opened or Session(model=DEFAULT_MODEL).edit(model=model)
        self.session = base.edit(**({"metric": None} if "task" in given else {}) | given)
        revision = shared.revision or (base.revision if model_names.same_model(model, base.model) else None)
        dtype = choose("dtype", shared.dtype or "float32", DTYPES)
        self.spec = ModelSpec(
            model, revision, shared.device or "auto", dtype, not shared.no_cache, shared.trust_remote_code
        )
        self._speaks = "LOCAL_RANK" not in os.environ or os.environ.get("RANK") == "0"  # under torchrun, the first
        self._prompts: list[Iterable[dict[str, Any]]] = []
        if shared.save_prompts:
            check_writable(shared.save_prompts)
        choose("figure format", shared.figures or "png", ("png", "svg"))
        for path in shared.export or []:
            export.check_target(path)

    @property
    def options(self) -> Options:
        return self.session.options

    @cached_property
    def _watch(self) -> "Watch":
        from headbench.cli.watch import Watch

        return Watch(silent=not self._speaks)

    @cached_property
    def bench(self) -> "Bench":
        with self._watch:
            self._watch.show(Progress(f"loading {self.spec.model}"))
            from headbench import Bench

            return Bench(**asdict(replace(self.spec, distributed=True)), on_progress=self._watch.show)

    def heads(self, spec: str | None, *, required: bool = True) -> list[Head]:
        """The heads that `spec` names, or else the session's active set."""
        sets = self.session.knockouts if self.opened else {}
        ranked: list[str] = []

        def note(name: str) -> list[Head]:
            ranked.append(choose("score", name, SCORES))
            return []

        named = self.session.heads if spec is None else select(spec, None, sets, note)
        if required and not named and not ranked:
            raise HeadbenchError("no heads to knock out; give --heads, such as 5.5,6.9 or top5:induction")
        if self.opened and (spec is None or any(name in spec for name in sets)) and not self.shared.any_model:
            self._check_session_model()
        self.bench.sets = sets
        if "n" not in self.given and not self.session.mismatch(self.bench.info):
            carried = self.session.carried()
            self.bench.rankings = {name: score.ranking() for name, score in carried.items()}
            for name in carried.keys() & ranked:
                self._watch.say(
                    f"ranking by the {name} score that the session carries ({carried[name].settings['source']})"
                )
        with self._watch:
            return self.bench.heads(self.session.heads if spec is None else spec, **self.options)

    def _check_session_model(self) -> None:
        other = not model_names.same_model(self.session.model, self.spec.model)
        cause = f"the session is for {self.session.model}, not {self.spec.model}"
        if mismatch := cause if other else self.session.mismatch(self.bench.info):
            raise HeadbenchError(f"{mismatch}; add --any-model to apply its heads all the same")

    def wait(self, results: Iterator[R], so_far: Callable[[R], str] | None = None) -> R:
        """A job's final result. Meanwhile its progress, and any news of partial results, go to stderr."""
        with self._watch:
            for result in results:
                if so_far:
                    self._watch.say(so_far(result))
        self._prompts.append(self.bench.prompts())
        return result

    def finish(self, result: Result | dict[str, Any], *reports: Report, exported: Sequence[Report] = ()) -> None:
        """Print the result as JSON or for reading, and write the files that were asked for."""
        if not self._speaks:
            return
        document = result.to_json() if isinstance(result, Result) else result
        if self.shared.json:
            print(json.dumps(document, allow_nan=False))
        else:
            _print(reports)
        if self.shared.save_prompts:
            with replacing(self.shared.save_prompts) as file:
                file.writelines(f"{json.dumps(record)}\n".encode() for record in chain(*self._prompts))
        for path in self.shared.export or [] if reports else []:
            files = export.prepare(path, document, exported or reports, self.shared.figures or "png")
            export.write(files)
            self._watch.say(f"wrote {', '.join(map(str, files))}")


def _print(reports: Sequence[Report]) -> None:
    from rich.console import Console
    from rich.text import Text

    from headbench.display.render import render

    out = Console(width=None if sys.stdout.isatty() else 120, highlight=False)
    colour = out.color_system is not None and not out.no_color
    for index, report in enumerate(reports):
        out.print(
            Text("\n").join([*[Text()] * bool(index), *render(report, out.width, colour=colour)]),
            soft_wrap=True,
        )
