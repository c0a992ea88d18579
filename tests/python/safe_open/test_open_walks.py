"""Which order of the tensors a `get_tensor` loop is taken to follow."""

import numpy as np
import safetensors.numpy

from headrace._frameworks.numpy import NumPy
from headrace._loading.catalogue import Catalogue
from headrace._loading.safe_open import _Reader


def test_an_order_that_a_request_continues_wins_over_one_that_has_only_read_ahead_to_it(tmp_path, monkeypatch):
    safetensors.numpy.save_file({name: np.ones(4, np.uint8) for name in "abc"}, tmp_path / "model.safetensors")
    reader = _Reader(Catalogue(tmp_path / "model.safetensors"), NumPy())
    reader._follow("a", 4, opens=False)
    current = reader._follow("b", 4, opens=False)
    (other,) = (walk for walk in reader._walks if walk is not current)
    monkeypatch.setattr(current, "steps", lambda *_: False)
    monkeypatch.setattr(current.ahead, "covers", lambda _: True)

    assert reader._follow("c", 4, opens=False) is other
