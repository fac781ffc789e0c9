import av
import pytest
from prepare_grid import make_entry

from avsr import Recognizer
from tests.recipes.running import read_wers, run_recipe, sample_clip_names

GREEK = ("μηδέν", "ένα", "δύο", "τρία", "τέσσερα", "πέντε", "έξι", "επτά", "οκτώ", "εννέα")


def test_custom_recipe_accepts_csv_of_audio_with_greek_text(shared, tmp_path):
    files = sorted((shared / "data/digits").glob("*_[gjt]*_[0-5].wav"))
    rows = [
        f"{file};{GREEK[int(file.name[0])].title()}!;{file.stem.split('_')[1]}" for file in files
    ]
    (tmp_path / "table.csv").write_text("\r\n".join(["File;Text;Speaker", *rows]), "utf-8-sig")
    run_recipe("custom", tmp_path / "exp", "--corpus", tmp_path / "table.csv", "--engine", "numba")
    wers = read_wers(tmp_path / "exp")
    assert {system for system, *_ in wers} == {"audio", "final"}
    assert wers["audio", "clean", "", "clean"] < 20
    held_out_file = shared / "data/digits/7_theo_20.wav"
    assert Recognizer.load(tmp_path / "exp/final").transcribe(held_out_file).text == GREEK[7]


def copy_streams(source, target, media_types):
    with av.open(source) as reader, av.open(target, "w") as writer:
        output_streams = {
            s: writer.add_stream_from_template(s) for s in reader.streams if s.type in media_types
        }
        for packet in reader.demux(*output_streams):
            if packet.dts is not None:
                packet.stream = output_streams[packet.stream]
                writer.mux(packet)


@pytest.mark.parametrize(("media_types", "max_wer"), [(("video",), 75), (("video", "audio"), 50)])
def test_custom_recipe_accepts_clips_without_word_times_or_grammar(
    shared, tmp_path, media_types, max_wer
):
    (directory := tmp_path / "my clips/ann").mkdir(parents=True)
    for name in sample_clip_names(shared / "data", "train", 81):
        source = shared / f"data/grid/video/{name}.mp4"
        copy_streams(source, directory / source.name, media_types)
        words = make_entry(("s1", source.stem), source, None).words
        (directory / f"{source.stem}.txt").write_text(" ".join(words).capitalize() + ".\n")
    run_recipe("custom", tmp_path / "exp", "--corpus", directory.parent, "--engine", "numba")
    final_wers = {
        key[3]: wer for key, wer in read_wers(tmp_path / "exp").items() if key[0] == "final"
    }
    assert final_wers["clean"] < max_wer  # most letters occur only twice in training
