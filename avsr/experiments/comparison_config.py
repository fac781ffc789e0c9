"""The YAML file of `avsr compare`: tables of named rows, each of which describes a recognizer."""

import dataclasses
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from avsr.base import ConfigError, UserError, read_config
from avsr.corpus import Utterance
from avsr.corpus.text import Words
from avsr.experiments.normalization import select_score_function
from avsr.features import Extractor, FeatureTransform, VisualExtractor
from avsr.graph import LangConfig, Units, read_lang_config
from avsr.lips import DEFAULT_TRACKER, Tracker
from avsr.scoring import WerScorer
from avsr.training import ModelTrainer, StreamConfig, SweepConfig

MAX_STREAMS = 4


@dataclass(frozen=True, kw_only=True)
class StreamOverrides:
    """Unset options are inherited. The order of precedence is stream, row, table, file."""

    config: Path | None = None  # a stream config, such as video.yaml, with defaults for the rest
    extractor: Extractor | None = None
    first_steps: tuple[FeatureTransform, ...] | None = None  # applied before `steps`
    steps: tuple[FeatureTransform, ...] | None = None
    model: ModelTrainer | None = None


@dataclass(frozen=True, kw_only=True)
class SystemOverrides(StreamOverrides):
    tracker: Tracker | None = None
    lang: Path | None = None
    units: Units | None = None  # overrides the units in `lang`
    silence_states: int | None = None
    align_with: tuple[Path, ...] | None = None  # stream configs; each model aligns for the next


@dataclass(frozen=True, kw_only=True)
class RowConfig(SystemOverrides):
    name: str
    streams: tuple[StreamOverrides, ...] = ()  # trained separately, with weights tuned on dev
    published: Mapping[str, float] = field(default_factory=dict)  # by column

    def __post_init__(self) -> None:
        if self.streams and self.extractor:
            raise ConfigError(f"`{self.name}` has both `streams` and an `extractor`: remove one.")
        if len(self.streams) > MAX_STREAMS:
            raise ConfigError(
                f"`{self.name}` must have at most {MAX_STREAMS} `streams`, got {len(self.streams)}."
            )


@dataclass(frozen=True)
class ColumnConfig:
    """A split, optionally restricted to `speakers` and to each sentence's `last_words`."""

    name: str
    split: str
    speakers: tuple[str, ...] = ()
    last_words: int | None = None
    interval: bool = False  # show the confidence interval in Markdown; the CSV always has it

    def __post_init__(self) -> None:
        if self.last_words is not None and self.last_words < 1:
            raise ConfigError(f"`last_words` must be at least 1, got {self.last_words}.")

    def select_cuts(self, cuts: Sequence[Utterance]) -> list[Utterance]:
        return [cut for cut in cuts if not self.speakers or cut.speaker in self.speakers]

    def score(self, cuts: Sequence[Utterance], hypotheses: Mapping[str, Words]) -> WerScorer:
        start = -(self.last_words or 0)
        references = {cut.id: cut.words[start:] for cut in self.select_cuts(cuts)}
        score = select_score_function(references)
        return score(references, {key: words[start:] for key, words in hypotheses.items()})


@dataclass(frozen=True, kw_only=True)
class TableConfig(SystemOverrides):
    title: str
    rows: tuple[RowConfig, ...]
    caption: str = ""
    columns: tuple[ColumnConfig, ...] = ()  # overrides the file's columns

    def __post_init__(self) -> None:
        if not self.rows:
            raise ConfigError(f"`{self.title}` has no rows.")
        _require_unique("rows", [row.name for row in self.rows])


