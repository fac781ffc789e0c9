"""Audio, appearance and shape extractors, and the steps that follow them."""
