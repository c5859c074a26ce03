"""The API against the peers, on the same prompts and in the same run."""

import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks import workloads
from benchmarks.peers import Expert, Lens, Nnsight
from headbench import Bench
from headbench.engine import kernels
from headbench.errors import TooWeak

SAMPLE = 5  # variants, or groups of them, that a peer really runs; its time is scaled up from these
SIZES = {  # prompts, or for generation new tokens
    "small": {
        "copying": 4,
        "matching": 32,
        "fv": 6,
        "singles": 1,
        "backups": 2,
        "pairs": 2,
        "lesions": 2,
        "tokens": 16,
    },
    "large": {
        "copying": 16,
        "matching": 128,
        "fv": 12,
        "singles": 8,
        "backups": 16,
        "pairs": 8,
        "lesions": 16,
        "tokens": 96,
    },
}


@contextmanager
def timed():
    """Seconds, and the floating-point operations of headbench's linear layers."""
    clock, linear = SimpleNamespace(seconds=0, operations=0), kernels.linear

    def counted(x, weight, bias):
        clock.operations += 2 * x.numel() * len(weight)
        return linear(x, weight, bias)

    def now():
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

    kernels.linear, start = counted, now()
    try:
        yield clock
    finally:
        kernels.linear, clock.seconds = linear, now() - start


def matmul_peak(device):
    """The most operations a second that any of the matrix products on offer reaches, in its best of 40 tries."""
    rows, inner, out = (1600, 3072, 768) if device == "cpu" else (8192, 8192, 8192)
    x, weight, best = torch.randn(rows, inner, device=device), torch.randn(out, inner, device=device), 0
    products = [torch.nn.functional.linear]
    if device == "cpu" and torch.backends.mkldnn.is_available():
        products.append(lambda x, weight: torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], ""))
    for product in products * 40:
        with timed() as clock:
            product(x, weight)
        best = max(best, 2 * rows * inner * out / clock.seconds)
    return best


def peer_time(peer, outcome):
    """Seconds for the whole sweep, and the largest difference from headbench on the variants that were run."""
    ordered = sorted(outcome.variants, key=min)
    starts = np.round((np.arange(SAMPLE) + 0.5) * len(ordered) / SAMPLE - peer.group / 2).clip(0).astype(int)
    groups = [ordered[start : start + peer.group] for start in starts]
    outcome.untimed(peer)
    with timed() as once:
        sweep = outcome.sweep(peer)
        peer.prepare(sweep)
        (intact,) = peer.run(sweep, [()])
    with timed() as each:
        answers = [answer for group in groups for answer in peer.run(sweep, group)]
    sampled = [heads for group in groups for heads in group]
    worst = max(abs(answer - intact - outcome.known[heads]) for heads, answer in zip(sampled, answers, strict=True))
    return once.seconds + each.seconds * len(ordered) / len(sampled), worst


