"""Plots the ratios in what `python -m bench fields` printed, with a panel for each file. It needs Matplotlib.

python -m bench.plot docs/fields.png gpu.md cpu.md
"""

import statistics
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

RATIO = "best peer / miniptx"
WIN, LOSS, OTHER = "#1b6ca8", "#c8401e", "#9a9a9a"


def read(path: Path) -> tuple[str, dict[str, dict[str, float]]]:
    """The machine, and each formula's ratio in each variant."""
    machine, variant, columns = "", "", list[str]()
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    for line in path.read_text(encoding="utf-8").splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if line.startswith("## "):
            machine = line.removeprefix("## ")
        elif line.startswith("### "):
            variant = line.partition(":")[0].removeprefix("### Fields, ") if "### Fields, " in line else ""
        elif cells[0] == "workload":
            columns = cells
        elif variant and line.startswith("| ") and cells[0] != "---" and cells[columns.index(RATIO)]:
            ratios[cells[0]][variant] = float(cells[columns.index(RATIO)])
    return machine, ratios


def main(picture: str, *files: str) -> None:
    pyplot = import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"font.size": 8})
    figure, [panels] = pyplot.subplots(
        1, len(files), figsize=(4.8 * len(files), 8), squeeze=False, layout="constrained"
    )
    for panel, (machine, ratios) in zip(panels, map(read, map(Path, files)), strict=True):
        names = sorted(ratios, key=lambda name: ratios[name]["plain"])
        plain = [ratios[name]["plain"] for name in names]
        others = [(ratio, place) for place, name in enumerate(names) for ratio in ratios[name].values()]
        panel.axvline(1, color="black", linewidth=0.8)
        panel.scatter(*zip(*others, strict=True), s=6, color=OTHER, label="other sizes, types and layouts")
        panel.scatter(plain, range(len(names)), s=26, color=[WIN if ratio >= 1 else LOSS for ratio in plain])
        panel.set(xscale="log", ylim=(-1, len(names)), xlabel="the best peer's time over MiniPTX's")
        ticks = [0.25, 0.5, 1, 2, 4, 8, 16, 32]
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.set_yticks(range(len(names)), names)
        panel.minorticks_off()
        panel.grid(color="#ececec")
        panel.set_axisbelow(True)
        panel.set_title(f"{machine}: geometric mean {statistics.geometric_mean(plain):.2f}")
        panel.legend(loc="lower right")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
