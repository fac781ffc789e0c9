import errno
import os
from pathlib import Path

import pytest

from avsr.base.errors import UserError
from avsr.media.file_discovery import find_files


def test_find_files_names_unreadable_directories(tmp_path, monkeypatch, caplog):
    def scan_directory(path, scandir=os.scandir):
        """Deny access as a file mode would, which has no effect on root."""
        if Path(path).name == "bob":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    for speaker in ("ann", "bob"):
        (tmp_path / speaker).mkdir()
        (tmp_path / speaker / "a.wav").touch()
    (tmp_path / "eve").symlink_to(tmp_path / "unmounted")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_directory)
        for _ in range(2):
            assert find_files(tmp_path, {".wav"}) == [tmp_path / "ann/a.wav"]
        with pytest.raises(UserError, match="bob: Permission denied"):
            find_files(tmp_path / "bob", {".wav"})
    unreadable, broken_link = caplog.messages
    assert str(tmp_path / "bob") in unreadable and "Permission denied" in unreadable
    assert str(tmp_path / "eve") in broken_link
