from .adaptation_methods import AdaptationMethod as AdaptationMethod
from .adapter import AdaptationUtterance as AdaptationUtterance, SpeakerAdapter as SpeakerAdapter
from .conditions import (
    NoiseSweep as NoiseSweep,
    SweepConfig as SweepConfig,
    read_sweep as read_sweep,
)
from .em import EmRound as EmRound
from .model_trainer import (
    GmmTrainer as GmmTrainer,
    ModelTrainer as ModelTrainer,
    TrainingContext as TrainingContext,
)
from .networks import TdnnTrainer as TdnnTrainer
from .trainer import FusionConfig as FusionConfig, StreamConfig as StreamConfig, Trainer as Trainer
from .tuning import tune_recognizers as tune_recognizers
