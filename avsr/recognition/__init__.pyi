from .acoustic_model import AcousticModel as AcousticModel
from .alternatives import Alternatives as Alternatives
from .fusion import Fusion as Fusion
from .hypothesis import Hypothesis as Hypothesis
from .output_formats import TimedWord as TimedWord
from .recognizer import Recognizer as Recognizer
from .stream import Stream as Stream
from .transcription import Transcriber as Transcriber, Transcript as Transcript
from .weights import (
    DecodingParams as DecodingParams,
    FixedWeights as FixedWeights,
    StreamWeighting as StreamWeighting,
)
