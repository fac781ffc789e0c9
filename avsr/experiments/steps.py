"""The cached steps of a recipe, which the CLI, `avsr compare`, the tasks and Python users call.

`lang_step.compile_lang` is separate, to avoid these imports. Each step writes its output only if
the fingerprint of its inputs has changed:

    steps = StepRunner()
    train = CutSplit.from_manifest(Path("exp/cuts/train.jsonl.gz"))
    config = read_config(StreamConfig, Path("conf/audio.yaml"))
    steps.train(Path("exp/models/audio"), "audio", config, train, lang=lang)
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from avsr.base import Executor, UserError
from avsr.base.cache import CacheMarker, get_file_signatures, run_cached
from avsr.base.migrations import migrate
from avsr.base.storage import DESCRIPTION_FILE, check_replaceable, read_description
from avsr.corpus import Utterance, read_cuts
from avsr.decoding import Engine, NumbaEngine
from avsr.experiments.adapted_decode import decode_split_with_adaptation
from avsr.experiments.decode import decode_split
from avsr.experiments.provenance import add_fingerprints
from avsr.experiments.results import write_decodings
from avsr.features.extraction import get_split_name, load_tracker, read_degradation_name
from avsr.graph import Lang
from avsr.lips import DEFAULT_TRACKER, Tracker
from avsr.media.noise import NoisePartition
from avsr.recognition.recognizer import Recognizer, SystemInfo
from avsr.training import (
    FusionConfig,
    NoiseSweep,
    SpeakerAdapter,
    StreamConfig,
    Trainer,
    tune_recognizers,
)
from avsr.training.alignments import Aligner
from avsr.training.convert_alignments import make_converting_aligner


@dataclass(frozen=True)
class CutSplit:
    """The cuts of one split, and how their visual features were extracted."""

    name: str
    load_cuts: Callable[[], Sequence[Utterance]]  # not called by a step that is up to date
    cache_key: Any  # plain data that changes whenever the cuts or their files do
    tracker: Tracker = DEFAULT_TRACKER
    degradation: str = ""

    @classmethod
    def from_manifest(cls, path: Path) -> "CutSplit":
        load_cuts, cache_key = partial(read_cuts, path), get_file_signatures([path])
        tracker, degradation = load_tracker(path), read_degradation_name(path)
        return cls(get_split_name(path), load_cuts, cache_key, tracker, degradation)

    @cached_property
    def cuts(self) -> Sequence[Utterance]:
        return self.load_cuts()


@dataclass(frozen=True)
class StepRunner:
    engine: Engine = NumbaEngine()
    executor: Executor = field(default_factory=Executor)
    sweep: NoiseSweep = NoiseSweep()
    quiet: bool = False  # log skipped steps at DEBUG level

    def train(
        self,
        output: Path,
        system: str,
        config: StreamConfig,
        data: CutSplit,
        *,
        lang: Lang | None = None,
        alignment_model: Recognizer | None = None,
        training: str = "clean",
        dev: CutSplit | None = None,
        device: str = "cpu",
        load_alignments: Callable[[], Aligner] | None = None,
    ) -> None:
        """Train a one-stream recognizer from a flat start in `lang`, or from `alignment_model`.

        Given both, the alignments are converted to the pdfs of `lang`. `training` is `clean`,
        `multi` or a condition's name. `load_alignments` supplies precomputed alignments.
        """
        if (start := lang or alignment_model) is None:
            raise UserError("Give --lang, --align-with or both.")
        info = SystemInfo.from_training(system, training, bool(data.degradation))
        _check_same_system(output, info)

        def write() -> None:
            examples = self.sweep.make_examples(training, data.cuts)
            aligner = load_alignments() if load_alignments else None
            if lang and alignment_model:
                aligner = make_converting_aligner(
                    alignment_model, lang.lexicon, examples, self.engine
                )
            dev_cuts = dev.cuts if dev else ()
            trainer = Trainer(examples, output, self.engine, self.executor, dev_cuts, device)
            trainer.train(info, config, start, data.tracker, aligner).save(output)

        inputs = info, config, lang, alignment_model, dev and dev.cache_key
        run_cached(output, (inputs, self._get_cache_key(data, training)), write, self.quiet)

    def combine(
        self,
        output: Path,
        system: str,
        config: FusionConfig,
        recognizers: Sequence[Recognizer],
        data: CutSplit,
    ) -> None:
        """Fuse one-stream `recognizers`. Joint training uses the first one's noise conditions."""
        training = recognizers[0].info.condition or recognizers[0].info.training
        info = SystemInfo.from_training(system, training, bool(data.degradation))
        _check_same_system(output, info)

        def write() -> None:
            examples = self.sweep.make_examples(training, data.cuts)
            trainer = Trainer(examples, output, self.engine, self.executor)
            trainer.combine(info, config, recognizers).save(output)

        inputs = info, config, recognizers, self._get_cache_key(data, training)
        run_cached(output, inputs, write, self.quiet)

    def tune(self, recognizers: Mapping[Path, Recognizer], dev: CutSplit) -> None:
        """Tune each recognizer into the directory that is its key, in one pass over `dev`."""
        for output, recognizer in recognizers.items():
            _check_same_system(output, recognizer.info)
        key = self._get_cache_key(dev)
        markers = {output: CacheMarker(output, r, key) for output, r in recognizers.items()}
        outputs = [o for o, marker in markers.items() if not marker.is_up_to_date(self.quiet)]
        if outputs:
            stale = [recognizers[output] for output in outputs]
            tuned = tune_recognizers(stale, dev.cuts, self.sweep, self.engine, self.executor)
            for output, recognizer in zip(outputs, tuned, strict=True):
                recognizer.save(output)
                markers[output].write()

    def decode(
        self,
        output: Path,
        recognizers: Sequence[Recognizer],
        data: CutSplit,
        partition: NoisePartition = "test",
        condition_names: Sequence[str] = (),
        adapter: SpeakerAdapter | None = None,
    ) -> None:
        """Write the hypotheses for `condition_names` (default: the whole sweep) as JSON lines.

        Noise is drawn from `partition`. `adapter` adapts the model to each speaker first.
        """

        def write() -> None:
            conditions = [
                self.sweep.parse_condition(name, data.cuts, partition)
                for name in dict.fromkeys(condition_names)
            ] or self.sweep.make_conditions(data.cuts, partition)
            decode = partial(decode_split_with_adaptation, adapter) if adapter else decode_split
            decodings = decode(
                recognizers, data.name, data.cuts, conditions, self.engine, self.executor, partition
            )
            decodings = add_fingerprints(decodings, data.cuts, self.sweep)
            write_decodings(output, (replace(d, video=data.degradation) for d in decodings))

        inputs = recognizers, partition, condition_names, adapter, self._get_cache_key(data)
        run_cached(output, inputs, write, self.quiet)

    def _get_cache_key(self, data: CutSplit, training: str = "multi") -> Any:
        noise_key = None if training == "clean" else self.sweep.cache_key
        return data.cache_key, training, noise_key, type(self.engine).__name__, vars(self.engine)


def _check_same_system(output: Path, info: SystemInfo) -> None:
    """Reject an `output` that holds another system than `info`, even from the same command."""
    if (output / DESCRIPTION_FILE).exists():
        check_replaceable(Recognizer, output)
        system = migrate(read_description(output))["value"]["info"]["system"]
        if system != info.system:
            raise UserError(
                f"{output} holds the system `{system}`, not `{info.system}`: "
                "move it, or choose another output."
            )
