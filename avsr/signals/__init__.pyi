from .snr import estimate_frame_snr as estimate_frame_snr
from .synchrony import OffsetEstimate as OffsetEstimate, SyncModel as SyncModel
from .vad import Segmenter as Segmenter, compute_speech_activity as compute_speech_activity