@dataclass(frozen=True, kw_only=True)
class ComparisonConfig(SystemOverrides):
    tables: tuple[TableConfig, ...]
    measure: Literal["wer", "accuracy"] = "wer"
    columns: tuple[ColumnConfig, ...] = (
        ColumnConfig("Dev", "dev"),
        ColumnConfig("Test", "test", interval=True),
    )
    lm_scales: tuple[float, ...] = SweepConfig.lm_scales
    penalties: tuple[float, ...] = SweepConfig.penalties

    def __post_init__(self) -> None:
        if not (self.tables and self.columns):
            raise ConfigError("`tables` and `columns` must not be empty.")
        _require_unique("tables", [table.title for table in self.tables])
        for table in self.tables:
            names = [column.name for column in self.get_columns(table)]
            _require_unique("columns", names)
            if unknown := {name for row in table.rows for name in row.published} - set(names):
                raise ConfigError(f"`published` names `{min(unknown)}`, which is not a column.")
        self.make_sweep_config()  # validates `lm_scales` and `penalties`

    def get_columns(self, table: TableConfig) -> tuple[ColumnConfig, ...]:
        return table.columns or self.columns

    def make_sweep_config(self) -> SweepConfig:
        return SweepConfig((), babble=False, lm_scales=self.lm_scales, penalties=self.penalties)


def _require_unique(plural_noun: str, names: list[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigError(f"two {plural_noun} are named `{duplicates[0]}`: rename one.")


@dataclass(frozen=True)
class SystemSpec:
    """Everything but the data that determines a trained one-stream recognizer."""

    stream: StreamConfig
    lang: LangConfig
    tracker: Tracker  # DEFAULT_TRACKER for an audio-only stream
    alignment_system: "SystemSpec | None"  # None for a flat start

    @property
    def extractor(self) -> Extractor:
        assert self.stream.extractor is not None
        return self.stream.extractor

    @property
    def chain(self) -> list["SystemSpec"]:
        """This system, followed by those that must be trained before it."""
        return [self, *(self.alignment_system.chain if self.alignment_system else [])]

    @property
    def visual_extractors(self) -> list[VisualExtractor]:
        return self.extractor.get_visual_extractors()


@dataclass(frozen=True)
class ConfigResolver:
    """Resolves the file names in the YAML file `path`."""

    path: Path
    fallback_directory: Path | None = None  # for files that are not in the directory of `path`

    def resolve(self, name: Path) -> Path:
        paths = [base / name for base in (self.path.parent, self.fallback_directory) if base]
        return next(filter(Path.exists, paths), paths[0]).resolve()

    def read_stream_config(self, name: Path) -> StreamConfig:
        return read_config(StreamConfig, self.resolve(name))


def resolve_row_systems(
    resolver: ConfigResolver, config: ComparisonConfig, table: TableConfig, row: RowConfig
) -> list[SystemSpec]:
    """Merge the overrides of every level, and return one system per stream of `row`."""
    systems = []
    for stream in row.streams or [StreamOverrides()]:
        levels = [_get_overrides(level, resolver) for level in (stream, row, table, config)]
        merged = SystemOverrides(**ChainMap(*levels))
        steps = (*(merged.first_steps or ()), *(merged.steps or ()))
        chain = [resolver.read_stream_config(name) for name in merged.align_with or ()]
        chain.append(StreamConfig(merged.extractor, steps, merged.model or StreamConfig.model))
        lang, system = _resolve_lang_config(merged, resolver), None
        for stream_config in chain:
            if stream_config.extractor is None:
                raise UserError(
                    f"{resolver.path}: give `{row.name}` and each of its `align_with` files "
                    "an `extractor`."
                )
            tracker = merged.tracker if stream_config.extractor.get_visual_extractors() else None
            system = SystemSpec(stream_config, lang, tracker or DEFAULT_TRACKER, system)
        assert system is not None
        systems.append(system)
    return systems


def _get_overrides(level: StreamOverrides, resolver: ConfigResolver) -> dict[str, Any]:
    """Return the options that `level` sets, which take precedence over its `config` file."""
    values = {f.name: getattr(level, f.name, None) for f in dataclasses.fields(SystemOverrides)}
    overrides = {name: value for name, value in values.items() if value is not None}
    if level.config is None:
        return overrides
    return {"first_steps": (), **vars(resolver.read_stream_config(level.config)), **overrides}


def _resolve_lang_config(overrides: SystemOverrides, resolver: ConfigResolver) -> LangConfig:
    lang = read_lang_config(resolver.resolve(overrides.lang)) if overrides.lang else LangConfig()
    if overrides.silence_states is not None:
        lang = replace(lang, silence_states=overrides.silence_states)
    return replace(lang, units=overrides.units or lang.units)
