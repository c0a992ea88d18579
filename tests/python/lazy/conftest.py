import pytest


@pytest.fixture(scope="module", params=["dispatched", "by the detour"])
def both_ways(request):
    """As in a program that has imported DTensor, and as in one that has not."""
    name = "sys" if request.param == "dispatched" else "no such module"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("headrace._lazy.detour._SLOW_IMPORT", name)
        yield
