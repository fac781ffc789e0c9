"""The report of a speaker model: error rates by system and condition, and DET curves."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.special import ndtri

from avsr.experiments.plots import FIGURE_WIDTH, PALETTE, Plot
from avsr.experiments.report_writer import export_block, write_csv, write_markdown
from avsr.experiments.table_formats import Table
from avsr.scoring import compute_wer_interval
from avsr.tasks.speakers.model import VerificationSystem
from avsr.tasks.speakers.training import Trials

REPORT_FILES = tuple(
    f"{split}{ending}"
    for split in ("dev", "test")
    for ending in (".csv", ".md", "-det.png", "-det.pdf")
)
METRIC_CAPTIONS = {
    "identification_error": "The true speaker does not have the highest score.",
    "eer": "Equal error rate, with a cohort that excludes the impostor.",
    "eer_enrolled_impostors": "With a cohort of all speakers but the claimed one.",
    "eer_without_cohort": "From the likelihood ratio to the UBM alone.",
    "fa": "False acceptance rate at the threshold tuned on dev.",
    "fr": "False rejection rate at that threshold.",
}
METRIC_NAMES = (*METRIC_CAPTIONS, "identification_ci_low", "identification_ci_high")
TICKS = np.array([0.1, 1, 5, 20, 50])  # percent
PANEL_COLUMNS = 4


def write_report(
    systems: Sequence[VerificationSystem], trials: Trials, directory: Path, split: str
) -> None:
    """Write SPLIT.csv, SPLIT.md, SPLIT-det.png and SPLIT-det.pdf to `directory`."""
    conditions = trials.conditions
    metrics = {
        (system.name, condition): _compute_metrics(system, trials, index)
        for system in systems
        for index, condition in enumerate(conditions)
    }
    rows = [[*key, *(f"{value:.2f}" for value in row.values())] for key, row in metrics.items()]
    write_csv(directory / f"{split}.csv", ["system", "condition", *METRIC_NAMES], rows)
    _, cut_count, speaker_count, _ = trials.llrs.shape
    blocks: list[Table | str] = [
        f"# Speakers: {split}\n",
        f"{cut_count} cuts, {speaker_count} speakers. Figures are percent.\n",
    ]
    for name, caption in METRIC_CAPTIONS.items():
        rows = [[s.name, *(f"{metrics[s.name, c][name]:.1f}" for c in conditions)] for s in systems]
        blocks.append(Table.from_rows(name, name, caption, ["system", *conditions], rows))
    write_markdown(directory / f"{split}.md", [*blocks, f"![]({split}-det.png)\n"])
    export_block(
        Plot(f"{split}-det", "DET curves", "", partial(_plot_det_curves, systems, trials)),
        directory,
    )


def _compute_metrics(
    system: VerificationSystem, trials: Trials, condition_index: int
) -> dict[str, float]:
    errors = trials.find_identification_errors(system.weights, condition_index)
    low, high = compute_wer_interval(errors.tolist(), [1] * len(errors))
    compute_scores = partial(trials.compute_verification_scores, system.weights, condition_index)
    scores = compute_scores("open_set"), compute_scores("closed_set"), compute_scores("none")
    values = [
        100 * errors.mean(),
        *(cohort_scores.equal_error_rate for cohort_scores in scores),
        *map(float, scores[0].compute_error_rates(system.threshold)),
    ]
    return dict(zip(METRIC_NAMES, [*values, low, high], strict=True))


def _plot_det_curves(systems: Sequence[VerificationSystem], trials: Trials) -> Figure:
    """Plot one panel for each condition. Dots mark the thresholds that were tuned on dev."""
    row_count = len(trials.conditions) // PANEL_COLUMNS + 1
    figure = Figure((FIGURE_WIDTH, 2.9 * row_count), layout="constrained")
    panels = figure.subplots(row_count, PANEL_COLUMNS, squeeze=False).ravel()
    ticks, labels, limits = _to_probits(TICKS), [f"{t:g}" for t in TICKS], _to_probits([0.04, 70])
    for index, (condition, panel) in enumerate(zip(trials.conditions, panels, strict=False)):
        for system_index, system in enumerate(systems):
            scores = trials.compute_verification_scores(system.weights, index)
            color = PALETTE[system_index % len(PALETTE)]
            curve = _to_probits(scores.compute_error_rates(scores.thresholds))
            panel.plot(*curve, c=color, label=system.name)
            panel.plot(
                *_to_probits(scores.compute_error_rates(system.threshold)), "o", c=color, ms=4
            )
        panel.set(title=condition, xlim=limits, ylim=limits, xlabel="FA, %", ylabel="FR, %")
        panel.set_xticks(ticks, labels)
        panel.set_yticks(ticks, labels)
        panel.grid()
    for panel in panels[len(trials.conditions) :]:
        panel.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center")
    return figure


def _to_probits(percents: ArrayLike) -> np.ndarray:
    """Convert error rates to DET coordinates. A rate of 0 maps to just inside the axis limits."""
    rates = np.asarray(percents) / 100
    return np.asarray(ndtri(np.where(rates == 0, 0.0005, rates)))
