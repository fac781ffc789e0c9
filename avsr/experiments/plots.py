"""The plots of the report.

Axes are positioned explicitly, in inches: a layout engine would draw each figure several times.
"""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from avsr.experiments.results import UtteranceDiagnostics
from avsr.experiments.split_results import (
    SYSTEM_ORDER,
    EvalCondition,
    ScoredDecoding,
    SplitResults,
    SystemKey,
)

TEXT_COLOR, AXIS_COLOR, GRID_COLOR, WARNING_COLOR = "#1c2330", "#667085", "#e6e8ec", "#b42318"
PALETTE = ("#2a6fdb", "#e8890c", "#98a2b3", "#8c6d46", "#12a37f", "#d6336c", "#22b8cf", "#8657d6")
EXTRA_PALETTE = ("#74a310", "#c9a800", "#f08bb0", "#4b5d8f", "#a13d2d", "#7fb2f0")
SYSTEM_COLORS = dict(zip(SYSTEM_ORDER, PALETTE, strict=True))
LINE_STYLES = ("-", (0, (4, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)))
WER_TICKS = (0, 1, 5, 10, 20, 40, 60, 80, 100, 150, 200)
# The forward and inverse functions of a WER axis. A signed square root resolves 1% from 3% on
# an axis that extends to 80%, and unlike a logarithm it is defined at 0.
WER_SCALE = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
CLEAN_OFFSET_DB = 7  # the x coordinate of the clean condition minus the highest SNR
FIGURE_WIDTH, DPI = 11.0, 160
RC_PARAMS: Any = {
    "font.size": 9.5,
    "text.color": TEXT_COLOR,
    "text.parse_math": False,
    "axes.edgecolor": AXIS_COLOR,
    "axes.labelcolor": AXIS_COLOR,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": GRID_COLOR,
    "xtick.color": AXIS_COLOR,
    "ytick.color": AXIS_COLOR,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers reject Type 3. Each font costs 0.3 s per file, so use one.
}


@dataclass(frozen=True)
class Plot:
    name: str  # the stem of its exported files
    title: str
    caption: str
    draw: Callable[[], Figure]

    def render(self, warning: str = "") -> dict[str, bytes]:
        """Return the PNG and PDF contents by suffix, each marked with `warning`."""
        with matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = self.draw()
            if warning:
                figure.text(
                    0.5, 0.005, warning, color=WARNING_COLOR, size=11, ha="center", va="bottom"
                )
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=DPI)
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return {".png": png.getvalue(), ".pdf": pdf.getvalue()}


def plot_wer_curves(split: SplitResults, systems: Sequence[SystemKey]) -> Figure:
    """Plot WER against SNR with its 95% confidence band, in one panel per noise."""
    styles, max_wer = _make_line_styles(split, systems), 1.0
    figure, panels = _create_noise_panels(split, styles, "WER, %")
    for noise, panel in panels.items():
        for system, style in styles.items():
            if points := _get_curve_points(split, system, noise):
                low, high = np.transpose([result.scorer.interval for result in points.values()])
                panel.fill_between(list(points), low, high, color=style["color"], alpha=0.13, lw=0)
                panel.plot(list(points), [r.scorer.wer for r in points.values()], **style)
                max_wer = max(max_wer, high.max())
    for panel in panels.values():
        panel.set_yscale("function", functions=WER_SCALE)
        panel.set_yticks(WER_TICKS, [str(tick) for tick in WER_TICKS])
        panel.set_ylim(-max_wer / 2000, 1.06 * max_wer)
    return figure


def plot_weight_curves(split: SplitResults, systems: Sequence[SystemKey]) -> Figure:
    """Plot the audio stream weight against SNR, in one panel per noise."""
    styles = _make_line_styles(split, systems)
    figure, panels = _create_noise_panels(split, styles, "audio weight")
    for noise, panel in panels.items():
        for system, style in styles.items():
            points = _get_curve_points(split, system, noise)
            weights = np.array([r.decoding.audio_weight for r in points.values()], dtype=float)
            panel.plot(list(points), weights, **style)
        panel.set_ylim(-0.03, max(1.03, panel.get_ylim()[1]))
    return figure


def plot_mean_wers(split: SplitResults) -> Figure:
    """Plot each system's mean WER with its confidence interval, in ascending order."""
    systems = sorted(split.mean_wers, key=lambda system: split.mean_wers[system].wer)
    figure = create_figure(0.24 * len(systems) + 1.0)
    panel = add_panel(figure, 2.8, 0.15, FIGURE_WIDTH - 3.1, 0.24 * len(systems) + 0.1)
    max_wer = max(1, *(mean.interval[1] for mean in split.mean_wers.values()))
    for row, system in enumerate(systems):
        mean, color = split.mean_wers[system], _get_color(split, system)
        face_color = "white" if system.weights == "oracle" else color
        panel.plot(mean.interval, [row, row], color=color, lw=1.5)
        panel.plot(mean.wer, row, "o", color=color, markerfacecolor=face_color)
        panel.text(mean.interval[1], row, f"   {mean.wer:.1f}", va="center", size=8.5)
    panel.set_yticks(range(len(systems)), [str(system) for system in systems], color=TEXT_COLOR)
    panel.tick_params(axis="y", length=0)
    panel.set_xscale("function", functions=WER_SCALE)
    panel.set_xticks(WER_TICKS, [str(tick) for tick in WER_TICKS])
    panel.set(xlim=(0, 1.15 * max_wer), ylim=(len(systems) - 0.4, -0.6), xlabel="mean WER, %")
    panel.grid(axis="x")
    return figure


