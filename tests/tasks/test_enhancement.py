from dataclasses import replace

import numpy as np
import pytest

from avsr.features.av_input import AudioVisualInput
from avsr.media.audio import read_samples
from avsr.tasks.enhancement import enhancer
from avsr.tasks.enhancement.enhancer import Enhancer, apply_spectral_gains
from tests.tasks.helpers import iter_inputs_with_interferer, run_avsr


@pytest.mark.parametrize("sample_count", [100, 4000, 4321])
def test_apply_spectral_gains_is_identity_for_unit_gains(sample_count):
    samples = np.random.default_rng(0).normal(0, 0.1, sample_count).astype(np.float32)
    gains = np.ones((round(sample_count / 160), 257))
    np.testing.assert_allclose(apply_spectral_gains(samples, gains), samples, atol=1e-6)


def test_apply_spectral_gains_removes_masked_frequencies():
    times = np.arange(16000) / 16000
    low, high = (np.sin(2 * np.pi * hertz * times).astype(np.float32) for hertz in (500, 4000))
    gains = np.ones((100, 257))
    gains[:, 64:] = 0
    filtered = apply_spectral_gains(low + high, gains)
    np.testing.assert_allclose(filtered[800:-800], low[800:-800], atol=1e-3)


def test_apply_spectral_gains_aligns_frames_with_samples():
    gains = np.ones((100, 257)) * (np.arange(100) >= 50)[:, None]
    filtered = apply_spectral_gains(np.ones(16000, np.float32), gains)
    assert np.argmax(filtered > 0.5) == pytest.approx(8000, abs=8)


def test_enhance_with_video_improves_stoi(enhancer_model, dev_cuts):
    stoi = pytest.importorskip("pystoi").stoi
    enhance, scores = Enhancer.load(enhancer_model).enhance, []
    for cut, noisy in iter_inputs_with_interferer(dev_cuts):
        waveforms = noisy.samples, enhance(replace(noisy, series={})), enhance(noisy)
        scores.append([stoi(cut.load_audio(), waveform, 16000) for waveform in waveforms])
    unprocessed, without_video, with_video = np.mean(scores, axis=0)
    assert with_video > max(unprocessed, without_video) + 0.01


def test_enhance_is_not_degraded_by_unknown_face(enhancer_model, unseen_clips):
    stoi = pytest.importorskip("pystoi").stoi
    enhance, scores = Enhancer.load(enhancer_model).enhance, []
    for _, clean in unseen_clips:
        waveforms = enhance(replace(clean, series={})), enhance(clean)
        scores.append([stoi(clean.samples, waveform, 16000) for waveform in waveforms])
    without_video, with_video = np.mean(scores, axis=0)
    assert with_video > without_video


def test_enhance_corrects_mirrored_video(enhancer_model, dev_cuts):
    model, (_, noisy) = Enhancer.load(enhancer_model), next(iter_inputs_with_interferer(dev_cuts))
    [extractor] = model.recognizer.visual_extractors
    series = noisy.series[extractor.key]
    series = replace(series, values=extractor.mirror(series.values))
    mirrored = replace(noisy, series={**noisy.series, extractor.key: series})
    np.testing.assert_allclose(model.enhance(mirrored), model.enhance(noisy), atol=1e-5)


def test_enhance_processes_each_sample_once_across_chunks(enhancer_model, dev_cuts, monkeypatch):
    monkeypatch.setattr(enhancer, "CHUNK_SECONDS", 1.3)
    monkeypatch.setattr(enhancer, "apply_spectral_gains", lambda samples, gains: -samples)
    av_input = AudioVisualInput.from_utterance(dev_cuts[0])
    enhanced = Enhancer.load(enhancer_model).enhance(av_input)
    np.testing.assert_array_equal(enhanced, -av_input.samples)


def test_enhance_apply_skips_bad_files(enhancer_model, dev_cuts, edge_cases, tmp_path, caplog):
    files = [dev_cuts[0].video, edge_cases / "audio $é.wav", edge_cases / "no_face.mp4"]
    bad_files = [edge_cases / name for name in ("corrupt.mp4", "no_audio.mp4", "short.wav")]
    result = run_avsr("enhance", "apply", enhancer_model, *bad_files, *files, "--out-dir", tmp_path)
    output_paths = result.stdout.splitlines()
    assert output_paths == [f"{tmp_path / file.stem}.wav" for file in files]
    for file, output_path in zip(files, output_paths, strict=True):
        assert np.corrcoef(read_samples(file), read_samples(output_path))[0, 1] > 0.8
    assert all(file.name in caplog.text for file in bad_files)


def test_enhance_apply_refuses_to_overwrite_input(enhancer_model, edge_cases):
    original = (file := edge_cases / "audio $é.wav").read_bytes()
    run_avsr("enhance", "apply", enhancer_model, file, "--out-dir", edge_cases, exit_code=1)
    assert file.read_bytes() == original
