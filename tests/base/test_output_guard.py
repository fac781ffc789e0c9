import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from avsr.base import (
    UserError,
    atomic_write,
    check_output,
    guard_outputs,
    remove_output,
    run_cached,
    write_text,
)
from avsr.base.output_guard import derive_from


def write_guarded(path, text="ours", command="decode", inputs=(), sources=()):
    with guard_outputs(command, {path: ()}, inputs), derive_from(*sources):
        check_output(path)
        write_text(path, text)


def write_report_tree(directory, *names):
    with guard_outputs("report", {directory: ["./"]}):
        check_output(directory)
        with atomic_write(directory) as temporary_directory:
            for name in names:
                write_text(temporary_directory / name, "ours")


def list_visible_paths(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*"))


def test_guard_recognizes_output_in_copied_directory(tmp_path):
    write_guarded(tmp_path / "a/out", sources=[tmp_path / "a/clip"])
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    write_guarded(tmp_path / "b/out", "new", sources=[tmp_path / "b/clip"])
    assert [(tmp_path / name).read_text() for name in ("a/out", "b/out")] == ["ours", "new"]


def test_guard_refuses_output_of_another_command(tmp_path):
    write_guarded(tmp_path / "out")
    with pytest.raises(UserError, match="out is an output of `decode`"):
        write_guarded(tmp_path / "out", command="inspect")


def test_guard_refuses_file_that_appears_during_the_work(tmp_path):
    with guard_outputs("decode", {tmp_path: ()}), pytest.raises(UserError, match="not written"):
        check_output(tmp_path / "out")
        (tmp_path / "out").write_text("the user's")
        write_text(tmp_path / "out", "ours")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the user's"]


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_guard_refuses_output_that_is_linked_as_input(tmp_path, link):
    write_guarded(tmp_path / "out")
    link(tmp_path / "input", tmp_path / "out")
    with pytest.raises(UserError, match="is an input"):
        write_guarded(tmp_path / "out", inputs=[tmp_path / "input"])


def test_guard_follows_symlink_to_directory_only(tmp_path):
    write_report_tree(tmp_path / "real", "a")
    (tmp_path / "link").symlink_to("real")
    write_report_tree(tmp_path / "link", "b")
    assert (tmp_path / "link").is_symlink() and list_visible_paths(tmp_path / "real") == ["b"]
    (tmp_path / "out").symlink_to("missing")
    with pytest.raises(UserError, match="symbolic link"):
        write_guarded(tmp_path / "out")


@pytest.mark.parametrize("is_renamed", [False, True])
def test_guard_resumes_after_kill_at_rename(tmp_path, monkeypatch, is_renamed):
    def replace_and_exit(source, target):
        if is_renamed:
            source.rename(target)
        raise SystemExit

    write_guarded(tmp_path / "out")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", replace_and_exit)
        write_guarded(tmp_path / "out", "second")
    write_guarded(tmp_path / "out", "third")


def test_guard_records_concurrent_commands(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        for text in "first", "second":
            list(pool.map(write_guarded, [tmp_path / str(i) for i in range(40)], [text] * 40))
    assert {path.read_text() for path in tmp_path.glob("[!.]*")} == {"second"}


def test_atomic_write_deletes_only_stale_outputs_of_directory(tmp_path):
    write_report_tree(tmp_path, "kept", "old/stale", "mixed/stale")
    (tmp_path / "mixed/notes").write_text("the user's")
    write_report_tree(tmp_path, "kept")
    assert list_visible_paths(tmp_path) == ["kept", "mixed", "mixed/notes"]


def test_remove_output_keeps_user_file(tmp_path):
    write_guarded(tmp_path / "ours")
    (tmp_path / "notes").touch()
    with guard_outputs("decode", {tmp_path: ()}):
        for name in "ours", "notes", "missing":
            remove_output(tmp_path / name)
    assert list_visible_paths(tmp_path) == ["notes"]


def test_run_cached_keeps_edited_output_while_up_to_date(tmp_path):
    path = tmp_path / "test.jsonl"
    with guard_outputs("decode", {path: ()}):
        run_cached(path, 1, lambda: write_text(path, "ours"))
        path.write_text("edited")
        run_cached(path, 1, pytest.fail)
        with pytest.raises(UserError, match="was modified"):
            run_cached(path, 2, pytest.fail)


def test_run_cached_resumes_after_kill_in_directory_without_ledger(tmp_path):
    path = tmp_path / "test.jsonl"
    run_cached(path, 1, lambda: write_text(path, "unrecorded"))
    with guard_outputs("decode", {path: ()}), pytest.raises(ZeroDivisionError):
        run_cached(path, 2, lambda: 1 / 0)
    write_guarded(path)


def test_check_output_names_read_only_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: path != tmp_path)  # chmod does not stop root
    with pytest.raises(
        UserError, match=f"Cannot write {tmp_path}/new/out: {tmp_path} is read-only"
    ):
        write_guarded(tmp_path / "new/out")


def test_atomic_write_error_names_the_output(tmp_path):
    with pytest.raises(OSError, match=f"'{tmp_path}/out'"), atomic_write(tmp_path / "out") as path:
        raise PermissionError(13, "Permission denied", str(path))


def test_guard_detects_later_edit_in_directory_without_ledger(tmp_path):
    path = tmp_path / "test.jsonl"
    run_cached(path, 1, lambda: write_text(path, "unrecorded"))
    os.utime(path, (0, path.stat().st_mtime + 3600))
    with pytest.raises(UserError, match="was modified"):
        write_guarded(path)
