"""Network training. Only this package imports torch, and only when a network is trained."""
