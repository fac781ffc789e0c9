"""The learning curves of an experiment's networks."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from avsr.base import read_text, storage
from avsr.experiments.plots import FIGURE_WIDTH, PALETTE, Plot, add_panel, create_figure
from avsr.models.network import NeuralModel, ValidationRecord
from avsr.recognition import Recognizer

CAPTION = (
    "The loss is on augmented data. Each dev cut is decoded with untuned parameters, in one of "
    "the training conditions."
)


def create_learning_curve_plots(experiment_directory: Path) -> list[Plot]:
    """Return a plot for each one-stream neural model in `experiment_directory`/models."""
    plots = []
    for path in sorted(experiment_directory.glob(f"models/[!.]*/{storage.DESCRIPTION_FILE}")):
        if '"curve"' in read_text(path):  # a field of NeuralModel; avoids loading other models
            stream, *other_streams = Recognizer.load(path.parent).streams
            if isinstance(stream.model, NeuralModel) and not other_streams:
                draw = partial(_plot_learning_curve, stream.model.curve)
                plots.append(Plot(f"learning_{path.parent.name}", path.parent.name, CAPTION, draw))
    return plots


def _plot_learning_curve(curve: Sequence[ValidationRecord]) -> Figure:
    figure, half_width = create_figure(2.6), FIGURE_WIDTH / 2
    loss_panel, wer_panel = (
        add_panel(figure, left + 0.7, 0.15, half_width - 1, 1.8) for left in (0, half_width)
    )
    stages = groupby(curve, lambda record: record.criterion)
    for color, (criterion, group) in zip(PALETTE, stages, strict=False):
        records = list(group)
        validated = [record for record in records if record.dev_words]
        style: dict[str, Any] = {"color": color, "marker": "o", "markersize": 3.5}
        loss_panel.plot(
            [r.epoch for r in records], [r.loss for r in records], label=criterion, **style
        )
        wer_panel.plot([r.epoch for r in validated], [r.dev_wer for r in validated], **style)
    for panel, label in (loss_panel, "training loss"), (wer_panel, "dev WER, %"):
        panel.set(xlabel="epoch", ylabel=label, xlim=(0, None))
        panel.grid(axis="y")
    wer_panel.set_ylim(bottom=0)
    loss_panel.legend()
    return figure
