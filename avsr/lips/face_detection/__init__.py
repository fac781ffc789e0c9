"""Face detection, and confidence scoring of the detected faces."""
