import kaldi_native_fbank as knf
import numpy as np
import pytest

from avsr.features.mfcc import Mfcc
from avsr.features.transforms import Cmvn, Deltas, Splice


@pytest.mark.parametrize("length", [500, 15999, 16080])
def test_mfcc_matches_kaldi(length):
    samples = np.random.default_rng(length).normal(100, 3000, length).astype(np.float32)
    options = knf.MfccOptions()
    options.use_energy = False
    options.frame_opts.dither, options.frame_opts.snip_edges = 0, False
    options.frame_opts.window_type = "hamming"
    options.mel_opts.num_bins = 23
    kaldi = knf.OnlineMfcc(options)
    kaldi.accept_waveform(16000, samples.tolist())
    kaldi.input_finished()
    expected = [kaldi.get_frame(frame) for frame in range(kaldi.num_frames_ready)]
    np.testing.assert_allclose(Mfcc(dynamic_range=200).extract(samples), expected, atol=5e-3)


def test_cmvn_of_mfcc_is_gain_invariant():
    samples = np.pad(np.random.default_rng(0).normal(0, 0.1, 8000), 4000).astype(np.float32)
    original, attenuated = (Cmvn()(Mfcc().extract(gain * samples)) for gain in (1, 0.01))
    np.testing.assert_allclose(original, attenuated, atol=1e-2)


def test_deltas_match_derivatives_of_parabola():
    times = np.arange(20, dtype=np.float32)
    np.testing.assert_allclose(Deltas()(times[:, None] ** 2)[10], [100, 20, 2], atol=1e-4)


def test_splice_repeats_edge_frames():
    spliced = Splice(context=1, stride=2)(np.arange(4.0)[:, None])
    assert spliced.tolist() == [[0, 0, 2], [0, 1, 3], [0, 2, 3], [1, 3, 3]]
