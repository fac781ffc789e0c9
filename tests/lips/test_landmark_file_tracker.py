import gzip

import numpy as np
import pytest

from avsr.base.errors import UserError
from avsr.lips.landmark_file_tracker import LandmarkFileTracker
from avsr.lips.mouths import concatenate_mouths
from tests.media.synthetic_clips import make_flash_frames, write_clip

FACE = np.random.default_rng(0).uniform(100, 200, (68, 2)).round(1)
FACE[[36, 45]] = (120, 120), (180, 120)


def format_plain_csv(faces):
    header = ",".join(f"{point}{axis}" for point in range(1, 69) for axis in "XY")
    return "\n".join([header, *(",".join(map(str, face.ravel())) for face in faces)]) + "\n"


def format_openface_csv(rows, frame_numbers=None):
    names = [f"{axis}_{point}" for axis in "xyXYZ" for point in range(68)]
    lines = [", ".join(["frame", "face_id", "timestamp", "confidence", "success", *names])]
    for number, (*metadata, face) in zip(frame_numbers or [0] * len(rows), rows, strict=True):
        lines.append(", ".join(map(str, [number, *metadata, *face.T.ravel(), *[7.0] * 204])))
    return "\n".join(lines)


def track_csv(path, text, *time_range, **options):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return concatenate_mouths(LandmarkFileTracker(**options).track_file(path, *time_range))


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Landmarks\n" + text.replace(",", ";").lower() + ";;;\n",
        lambda text: text.replace(",", "\t").rstrip(),
    ],
)
def test_track_file_preserves_points(tmp_path, reformat):
    mouths = track_csv(
        tmp_path / "a.csv.gz", reformat(format_plain_csv([FACE] * 3)), frame_rate=50.0
    )
    np.testing.assert_allclose(mouths.times, [0, 0.02, 0.04])
    np.testing.assert_allclose(mouths.map_to_source(mouths.outer)[1], FACE[48:60], atol=1e-3)
    np.testing.assert_allclose(mouths.map_to_source(mouths.brows)[1], FACE[17:27], atol=1e-3)
    np.testing.assert_allclose(mouths.map_to_source(mouths.inner)[1, ::3], FACE[60::2], atol=1e-3)
    assert mouths.images is None


def test_crop_is_invariant_to_head_scale_and_roll(tmp_path):
    transformed = FACE @ np.array([[1.6, 0.5], [-0.5, 1.6]]) + 40
    first, second = (
        track_csv(tmp_path / "a.csv", format_plain_csv([face])) for face in (FACE, transformed)
    )
    np.testing.assert_allclose(first.outer, second.outer, atol=1e-3)


def test_track_file_reads_openface_metadata(tmp_path):
    rows = [
        row
        for t in range(6)
        for row in ((0, t / 2, 0.98, 1, FACE + 300), (1, t / 2, 0.88, int(t != 2), FACE))
    ]
    left = track_csv(tmp_path / "a.csv", format_openface_csv(rows), 0.5, 2.0)
    assert left.times.tolist() == [0.5, 1, 1.5] and left.confidence.tolist() == [0.88, 0, 0.88]
    right = track_csv(tmp_path / "a.csv", format_openface_csv(rows), face=2)
    np.testing.assert_allclose(right.map_to_source(right.outer)[2], FACE[48:60] + 300, atol=1e-3)


@pytest.mark.parametrize("face_count", [1, 2])
@pytest.mark.parametrize("has_frame_numbers", [True, False])
def test_track_file_times_image_sequence_by_frame(tmp_path, face_count, has_frame_numbers):
    rows = [(i, 0.0, 1, 1, FACE + 300 * i + t) for t in range(120) for i in range(face_count)]
    numbers = [t + 1 for t in range(120) for _ in range(face_count)] if has_frame_numbers else None
    mouths = track_csv(tmp_path / "a.csv", format_openface_csv(rows, numbers), frame_rate=50.0)
    np.testing.assert_allclose(mouths.times, np.arange(120) / 50)
    np.testing.assert_allclose(mouths.map_to_source(mouths.outer)[-1], FACE[48:60] + 119, atol=1e-3)


def test_track_file_takes_frame_rate_from_video(tmp_path):
    write_clip(tmp_path / "a.mp4", make_flash_frames([0, 0.04, 0.08]))
    text = format_openface_csv([(0, 0.0, 1, 1, FACE)] * 3, [2, 3, 4])
    np.testing.assert_allclose(track_csv(tmp_path / "a.csv.gz", text).times, [0.04, 0.08, 0.12])


