from .model import Match as Match, Speakers as Speakers
from .training import SpeakerConfig as SpeakerConfig, train_speaker_model as train_speaker_model
