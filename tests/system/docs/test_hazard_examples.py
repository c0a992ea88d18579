"""The lines that hazards.md shows compile, against our headers and our declarations of the vendors' calls."""

import re
import subprocess

from manual import ROOT

# What the examples take as given.
PRELUDE = """
#include <headrace/headrace.h>
#include <string.h>
#include "cuda_program.h"
#include "hip_program.h"
#define DECLARE(need, result, name, parameters) result name parameters;
HR_CUDA_FUNCTIONS(DECLARE) HR_CUDA_HOST_FUNCTIONS(DECLARE) HR_CUDA_PROGRAM_FUNCTIONS(DECLARE)
HR_HIP_FUNCTIONS(DECLARE) HR_HIP_HOST_FUNCTIONS(DECLARE) HR_HIP_LAUNCH_FUNCTIONS(DECLARE)
HR_HIP_PROGRAM_FUNCTIONS(DECLARE)
#define cuMemcpyDtoH cuMemcpyDtoH_v2
typedef hr_cu_address CUdeviceptr;
void my_matmul(void *handle, void *workspace, size_t size, void *stream);
void *address, *host, *pinned, *handle, *native_stream, *function, *executable, **values;
size_t size;
uint64_t items;
hr_span out;
hr_device *device;
hr_stream *stream;
hr_kernel *kernel;
hr_ring *ring;
hr_replay *replay;
"""


def test_each_hazard_has_code_before_and_after_that_compiles():
    blocks = re.findall(r"^```c\n(.*?)^```", (ROOT / "docs/hazards.md").read_text(), re.DOTALL | re.MULTILINE)
    assert [block.split(":")[0] for block in blocks] == ["/* Before", "/* After"] * 5
    source = PRELUDE + "".join(f"void example_{number}(void) {{\n{block}}}\n" for number, block in enumerate(blocks))
    folders = [f"-I{ROOT / 'include'}", f"-I{ROOT / 'src/driver/vendor'}"]
    command = ["cc", "-std=c11", "-Wall", "-Werror", "-fsyntax-only", *folders, "-xc", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
