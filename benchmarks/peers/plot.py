"""The results as bars: a panel for each batch size, with us and the fastest peer for each work."""

# mypy: disable-error-code="import-not-found"

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from results import OURS, Results
from table import number
from works import WORKS

OUR_COLOUR = "#0b6bcb"
PEER_COLOUR = "#b4bac2"
BAR_HEIGHT = 0.38


def draw_panel(axes: Axes, results: Results, batch: int) -> None:
    for row, work in enumerate(results.works()):
        ours = results.fastest(work, batch, ours=True)
        theirs = results.fastest(work, batch, ours=False)
        if ours:
            label = number(ours[1]) + (f"  ({theirs[1] / ours[1]:.1f}\u00d7)" if theirs else "")
            bar = axes.barh(row - BAR_HEIGHT / 2, ours[1], BAR_HEIGHT, color=OUR_COLOUR)
            axes.bar_label(bar, [label], padding=3, size=9, color=OUR_COLOUR, weight="bold")
        if theirs:
            bar = axes.barh(row + BAR_HEIGHT / 2, theirs[1], BAR_HEIGHT, color=PEER_COLOUR)
            axes.bar_label(bar, [number(theirs[1])], padding=3, size=9, color="#4a5058")
    axes.set_title(f"Batch {batch}", loc="left", size=11, weight="bold")
    axes.margins(x=0.2, y=0.02)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def plot(results: Results, path: Path) -> None:
    works, batches = results.works(), results.batches()
    figure = Figure(figsize=(2.4 + 2 * len(batches), 1.1 + 0.42 * len(works)), layout="constrained")
    panels = figure.subplots(1, len(batches), sharey=True, squeeze=False)[0]
    for axes, batch in zip(panels, batches, strict=True):
        draw_panel(axes, results, batch)
    panels[0].set_yticks(range(len(works)), [WORKS[work].title for work in works])
    panels[0].invert_yaxis()

    peers = ", ".join(
        f"{name} {version.partition('+')[0]}"
        for name, version in results.versions.items()
        if name != OURS
    )
    legend = [
        Patch(color=OUR_COLOUR, label=f"{OURS} (speed-up)"),
        Patch(color=PEER_COLOUR, label=f"Fastest of {peers}"),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=2, frameon=False)
    logits = f"{results.vocab_size:,} {results.logits_type} logits"
    figure.suptitle(f"Microseconds from logits to tokens ({results.gpu}, {logits})")
    figure.savefig(path, dpi=150)
