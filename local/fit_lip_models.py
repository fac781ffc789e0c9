#!/usr/bin/env python3
"""Train the shape model bundled in avsr/lips/. Labeling the faces needs the `mediapipe` extra.

DATA contains `faces/` (the Face Research Lab London Set: neutral/, smiling/ and
neutral_points.jsonl) and `grid/` (video/ and splits/). The neutral photos keep their published
outer contours. Every other point is model-labelled by MediaPipe, and cached in CACHE. No clip of
GRID's dev or test split is used.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from avsr.base.arrays import Pixels
from avsr.base.errors import reported_errors
from avsr.base.files import atomic_write, read_numbered_lines
from avsr.lips import mediapipe_tracker
from avsr.lips.geometry import ImageRegion, Points, to_points
from avsr.lips.mouths import LEFT, RIGHT
from avsr.lips.shape_fitting.training import LabeledFace, fit_shape_model
from avsr.lips.shape_model import DEFAULT_MODEL_PATH, LIP_GEOMETRY
from avsr.media.video import read_frames

EXAMPLE_COUNT = 12_000
CLIPS_PER_SPEAKER = 5
FRAME_STEP = 3
SAMPLING_WEIGHTS = {"neutral": 0.42, "smiling": 0.15, "speech": 0.43}


def read_annotations(data_directory: Path) -> dict[str, dict]:
    """Return the London Set's published annotations, by person id."""
    lines = read_numbered_lines(data_directory / "faces/neutral_points.jsonl")
    return {record["id"]: record for record in (json.loads(line) for _, line in lines)}


def select_speaker_clips(data_directory: Path) -> dict[str, list[Path]]:
    clips = defaultdict(list)
    for split in ("train", "unseen"):
        for _, clip in read_numbered_lines(data_directory / f"grid/splits/{split}.txt"):
            clips[clip.split("/")[0]].append(data_directory / f"grid/video/{clip}.mp4")
    return {
        speaker: paths[:: len(paths) // CLIPS_PER_SPEAKER][:CLIPS_PER_SPEAKER]
        for speaker, paths in clips.items()
    }


def load_frames_with_meshes(path: Path, cache_directory: Path) -> Iterator[tuple[Pixels, Points]]:
    """Pair each frame of `path` with its mesh, which is NaN where MediaPipe detects no face."""
    frames = list(read_frames(path))
    cache_path = cache_directory / path.parent.name / f"{path.stem}.npy"
    if not cache_path.exists():
        missing = np.full(478, np.nan)
        with atomic_write(cache_path) as temporary_path:
            np.save(
                temporary_path,
                [
                    missing if mesh is None else mesh
                    for _, mesh in mediapipe_tracker.detect_meshes(frames)
                ],
            )
    return zip((frame.rgb for frame in frames), np.load(cache_path), strict=True)


def create_labeled_face(
    image: Pixels, mesh: Points, weight: float, outer: Points | None = None
) -> LabeledFace:
    mesh_outer, inner = mediapipe_tracker.extract_mesh_contours(mesh)
    outer = mesh_outer if outer is None else outer
    rigid_points = mesh[
        mediapipe_tracker.EYE_CORNERS + mediapipe_tracker.NOSE_BASE + mediapipe_tracker.NOSE_RIDGE
    ]
    origin, axis = mediapipe_tracker.estimate_mesh_pose(mesh)
    region = ImageRegion(image).crop_around(
        origin, 2 * abs(axis), abs(axis) / LIP_GEOMETRY.interocular_distance
    )
    head = np.concatenate([rigid_points, outer[[LEFT, RIGHT]]])
    return LabeledFace(region, head, np.concatenate([outer, inner]), weight)


def load_faces_by_person(
    data_directory: Path, cache_directory: Path
) -> dict[str, list[LabeledFace]]:
    faces = defaultdict(list)
    annotations, speakers = read_annotations(data_directory), select_speaker_clips(data_directory)
    for person, record in annotations.items():
        published_outer = to_points(np.array(record["outer"]))
        for expression, outer in (("neutral", published_outer), ("smiling", None)):
            [(image, mesh)] = load_frames_with_meshes(
                data_directory / f"faces/{expression}/{person}.jpg", cache_directory
            )
            faces[person].append(
                create_labeled_face(
                    image, mesh, SAMPLING_WEIGHTS[expression] / len(annotations), outer
                )
            )
    for speaker, clips in speakers.items():
        frames = [
            frame for clip in clips for frame in load_frames_with_meshes(clip, cache_directory)
        ][::FRAME_STEP]
        frames = [(image, mesh) for image, mesh in frames if np.isfinite(mesh).all()]
        weight = SAMPLING_WEIGHTS["speech"] / len(speakers) / len(frames)
        faces[speaker] = [create_labeled_face(image, mesh, weight) for image, mesh in frames]
    return faces


@click.command(help=__doc__)
@click.argument(
    "data_directory", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.argument(
    "cache_directory", metavar="CACHE", type=click.Path(file_okay=False, path_type=Path)
)
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=DEFAULT_MODEL_PATH,
)
def main(data_directory: Path, cache_directory: Path, output_path: Path) -> None:
    with reported_errors():
        faces = [
            face
            for person_faces in load_faces_by_person(data_directory, cache_directory).values()
            for face in person_faces
        ]
        fit_shape_model(faces, EXAMPLE_COUNT).save(output_path)


if __name__ == "__main__":
    main()
