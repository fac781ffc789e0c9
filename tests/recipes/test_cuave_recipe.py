import re
import subprocess
import sys

from tests.local.cuave_from_grid import write_cuave_from_grid
from tests.recipes.running import ROOT, read_wers, run_recipe


def test_cuave_recipe_recognizes_demo_corpus_and_marks_it_generated(tmp_path):
    corpus, exp = tmp_path / "corpus", tmp_path / "exp"
    script = ROOT / "local/make_demo_corpus.py"
    subprocess.run([sys.executable, script, corpus, "--speakers", "5", "--rounds", "2"], check=True)
    run_recipe("cuave", exp, "--corpus", corpus, "--engine", "numba")
    assert read_wers(exp)["audio", "clean", "", "clean"] < 30
    for name in "results.csv", "RESULTS.md", "report.html":
        assert "generated" in (exp / name).read_text().lower()

    for shared_file in ROOT.glob("utils/conf/*-net.yaml"):
        short_config = re.sub(r"epochs: \d+", "epochs: 2", shared_file.read_text())
        (tmp_path / "conf" / shared_file.name).write_text(short_config)
    run_recipe("cuave", exp, "--corpus", corpus, "--engine", "numba", "--neural", "true")
    wers = read_wers(exp)
    assert {"audio-net", "video-net", "av-net", "hybrid-net"} <= {key[0] for key in wers}
    assert wers["audio-blend", "multi", "", "clean"] < 50  # random guessing gives 90


def test_cuave_recipe_recognizes_real_digits_in_long_recordings(shared, tmp_path):
    corpus, exp = tmp_path / "corpus", tmp_path / "exp"
    write_cuave_from_grid(shared / "data/grid", corpus, speakers=5, rounds=2)
    run_recipe("cuave", exp, "--corpus", corpus, "--task", "isolated", "--part", "all")
    wers = read_wers(exp)
    assert wers["audio", "clean", "", "clean"] < 25
    assert wers["video", "clean", "", "clean"] < 70  # random guessing gives 90
    assert "generated" not in (exp / "RESULTS.md").read_text().lower()
