from .audio import SAMPLE_RATE as SAMPLE_RATE, Samples as Samples, read_samples as read_samples
from .container import MediaError as MediaError
from .degrade import Degradation as Degradation
from .endpointing import detect_endpoints as detect_endpoints
from .file_discovery import (
    AUDIO_SUFFIXES as AUDIO_SUFFIXES,
    VIDEO_SUFFIXES as VIDEO_SUFFIXES,
    find_files as find_files,
)
from .noise import (
    CLEAN as CLEAN,
    BabbleNoise as BabbleNoise,
    BabbleSource as BabbleSource,
    IntermittentNoise as IntermittentNoise,
    Noise as Noise,
    NoiseCondition as NoiseCondition,
    NoiseFile as NoiseFile,
    WhiteNoise as WhiteNoise,
    load_noises as load_noises,
)
from .probe import MediaInfo as MediaInfo, probe_media as probe_media
from .rng import make_rng as make_rng
from .video import Frame as Frame, read_frames as read_frames
from .video_writer import write_video as write_video
