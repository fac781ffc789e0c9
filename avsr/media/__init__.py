"""Audio and video decoding on a common timeline, additive noise, and video degradation."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
