"""Corpora as Lhotse manifests: import, split, prepare, validate and export."""
