"""The ring on the simulator, whose queued work runs only when something waits for it."""

import os

import numpy as np
import pytest
from safetensors.numpy import save_file

from python_support import BUILD, HERE, run_python

SCRIPT = """
    import numpy as np, simulated_framework as simulated
    from safetensors.numpy import load_file
    from headrace import _native
    from headrace._loading.catalogue import Catalogue

    stored, catalogue = load_file(PATH), Catalogue(PATH)
    with simulated.Simulated(side_stream=True) as framework:
        stream, targets = framework.stream(), []
        load = _native.Load(catalogue.handle, framework, framework.device, tuple(catalogue.tensors))
        load.read_ahead(tuple(range(len(stored))), (0, 1, 2, 3) * (len(stored) // 4))
        ring = simulated.Block(framework.handle, 1 << 20)
        load.set_ring(ring.data_ptr(), ring.nbytes)
        for name, entry in catalogue.tensors.items():
            rows, first = entry.shape[0], 100 if name == "6.a" else 300  # one guess is wrong
            pitch = 700 if name.endswith("a") else 1000
            targets.append((block := simulated.Block(framework.handle, rows * pitch), stored[name][:, first:][:, :700]))
            load.deliver((entry.number, 0, 1, first, (rows, 700), (1024, 1), block.data_ptr(), (pitch, 1)), stream)
        print(load.progress()[1] - sum(share.size for _, share in targets) in range(1, ring.nbytes + 1))
        load.finish()
        for block, share in targets:
            held = np.frombuffer(block.read(), np.uint8).reshape(len(share), -1)
            assert (held[:, :700] == share).all() and (held[:, 700:] == 7).all()
        del ring, block, targets
"""


@pytest.mark.parametrize("profile", ["h100", "strix-halo"])
def test_shares_pass_through_the_ring_in_the_streams_order(tmp_path, profile):
    random = np.random.default_rng(0)
    shapes = {
        f"{i}.{name}": (rows, 1024) for i in range(8) for name, rows in zip("abcd", (500, 700, 600, 1100), strict=True)
    }
    path = tmp_path / "model.safetensors"
    save_file({name: random.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}, path)
    search = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    settings = {"LD_LIBRARY_PATH": str(BUILD / "sim" / "lib"), "HEADRACE_SIM_PROFILE": profile, "PYTHONPATH": search}
    assert run_python(SCRIPT.replace("PATH", repr(str(path))), HEADRACE_THREADS="2", **settings).split() == ["True"]
