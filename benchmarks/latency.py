"""How long a user waits: the real program in a pseudo-terminal, and as a command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from headbench.session import CarriedScore, Session
from tests.terminal import Terminal

CURSOR = r"\[.{0,2}\]"


def _keys(terminal, keys, seen, pause=0.25):
    """The median and the worst time from a key to its sign on the screen."""
    waits = []
    for key in keys:
        terminal.drain(pause)
        sent = terminal.send(key)
        waits.append(terminal.expect(seen) - sent)
    return f"{statistics.median(waits) * 1e3:.0f} ms (worst {max(waits) * 1e3:.0f})"


def _peak_memory(terminal):
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in terminal.family())
    return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024


def screen(model):
    with tempfile.TemporaryDirectory() as home:
        own = {"HEADBENCH_CACHE": home}
        with Terminal("--model", model, HEADBENCH_STATE=f"{home}/1", **own) as terminal:

            def since_start(pattern):
                return f"{terminal.expect(pattern, 600) - terminal.started:.2f} s"

            yield "First paint", since_start("3 Prompt")
            yield "Induction colours, empty cache", since_start(r"induction +\S+ ±")
            terminal.expect(r"token +\S+ ±", 600)
            yield "Both copying scores' first colours, empty cache", since_start(r"concept +\S+ ±")
            yield "A key's echo, while scoring", _keys(terminal, "jljlkhkh" * 3, CURSOR)
            # Only a fresh result, which brings the next token's probabilities, says where the two differ.
            toggles = [f"{move} " for move in "jjljlj"]
            yield (
                "A toggle to its first new number, while scoring",
                _keys(terminal, toggles, "no difference|differs from", 2.9),
            )
            for tab, name in (("A", "Attention"), ("L", "Lens")):
                terminal.send(tab)
                terminal.expect("token 16", 600)
                terminal.drain(3)
                yield f"A cursor move in {name}", _keys(terminal, "<<<<>>>", r"(from|on) token \d+")
            terminal.send("=c")
            terminal.drain(1)
            terminal.send("O100000\r")
            terminal.drain(20)
            yield "Peak memory of both processes, at n = 100,000", f"{_peak_memory(terminal) / 1e9:.2f} GB"
        with Terminal("--model", model, HEADBENCH_STATE=f"{home}/2", **own) as terminal:
            yield (
                "Start to a coloured grid, scores cached",
                f"{terminal.expect(r'induction +[0-9.]+ ±') - terminal.started:.2f} s",
            )


def large_grid():
    with tempfile.TemporaryDirectory() as home:
        grids = np.random.default_rng(0).normal(size=(2, 80, 64)).tolist()
        scores = {
            name: CarriedScore(source="noise", n=1, mean=grid)
            for name, grid in zip(("induction", "token"), grids, strict=True)
        }
        Session(model=f"{home}/absent", shape=(80, 64), scores=scores).save(f"{home}/s.yaml")
        with Terminal("--session", f"{home}/s.yaml", size=(250, 60), HEADBENCH_STATE=home) as terminal:
            terminal.expect("not a model folder")
            yield "Moving on an 80×64 grid", _keys(terminal, "jl" * 10, CURSOR)
            yield "Recolouring it", _keys(terminal, "sS" * 6, "from the session|Heads · ")


def commands(model, n):
    heads = ["--heads", "5.5,6.1,7.2"]
    quick = [["--help"], ["presets"], ["score", "token", "--method", "mena"]]
    measured = [
        ["generate", *heads, "--method", "zero"],
        ["score", "token", "concept", "--n", n],
        ["knockout", *heads, "--method", "zero", "--n", n, "--no-control"],
        ["attention", "--head", "5.5"],
    ]
    with tempfile.TemporaryDirectory() as home:
        for arguments in [*quick, *measured]:
            extra, times = ["--model", model] * (arguments in measured), []
            for _ in range(1 if extra else 3):
                start = time.perf_counter()
                command = [sys.executable, "-m", "headbench", *map(str, arguments), *extra]
                done = subprocess.run(command, capture_output=True, env=os.environ | {"HEADBENCH_CACHE": home})
                times.append(time.perf_counter() - start)
                assert done.returncode == 2 * ("mena" in arguments), done.stderr
            yield f"`{' '.join(map(str, arguments))}`", f"{statistics.median(times):.2f} s"
