"""Every command that writes, against the user's files and against its own inputs.

This module is in tests/tasks because it needs that directory's models.
"""

import shutil
from pathlib import Path
from typing import NamedTuple

import click
import pytest
from click.testing import CliRunner

from avsr.cli import main
from avsr.cli.path_types import OutputPath
from tests.recipes.running import ROOT
from tests.tasks.helpers import RAVDESS_CONF, run_avsr

MODEL = "description.json arrays.npz"
READ_ONLY_COMMANDS = {
    "doctor", "identify", "info", "intent find", "recognise-emotion", "search", "sync", "validate",
    "verify",
}  # fmt: skip


class Case(NamedTuple):
    arguments: str
    files: str  # written in {out}; or the fixture's directory whose files they are, as {name}
    input_name: str  # the input that is made to collide with the output


CASES = {
    "transcribe": Case("{model} {clip} --out-dir {out} --lattice-dir {out}", "c.txt c.slf", "clip"),
    "adapt": Case("{model} {clip} --out {out}", MODEL, "model"),
    "track": Case("{clip} --overlay {out} --sheet {out}", "c.overlay.mp4 c.sheet.jpg", "clip"),
    "align": Case("{model} {clip} --text {text} --out-dir {out}", "c.ctm", "text"),
    "score": Case("{text} {text} --details {out}", "wer ops per_utt per_spk", "text"),
    "init": Case("{out} --recipe grid", "run.sh path.sh conf/lang.yaml utils/origin.json", ""),
    "lang": Case("{out} --cuts {cuts} --config {lang} --tie {model}", MODEL, "model"),
    "vocabulary": Case("{out} {model} --config {lang}", MODEL, "model"),
    "extract": Case(
        "{data} {out} {model}", "dev.jsonl.gz degradation.txt tracker/description.json", "data"
    ),
    "attach": Case("{out} net {data} --rate 25", "dev.jsonl.gz", ""),
    "train": Case("{out} --cuts {cuts} --config {audio} --align-with {model}", MODEL, "model"),
    "combine": Case("{out} {model} {model} --cuts {cuts} --config {fusion}", MODEL, "model"),
    "tune": Case("{out}/.. {model} --cuts {cuts}", MODEL, "model"),
    "decode": Case("{out}/dev.jsonl.gz {model} --cuts {cuts}", "dev.jsonl.gz", "cuts"),
    "choose": Case("{out} {model} --cuts {cuts} --decoded {decoded}", "{final}", "model"),
    "inspect": Case("{out}/dev.jsonl.gz {model} --cuts {cuts}", "dev.jsonl.gz", "cuts"),
    "report": Case("{out}", "results.csv RESULTS.md report.html report/notes.txt", ""),
    "compare": Case("{out} --data {data} --config {text}", "comparison.md comparison.csv", "text"),
    "graph": Case(
        "{model} --out-dir {out} --draw {out}/arrays.npz",
        "graph.fst.txt graph.k2.txt labels.txt words.txt arrays.npz",
        "model",
    ),
    "export": Case("{cuts} {out}", "text wav.scp", "cuts"),
    "enrol": Case("{out} ada {clip}", MODEL, ""),
    "train-speakers": Case("{out} --cuts {data} --config {speakers}", "{speaker_model}", ""),
    "train-emotions": Case("{out} {emotion_arguments}", "{emotion_model}", ""),
    "intent fit": Case("{out} {model} --cuts {cuts}", MODEL, "model"),
    "index": Case("{out} {model} {clip}", MODEL, "model"),
    "enhance fit": Case("{out} {model} --cuts {cuts}", MODEL, "model"),
    "enhance apply": Case("{model} {clip} --out-dir {out}", "c.wav", "clip"),
    "animate fit": Case("{out} {model} --cuts {cuts}", MODEL, "model"),
    "animate speech": Case("{model} {clip} --out-dir {out}", "c.mp4", "clip"),
    "animate text": Case("{model} bin --out {out}/arrays.npz", "arrays.npz", "model"),
}


