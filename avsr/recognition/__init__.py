"""The Recognizer: streams, weights and fusion."""
