"""One run of a command: its options merged with the session's, its progress, and its output."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from itertools import chain
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from headbench import model_names
from headbench.cli.options import Shared
from headbench.display.render import render
from headbench.display.text import visible
from headbench.documents import validate
from headbench.errors import HeadbenchError, unknown
from headbench.files import check_writable, replacing
from headbench.heads import Head, Shape, select
from headbench.progress import Progress
from headbench.report import Report
from headbench.results import Result
from headbench.session import Session
from headbench.settings import SCORES, Options, Settings
from headbench.worker.messages import ModelSpec

if TYPE_CHECKING:
    from headbench.bench import Bench

R = TypeVar("R", bound=Result)
DEFAULT_MODEL = "gpt2"


class Invocation:
    """Whatever can be checked without the model is checked before it loads."""

    def __init__(self, shared: Shared, default_model: str | None = None) -> None:
        self.shared = shared
        given: Any = {
            key: value for key in Settings.model_fields if (value := getattr(shared, key, None)) is not None
        }
        self.given: Options = given
        """The settings that were typed on the command line."""
        validate(Settings, given)
        self.opened = Session.load(shared.session) if shared.session else None
        base = self.opened or Session(model=shared.model or default_model or DEFAULT_MODEL)
        self.session = base.edit(**given)
        model = shared.model or base.model
        revision = shared.revision or (base.revision if model_names.same_model(model, base.model) else None)
        self.spec = ModelSpec(
            model, revision, shared.device or "auto", shared.dtype or "float32", not shared.no_cache
        )
        self.out = Console(width=None if sys.stdout.isatty() else 110, highlight=False)
        self._prompts: list[Iterable[dict[str, Any]]] = []
        self._show_progress: Callable[[Progress], None] = lambda progress: None
        if shared.save_prompts:
            check_writable(shared.save_prompts)

    @property
    def options(self) -> Options:
        return self.session.options

    @cached_property
    def bench(self) -> "Bench":
        with self._progress():
            self._show_progress(Progress(f"loading {self.spec.model}"))
            from headbench.bench import Bench

            return Bench(**asdict(self.spec), on_progress=lambda progress: self._show_progress(progress))

    def heads(self, spec: str | None, *, required: bool = True) -> list[Head]:
        """The heads that `spec` names, or else the session's active set."""
        sets = self.session.knockouts if self.opened else {}

        def no_ranking(name: str) -> list[Head]:
            if name not in SCORES:
                raise unknown("score", name, SCORES)
            return []

        if required and not (spec or "").strip() and not self.session.heads:
            raise HeadbenchError("no heads to knock out; give --heads, such as 5.5,6.9 or top5:induction")
        select(spec or "", Shape(10**6, 10**3), sets, no_ranking)
        if self.opened and not self.shared.any_model and (spec is None or any(name in spec for name in sets)):
            self._check_session_model()
        self.bench.sets = sets
        with self._progress():
            return self.bench.heads(self.session.heads if spec is None else spec, **self.options)

    def _check_session_model(self) -> None:
        other = not model_names.same_model(self.session.model, self.spec.model)
        cause = f"the session is for {self.session.model}, not {self.spec.model}"
        if mismatch := cause if other else self.session.mismatch(self.bench.info):
            raise HeadbenchError(f"{mismatch}; add --any-model to apply its heads all the same")

    def wait(self, results: Iterator[R]) -> R:
        """A job's final result, with its progress shown meanwhile."""
        with self._progress():
            for result in results:  # noqa: B007
                pass
        self._prompts.append(self.bench.prompts())
        return result

    def finish(
        self, document: Result | dict[str, Any], reports: Sequence[Report], lead: Iterable[Text] = ()
    ) -> None:
        """Print the result as JSON or for reading, and write the files that were asked for."""
        if self.shared.json:
            print(
                json.dumps(document.to_json() if isinstance(document, Result) else document, allow_nan=False)
            )
        else:
            colour = self.out.color_system is not None and not self.out.no_color
            drawn = (
                chain([Text()] * bool(i), render(r, self.out.width, colour=colour))
                for i, r in enumerate(reports)
            )
            self.out.print(Text("\n").join(chain(lead, *drawn)), soft_wrap=True)
        if self.shared.save_prompts:
            with replacing(self.shared.save_prompts) as file:
                file.writelines(f"{json.dumps(record)}\n".encode() for record in chain(*self._prompts))

    @contextmanager
    def _progress(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            self._show_progress = _log_progress()
            yield
            return
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TimeElapsedColumn(),
        )
        with bars.Progress(
            *columns, console=Console(stderr=True), transient=True, refresh_per_second=2
        ) as display:
            task = display.add_task("", total=None)
            self._show_progress = lambda p: display.update(
                task, description=visible(str(p)), completed=p.done, total=p.total + 1
            )
            yield


def _log_progress() -> Callable[[Progress], None]:
    """For a log file: a line now and then, and none from a short job."""
    last = monotonic()

    def log(progress: Progress) -> None:
        nonlocal last
        if progress.total and monotonic() - last > 10:
            last = monotonic()
            print(visible(str(progress)), file=sys.stderr)

    return log
