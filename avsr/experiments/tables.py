"""The tables of the report. A table that does not apply to the experiment has no rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from avsr.experiments.significance import BaselineComparison, WerDifference, compute_gain_over_audio
from avsr.experiments.split_results import (
    EvalCondition,
    Experiment,
    PooledWer,
    SplitResults,
    SystemKey,
)
from avsr.experiments.table_formats import Cell, Column, Table
from avsr.scoring.bootstrap import SIGNIFICANCE_LEVEL
from avsr.scoring.edit_distance import WordPair, compute_error_rate

MAX_CONFUSIONS = 10
TOKEN_NAMES = {"WER": "words", "CER": "characters", "MER": "tokens"}
RESULTS_HEADER = (
    *("system", "training", "weights", "split", "noise", "snr", "wer", "ci_low", "ci_high"),
    *("words", "video", "errors", "audio_weight", "failed", "data"),
)
SYSTEM_HEADER = ("System", "Training", "Weights")
BASELINE_COLUMN = Column("Against", numeric=False)


def build_result_rows(experiment: Experiment) -> list[Sequence[object]]:
    """Return the header of results.csv, and one row per decoding."""
    has_metric = any(split.token_note for split in experiment.splits)
    rows: list[Sequence[object]] = [(*RESULTS_HEADER, *["metric"] * has_metric)]
    for split in experiment.splits:
        for result in split.results.values():
            d, scorer = result.decoding, result.scorer
            row = [
                *(d.system, d.training, d.weights, d.split, d.noise, _format_optional(d.snr, "g")),
                *(f"{rate:.2f}" for rate in (scorer.wer, *scorer.interval)),
                *(sum(scorer.reference_lengths), d.video, sum(scorer.errors)),
                _format_optional(d.audio_weight, ".3f"),
                len(d.failures) + len(result.absent_ids),
                "generated" if experiment.is_generated else "recorded",
                *[split.metric] * has_metric,
            ]
            rows.append(row)
    return rows


def build_summary_table(split: SplitResults, note: str = "") -> Table:
    """Tabulate the summary systems by SNR, pooled over noises. `note` ends the caption."""
    by_snr: dict[float | None, list[EvalCondition]] = defaultdict(list)
    for condition in sorted(split.conditions, key=lambda c: (c.snr is not None, -(c.snr or 0))):
        by_snr[condition.snr].append(condition)
    labels = [c[0].noise if snr is None else f"{snr:g} dB" for snr, c in by_snr.items()]
    rows = {
        system: [
            *(
                _make_wer_cell(split.pool_conditions(system, conditions))
                for conditions in by_snr.values()
            ),
            _make_wer_cell(mean := split.mean_wers.get(system), bold=True),
            Cell(format_interval(mean.interval) if mean else ""),
        ]
        for system in split.summary_systems
    }
    caption = f"{_describe_size(split)}."
    if split.noises:
        caption += f" Each SNR is the mean over these noises: {', '.join(split.noises)}."
    caption = f"{caption} {note}".strip()
    header, title = [*labels, "Mean", "95% interval"], f"WER on {split.name}, %"
    return _build_system_table(split, "summary", title, caption, header, rows)


def build_wer_table(split: SplitResults) -> Table:
    rows = {
        system: [
            _make_wer_cell(split.mean_wers.get(system), bold=True),
            *(
                _make_wer_cell(split.pool_conditions(system, [condition]))
                for condition in split.conditions
            ),
        ]
        for system in split.systems
    }
    caption = (
        f"{_describe_size(split)}, by noise and SNR in dB. Oracle weights are condition-dependent."
    )
    header = [Column("Mean"), *_make_condition_columns(split)]
    title = f"WER on {split.name}, %, in full"
    return _build_system_table(split, "wer", title, caption, header, rows)


def build_degradation_table(split: SplitResults) -> Table:
    """Tabulate each video degradation below the undegraded result in the same noise."""
    keys = [key for key in split.results if key[1].degradation]
    systems = list(dict.fromkeys(system for system, _ in keys))
    conditions = {c for _, degraded in keys for c in (degraded, degraded.without_degradation)}
    rows: list[list[str | Cell]] = [
        [
            str(condition.without_degradation),
            condition.degradation or "undegraded",
            *(_make_wer_cell(split.pool_conditions(system, [condition])) for system in systems),
        ]
        for condition in sorted(conditions, key=lambda c: c.sort_key)
    ]
    columns = [Column(", ".join(filter(None, (s.training, s.weights))), s.name) for s in systems]
    title, caption = f"WER on {split.name}, %, with degraded video", f"{_describe_size(split)}."
    name = f"video-{split.name}"
    return Table.from_rows(name, title, caption, ["Audio", "Video", *columns], rows, 2)


def build_gain_table(split: SplitResults) -> Table:
    rows, baselines = {}, {}
    for system in split.systems:
        if any(gains := [compute_gain_over_audio(split, system, noise) for noise in split.noises]):
            rows[system] = [str(gain or "") for gain in gains]
            baselines[system] = split.find_stream_baselines(system, "audio")[0].name
    caption = (
        "10 dB minus the SNR at which a system has the WER that its own audio stream, or else the "
        "audio baseline with the same training, has at 10 dB. “At least” means that its WER is no "
        "higher at the lowest SNR."
    )
    header: list[str | Column] = [*split.noises]
    if set(baselines.values()) - {split.config.audio_system}:
        header.append(BASELINE_COLUMN)
        rows = {system: [*cells, baselines[system]] for system, cells in rows.items()}
    title = f"Effective SNR gain on {split.name}, dB"
    return _build_system_table(split, "gain", title, caption, header, rows)


def build_weight_table(split: SplitResults) -> Table:
    rows = {}
    for system in split.systems:
        results = [split.get_result(system, condition) for condition in split.conditions]
        weights = [result.decoding.audio_weight if result else None for result in results]
        if any(weight is not None for weight in weights):
            rows[system] = [_format_optional(weight, ".2f") for weight in weights]
    title = f"Audio stream weight on {split.name}"
    caption = "Blind weights are estimated per frame, so their mean is shown."
    header = _make_condition_columns(split)
    return _build_system_table(split, "weights", title, caption, header, rows)


def build_difference_table(
    split: SplitResults, comparisons: Sequence[BaselineComparison], name: str, baseline: str
) -> Table:
    """Tabulate WER differences. `baseline` describes what is subtracted, for the title."""
    rows = {
        comparison.system: [
            _make_difference_cell(comparison.overall),
            Cell(f"{comparison.overall.p_value:.3f}"),
            *(_make_difference_cell(comparison.by_condition.get(c)) for c in split.conditions),
            Cell(comparison.overall.baseline),
        ]
        for comparison in comparisons
    }
    caption = (
        f"Negative is better. Bold differences are significant (p < {SIGNIFICANCE_LEVEL}) in a "
        "paired bootstrap test over utterances, with no correction for multiple comparisons. "
        "The mean is over the conditions that have a figure."
    )
    title = f"WER on {split.name} minus that of {baseline}, % absolute"
    header = [Column("Mean"), Column("p"), *_make_condition_columns(split), BASELINE_COLUMN]
    return _build_system_table(split, name, title, caption, header, rows)


def build_p_value_table(split: SplitResults, comparisons: Sequence[BaselineComparison]) -> Table:
    rows: list[list[str | Cell]] = [
        [
            *_make_system_cells(split, comparison.system),
            *(str(condition), difference.baseline),
            *(f"{difference.points:.2f}", f"{difference.p_value:.3f}"),
        ]
        for comparison in comparisons
        for condition, difference in [("all", comparison.overall), *comparison.by_condition.items()]
    ]
    header = [*SYSTEM_HEADER, "Condition", "Against", "Difference", "p"]
    name, title = f"p-values-{split.name}", f"All p-values on {split.name}"
    return Table.from_rows(name, title, "The p-values are two-sided.", header, rows, 5)


def build_confusion_table(split: SplitResults, system: SystemKey) -> Table:
    results = [r for (s, c), r in split.results.items() if s == system and not c.degradation]
    caption = f"On {split.name}, over all conditions."
    if split.is_video_only(system):  # its hypotheses are repeated for every noise
        results, caption = results[:1], f"On {split.name}, counted once: noise does not affect it."
    pair_counts: Counter[WordPair] = Counter()
    for result in results:
        pair_counts += result.scorer.count_word_pairs()
    ref_counts = _sum_by_key((ref_word for ref_word, _ in pair_counts), pair_counts.values())
    errors = sorted((-count, *pair) for pair, count in pair_counts.items() if pair[0] != pair[1])
    rows = [
        [
            ref_word or "(insertion)",
            hyp_word or "(deletion)",
            f"{compute_error_rate(-negated_count, ref_counts[ref_word]):.0f}" if ref_word else "",
            str(-negated_count),
        ]
        for negated_count, ref_word, hyp_word in errors[:MAX_CONFUSIONS]
    ]
    header = ["Reference", "Hypothesis", "% of reference", "Count"]
    name = f"confusions-{split.name}-{system}"
    return Table.from_rows(name, str(system), caption, header, rows, 2)


def build_speaker_table(split: SplitResults) -> Table:
    speakers = split.utt2spk.values()
    means = {s: split.mean_wers[s] for s in split.summary_systems if s in split.mean_wers}
    totals = [
        (_sum_by_key(speakers, mean.errors), _sum_by_key(speakers, mean.reference_lengths))
        for mean in means.values()
    ]
    rows = [
        [
            Cell(speaker),
            *(_make_heat_cell(compute_error_rate(e[speaker], n[speaker])) for e, n in totals),
        ]
        for speaker in sorted(set(speakers))
    ]
    name, title = f"speakers-{split.name}", f"WER on {split.name}, %, by speaker"
    header, rows = ["Speaker", *map(str, means)], rows if means and len(rows) > 1 else []
    return Table.from_rows(name, title, "The mean over all conditions.", header, rows)


def build_failure_table(experiment: Experiment) -> Table:
    """List each cut that is unreadable, rejected or absent, with the systems that it affects."""
    systems: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for split_name, cuts in experiment.cuts.items():
        systems |= {(split_name, c.id, c.load_error): Counter() for c in cuts if c.load_error}
    unreadable = set(systems)
    for split in experiment.splits:
        for (system, _), result in split.results.items():
            absent = dict.fromkeys(result.absent_ids, "It has no hypothesis.")
            for cut_id, reason in (absent | dict(result.decoding.failures)).items():
                systems[split.name, cut_id, reason][str(system)] += 1
    rows = [
        [*key, "all" if key in unreadable else _format_condition_counts(systems[key])]
        for key in sorted(systems)
    ]
    caption = (
        "A system gives no words for a cut that it cannot read or decode, or that it rejects. "
        "The cut's words then count as deletions, in every table."
    )
    header = ["Split", "Cut", "Reason", "Systems"]
    return Table.from_rows("failures", "Cuts with no words", caption, header, rows, 4)


def _format_condition_counts(counts: Counter[str]) -> str:
    return "; ".join(
        f"{system} in {count} conditions" if count > 1 else system
        for system, count in counts.items()
    )


def format_interval(interval: tuple[float, float]) -> str:
    return "{:.1f} to {:.1f}".format(*interval)


def _build_system_table(
    split: SplitResults,
    name: str,
    title: str,
    caption: str,
    header: Iterable[str | Column],
    cells_by_system: Mapping[SystemKey, Sequence[str | Cell]],
) -> Table:
    """Build the table `name`-SPLIT, whose first columns identify each row's system."""
    rows = ([*_make_system_cells(split, s), *cells] for s, cells in cells_by_system.items())
    name, header = f"{name}-{split.name}", [*SYSTEM_HEADER, *header]
    return Table.from_rows(name, title, caption, header, rows, len(SYSTEM_HEADER))


