"""One module for each corpus format. `auto.read_corpus` detects the format."""
