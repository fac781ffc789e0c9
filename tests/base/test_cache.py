from avsr.base.cache import CacheMarker
from avsr.features.transforms import Splice


def test_is_up_to_date_requires_same_inputs(tmp_path):
    output = tmp_path / "output"
    output.touch()
    assert not CacheMarker(output, Splice(1)).is_up_to_date()
    CacheMarker(output, Splice(1)).write()
    assert CacheMarker(output, Splice(1)).is_up_to_date()
    assert not CacheMarker(output, Splice(2)).is_up_to_date()
    # The run with Splice(2) may have been killed after it overwrote part of the output.
    assert not CacheMarker(output, Splice(1)).is_up_to_date()
