import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from avsr.base import storage
from avsr.base.cache import compute_fingerprint
from avsr.base.errors import UserError
from avsr.experiments.learning_curves import create_learning_curve_plots
from avsr.features.av_input import AudioVisualInput
from avsr.features.dct import Dct
from avsr.features.mfcc import FilterBank, Mfcc
from avsr.features.pipeline import Concat, FeaturePipeline
from avsr.features.pixels import DownsampledPixels
from avsr.features.transforms import Cmvn, Deltas
from avsr.media.noise import NoiseCondition, WhiteNoise
from avsr.models.network import ValidationRecord
from avsr.models.tdnn import InputSpec
from avsr.recognition.recognizer import Recognizer
from avsr.recognition.stream import find_stream_path
from avsr.training import StreamConfig
from avsr.training.networks import TdnnEnhancementTrainer, TdnnTrainer
from avsr.training.neural.batches import Batch, BatchSampler, FeatureNormalizer
from avsr.training.neural.config import AugmentationConfig, NetworkConfig
from avsr.training.neural.criteria import CrossEntropy
from avsr.training.neural.dataset import FrameBuffer
from avsr.training.neural.image_augmentation import sample_image_transforms
from avsr.training.neural.module import TrainableTdnn
from avsr.training.neural.train_loop import TrainingStage
from avsr.training.neural.validation import should_keep_checkpoint, should_stop_early
from tests.training.helpers import NUMBA, count_errors, train_recognizer
from tests.training.vowel_corpus import synthesize_cuts

