"""Edit alignment, word error rates, intervals and significance."""
