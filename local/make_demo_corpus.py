"""Generate a small corpus of synthetic talking faces, in CUAVE's layout and formats."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
from demo.cuave_writer import FRAME_RATE, get_speaker_paths, write_speaker
from demo.face import EYES, HEIGHT, WIDTH, Face, sample_face
from demo.phones import CONTROL_RATE, DIGITS, Articulation, sample_articulation
from demo.synthesis import synthesize_speech

from avsr.base import Executor, Pixels, UserError, reported_errors, run_cached
from avsr.corpus import GENERATED_MARKER
from avsr.media import make_rng

MAX_SPEAKERS = 36
LIP_LEAD = 0.03  # seconds by which the lips lead the audio
MOTION_AMPLITUDES = np.array([26.0, 5.0, 6.0, 0.05])  # x and y in pixels, tilt in degrees, and zoom
STILL_MOTION_SCALE = 0.08


def write_demo_speaker(corpus: Path, rounds: int, speaker_id: int) -> None:
    """Write zero to nine `rounds` times with a still head, then nine to zero with motion."""
    rng = make_rng("demo", str(speaker_id))
    is_female, still_word_count = speaker_id % 2 == 0, rounds * len(DIGITS)
    articulation = sample_articulation([*DIGITS] * rounds + [*reversed(DIGITS)], rng)
    samples = synthesize_speech(articulation, is_female, rng)
    images = _render_frames(
        sample_face(is_female, rng), articulation, articulation.words[still_word_count].start, rng
    )
    write_speaker(
        corpus,
        speaker_id,
        images,
        samples,
        articulation.words[:still_word_count],
        articulation.words[still_word_count:],
    )


def _render_frames(
    face: Face, articulation: Articulation, motion_start: float, rng: np.random.Generator
) -> Iterator[Pixels]:
    rates, phases = rng.uniform(0.8, 1.8, 4), rng.uniform(0, 2 * np.pi, 4)
    face_scale = rng.uniform(0.94, 1.06)
    for time in np.arange(0, articulation.seconds - 2 * LIP_LEAD, 1 / float(FRAME_RATE)):
        motion_scale = np.interp(
            time, (motion_start - 0.3, motion_start + 0.7), (STILL_MOTION_SCALE, 1)
        )
        shift_x, shift_y, tilt, zoom = (
            motion_scale * MOTION_AMPLITUDES * np.sin(rates * time + phases)
        )
        pose = cv2.getRotationMatrix2D((EYES[0], HEIGHT * 0.7), tilt, face_scale + zoom)
        pose = pose + np.array([[0, 0, shift_x], [0, 0, shift_y]])
        image = face.render(*articulation.lips[round((time + LIP_LEAD) * CONTROL_RATE)])
        warped = cv2.warpAffine(image, pose, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
        yield np.asarray(warped)


def make_demo_corpus(corpus: Path, speakers: int = 8, rounds: int = 3, nj: int = 1) -> None:
    if not (corpus / GENERATED_MARKER).is_file() and corpus.exists() and any(corpus.iterdir()):
        raise UserError(f"{corpus} is not empty and is not a demo corpus; choose a new directory.")
    script = Path(__file__)
    code = [path.read_text() for path in (script, *sorted(script.parent.glob("demo/*.py")))]
    write = partial(_write_corpus, corpus, speakers, rounds, nj)
    run_cached(corpus / "individuals", (speakers, rounds, code), write)


def _write_corpus(corpus: Path, speaker_count: int, rounds: int, nj: int) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    (corpus / GENERATED_MARKER).touch()
    for speaker_id in range(1, MAX_SPEAKERS + 1):
        for path in get_speaker_paths(corpus, speaker_id).values():
            path.unlink(missing_ok=True)
    with Executor(nj) as executor:
        speaker_ids = range(1, speaker_count + 1)
        list(executor.map(partial(write_demo_speaker, corpus, rounds), speaker_ids, "Generating"))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("out_dir", type=Path)
@click.option("--nj", default=1, type=click.IntRange(1), help="Parallel jobs.")
@click.option("--speakers", default=8, type=click.IntRange(3, MAX_SPEAKERS))
@click.option(
    "--rounds", default=3, type=click.IntRange(1, 5), help="Digit strings in the still part."
)
def main(out_dir: Path, nj: int, speakers: int, rounds: int) -> None:
    with reported_errors():
        make_demo_corpus(out_dir, speakers, rounds, nj)


if __name__ == "__main__":
    main()
