"""The figures of docs/tracking.md. Run from the checkout: python -m benchmarks.tracking --help

DATA contains `faces/` and `grid/`, as for local/fit_lip_models.py. Needs the `mediapipe` extra.
"""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np

from avsr.base.arrays import Floats
from avsr.base.cache import run_cached
from avsr.base.errors import reported_errors
from avsr.base.files import read_numbered_lines
from avsr.lips import geometry, mediapipe_tracker, shape_model
from avsr.lips.contours.bayes import BayesSegmenter, ShapePriorBayesSegmenter
from avsr.lips.contours.estimator import ContourEstimator, ShapeModelContour
from avsr.lips.contours.parabolas import ParabolicTemplate
from avsr.lips.contours.snake import Snake
from avsr.lips.geometry import Points, compute_iou, to_points
from avsr.lips.mouths import Mouths, concatenate_mouths
from avsr.lips.shape_fitting import training
from avsr.lips.tracker import DEFAULT_TRACKER, FaceTracker, Tracker
from avsr.media.video import Frame, read_frames
from local import fit_lip_models

FOLD_COUNT = 5
MIN_GROUP_SIZE = 5
CONTOURS: dict[str, ContourEstimator] = {
    "shape": ShapeModelContour(),
    "anchored_bayes": ShapePriorBayesSegmenter(),
    "snake": Snake(),
    "parabolas": ParabolicTemplate(),
    "bayes": BayesSegmenter(),
    "bayes, no recovery": BayesSegmenter(recover=False),
}

