"""`python -m benchmarks.burst.plot RESULTS.json FILE.svg`, in the benchmark's own environment.

The background is clear and every colour is a mid-tone, so one file suits light and dark pages.
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

INK = "#7a818b"
COLOURS = {"timekept": "#2f81f7", "apscheduler": "#d9730d", "redbeat": "#2a9d6f", "dbos": "#b865c9"}
STYLE = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 11,
    "svg.hashsalt": "timekept",  # The same figures give the same file.
}


def draw(results: dict[str, Any]) -> Figure:
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    soonest_first = sorted(results["contenders"].items(), key=lambda item: item[1]["median"]["last"] or 1e9)
    for name, contender in soonest_first:
        curve, last = contender["median"]["curve"], contender["median"]["last"]
        axes.plot(
            [seconds for seconds, _ in curve],
            [share for _, share in curve],
            label=f"{contender['title']}: " + (f"{last:.1f} s" if last else "unfinished"),
            color=COLOURS.get(name.partition("-")[0], INK),
            linestyle=":" if name == "bare" else "--" if name.endswith("-postgres") else "-",
            linewidth=2.8 if name.startswith("timekept") else 1.7,
        )
    axes.set_title(f"{results['options']['size']:,} schedules due at one instant", loc="left")
    axes.set(xlabel="Seconds after the due time", ylabel="Jobs started", xlim=(0, None), ylim=(0, 1.01))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(color=INK, alpha=0.2)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, handlelength=3)
    return figure


if __name__ == "__main__":
    matplotlib.rcParams.update(STYLE)
    drawn = draw(json.loads(Path(sys.argv[1]).read_text()))
    drawn.savefig(sys.argv[2], transparent=True, metadata={"Date": None})