def _sum_by_key(keys: Iterable[str], counts: Iterable[int]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for key, count in zip(keys, counts, strict=True):
        sums[key] += count
    return sums


def _describe_size(split: SplitResults) -> str:
    token_count = sum(map(len, split.references.values()))
    return f"{len(split.references):,} utterances, {token_count:,} {TOKEN_NAMES[split.metric]}"


def _format_optional(value: float | None, format_spec: str) -> str:
    return "" if value is None else format(value, format_spec)


def _make_condition_columns(split: SplitResults) -> list[Column]:
    return [
        Column(c.noise) if c.snr is None else Column(f"{c.snr:g}", group=c.noise)
        for c in split.conditions
    ]


def _make_system_cells(split: SplitResults, system: SystemKey) -> list[Cell]:
    return [Cell(system.name, split.is_final(system)), Cell(system.training), Cell(system.weights)]


def _make_heat_cell(wer: float, tooltip: str = "", bold: bool = False) -> Cell:
    return Cell(f"{wer:.1f}", bold, "heat", min(wer / 100, 1) ** 0.6, tooltip)


def _make_wer_cell(pooled: PooledWer | None, bold: bool = False) -> Cell:
    if pooled is None:
        return Cell()
    return _make_heat_cell(pooled.wer, f"95% CI: {format_interval(pooled.interval)}", bold)


def _make_difference_cell(difference: WerDifference | None) -> Cell:
    if difference is None:
        return Cell()
    is_significant = difference.p_value < SIGNIFICANCE_LEVEL
    css_class = ("better" if difference.points < 0 else "worse") if is_significant else ""
    text = f"{round(difference.points, 1) + 0.0:.1f}"  # adding 0.0 turns -0.0 into 0.0
    tooltip = f"Baseline {difference.baseline}: p = {difference.p_value:.3f}"
    return Cell(text, is_significant, css_class, tooltip=tooltip)
