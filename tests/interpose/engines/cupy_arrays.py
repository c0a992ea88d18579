"""CuPy, on the default stream and on one of its own."""

import cupy
from digests import numbers, show

for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(), cupy.cuda.Stream.ptds):
    with stream:
        for rows in (4, 2048, 20_000):
            values = cupy.empty((rows, 1024), cupy.float32)
            values.set(numbers(rows, 1024))
            show("doubled", (values * 2).get())
