import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from avsr.base import UserError, track_progress, write_bytes
from avsr.base.output_guard import derive_from
from avsr.cli import options
from avsr.cli.outputs import claim_output_paths
from avsr.lips import FaceTracker, Mouths, Tracker, count_faces, create_tracker
from avsr.lips.pictures import SheetSampler, encode_image, write_overlay_video

SHEET_TILES, SHEET_COLUMNS = 24, 8

log = logging.getLogger(__name__)


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path())
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="One line per file, or one JSON object per frame.",
)
@click.option(
    "--tracker", "tracker_spec", help="face, mouth, landmarks, mediapipe, or a YAML file."
)
@click.option("--contour", help="shape, anchored_bayes, bayes, parabolas or snake.")
@options.face
@click.option(
    "--overlay", type=options.OUTPUT_DIRECTORY, help="Write STEM.overlay.mp4 to this directory."
)
@click.option(
    "--sheet", type=options.OUTPUT_DIRECTORY, help="Write STEM.sheet.jpg to this directory."
)
def command(
    files: tuple[str, ...],
    output_format: str,
    tracker_spec: str | None,
    contour: str | None,
    face: int | None,
    overlay: Path | None,
    sheet: Path | None,
) -> None:
    """Track the lips in each frame of FILES, which are videos or photos."""
    tracker = create_tracker(tracker_spec, face)
    if contour:
        tracker = tracker.with_options(contour=contour)
    paths = list(map(Path, files))
    overlays = claim_output_paths(paths, overlay, ".overlay.mp4") if overlay else {}
    sheets = claim_output_paths(paths, sheet, ".sheet.jpg") if sheet else {}
    success_count = 0
    for file in track_progress(files, "Tracking", len(files)):
        try:
            with derive_from(path := Path(file)):
                output_paths = overlays.get(path), sheets.get(path)
                success_count += _track_file(file, tracker, output_format, *output_paths) > 0
        except UserError as error:
            log.error("%s", error)
    if not success_count:
        raise SystemExit(1)


def _track_file(
    file: str,
    tracker: Tracker,
    output_format: str,
    overlay_path: Path | None,
    sheet_path: Path | None,
) -> int:
    """Print and visualize one file's track. Return the number of frames with a mouth."""
    path, sampler = Path(file), SheetSampler(SHEET_TILES)
    track = tracker.track_file(path)
    if overlay_path:
        track = write_overlay_video(track, path, overlay_path)
    frame_count, found_count, confidence_sum = 0, 0, 0.0
    for mouths in track:
        if output_format == "json":
            click.echo("\n".join(map(json.dumps, _iter_frame_records(file, mouths, frame_count))))
        if sheet_path:
            sampler.add(mouths)
        frame_count, found_count = frame_count + len(mouths), found_count + int(mouths.found.sum())
        confidence_sum += float(mouths.confidence.sum())
    if not frame_count:
        raise UserError(f"{file} has no video: give a video or a photo.")
    if sheet_path:
        write_bytes(sheet_path, encode_image(sampler.render(SHEET_COLUMNS)))
    if output_format == "text":
        click.echo(
            f"{file}: mouth in {found_count} of {frame_count} frames, "
            f"confidence {confidence_sum / frame_count:.2f}"
        )
    if not found_count:
        log.warning("%s: %s", file, _explain_missing_mouth(path, tracker))
    return found_count


def _iter_frame_records(file: str, mouths: Mouths, first_index: int) -> Iterator[dict[str, Any]]:
    """Yield one JSON record per frame. Contours are in source pixels, or None if not found."""
    contours = {
        name: mouths.map_to_source(points).round(2).tolist()
        for name, points in (("outer", mouths.outer), ("inner", mouths.inner))
        if points is not None
    }
    for t, found in enumerate(mouths.found.tolist()):
        yield {
            "file": file,
            "frame": first_index + t,
            "time": round(float(mouths.times[t]), 4),
            "found": found,
            "confidence": round(float(mouths.confidence[t]), 3),
            **{name: points[t] if found else None for name, points in contours.items()},
        }


def _explain_missing_mouth(path: Path, tracker: Tracker) -> str:
    if not isinstance(tracker, FaceTracker):
        return "no mouth was found."
    if not (face_count := count_faces(path)):
        return "no face was found. For video of the mouth alone, use --tracker mouth."
    if (tracker.face or 1) > face_count:
        return f"there is no face {tracker.face}. Give --face a number up to {face_count}."
    return "a face was found, but no lips."