def plot_diagnostics(diagnostics: UtteranceDiagnostics) -> Figure:
    """Plot each stream's word alignment above its weight, on a shared time axis."""
    alignments, weights = diagnostics.alignments, diagnostics.weights
    names = list(dict.fromkeys([*alignments, *weights]))
    extra_colors = iter(PALETTE[4:] * len(names))
    colors = {n: SYSTEM_COLORS[n] if n in SYSTEM_ORDER[:2] else next(extra_colors) for n in names}
    row_count = max(len(alignments), 1)
    figure = create_figure(0.45 * row_count + 2.6)
    word_panel = add_panel(figure, 1.2, 0.15, FIGURE_WIDTH - 1.5, 0.45 * row_count)
    weight_panel = add_panel(figure, 1.2, 0.45 * row_count + 0.3, FIGURE_WIDTH - 1.5, 1.55)
    word_panel.sharex(weight_panel)
    for row, (name, alignment) in enumerate(alignments.items()):
        bars = [(start, end - start) for _, start, end in alignment]
        word_panel.broken_barh(bars, (row - 0.4, 0.8), fc=colors[name], ec="w", lw=2, alpha=0.25)
        for word, start, end in alignment:
            word_panel.text((start + end) / 2, row, word, ha="center", va="center")
    word_panel.set_yticks(range(len(alignments)), list(alignments), color=TEXT_COLOR)
    word_panel.tick_params(length=0, labelbottom=False)
    word_panel.set(frame_on=False, ylim=(row_count - 0.5, -0.5))
    for name, values in weights.items():
        times = diagnostics.frame_shift * np.arange(len(values))
        weight_panel.plot(times, values, color=colors[name], label=name)
    y_limits = (-0.03, max(1.03, weight_panel.get_ylim()[1]))
    weight_panel.set(xlabel="time, s", ylabel="stream weight", xlim=(0, None), ylim=y_limits)
    weight_panel.grid()
    if weights:
        weight_panel.legend(loc="best", ncols=len(weights))
    return figure


def create_figure(height: float) -> Figure:
    return Figure(figsize=(FIGURE_WIDTH, height))


def add_panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes whose position and size are in inches from the top left corner of `figure`."""
    x_size, y_size = figure.get_size_inches()
    bottom = 1 - (top + height) / y_size
    return figure.add_axes((left / x_size, bottom, width / x_size, height / y_size))


def _create_noise_panels(
    split: SplitResults, styles: dict[SystemKey, dict[str, Any]], y_label: str
) -> tuple[Figure, dict[str, Axes]]:
    """Create a legend for `styles` above one empty panel per noise, with SNR on the x axis."""
    column_count = 2 if len(split.noises) == 4 else min(len(split.noises), 3)
    width, height = min((FIGURE_WIDTH - 0.3) / column_count, 7.0), 3.7 if column_count < 3 else 3.0
    margin = (FIGURE_WIDTH - column_count * width) / 2
    legend_height = 0.25 * math.ceil(len(styles) / 4) + 0.1
    figure = create_figure(
        legend_height + height * math.ceil(len(split.noises) / column_count) + 0.2
    )
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, map(str, styles), loc="upper center", ncols=4, handlelength=3)
    panels = {}
    for index, noise in enumerate(split.noises):
        row, column = divmod(index, column_count)
        left, top = margin + column * width + 0.5, legend_height + row * height + 0.35
        panel = panels[noise] = add_panel(figure, left, top, width - 0.6, height - 0.85)
        ticks = _get_snr_ticks(split, noise)
        labels = [c.noise if c.snr is None else f"{c.snr:g}" for c in ticks.values()]
        panel.set_xticks(list(ticks), labels)
        panel.set_title(noise, loc="left", y=1, size=11.5)
        panel.set(xlabel="SNR, dB", ylabel="" if column else y_label)
        panel.grid(axis="y")
    return figure, panels


def _get_snr_ticks(split: SplitResults, noise: str) -> dict[float, EvalCondition]:
    """Return the conditions of the panel for `noise`, by ascending x coordinate."""
    ticks = {c.snr: c for c in split.conditions[::-1] if c.noise == noise and c.snr is not None}
    if EvalCondition() in split.conditions:
        ticks[max(ticks) + CLEAN_OFFSET_DB] = EvalCondition()
    return ticks


def _get_curve_points(
    split: SplitResults, system: SystemKey, noise: str
) -> dict[float, ScoredDecoding]:
    ticks = _get_snr_ticks(split, noise).items()
    return {x: result for x, condition in ticks if (result := split.get_result(system, condition))}


def _make_line_styles(
    split: SplitResults, systems: Sequence[SystemKey]
) -> dict[SystemKey, dict[str, Any]]:
    """Assign a color to each system name, and a line style to each of its rows."""
    styles = {}
    for system in systems:
        index = [other for other in systems if other.name == system.name].index(system)
        styles[system] = {
            "color": _get_color(split, system),
            "linestyle": LINE_STYLES[index % len(LINE_STYLES)],
            "linewidth": 2.4 if split.is_final(system) else 1.5,
            "marker": "o",
            "markersize": 3.5,
        }
    return styles


def _get_color(split: SplitResults, system: SystemKey) -> str:
    colors = SYSTEM_COLORS | {split.config.final_system: TEXT_COLOR}
    other_names = sorted({other.name for other in split.systems} - set(colors))
    return (
        colors.get(system.name)
        or EXTRA_PALETTE[other_names.index(system.name) % len(EXTRA_PALETTE)]
    )
