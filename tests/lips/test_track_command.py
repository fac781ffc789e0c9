import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from avsr.cli import main
from avsr.lips.landmarks import FrameLandmarks
from avsr.lips.pictures import TILE_SIZE, SheetSampler, contact_sheet, encode_image
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.video import read_frames


def run_track(*arguments):
    return CliRunner().invoke(main, ["track", *map(str, arguments)], catch_exceptions=False)


def test_track_writes_json_overlay_and_sheet_despite_invalid_file(shared, tmp_path, caplog):
    video, invalid_file = shared / "data/grid_mpg/s1/bbizzn.mpg", tmp_path / "not a $video.mp4"
    invalid_file.write_text("words")
    result = run_track(
        invalid_file, video, "--format", "json", "--overlay", tmp_path, "--sheet", tmp_path
    )
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 0 and invalid_file.name in caplog.text
    assert [(r["file"], r["frame"]) for r in records] == [(str(video), t) for t in range(75)]
    assert not records[0]["found"] and records[0]["outer"] is None
    overlay_frames = list(read_frames(tmp_path / "bbizzn.overlay.mp4"))
    assert [frame.time for frame in overlay_frames] == pytest.approx(np.arange(75) / 25)
    x, y = np.rint(records[40]["outer"][9]).astype(int)
    red, green, _ = overlay_frames[40].rgb[y, x]
    assert green > red
    assert cv2.imread(str(tmp_path / "bbizzn.sheet.jpg")).shape == (3 * TILE_SIZE, 8 * TILE_SIZE, 3)


def test_track_suggests_mouth_tracker_without_face(tmp_path, caplog):
    (tmp_path / "wall.png").write_bytes(encode_image(np.full((60, 80, 3), 90, np.uint8), ".png"))
    result = run_track(tmp_path / "wall.png")
    assert result.exit_code == 1 and "0 of 1 frames" in result.stdout
    assert "--tracker mouth" in caplog.text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("face: {contour: snail}", "snake"),
        ("face: {face: 0}", "face must be >= 1"),
        ("face: {smoothing: {median: {seconds: -1}}}", "seconds"),
        ("face: {model: nowhere.npz}", "nowhere.npz"),
        ("mouth: {width: 0}", "width"),
    ],
)
def test_track_reports_invalid_config(tmp_path, caplog, config, message):
    (tmp_path / "tracker.yaml").write_text(config)
    result = run_track(tmp_path / "any.mp4", "--tracker", tmp_path / "tracker.yaml")
    assert result.exit_code == 1 and message in result.output + caplog.text


def test_contact_sheet_shows_lost_and_found_frames(shared):
    sheet = contact_sheet(shared / "data/grid_mpg/s1/bbizzn.mpg", 0.2, 1.0, tiles=4)
    lost_tile, *_, found_tile = np.split(sheet[20:], 4, axis=1)
    assert np.ptp(lost_tile) == 0 and found_tile.std() > 10


def test_sheet_sampler_covers_long_track_in_bounded_memory():
    sampler = SheetSampler(tile_count=4)
    for mouths in DEFAULT_TRACKER.stabilize(FrameLandmarks(t / 25) for t in range(2500)):
        sampler.add(mouths)
    assert len(sampler.frames) <= 64 and sampler.frames[-1].times[0] > 95