NOISY = NoiseCondition(WhiteNoise(), 0.0)
SMALL_NETWORK = {"width": 32, "dilations": (1, 2), "learning_rate": 0.02}
FBANK = FeaturePipeline(FilterBank(), (Cmvn(),))
NO_AUGMENTATION = AugmentationConfig(**dict.fromkeys(vars(AugmentationConfig()), 0))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Training cuts, dev cuts, and a GMM recognizer that aligns them."""
    directory = tmp_path_factory.mktemp("vowels")
    train, dev = synthesize_cuts(directory, "train", 12), synthesize_cuts(directory, "dev", 3)
    gmm = train_recognizer(train, directory, StreamConfig(Mfcc(), (Cmvn(), Deltas())))
    return SimpleNamespace(train=train, dev=dev, gmm=gmm)


def train_network(corpus, directory, trainer, pipeline=FBANK, **options):
    config = StreamConfig(pipeline.extractor, pipeline.steps, trainer)
    return train_recognizer(
        corpus.train, directory, config, corpus.gmm, dev_cuts=corpus.dev, **options
    )


def make_curve(*error_counts):
    return [
        ValidationRecord(epoch, "", 0.0, count, 600) for epoch, count in enumerate(error_counts)
    ]


def test_exported_tdnn_matches_torch():
    rng = np.random.default_rng(0)
    features = rng.normal(2, 3, (40, 8)).astype(np.float32)
    blocks = np.hsplit(features, [3])
    normalizers = [FeatureNormalizer.from_features(block) for block in blocks]
    audio, video = ((x - n.mean) / n.std for x, n in zip(blocks, normalizers, strict=True))
    inputs = torch.from_numpy(np.hstack([audio.reshape(10, 12), video[::4]]))[None]
    specs = InputSpec(3, uses_audio=True), InputSpec(5, uses_audio=False)
    module = TrainableTdnn(specs, 7, NetworkConfig(width=16))
    module(3 * inputs + 1, rng)  # updates the running statistics of batch norm
    expected = module.eval()(inputs, rng)[0].detach().numpy()
    np.testing.assert_allclose(module.export(normalizers)(features), expected, atol=1e-4)
    assert module.export(normalizers)(features[:1]).shape == (1, 7)


def test_trained_network_loads_and_decodes_without_torch(corpus, tmp_path):
    trainer, model = TdnnTrainer(**SMALL_NETWORK, epochs=22, mmi_epochs=2), tmp_path / "models/net"
    train_network(corpus, tmp_path, trainer).save(model)
    recognizer, cut = Recognizer.load(model), corpus.dev[0]
    assert count_errors(recognizer, corpus.dev) <= 1
    last = recognizer.streams[0].model.curve[-1]
    assert (last.epoch, last.criterion, last.dev_words) == (24, "MMI", 18)
    assert [path.name for path in tmp_path.iterdir()] == ["models"]
    [plot] = create_learning_curve_plots(tmp_path)
    assert plot.title == "net" and len(plot.draw().axes[1].lines) == 2
    script = (
        "import sys, avsr; from avsr.training import ModelTrainer; ModelTrainer.get_registry()\n"
        "print(avsr.Recognizer.load(sys.argv[1]).transcribe(sys.argv[2]), 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, model, cut.audio], text=True)
    assert output.split() == [*cut.words, "False"]


@pytest.mark.parametrize(("interrupted_seed", "expected_first_epoch"), [(0, 1), (1, 0)])
def test_resumed_training_matches_uninterrupted(
    corpus, tmp_path, monkeypatch, interrupted_seed, expected_first_epoch
):
    """A checkpoint from a run with another seed must be ignored."""
    trainer, epochs = TdnnTrainer(**SMALL_NETWORK, epochs=4), []
    save, get_learning_rate = storage.save, TrainingStage.get_learning_rate

    def save_and_interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    def record_epoch(stage, elapsed_epochs):
        epochs.append(int(elapsed_epochs))
        return get_learning_rate(stage, elapsed_epochs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "save", save_and_interrupt)
        train_network(corpus, tmp_path, replace(trainer, seed=interrupted_seed))
    monkeypatch.setattr(TrainingStage, "get_learning_rate", record_epoch)
    resumed = train_network(corpus, tmp_path, trainer)
    assert epochs[0] == expected_first_epoch
    assert compute_fingerprint(resumed) == compute_fingerprint(
        train_network(corpus, tmp_path, trainer)
    )


def test_unit_loss_ignores_state_within_word(corpus):
    lexicon = corpus.gmm.graph_compiler.lexicon
    _, target_pdf_ids, other_pdf_ids, *_ = lexicon.unit_pdf_ids
    batch = Batch(np.zeros(0), np.zeros((1, 1, 4), int), np.ones((1, 1, 4), np.float32))
    context = SimpleNamespace(graph_compiler=corpus.gmm.graph_compiler, pdf_count=lexicon.pdf_count)
    buffer = SimpleNamespace(pdf_ids=np.array([target_pdf_ids[0]]))

    def compute_unit_loss(predicted_pdf_id):
        outputs = 5 * torch.eye(lexicon.pdf_count)[None, [predicted_pdf_id]]
        total, state_loss = (
            CrossEntropy(context, w).compute_loss(outputs, batch, buffer) for w in (1.0, 0.0)
        )
        return float(total - state_loss)

    expected = compute_unit_loss(target_pdf_ids[0])
    assert compute_unit_loss(target_pdf_ids[-1]) == pytest.approx(expected, abs=1e-5)
    assert compute_unit_loss(other_pdf_ids[0]) > expected + 1


def test_stream_dropout_allows_decoding_from_either_input(corpus, tmp_path):
    inputs = [FeaturePipeline(FilterBank(12, 20, high), (Cmvn(),)) for high in (3500, 4000)]
    augment = replace(NO_AUGMENTATION, stream_dropout=0.6)
    trainer = TdnnTrainer(**SMALL_NETWORK, epochs=35, augment=augment)
    recognizer = train_network(corpus, tmp_path, trainer, FeaturePipeline(Concat(tuple(inputs))))
    [stream], compiler = recognizer.streams, recognizer.graph_compiler
    for input_mask in np.eye(2, dtype=np.float32).repeat(12, axis=1):
        for cut in corpus.dev[:6]:
            features = input_mask * stream.pipeline(AudioVisualInput.from_utterance(cut))
            path = find_stream_path(stream.model, features, compiler.decoding_graph, NUMBA)
            word_ids = compiler.decoding_graph.words[path.arcs]
            assert tuple(compiler.lexicon.words[i] for i in word_ids[word_ids > 0]) == cut.words


def test_enhancement_reduces_squared_error(corpus, tmp_path):
    pipeline = corpus.gmm.streams[0].pipeline
    trainer = TdnnEnhancementTrainer(**SMALL_NETWORK, epochs=10, augment=NO_AUGMENTATION)
    model = train_network(corpus, tmp_path, trainer, pipeline, conditions=[NOISY]).streams[0].model
    av_input = AudioVisualInput.from_utterance(corpus.dev[0])
    clean, noisy = pipeline(av_input), pipeline(av_input.add_noise(NOISY, "test"))
    enhanced = model.enhance_features(noisy)
    assert np.square(enhanced - clean).mean() < 0.7 * np.square(noisy - clean).mean()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_network_trained_on_cuda_decodes_on_cpu(corpus, tmp_path):
    trainer = TdnnTrainer(**SMALL_NETWORK, epochs=40, mmi_epochs=3, augment=NO_AUGMENTATION)
    torch.cuda.reset_peak_memory_stats()
    recognizer = train_network(corpus, tmp_path, trainer, device="cuda")
    assert torch.cuda.max_memory_allocated() > 0
    assert count_errors(recognizer, corpus.dev) <= len(corpus.dev) // 4


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_train_raises_without_cuda(corpus, tmp_path):
    with pytest.raises(UserError, match="--device cpu"):
        train_network(corpus, tmp_path, TdnnTrainer(), device="cuda")


@pytest.mark.parametrize("extractor", [Dct(20, size=16), DownsampledPixels(8, size=16)])
def test_image_transforms_match_features_of_flipped_image(extractor):
    rng = np.random.default_rng(0)
    image = cv2.blur(rng.integers(0, 255, (16, 16), np.uint8), (3, 3))
    original, flipped = extractor.transformed(np.array([image, image[:, ::-1]]))
    augment = replace(NO_AUGMENTATION, flip=True)
    transforms = sample_image_transforms(FeaturePipeline(extractor), augment, rng)
    matches = [
        [np.allclose(original @ t, x, atol=0.05) for x in (original, flipped)] for t in transforms
    ]
    assert np.any(matches, axis=1).all() and np.any(matches, axis=0).all()
    assert not sample_image_transforms(FeaturePipeline(extractor, (Deltas(),)), augment, rng)


def test_crossovers_join_cuts_at_equal_pdfs():
    pdf_ids = np.tile(np.arange(20).repeat(5), 40)
    features = np.column_stack([pdf_ids, np.arange(4000)]).astype(np.float32)
    buffer = FrameBuffer(
        [None] * 40, np.arange(0, 4001, 100), [features], pdf_ids, np.ones(4000), [0]
    )
    identity = FeatureNormalizer(np.zeros(2, np.float32), np.ones(2, np.float32))
    augment = replace(NO_AUGMENTATION, crossovers=3, speed=0.2)
    sampler = BatchSampler([InputSpec(2, True)], [identity], [[]], augment)
    batch = next(sampler.iter_chunk_batches(buffer, np.random.default_rng(0)))
    frames = batch.frame_indices.ravel()
    np.testing.assert_array_equal(batch.inputs.reshape(-1, 2), features[frames])
    is_interior = (pdf_ids[frames[:-1]] > 0) & (pdf_ids[frames[:-1]] < 18)
    assert set(np.diff(pdf_ids[frames])[is_interior]) == {0, 1}
    assert np.count_nonzero(np.diff(frames // 100)[is_interior]) > 20


def test_should_keep_checkpoint_tolerates_sampling_noise():
    assert should_keep_checkpoint(make_curve(90, 25, 27))
    assert not should_keep_checkpoint(make_curve(90, 25, 40))


@pytest.mark.parametrize(("error_count", "expected"), [(25, True), (26, False)])
def test_should_keep_checkpoint_has_no_tolerance_for_mmi(error_count, expected):
    curve = [*make_curve(90, 25), ValidationRecord(2, "MMI", 0.0, error_count, 600)]
    assert should_keep_checkpoint(curve) == expected


def test_should_stop_early_after_three_rejected_checkpoints():
    assert not should_stop_early(make_curve(90, 25, 27, 28, 26))
    assert not should_stop_early(make_curve(25, 40, 50))
    assert should_stop_early(make_curve(90, 25, 40, 45, 50))
