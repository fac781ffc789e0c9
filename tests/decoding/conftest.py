import pytest

from avsr.decoding import pruning


@pytest.fixture(params=["exact", "pruned"])
def search_mode(request, monkeypatch):
    """Run a test with exact search, and with the beam search that large graphs use."""
    if request.param == "pruned":
        monkeypatch.setattr(pruning, "MAX_EXACT_ARCS", 0)