def test_track_file_ignores_frame_labels(tmp_path):
    header, *lines = format_plain_csv([FACE] * 2).splitlines()
    text = "\n".join([f"frame,{header}", *(f"a.png,{line}" for line in lines)])
    assert track_csv(tmp_path / "a.csv", text).found.tolist() == [True, True]


def test_track_file_marks_frames_without_rows_as_lost(tmp_path):
    numbers = [1, 2, 22, 23]
    text = format_openface_csv([(0, (n - 1) / 25, 1, 1, FACE) for n in numbers], numbers)
    assert track_csv(tmp_path / "a.csv", text).confidence.tolist() == [1, 1, *[0] * 19, 1, 1]


@pytest.mark.parametrize(
    "frames",
    [
        [{0: 0, 1: 300}, {0: 300, 1: 0}, {0: 0, 1: 300}],
        [{0: 0, 1: 300}, *[{0: 300}] * 200, {0: 300, 2: 0}],
        [{0: 0}, {}, *[{0: 300}] * 200, {0: 0}],
        [{0: 0}, *[{}] * 200, {1: 300}, {0: 0, 1: 300}],
    ],
    ids=["swapped", "reused", "newcomer", "late-newcomer"],
)
def test_track_file_tracks_one_person_despite_face_ids(tmp_path, frames):
    """`frames` map face ids to shifts in pixels. The tracked person has a shift of 0."""
    rows = [
        (face_id, t / 25, 1, int(bool(shifts)), FACE + shift)
        for t, shifts in enumerate(frames)
        for face_id, shift in (shifts or {0: 0}).items()
    ]
    mouths = track_csv(tmp_path / "a.csv", format_openface_csv(rows))
    assert mouths.found.tolist() == [0 in shifts.values() for shifts in frames]
    assert np.abs(mouths.map_to_source(mouths.outer)[mouths.found] - FACE[48:60]).max() < 1e-3


def test_track_file_selects_only_face_at_start_of_cut(tmp_path):
    text = format_openface_csv([(0, t / 25, 1, 1, FACE + 300 * (t > 2)) for t in range(9)])
    assert track_csv(tmp_path / "a.csv", text, 0.2).found.all()


def test_track_file_ignores_3d_columns_in_any_order(tmp_path):
    lines = format_openface_csv([(0, 0.0, 1, 1, FACE)]).splitlines()
    mouths = track_csv(tmp_path / "a.csv", "\n".join(",".join(s.split(",")[::-1]) for s in lines))
    np.testing.assert_allclose(mouths.map_to_source(mouths.outer)[0], FACE[48:60], atol=1e-3)


def test_track_file_treats_zeros_and_empty_cells_as_no_face(tmp_path):
    text = format_plain_csv([FACE, FACE * 0, FACE * np.nan, FACE]).replace("nan", "")
    assert track_csv(tmp_path / "a.csv", text).found.tolist() == [True, False, False, True]


def test_track_file_finds_csv_beside_video(tmp_path):
    (tmp_path / "a.b.csv").write_text(format_plain_csv([FACE]))
    assert concatenate_mouths(LandmarkFileTracker().track_file(tmp_path / "a.b.mp4")).found.all()
    with pytest.raises(UserError, match=r"other\.csv"):
        LandmarkFileTracker().track_file(tmp_path / "other.mp4")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no header row"),
        (format_plain_csv([]), "no rows"),
        (format_plain_csv([FACE]) + "1,2,3\n", "line 3"),
        (format_plain_csv([FACE]).replace(",", ";").replace(".", ","), "line 2"),
        (format_openface_csv([(0, 1.0, 1, 1, FACE), (0, 0.5, 1, 1, FACE)]), "line 3"),
    ],
    ids=["header", "empty", "short", "commas", "unsorted"],
)
def test_track_file_error_names_file_and_line(tmp_path, text, message):
    with pytest.raises(UserError, match=rf"bad\.csv.*{message}"):
        track_csv(tmp_path / "bad.csv", text)


def test_track_file_centers_ravdess_mouth(shared):
    path = shared / "data/ravdess/Actor_17/01-01-05-02-02-02-17.opus"
    mouths = concatenate_mouths(LandmarkFileTracker().track_file(path))
    assert mouths.found.all()
    assert abs(np.median(mouths.outer, axis=(0, 1)) - 47.5).max() < 4
