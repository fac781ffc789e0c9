"""The report's sections, in order. Both report.html and RESULTS.md are rendered from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from avsr.experiments import plots, significance, tables
from avsr.experiments.learning_curves import create_learning_curve_plots
from avsr.experiments.plots import Plot
from avsr.experiments.report_tracks import TrackThumbnail, find_low_confidence_tracks
from avsr.experiments.results import read_diagnostics
from avsr.experiments.split_results import Experiment, SplitResults, SystemKey
from avsr.experiments.table_formats import Table


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Table | Plot | TrackThumbnail]
    collapsed: Sequence[Table | Plot] = ()  # in a <details> element, and omitted from RESULTS.md
    introduction: str = ""
    side_by_side: bool = False


def build_sections(experiment: Experiment) -> list[Section]:
    """Report the first split in full and the others in summary. Omit empty sections."""
    split, *other_splits = experiment.splits
    *gain_tables, p_value_table = _build_gain_tables(split)
    tracks = find_low_confidence_tracks(experiment)
    scored_sections = [
        _build_overview(experiment, split),
        _build_all_systems_section(split),
        Section("Gains", gain_tables, [p_value_table]),
        _build_weights_section(experiment, split),
        Section("Degraded video", [tables.build_degradation_table(split)]),
        _build_confusions_section(split),
        Section("Speakers", [tables.build_speaker_table(split)]),
    ]
    sections = [
        *(_add_token_note(section, split) for section in scored_sections),
        Section("Example", _create_diagnostics_plots(experiment)),
        Section("Learning curves", create_learning_curve_plots(experiment.directory)),
        *(_add_token_note(_build_split_section(other), other) for other in other_splits),
        Section("Failures and rejections", [tables.build_failure_table(experiment)]),
        Section("Lip tracks", tracks, introduction="The cuts with the lowest tracker confidence."),
    ]
    sections = [
        replace(s, blocks=_drop_empty_tables(s.blocks), collapsed=_drop_empty_tables(s.collapsed))
        for s in sections
    ]
    return [section for section in sections if section.blocks or section.collapsed]


def _add_token_note(section: Section, split: SplitResults) -> Section:
    """State in each caption if characters are the tokens, because each block is exported alone."""

    def add_note(blocks: Iterable) -> list:
        return [replace(b, caption=f"{b.caption} {split.token_note}".strip()) for b in blocks]

    return replace(section, blocks=add_note(section.blocks), collapsed=add_note(section.collapsed))


def _drop_empty_tables(blocks: Iterable) -> list:
    return [block for block in blocks if not isinstance(block, Table) or block.rows]


def _build_overview(experiment: Experiment, split: SplitResults) -> Section:
    introduction = ""
    if experiment.selected_system:
        introduction = f"The final system is {experiment.selected_system}, selected on dev."
        if any(other.is_dev for other in experiment.splits):  # and not omitted as stale
            introduction += f" Its mean WER there was {experiment.selected_dev_wer:.1f}%."
    return Section("Overview", _build_summary_blocks(split), introduction=introduction)


def _build_summary_blocks(split: SplitResults) -> list[Table | Plot]:
    curves = _create_wer_plots(split, split.summary_systems, "", f"WER vs. SNR on {split.name}")
    return [tables.build_summary_table(split), *curves]


def _build_all_systems_section(split: SplitResults) -> Section:
    blocks: list[Table | Plot] = [tables.build_wer_table(split)]
    if len(split.mean_wers) > 1 and len(split.conditions) > 1:
        title = f"Mean WER on {split.name}, over {len(split.conditions)} conditions"
        caption = (
            "Bars are 95% confidence intervals, and hollow markers denote oracle weights. "
            "The WER axis has a square-root scale."
        )
        draw = partial(plots.plot_mean_wers, split)
        blocks.append(Plot(f"mean-{split.name}", title, caption, draw))
    curves = []
    trainings = (system.training for system in split.systems if system not in split.summary_systems)
    for training in dict.fromkeys(trainings):
        video = split.find_baseline(split.config.video_system, training)
        systems = [s for s in split.systems if s.training == training or s == video]
        title = f"WER vs. SNR, {training} training"
        curves += _create_wer_plots(split, systems, f"-{training}", title)
    return Section("All systems", blocks, curves)


def _select_preferred_weights(systems: Iterable[SystemKey]) -> list[SystemKey]:
    """Keep one row per name and training: blind weights if decoded, else fixed, else oracle."""
    selected: dict[tuple[str, str], SystemKey] = {}
    for system in systems:
        selected.setdefault((system.name, system.training), system)
    return list(selected.values())


def _create_wer_plots(
    split: SplitResults, systems: Sequence[SystemKey], suffix: str, title: str
) -> list[Plot]:
    """Return one plot of WER against SNR, or none if no noise was added."""
    caption = "Bands are 95% confidence intervals. The WER axis has a square-root scale."
    draw = partial(plots.plot_wer_curves, split, _select_preferred_weights(systems))
    return [Plot(f"wer-snr-{split.name}{suffix}", title, caption, draw)] if split.noises else []


def _build_gain_tables(split: SplitResults) -> list[Table]:
    """Return the SNR gains, two tables of WER differences, and last the p-values."""
    single = significance.compare_with_single_streams(split)
    simpler = significance.compare_with_simpler_systems(split)
    best_stream = "the best single stream"
    return [
        tables.build_gain_table(split),
        tables.build_difference_table(split, single, "against-single", best_stream),
        tables.build_difference_table(
            split, simpler, "against-multistream", "the multi-stream HMM"
        ),
        tables.build_p_value_table(split, single + simpler),
    ]


def _build_weights_section(experiment: Experiment, split: SplitResults) -> Section:
    weighted = {s for (s, _), r in split.results.items() if r.decoding.audio_weight is not None}
    candidates = [system for system in split.systems if system in weighted]
    if not candidates or not split.noises:
        return Section("Stream weights", [tables.build_weight_table(split)])
    selected = next((s for s in candidates if s == experiment.selected_system), candidates[0])
    systems = [s for s in candidates if (s.name, s.training) == (selected.name, selected.training)]
    caption = "Oracle weights are tuned on dev per condition. Blind weights are means over frames."
    draw = partial(plots.plot_weight_curves, split, systems)
    plot = Plot(f"weight-snr-{split.name}", "Audio stream weight vs. SNR", caption, draw)
    return Section("Stream weights", [plot], [tables.build_weight_table(split)])


def _build_confusions_section(split: SplitResults) -> Section:
    final = split.final
    blocks = [
        tables.build_confusion_table(split, system)
        for system in _select_preferred_weights(split.summary_systems)
        if final is None or system in (final, *split.final_streams)
    ]
    introduction = "The most frequent word errors."
    return Section("Confusions", blocks, introduction=introduction, side_by_side=True)


def _create_diagnostics_plots(experiment: Experiment) -> list[Plot]:
    path = experiment.directory / "decode" / "example.json"
    if not path.exists():
        return []
    diagnostics = read_diagnostics(path)
    cuts = (cut for cuts in experiment.cuts.values() for cut in cuts)
    if not any((cut.id, cut.words) == (diagnostics.id, diagnostics.words) for cut in cuts):
        return []
    caption = f"“{' '.join(diagnostics.words)}”: each stream's forced alignment and weight."
    draw = partial(plots.plot_diagnostics, diagnostics)
    return [Plot("example", f"{diagnostics.id}, {diagnostics.condition}", caption, draw)]


def _build_split_section(split: SplitResults) -> Section:
    collapsed = [
        tables.build_wer_table(split),
        tables.build_degradation_table(split),
        tables.build_speaker_table(split),
    ]
    if split.is_dev:
        introduction = "The decoding parameters were tuned on this split, so its WER is optimistic."
        blocks = [tables.build_summary_table(split)]
        return Section(f"On {split.name}", blocks, collapsed, introduction)
    collapsed += _build_gain_tables(split)[:-1]
    return Section(f"On {split.name}", _build_summary_blocks(split), collapsed)
