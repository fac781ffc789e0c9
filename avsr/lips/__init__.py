"""Lip tracking: from video to lip contours and a stabilized mouth ROI."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
