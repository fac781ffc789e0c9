import pytest

from avsr.base.files import atomic_write


def test_atomic_write_keeps_old_file_on_failure(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(tmp_path / "file") as temporary_path:
        temporary_path.write_text("incomplete")
        raise OSError("disk full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]
