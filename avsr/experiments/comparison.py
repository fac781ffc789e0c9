"""Training, tuning and decoding the rows of `avsr compare`.

Each output is named by a fingerprint of its configuration, so rows that need the same one reuse it:

OUT/features/    per tracker: every row's features, from one pass over each video
OUT/alignments/  per alignment model
OUT/models/      per stream
OUT/combined/    per row with several streams
OUT/tuned/       per row
OUT/decode/      per row and split
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from avsr.base import UserError, compute_fingerprint, get_file_signatures, read_config, run_cached
from avsr.corpus import GENERATED_MARKER, Utterance, find_manifests, read_cuts
from avsr.experiments.comparison_config import (
    ComparisonConfig,
    ConfigResolver,
    SystemSpec,
    resolve_row_systems,
)
from avsr.experiments.comparison_tables import (
    CellResult,
    select_available_columns,
    write_comparison_tables,
)
from avsr.experiments.results import Decoding, read_decodings
from avsr.experiments.steps import CutSplit, StepRunner
from avsr.features import VisualFrontEnd, extract_corpus
from avsr.features.av_input import CONFIDENCE_KEY
from avsr.lips import Tracker
from avsr.recognition import Recognizer
from avsr.training import FusionConfig, NoiseSweep
from avsr.training.alignments import StoredAlignments, compute_forced_alignment, write_alignments
from avsr.training.tuning import FIXED_PARAMS_KEY

CutsBySplit = Mapping[str, Sequence[Utterance]]

log = logging.getLogger(__name__)


def run_comparison(
    output_directory: Path,
    data_directory: Path,
    resolver: ConfigResolver,
    default_tracker: Tracker,
    steps: StepRunner,
    train_split: str = "train",
    dev_split: str = "dev",
) -> str:
    """Run every row of the YAML file `resolver.path`, write the tables, and return the Markdown."""
    config = read_config(ComparisonConfig, resolver.path)
    config = replace(config, tracker=config.tracker or default_tracker)
    splits = _read_splits(data_directory)
    if missing := [split for split in (train_split, dev_split) if not splits.get(split)]:
        raise UserError(
            f"{data_directory} has no `{missing[0]}` cuts: give a recipe's EXP/data directory."
        )
    columns = select_available_columns(config, splits)
    rows = [
        (table, row, resolve_row_systems(resolver, config, table, row))
        for table in config.tables
        for row in table.rows
    ]
    runner = ComparisonRunner(
        output_directory.absolute(),
        data_directory,
        splits,
        train_split,
        dev_split,
        [system for _, _, systems in rows for system in systems],
        replace(steps, sweep=NoiseSweep(config.make_sweep_config()), quiet=True),
    )
    cells = []
    for row_number, (table, row, systems) in enumerate(rows, start=1):
        log.info("Row %d of %d: %s, %s", row_number, len(rows), table.title, row.name)
        recognizer = runner.tune(systems)
        for column in columns[table.title]:
            hypotheses = runner.decode(systems, recognizer, column.split).hypotheses
            scorer = column.score(splits[column.split], hypotheses)
            cells.append(CellResult(table, row, column, recognizer.params, scorer))
    is_generated = (data_directory / GENERATED_MARKER).exists()
    return write_comparison_tables(output_directory, cells, config.measure, is_generated)


@dataclass(frozen=True)
class ComparisonRunner:
    """Runs the cached steps for a row, which has one `SystemSpec` per stream."""

    output_directory: Path
    data_directory: Path
    splits: CutsBySplit
    train_split: str
    dev_split: str
    all_systems: Sequence[SystemSpec]  # of every row, so that each video is tracked once
    steps: StepRunner
    _splits_by_tracker: dict[Tracker, CutsBySplit] = field(default_factory=dict)

    def decode(self, systems: Sequence[SystemSpec], recognizer: Recognizer, split: str) -> Decoding:
        path = self._get_output_path("decode", systems).with_suffix(f".{split}.jsonl")
        self.steps.decode(path, [recognizer], self._get_split(systems, split))
        return read_decodings(path)[0]

    def tune(self, systems: Sequence[SystemSpec]) -> Recognizer:
        """Train and combine the streams, and return them with fixed weights tuned on dev."""
        recognizers = [self._train(system) for system in systems]
        if len(recognizers) > 1:
            output = self._get_output_path("combined", systems)
            train = self._get_split(systems, self.train_split)
            self.steps.combine(output, "multistream", FusionConfig(), recognizers, train)
            recognizers = [Recognizer.load(output)]
        output = self._get_output_path("tuned", systems)
        self.steps.tune({output: recognizers[0]}, self._get_split(systems, self.dev_split))
        tuned = Recognizer.load(output)
        params = tuned.params_by_condition.get(FIXED_PARAMS_KEY, tuned.params)
        return replace(tuned, params=params, params_by_condition={})

    def _train(self, system: SystemSpec) -> Recognizer:
        output, aligner = self._get_output_path("models", system), system.alignment_system
        # A flat start uses the audio for endpointing, even for a visual stream.
        data = self._get_split([system], self.train_split, needs_audio=not aligner)
        train = partial(
            self.steps.train, output, system.extractor.registry_name, system.stream, data
        )
        if aligner:
            model = self._train(aligner)
            train(alignment_model=model, load_alignments=partial(self._align, aligner, model))
        else:
            train(lang=system.lang.build_lang([cut.words for cut in self.splits[data.name]]))
        return Recognizer.load(output)

    def _align(self, system: SystemSpec, recognizer: Recognizer) -> StoredAlignments:
        output, engine = self._get_output_path("alignments", system), self.steps.engine
        data = self._get_split([system], self.train_split)
        align = partial(compute_forced_alignment, recognizer, engine)
        run_cached(
            output,
            (data.cache_key, type(engine).__name__, recognizer),
            lambda: write_alignments(output, data.cuts, align, self.steps.executor),
            quiet=True,
        )
        return StoredAlignments(output)

    def _get_split(
        self, systems: Sequence[SystemSpec], split: str, needs_audio: bool = False
    ) -> CutSplit:
        """Return `split` for `systems`. Features are extracted only if a step reads its cuts."""
        load_cuts = partial(self._load_cuts, systems, split, needs_audio)
        return CutSplit(split, load_cuts, self._cache_keys[split], systems[0].tracker)

    def _load_cuts(
        self, systems: Sequence[SystemSpec], split: str, needs_audio: bool
    ) -> list[Utterance]:
        """Drop the audio and arrays that `systems` do not use, as loading a cut reads them all."""
        visual = [system for system in systems if system.visual_extractors]
        cuts = (self._extract_features(visual[0].tracker) if visual else self.splits)[split]
        keys = {CONFIDENCE_KEY, *(e.key for system in visual for e in system.visual_extractors)}
        needs_audio = needs_audio or any(system.extractor.uses_audio for system in systems)
        return [
            replace(
                cut,
                audio=cut.audio if needs_audio else None,
                arrays={key: array for key, array in cut.arrays.items() if key in keys},
            )
            for cut in cuts
        ]

    def _extract_features(self, tracker: Tracker) -> CutsBySplit:
        if tracker not in self._splits_by_tracker:
            systems = (s for row in self.all_systems for s in row.chain if s.tracker == tracker)
            extractors = {e.key: e for system in systems for e in system.visual_extractors}
            front_end = VisualFrontEnd(
                tracker, tuple(extractors[key] for key in sorted(extractors))
            )
            output = self._get_output_path("features", tracker)
            extract_corpus(self.data_directory, output, front_end, self.steps.executor)
            self._splits_by_tracker[tracker] = _read_splits(output)
        return self._splits_by_tracker[tracker]

    @cached_property
    def _cache_keys(self) -> dict[str, str]:
        """By split: a fingerprint of the cuts, and of the audio and video files they depend on."""
        trackers, keys = {system.tracker for system in self.all_systems}, {}
        for split, cuts in self.splits.items():
            paths = {
                p for t in trackers for c in cuts if c.video for p in t.get_input_paths(c.video)
            }
            paths |= {cut.audio for cut in cuts if cut.audio}
            keys[split] = compute_fingerprint(cuts, get_file_signatures(sorted(paths)))
        return keys

    def _get_output_path(self, subdirectory: str, config: Any) -> Path:
        return self.output_directory / subdirectory / compute_fingerprint(config)[:16]


def _read_splits(directory: Path) -> CutsBySplit:
    return {split: read_cuts(path) for split, path in find_manifests(directory).items()}
