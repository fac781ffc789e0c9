"""Audio-visual speech recognition. Start from `Recognizer.load(path).transcribe(file)`."""

from avsr.startup import ensure_numba_cache, silence_interrupted_imports

silence_interrupted_imports()
ensure_numba_cache()

import lazy_loader  # noqa: E402

__version__ = "0.2.0"
# Names are imported on first use, so that light commands do not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