def compare(name, sizes, device="auto", only=None, nnsight=True):
    """Yields one row for each job and size."""
    bench = Bench(name, device=device, cache=False)
    device = bench.info.device
    lens = Lens.load(name, device)
    peers = [lens, Expert(lens.model), *([Nnsight(name, device, bench._lab.model.projection_path)] if nnsight else [])]
    peak, layers = matmul_peak(device), bench.info.shape.layers
    print(f"\n{name} on {device}: matmul peak {peak / 1e9:.0f} GFLOP/s", flush=True)
    warm = workloads.copying("concept", bench, 1, 999)  # first calls pay for set-up, on every side
    for peer in peers:
        sweep = warm.sweep(peer)
        peer.prepare(sweep)
        peer.run(sweep, [()])
    # On Pythia, float32 itself is only good to 7e-4 of a loss, and an effect on each side makes four losses.
    rankings, loss = [], 3e-3 if "pythia" in name else 1e-3

    def ranked(score, n, seed):
        outcome = workloads.copying(score, bench, n, seed)
        rankings.append([heads[0] for heads in sorted(outcome.known, key=outcome.known.get, reverse=True)])
        return outcome

    def row(job, size, n, clock, theirs, difference, tolerance):
        share = clock.operations / clock.seconds / peak
        return {
            "model": name,
            "job": job,
            "size": size,
            "n": n,
            "seconds": clock.seconds,
            "share of peak": share,
            "peers": theirs,
            "difference": float(difference),
            "agrees": bool(difference <= tolerance),
        }

    for seed, size in enumerate(sizes, 101):
        n = SIZES[size]
        sweeps = {
            "token": (partial(ranked, "token"), n["copying"], 5e-5),
            "concept": (partial(ranked, "concept"), n["copying"], 5e-5),
            "fv sweep": (partial(workloads.fv, bench), n["fv"], 5e-5),
            "single knockouts": (partial(workloads.singles, bench), n["singles"], loss),
            "backups": (partial(workloads.backups, bench), n["backups"], loss),
            "pairs of ten": (partial(workloads.pairs, bench), n["pairs"], loss),
            "lesion curve": (lambda n, seed: workloads.lesions(bench, rankings[-2:], n, seed), n["lesions"], loss),
        }
        for job, (run, count, tolerance) in sweeps.items():
            if only and job not in only:
                continue
            if job == "fv sweep":
                try:
                    with timed() as means:
                        tried = workloads.fv_means(bench, count, seed)
                except TooWeak:
                    continue
            with timed() as clock:
                outcome = run(count, seed)
            times = {peer.name: peer_time(peer, outcome) for peer in peers}
            theirs = {peer: seconds for peer, (seconds, _) in times.items()}
            worst = max(worst for _, worst in times.values())
            yield row(job, size, count, clock, theirs, worst, tolerance)
            if job == "fv sweep":  # a peer must try the same prompts, to find those that the model gets right
                with timed() as some:
                    lens.outputs(workloads.padded(tried[:8], device)[0])
                whole = SimpleNamespace(
                    seconds=clock.seconds + means.seconds, operations=clock.operations + means.operations
                )
                more = some.seconds * len(tried) / len(tried[:8])
                yield row(
                    "fv with its means", size, count, whole, {lens.name: theirs[lens.name] + more}, worst, tolerance
                )

        if not only or "last-token" in only:
            with timed() as clock:
                score = bench.score("last-token", n=n["matching"], seed=seed)
            records, total = list(bench.prompts()), 0
            with timed() as theirs:
                for start in range(0, len(records), 8):
                    batch = records[start : start + 8]
                    tokens, last = workloads.padded([record["tokens"] for record in batch], device)
                    total += lens.weighted_attention(tokens, last, [r["attended"] for r in batch]) * len(batch)
            worst = np.abs(total.cpu().numpy() / len(records) - score.mean).max()
            yield row("last-token", size, len(records), clock, {lens.name: theirs.seconds}, worst, 1e-3)

        if not only or "generation" in only:
            heads, text = [(layers // 2, 1), (layers // 2 + 1, 0)], "The committee met on Tuesday to discuss"
            with timed() as clock:
                ours = bench.generate(text, heads, method="zero", max_tokens=n["tokens"])
            both = ours.intact.tokens, ours.ablated.tokens
            with timed() as theirs:
                expected = lens.generate(torch.tensor([ours.prompt_tokens], device=device), heads, max(map(len, both)))
            wrong = sum(a != b for pair in zip(both, expected, strict=True) for a, b in zip(*pair, strict=False))
            yield row("generation", size, max(map(len, both)), clock, {lens.name: theirs.seconds}, wrong, 0)


def line(row):
    ratios = [
        f"{row['peers'][peer.name] / row['seconds']:.1f}×" if peer.name in row["peers"] else ""
        for peer in (Lens, Nnsight, Expert)
    ]
    agreement = f"{row['difference']:.0e}{'' if row['agrees'] else ' DIFFERS'}"
    cells = [row["job"], row["n"], f"{row['seconds']:.2f} s", *ratios, f"{row['share of peak']:.0%}", agreement]
    return f"| {' | '.join(map(str, cells))} |"


HEADER = (
    "| Job | n | headbench | TransformerLens loop | nnsight loop | Expert | Share of peak | Largest difference |\n"
    "|---|---|---|---|---|---|---|---|"
)
