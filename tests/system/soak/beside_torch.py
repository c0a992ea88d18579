"""usage: beside_torch.py LIBSOAK DEVICE FOLDER [OPTION...]

Runs the soak in a process where four more threads compute with PyTorch and load with headrace, and check the results.
The arguments after LIBSOAK are test_soak's.
"""

import contextlib
import ctypes
import gc
import sys
import threading
import traceback
from pathlib import Path

import safetensors.torch
import torch

import headrace
import headrace.torch

PATIENCE_SECONDS = 120
SHAPES = 8


def products(device):
    """Small integers make a product exact in any order of summing, and in TF32 too."""
    size = 128 if device.type == "cpu" else 1024
    left, right = (torch.randint(-4, 5, (size, size)).float() for _ in range(2))
    expected = left @ right

    def step(number):
        rows = size >> number % SHAPES
        assert torch.equal((left[:rows].to(device) @ right.to(device)).cpu(), expected[:rows]), "a product is wrong"
        return expected[:rows].nbytes

    return step


def loads(device, path, dtype):
    """PyTorch itself reads the tensors on the device, straight after the load."""
    files = safetensors.torch.load_file(path)
    expected = {name: tensor.to(device, dtype, copy=True) for name, tensor in files.items()}

    def step(number):
        # The allocator gives a tensor the block of its last copy, which must not hold the right bytes already.
        loaded = headrace.load(path, device, dtype=dtype) if dtype else headrace.torch.load_file(path, device)
        assert loaded.keys() == expected.keys()
        for name, tensor in loaded.items():
            assert torch.equal(tensor, expected[name]), f"load {number} of tensor {name} is wrong"
            tensor.zero_()
        return sum(tensor.nbytes for tensor in loaded.values())

    return step


class Job(threading.Thread):
    """Repeats a step, and rests at the gate whenever the soak takes a sample."""

    def __init__(self, name, step, stream, gate, working):
        super().__init__(name=name, daemon=True)
        self.step, self.stream, self.gate, self.working = step, stream, gate, working
        self.count = self.checked = 0
        self.failed = False

    def take_step(self):
        try:
            with torch.cuda.stream(self.stream) if self.stream is not None else contextlib.nullcontext():
                self.checked += self.step(self.count)
            self.count += 1
        except Exception:
            print(f"FAILED {self.name}: {traceback.format_exc()}", flush=True)
            self.failed = True

    def run(self):
        for _ in range(SHAPES):  # cuBLAS loads each shape's kernel on first use, which would count as growth.
            self.take_step()
        with contextlib.suppress(threading.BrokenBarrierError):
            while True:
                self.gate.wait()  # resting
                self.gate.wait()  # released
                while self.working.is_set() and not self.failed:
                    self.take_step()


class Host:
    def __init__(self, device, folder):
        self.on_gpu = device.type != "cpu"
        self.allocated = []
        self.working = threading.Event()
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / "torch.safetensors"
        most = 24 if self.on_gpu else 18
        safetensors.torch.save_file({f"t{power}": torch.randn(2**power + 3) for power in range(most)}, path)

        plans = [
            ("products, default stream", products(device), False),
            ("products, own stream", products(device), True),
            ("load_file, default stream", loads(device, path, None), False),
            ("load with a cast, own stream", loads(device, path, torch.bfloat16), True),
        ]
        if self.on_gpu:
            torch.cuda.synchronize()
        self.gate = threading.Barrier(len(plans) + 1)
        self.jobs = [
            Job(name, step, torch.cuda.Stream() if own and self.on_gpu else None, self.gate, self.working)
            for name, step, own in plans
        ]
        for job in self.jobs:
            job.start()
        self.gate.wait(PATIENCE_SECONDS)

    def pause(self, paused):
        """A wait for the whole device spoils any thread's capture, so it comes only while the soak rests."""
        try:
            (self.working.clear if paused else self.working.set)()
            self.gate.wait(PATIENCE_SECONDS)
            if paused:
                gc.collect()
                headrace.trim()
            if paused and self.on_gpu:
                torch.cuda.synchronize()
                torch.cuda.empty_cache()
                self.allocated.append(torch.cuda.memory_allocated())
        except Exception:
            traceback.print_exc()
            return False
        return True

    def finish(self):
        self.gate.abort()
        print(f"\nbeside it, with PyTorch {torch.__version__}:")
        for job in self.jobs:
            job.join(PATIENCE_SECONDS)
            print(f"{job.name:30} {job.count:9} times {job.checked:16} bytes checked")
        settled = set(self.allocated[len(self.allocated) // 4 :])
        held = sum(usage["pinned"] + usage["device"] for usage in headrace.memory_usage().values())
        print(f"PyTorch's allocated bytes after warm-up: {sorted(settled)}; headrace's module holds {held}")
        return all(job.count > SHAPES and not job.failed for job in self.jobs) and len(settled) <= 1 and not held


def main():
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    library, device, folder, *options = sys.argv[1:]
    torch.manual_seed(0)
    torch.set_num_threads(1)
    host = Host(torch.device(device.replace("hip", "cuda")), Path(folder))

    words = [word.encode() for word in ("soak", device, f"{folder}/soak", *options)]
    pause = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_bool)(host.pause)
    soak = ctypes.CDLL(str(Path(library).resolve()))
    code = soak.soak_main(len(words), (ctypes.c_char_p * (len(words) + 1))(*words), pause)
    passed = host.finish() and code == 0
    print("both passed" if passed else "FAILED")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