def iter_commands(group=main, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from iter_commands(command, f"{name} ")
        else:
            yield prefix + name, command


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_refused(arguments, directory):
    """Run avsr; assert that it names a path in `directory`, and changes nothing there."""
    before = read_tree(directory)
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 1 and directory.name in result.output, result.output
    assert read_tree(directory) == before
    return result.output


@pytest.fixture
def paths(grid_exp, dev_cuts, tmp_path):
    (tmp_path / "text").write_text("c bin blue\n")
    return {
        "out": tmp_path / "outputs/audio",
        "model": grid_exp / "tuned/audio",
        "final": grid_exp / "final",
        "clip": shutil.copyfile(dev_cuts[0].video, tmp_path / "c.mp4"),
        "text": tmp_path / "text",
        "data": grid_exp / "data",
        "cuts": grid_exp / "cuts/dev.jsonl.gz",
        "decoded": grid_exp / "decode/dev.jsonl",
        "lang": ROOT / "egs/grid/conf/lang.yaml",
        "audio": ROOT / "utils/conf/audio.yaml",
        "fusion": ROOT / "utils/conf/multistream.yaml",
        "speakers": RAVDESS_CONF / "text-independent.yaml",
    }


def make_arguments(name, paths, request):
    arguments = name.split()
    for token in CASES[name].arguments.split():
        is_fixture = token == "{emotion_arguments}"
        arguments += request.getfixturevalue(token[1:-1]) if is_fixture else [token.format(**paths)]
    return arguments


def list_output_files(name, paths, request):
    if not (files := CASES[name].files).startswith("{"):
        return files.split()
    directory = paths.get(files[1:-1]) or request.getfixturevalue(files[1:-1])
    return [path.name for path in directory.glob("[!.]*")]


def test_cases_cover_every_command():
    commands = dict(iter_commands())
    assert commands.keys() == CASES.keys() | READ_ONLY_COMMANDS
    guarded = {
        name
        for name, command in commands.items()
        if any(isinstance(parameter.type, OutputPath) for parameter in command.params)
    }
    # `init` replaces nothing, and `enrol` edits only a directory that loads as a speaker model.
    assert guarded == CASES.keys() - {"init", "enrol"}


@pytest.mark.parametrize("name", CASES)
def test_command_refuses_to_replace_user_file(name, paths, request):
    for file in list_output_files(name, paths, request):
        shutil.rmtree(paths["out"], ignore_errors=True)
        (paths["out"] / file).parent.mkdir(parents=True)
        (paths["out"] / file).write_text("the user's\n")
        assert_refused(make_arguments(name, paths, request), paths["out"])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.input_name])
def test_command_refuses_to_replace_its_input(name, paths, request):
    out, input_name = paths["out"], CASES[name].input_name
    if paths[input_name].is_dir():
        ignore = shutil.ignore_patterns("audio")
        paths[input_name] = shutil.copytree(paths[input_name], out, ignore=ignore)
    else:
        out.mkdir(parents=True)
        output = out / list_output_files(name, paths, request)[0]
        paths[input_name] = shutil.copyfile(paths[input_name], output)
        if name == "track":  # its outputs have other stems than its input
            paths["clip"] = out / "c.mp4"
            paths["clip"].hardlink_to(output)
    assert_refused(make_arguments(name, paths, request), out)


@pytest.mark.parametrize("name", ["adapt", "lang", "vocabulary", "train", "combine", "tune"])
def test_command_refuses_to_replace_unrelated_model(name, paths, request):
    shutil.copytree(paths["model"].with_name("video"), paths["out"])
    assert_refused(make_arguments(name, paths, request), paths["out"])


@pytest.mark.parametrize(
    "name", ["transcribe", "track", "score", "vocabulary", "graph", "export", "index"]
)
def test_command_rerun_keeps_added_file_and_refuses_edited_one(name, paths, request):
    arguments, out = make_arguments(name, paths, request), paths["out"]
    arguments = arguments[:-2] if name == "graph" else arguments
    run_avsr(*arguments)
    (out / "cmvn.scp").write_text("the user's\n")
    run_avsr(*arguments)
    assert (out / "cmvn.scp").read_text() == "the user's\n"
    with (out / list_output_files(name, paths, request)[0]).open("a") as file:
        file.write("\n")
    assert "was modified" in assert_refused(arguments, out)


def test_transcribe_keeps_result_of_another_file_with_same_stem(paths, tmp_path):
    (tmp_path / "other").mkdir()
    other_clip = shutil.copy(paths["clip"], tmp_path / "other")
    run_avsr("transcribe", paths["model"], paths["clip"], "--out-dir", paths["out"])
    arguments = "transcribe", paths["model"], other_clip, "--out-dir", paths["out"]
    assert "other inputs" in assert_refused(arguments, paths["out"])


def test_transcribe_output_is_input_of_align(paths, tmp_path):
    clips = [tmp_path / name for name in ("ann/my clip.mp4", "bob/my clip.mp4")]
    for clip in clips:
        clip.parent.mkdir()
        shutil.copyfile(paths["clip"], clip)
    text = run_avsr("transcribe", paths["model"], *clips).stdout
    ids = [line.split()[0] for line in text.splitlines()]
    assert ids == ["ann-my_clip", "bob-my_clip"]
    paths["text"].write_text(text)
    ctm = run_avsr("align", paths["model"], *clips, "--text", paths["text"]).stdout
    assert [line.split()[0] for line in ctm.splitlines()] == [i for i in ids for _ in range(6)]
    run_avsr("transcribe", paths["model"], clips[0], "--out-dir", clips[0].parent)
    ctm = run_avsr("align", paths["model"], clips[0]).stdout
    assert [line.split()[4] for line in ctm.splitlines()] == text.split()[1:7]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["a/x y.mp4", "z.mp4"], ["x_y", "z"]),
        (["d/a/x.mp4", "d/b/x.mp4", "d/b/x.wav"], ["a-x", "b-x-mp4", "b-x-wav"]),
        (["x y.mp4", "x_y.mp4"], ["x_y-mp4", "x_y-mp4-2"]),
        (["a/x.mp4", "b/x.mp4", "a-x.mp4"], ["a-x-2", "b-x", "a-x"]),
    ],
)
def test_get_recording_ids_are_distinct_tokens(files, expected):
    from avsr.cli.outputs import get_recording_ids

    ids = get_recording_ids(list(map(Path, files)))
    assert [ids[Path(file)] for file in files] == expected
