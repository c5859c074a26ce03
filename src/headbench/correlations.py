"""How the paper's scores relate to one another, across a model's heads."""

import math
from collections.abc import Mapping

import numpy as np

from headbench.report import Finding, Plot, Report, Series
from headbench.results import Score

PAIRS = (("token", "next-token"), ("concept", "last-token"), ("token", "concept"), ("fv", "concept"))


def correlate(scores: Mapping[str, Score]) -> Report:
    """Pearson's r and a scatter plot for each pair that the paper compares and `scores` has."""
    report = Report()
    for first, second in PAIRS:
        if first not in scores or second not in scores:
            continue
        y, x = scores[first].mean.ravel(), scores[second].mean.ravel()
        r = float(np.corrcoef(x, y)[0, 1]) if x.std() and y.std() else math.nan
        report.findings[f"{first}_vs_{second}".replace("-", "_")] = Finding(f"r, {first} against {second}", r)
        report.blocks.append(
            Plot(f"{first} against {second}", second, first, [Series("", x.tolist(), y.tolist(), "points")])
        )
        # Fisher's z, at the two-sided 1% level.
        clear = len(x) > 3 and math.atanh(min(abs(r), 0.999999)) * math.sqrt(len(x) - 3) > 2.58
        how = "show no clear correlation"
        if clear:
            how = f"are {'weakly ' * (abs(r) < 0.3)}{'negatively ' * (r < 0)}correlated"
        report.verdict.append(f"The {first} and {second} scores {how} (r = {r:.2f}).")
    return report
