from .animation import animate_speech as animate_speech, animate_text as animate_text
from .model import TalkingHead as TalkingHead, fit_talking_head as fit_talking_head
