from .emotions import Emotions as Emotions
from .enhancement import Enhancer as Enhancer
from .intent import IntentDetector as IntentDetector
from .keyword_search import KeywordIndex as KeywordIndex
from .speakers import Speakers as Speakers
from .talking_head import TalkingHead as TalkingHead