Scores = dict[str, dict[str, list[float]]]  # method -> column -> IoUs
data_argument = click.argument(
    "data_directory", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@data_argument
@click.argument("work_directory", metavar="WORK", type=click.Path(file_okay=False, path_type=Path))
def accuracy(data_directory: Path, work_directory: Path) -> None:
    """Measure IoU on held-out people. Labels and models are cached in WORK."""
    annotations, speakers = (
        fit_lip_models.read_annotations(data_directory),
        fit_lip_models.select_speaker_clips(data_directory),
    )
    trackers = dict(_train_fold_trackers(data_directory, work_directory))
    photo_scores: Scores = defaultdict(lambda: defaultdict(list))
    for person, record in annotations.items():
        path, reference = (
            data_directory / f"faces/neutral/{person}.jpg",
            to_points(np.array(record["outer"])),
        )
        [(_, points)] = fit_lip_models.load_frames_with_meshes(path, work_directory)
        scores = _score_contour_methods(trackers[person], path, [reference])
        for name, values in (
            scores | {"MediaPipe": [compute_iou(points[mediapipe_tracker.OUTER_RING], reference)]}
        ).items():
            for column in ("all", record["ethnicity"]):
                photo_scores[name][column] += values
    _print_scores(photo_scores)
    speech_scores: Scores = defaultdict(lambda: defaultdict(list))
    for speaker, clips in speakers.items():
        for clip in clips:
            rings = [
                points[mediapipe_tracker.OUTER_RING]
                for _, points in fit_lip_models.load_frames_with_meshes(clip, work_directory)
            ]
            for name, values in _score_contour_methods(trackers[speaker], clip, rings).items():
                speech_scores[name][speaker] += values
                speech_scores[name]["worst clip"].append(float(np.mean(values)))
    _print_scores(speech_scores)
    for name, columns in speech_scores.items():
        ious = [iou for speaker in speakers for iou in columns[speaker]]
        click.echo(f"{name}: lost {ious.count(0)} of {len(ious)} frames")


def _train_fold_trackers(
    data_directory: Path, work_directory: Path
) -> Iterator[tuple[str, FaceTracker]]:
    """Yield each person with a tracker trained without them. Each fold has both data sets."""
    faces = fit_lip_models.load_faces_by_person(data_directory, work_directory)
    groups = (
        sorted(fit_lip_models.read_annotations(data_directory)),
        sorted(fit_lip_models.select_speaker_clips(data_directory)),
    )

    def train_model(path: Path, held_out: Sequence[str]) -> None:
        train_faces = [face for person in faces if person not in held_out for face in faces[person]]
        training.fit_shape_model(train_faces, fit_lip_models.EXAMPLE_COUNT).save(path)

    for fold in range(FOLD_COUNT):
        held_out = [person for group in groups for person in group[fold::FOLD_COUNT]]
        path = work_directory / f"fold{fold}.npz"
        inputs = sorted(faces), held_out, _read_training_sources()
        run_cached(path, inputs, partial(train_model, path, held_out))
        yield from ((person, FaceTracker(model=path)) for person in held_out)


def _read_training_sources() -> list[str]:
    """Return the source code that a trained model depends on, for cache invalidation."""
    paths = [Path(str(module.__file__)) for module in (fit_lip_models, geometry, shape_model)]
    return [
        path.read_text() for path in paths + sorted(Path(training.__file__).parent.glob("*.py"))
    ]


def _score_contour_methods(
    tracker: FaceTracker, path: Path, references: Sequence[Points]
) -> dict[str, list[float]]:
    """Return each method's IoU on the frames with a reference; 0 where it found no mouth."""
    frames = list(read_frames(path))
    return {
        name: _compute_ious(
            concatenate_mouths(dataclasses.replace(tracker, contour=contour).track(frames)),
            references,
        )
        for name, contour in CONTOURS.items()
    }


def _compute_ious(mouths: Mouths, references: Sequence[Points]) -> list[float]:
    assert mouths.outer is not None
    triples = zip(
        mouths.found, to_points(mouths.map_to_source(mouths.outer)), references, strict=True
    )
    return [
        compute_iou(outer, reference) if found else 0.0
        for found, outer, reference in triples
        if np.isfinite(reference).all()
    ]


def _print_scores(scores: Scores) -> None:
    first = next(iter(scores.values()))
    columns = sorted(column for column, values in first.items() if len(values) >= MIN_GROUP_SIZE)

    def format_cell(column: str, values: list[float]) -> str:
        return f"{min(values) if column == 'worst clip' else np.mean(values):.3f}"

    rows = {name: [format_cell(c, values[c]) for c in columns] for name, values in scores.items()}
    _print_table([f"{column} ({len(first[column])})" for column in columns], rows)


def _print_table(columns: Sequence[str], rows: Mapping[str, Sequence[str]]) -> None:
    lines = [["", *columns], ["---"] * (1 + len(columns)), *([name, *rows[name]] for name in rows)]
    click.echo("".join(f"| {' | '.join(line)} |\n" for line in lines))


@main.command()
@data_argument
def coverage(data_directory: Path) -> None:
    """List the GRID clips and photos in which the default tracker misses a frame."""
    frame_count = found_count = 0
    for path in sorted(
        [*data_directory.glob("grid/video/*/*"), *data_directory.glob("faces/*/*.jpg")]
    ):
        found = concatenate_mouths(DEFAULT_TRACKER.track_file(path)).found
        frame_count, found_count = frame_count + len(found), found_count + int(found.sum())
        if not found.all():
            click.echo(f"{path}: no mouth in frames {np.flatnonzero(~found).tolist()}")
    click.echo(f"Found in {found_count} of {frame_count} frames.")


@main.command()
@data_argument
@click.option("--clips", "clip_count", default=20, help="Number of GRID dev clips to time.")
def speed(data_directory: Path, clip_count: int) -> None:
    """Measure frames per CPU second, compared with MediaPipe Face Mesh at its defaults."""
    from mediapipe.python.solutions.face_mesh import FaceMesh

    names = [name for _, name in read_numbered_lines(data_directory / "grid/splits/dev.txt")][
        :clip_count
    ]
    paths = [data_directory / f"grid/video/{name}.mp4" for name in names]
    face_mesh = FaceMesh()
    jobs: dict[str, Callable[[Iterable[Frame]], object]] = {
        "decoding alone": lambda frames: [frame.rgb.shape for frame in frames],
        "MediaPipe": lambda frames: [face_mesh.process(frame.rgb) for frame in frames],
        **{
            name: _create_tracking_job(FaceTracker(contour=contour))
            for name, contour in CONTOURS.items()
        },
    }
    del jobs["bayes, no recovery"]  # fast only because it loses the track
    rates = _measure_frame_rates(jobs, paths, read_frames)
    _print_table(["from the file"], {name: [f"{rate:.0f}"] for name, rate in rates.items()})
    main_jobs = {name: jobs[name] for name in ("MediaPipe", "shape")}
    sizes = {
        f"{w}x{h}": _measure_frame_rates(main_jobs, paths[:4], _create_upscaling_reader(w, h))
        for w, h in ((720, 480), (1920, 1080))
    }
    rows = {name: [f"{rates[name]:.0f}" for rates in sizes.values()] for name in main_jobs}
    _print_table([f"{size}, already decoded" for size in sizes], rows)


def _create_tracking_job(tracker: Tracker) -> Callable[[Iterable[Frame]], object]:
    return lambda frames: list(tracker.track(frames))


def _create_upscaling_reader(width: int, height: int) -> Callable[[Path], list[Frame]]:
    def upscale_frame(frame: Frame) -> Frame:
        scale = height / len(frame.rgb)
        matrix: Floats = np.array([[scale, 0, 0], [0, scale, 0]])
        return Frame.from_rgb(
            frame.time, np.asarray(cv2.warpAffine(frame.rgb, matrix, (width, height)))
        )

    return lambda path: [upscale_frame(frame) for frame in read_frames(path)]


def _measure_frame_rates(
    jobs: Mapping[str, Callable[[Iterable[Frame]], object]],
    paths: Sequence[Path],
    read_fn: Callable[[Path], Iterable[Frame]],
) -> dict[str, float]:
    """Return each job's median rate. Jobs alternate per clip, so that load affects them equally."""
    rates = defaultdict(list)
    for path in paths:
        count = sum(1 for _ in read_frames(path))
        for name, job in jobs.items():
            frames = read_fn(path)
            start = time.process_time()
            job(frames)
            rates[name].append(count / (time.process_time() - start))
    return {name: float(np.median(values)) for name, values in rates.items()}


if __name__ == "__main__":
    with reported_errors():
        main()
