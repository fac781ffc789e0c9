from .base.errors import UserError as UserError
from .recognition.recognizer import Recognizer as Recognizer

__version__: str
