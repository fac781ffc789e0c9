"""Training of single-stream recognizers, and their combination into multi-stream ones."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from avsr.base import ConfigError, Executor, UserError, check_ranges, compute_fingerprint
from avsr.corpus import Utterance
from avsr.decoding import Engine
from avsr.features import AudioVisualInput, Concat, Extractor, FeaturePipeline, FeatureTransform
from avsr.graph import GraphCompiler, Lang
from avsr.lips import Tracker
from avsr.models import Estimable
from avsr.models.ensemble import LogLinearEnsemble
from avsr.recognition import AcousticModel, DecodingParams, FixedWeights, Stream
from avsr.recognition.fusion import Fusion, JointDecoding
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.training.alignments import Aligner, compute_forced_alignment, get_single_stream
from avsr.training.conditions import TrainingExample
from avsr.training.em import EmRound, EmState
from avsr.training.equal_align import compute_equal_alignment
from avsr.training.model_trainer import GmmTrainer, ModelTrainer, TrainingContext
from avsr.training.shards import Shard, write_shards
from avsr.training.sync_training import fit_segmenter_and_sync_model
from avsr.training.transform_estimation import fit_pipeline, needs_fitting


@dataclass(frozen=True)
class StreamConfig:
    """The schema of `conf/audio.yaml` and other single-stream configs."""

    extractor: Extractor | None = None  # None if the features come from other models
    steps: tuple[FeatureTransform, ...] = ()
    model: ModelTrainer = GmmTrainer()


@dataclass(frozen=True)
class FusionConfig:
    """The schema of `conf/multistream.yaml` and other multi-stream configs."""

    asynchrony: int = 0  # the maximum lead of one stream over another within a unit, in states
    fusion: Fusion = JointDecoding()
    rounds: tuple[EmRound, ...] = ()  # of joint re-estimation
    weights: tuple[float, ...] | None = None  # the stream weights before tuning; equal if None
    update_emissions: bool = True  # if False, `rounds` re-estimate only the transitions
    blend: bool = False  # merge into one log-linear stream, whose `weights` are never tuned

    def __post_init__(self) -> None:
        check_ranges(self, asynchrony="[0, 8]")
        if self.blend and (self.asynchrony or self.rounds):
            raise ConfigError("`blend` makes a single stream: remove `asynchrony` and `rounds`.")


@dataclass(frozen=True)
class Trainer:
    examples: Sequence[TrainingExample]
    output_directory: Path  # shards are written next to it, where remote workers can read them
    engine: Engine
    executor: Executor
    dev_cuts: Sequence[Utterance] = ()  # for early stopping of networks
    device: str = "cpu"  # for network training

    @property
    def cuts(self) -> list[Utterance]:
        return [cut for cut, _ in self.examples]

    def train(
        self,
        info: SystemInfo,
        config: StreamConfig,
        start: Lang | Recognizer,
        tracker: Tracker,
        alignments: Aligner | None = None,
    ) -> Recognizer:
        """Train a single-stream recognizer.

        If `start` is a lang, training starts from an equal alignment, and otherwise from the forced
        alignment of that recognizer. `alignments` replaces either with precomputed ones.
        """
        if config.extractor is None:
            raise UserError("Name an `extractor` in the configuration, or use --features-from.")
        if isinstance(start, Lang):
            compiler, alignment_stream = GraphCompiler.from_lang(start), None
            aligner = alignments or partial(compute_equal_alignment, compiler.lexicon)
        else:
            compiler, alignment_stream = start.graph_compiler, get_single_stream(start)
            aligner = alignments or partial(compute_forced_alignment, start, self.engine)
        self._require_known_words(compiler)
        copy_count = 1 if config.model.mixes_noise else None
        examples = [(cut, conditions[:copy_count]) for cut, conditions in self.examples]
        with self._open_shard_directory() as directory:
            extractor, shards = self._extract_features(
                config.extractor, examples, aligner, compiler.lexicon.pdf_count, directory
            )
            stream, compiler = self.train_stream(
                info.system,
                replace(config, extractor=extractor),
                compiler,
                shards,
                alignment_stream,
            )
        recognizer = Recognizer(info, AcousticModel((stream,), compiler), tracker)
        return fit_segmenter_and_sync_model(recognizer, self.cuts)

    def train_stream(
        self,
        name: str,
        config: StreamConfig,
        graph_compiler: GraphCompiler,
        shards: Sequence[Shard],
        alignment_stream: Stream | None = None,
    ) -> tuple[Stream, GraphCompiler]:
        """Fit the projections and the model of `config` on `shards` of its extractor's features."""
        assert config.extractor is not None
        pipeline = fit_pipeline(
            FeaturePipeline(config.extractor, config.steps),
            shards,
            graph_compiler.lexicon.pdf_count,
            self.executor,
        )
        context = TrainingContext(
            graph_compiler,
            self._transform_shards(shards, [pipeline]) if pipeline.steps else shards,
            self.engine,
            self.executor,
            pipeline,
            alignment_stream,
            tuple(dict.fromkeys(c for _, conditions in self.examples for c in conditions)),
            self.dev_cuts,
            self.device,
            self._get_work_directory("checkpoint"),
        )
        model, graph_compiler = config.model.train(context)
        return Stream(name, pipeline, model), graph_compiler

    def combine(
        self, info: SystemInfo, config: FusionConfig, recognizers: Sequence[Recognizer]
    ) -> Recognizer:
        """Build a multi-stream or product HMM, with the topology of the first of `recognizers`."""
        streams = tuple(map(get_single_stream, recognizers))
        if len({compute_fingerprint(r.graph_compiler.lexicon) for r in recognizers}) > 1:
            raise UserError(
                "The models have different words or states: train them with one `lang`."
            )
        weights = config.weights or (1 / len(streams),) * len(streams)
        if len(weights) != len(streams):
            raise UserError(
                f"`weights` needs {len(streams)} values, one per stream, got {len(weights)}."
            )
        if config.blend:
            streams, weights = (self._blend_streams(info.system, streams, weights),), (1.0,)
        compiler = recognizers[0].graph_compiler.to_multi_stream(len(streams), config.asynchrony)
        model = AcousticModel(streams, compiler, config.fusion)
        if config.rounds:
            model = self._reestimate(model, config, weights)
        tracker = next((r for r in recognizers if r.visual_extractors), recognizers[0]).tracker
        combined = Recognizer(info, model, tracker, DecodingParams(FixedWeights(weights)))
        return fit_segmenter_and_sync_model(combined, self.cuts)

    def _blend_streams(
        self, name: str, streams: Sequence[Stream], weights: tuple[float, ...]
    ) -> Stream:
        concat = Concat(tuple(stream.pipeline for stream in streams))
        av_inputs = (
            AudioVisualInput.from_utterance(cut) for cut in self.cuts if not cut.load_error
        )
        av_input = next((x for x in av_inputs if concat.get_frame_mask(x).any()), None)
        if av_input is None:
            raise UserError("No cut has the audio and video that these models need.")
        feature_dims = tuple(pipeline(av_input).shape[1] for pipeline in concat.pipelines)
        ensemble = LogLinearEnsemble(tuple(s.model for s in streams), feature_dims, weights)
        return Stream(name, FeaturePipeline(concat), ensemble)

    def _reestimate(
        self, model: AcousticModel, config: FusionConfig, weights: tuple[float, ...]
    ) -> AcousticModel:
        """Run `config.rounds` of EM on the joint alignment of all streams."""
        emissions = tuple(s.model for s in model.streams if isinstance(s.model, Estimable))
        if len(emissions) < len(model.streams):
            raise UserError("EM cannot re-estimate one of these models: remove `rounds`.")
        self._require_known_words(model.graph_compiler)
        pipelines = [stream.pipeline for stream in model.streams]
        extractors = [pipeline.extractor for pipeline in pipelines]
        aligner = partial(compute_equal_alignment, model.lexicon)
        state = EmState(
            model.graph_compiler, emissions, self.engine, weights, config.update_emissions
        )
        with self._open_shard_directory() as directory:
            shards = write_shards(self.examples, extractors, aligner, directory, self.executor)
            shards = self._transform_shards(shards, pipelines)
            state = state.train(config.rounds, shards, self.executor, "joint EM")
        streams = tuple(
            replace(s, model=m) for s, m in zip(model.streams, state.models, strict=True)
        )
        return replace(model, streams=streams, graph_compiler=state.graph_compiler)

    def _extract_features(
        self,
        extractor: Extractor,
        examples: Sequence[TrainingExample],
        aligner: Aligner,
        pdf_count: int,
        directory: Path,
    ) -> tuple[Extractor, list[Shard]]:
        """Fit any projections nested in a `concat`, and return that extractor with its shards."""

        def fit_nested(pipeline: FeaturePipeline) -> FeaturePipeline:
            nested, shards = self._extract_features(
                pipeline.extractor, examples, aligner, pdf_count, directory
            )
            return fit_pipeline(
                replace(pipeline, extractor=nested), shards, pdf_count, self.executor
            )

        if isinstance(extractor, Concat):
            extractor = Concat(
                tuple(fit_nested(p) if needs_fitting(p) else p for p in extractor.pipelines)
            )
        return extractor, write_shards(examples, [extractor], aligner, directory, self.executor)

    def _transform_shards(
        self, shards: Sequence[Shard], pipelines: Sequence[FeaturePipeline]
    ) -> list[Shard]:
        task = partial(Shard.write_transformed_features, pipelines=pipelines)
        return list(self.executor.map(task, shards))

    def _require_known_words(self, graph_compiler: GraphCompiler) -> None:
        words = (word for cut in self.cuts for word in cut.words)
        graph_compiler.lexicon.require_known_words(
            words, "The training manifest", "run `avsr lang` on these cuts first"
        )

    def _get_work_directory(self, suffix: str) -> Path:
        directory = self.output_directory.absolute()
        return directory.with_name(f".{directory.name}.{suffix}")

    @contextmanager
    def _open_shard_directory(self) -> Iterator[Path]:
        directory = self._get_work_directory("shards")
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
