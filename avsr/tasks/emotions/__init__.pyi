from .model import Emotions as Emotions
from .training import EmotionConfig as EmotionConfig, cross_validate as cross_validate
