import json
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

from avsr.base import storage
from avsr.base.errors import UserError
from avsr.base.migrations import FORMAT_VERSION
from avsr.features.transforms import Affine, FeatureTransform, Splice
from avsr.lips.tracker import FaceTracker, Tracker


@dataclass(frozen=True)
class ExampleModel:
    type_tag: ClassVar[str] = "example"

    transforms: tuple[FeatureTransform, ...]
    rate: float = 1.0


def test_load_restores_saved_value(tmp_path):
    storage.save(ExampleModel((Splice(2), Affine(np.eye(2), np.ones(2)))), tmp_path / "model")
    splice, affine = storage.load(ExampleModel, tmp_path / "model").transforms
    assert splice == Splice(2)
    assert affine(np.array([[1, 2]])).tolist() == [[2, 3]]


def test_save_copies_referenced_files(tmp_path):
    (tmp_path / "lips.npz").write_text("custom model")
    storage.save(FaceTracker(model=tmp_path / "lips.npz"), tmp_path / "old")
    (tmp_path / "lips.npz").unlink()
    moved = (tmp_path / "old").rename(tmp_path / "new")
    storage.save(storage.load(Tracker, moved), moved)
    assert storage.load(Tracker, moved).model.read_text() == "custom model"


def test_load_rejects_pickled_arrays(tmp_path):
    storage.save(ExampleModel((Affine(np.eye(2), np.ones(2)),)), tmp_path / "model")
    np.savez(tmp_path / "model/arrays.npz", array0=np.array([{}]), array1=np.ones(2))
    with pytest.raises(UserError, match="allow_pickle"):
        storage.load(ExampleModel, tmp_path / "model")


def test_load_rejects_newer_format(tmp_path):
    (tmp_path / "description.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="upgrade"):
        storage.load(ExampleModel, tmp_path)


def test_save_preserves_unrelated_files(tmp_path):
    storage.save(ExampleModel(()), tmp_path / "model")
    (tmp_path / "model/notes.txt").write_text("notes")
    storage.save(ExampleModel((), 2.0), tmp_path / "model")
    assert (tmp_path / "model/notes.txt").read_text() == "notes"
    assert storage.load(ExampleModel, tmp_path / "model").rate == 2
