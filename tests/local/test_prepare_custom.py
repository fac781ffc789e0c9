import numpy as np
import pytest
from click.testing import CliRunner
from prepare_custom import main

from avsr.corpus.manifests import find_manifests, read_cuts
from avsr.corpus.validation import validate_corpus
from tests.media.synthetic_clips import make_beep, make_flash_frames, write_clip


@pytest.mark.parametrize(
    "stream, normalise, words",
    [("audio", "true", ("привет", "мир")), ("video", "false", ("Привет,", "мир!"))],
)
def test_main_accepts_single_modality_and_non_latin_text(tmp_path, stream, normalise, words):
    (tmp_path / "clips").mkdir()
    for index in range(4):
        path = tmp_path / "clips" / f"клип {index}.mp4"
        path.with_suffix(".txt").write_text("Привет, мир!", encoding="utf-8")
        if stream == "audio":
            write_clip(path, samples=make_beep(16000))
        else:
            write_clip(path, make_flash_frames(np.arange(25) / 25))
    arguments = [str(tmp_path / "clips"), str(tmp_path / "data"), "--normalise", normalise]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    corpus = {split: read_cuts(path) for split, path in find_manifests(tmp_path / "data").items()}
    assert validate_corpus(corpus).errors == []
    [cut] = corpus["test"]
    assert cut.words == words
    assert [name for name in ("audio", "video") if getattr(cut, name)] == [stream]


def test_main_repeats_with_output_directory_inside_corpus(tmp_path, caplog):
    for index in range(3):
        write_clip(tmp_path / f"{index}.m4a", samples=make_beep(16000))
        (tmp_path / f"{index}.lab").write_text("beep")
    for _ in range(2):
        assert CliRunner().invoke(main, [str(tmp_path), str(tmp_path / "exp/data")]).exit_code == 0
    assert "is up to date" in caplog.text and "Skipped" not in caplog.text
    assert "is the corpus itself" in CliRunner().invoke(main, [str(tmp_path)] * 2).output
