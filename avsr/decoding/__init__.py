"""Best paths, posteriors and lattices over a Graph."""
