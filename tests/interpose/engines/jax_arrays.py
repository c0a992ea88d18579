"""JAX, which takes the driver's functions by their exported names."""

import jax
import numpy as np
from digests import numbers, show

assert jax.default_backend() == "gpu"
step = jax.jit(lambda values: values * 2 + values.sum(0))
for rows in (4, 2048, 30_000):
    show("step", np.asarray(step(jax.device_put(numbers(rows, 1024)))))

# JAX stages smaller copies through pinned memory of its own.
large = jax.device_put(np.tile(numbers(1100, 1024), (256, 1)))
show("large", np.asarray(step(large))[::1000])
