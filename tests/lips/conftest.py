import pytest

from avsr.lips.mouths import concatenate_mouths
from avsr.lips.tracker import DEFAULT_TRACKER
from avsr.media.video import Frame, read_frames


@pytest.fixture(scope="session")
def track_images():
    """A function that tracks a list of RGB images at 25 fps."""

    def run_tracker(images, tracker=DEFAULT_TRACKER):
        return concatenate_mouths(
            tracker.track(Frame.from_rgb(t / 25, image) for t, image in enumerate(images))
        )

    return run_tracker


@pytest.fixture(scope="session")
def unseen_frames(shared):
    """40 frames of speech by a speaker who is not in the bundled shape model's training set."""
    return [frame.rgb for frame in read_frames(shared / "data/grid_mpg/s20/brbk7n.mpg")][10:50]


@pytest.fixture(scope="session")
def reference_track(track_images, unseen_frames):
    return track_images(unseen_frames)
