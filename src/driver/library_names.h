/* What each system calls the vendors' libraries, and where their kits put them. A _LOADED name is how the file name of
 * any release starts. */
#ifndef HR_DRIVER_LIBRARY_NAMES_H
#define HR_DRIVER_LIBRARY_NAMES_H

#ifdef _WIN32
/* os_library.h says how "lib" and '?' are matched. */
#define HR_CUDA_VARIABLE "CUDA_PATH"
#define HR_CUDA_ROOT NULL
#define HR_ROCM_VARIABLE "HIP_PATH"
#define HR_ROCM_ROOT NULL
#define HR_KIT_NAME "bin"
#define HR_KIT_FOLDER "\\bin\\"
#define HR_KIT_FOLDER_64 "\\bin\\x64\\"

#define HR_CUDA_DRIVER "nvcuda.dll"
#define HR_NVRTC_LOADED "nvrtc64_"
#define HR_NVRTC_13 "nvrtc64_130_0.dll"
#define HR_NVRTC_12 "nvrtc64_120_0.dll"
#define HR_NVRTC_BUILTINS "nvrtc-builtins64_%d%d.dll"
#define HR_CUBLASLT_LOADED "cublasLt64_"
#define HR_CUBLASLT_13 "cublasLt64_13.dll"
#define HR_CUBLASLT_12 "cublasLt64_12.dll"
#define HR_CUBLAS_LOADED "cublas64_"
#define HR_CUBLAS_13 "cublas64_13.dll"

#define HR_HIP_LOADED "amdhip64"
#define HR_HIP_NEEDS "its display driver"
#define HR_HIP_7 "amdhip64_7.dll"
#define HR_HIP_6 "amdhip64_6.dll"
#define HR_HIPRTC_LOADED "hiprtc0"
#define HR_HIPRTC_7 "hiprtc07??.dll"
#define HR_HIPRTC_6 "hiprtc06??.dll"
#define HR_HIPBLASLT_LOADED "hipblaslt"
#define HR_HIPBLASLT_NAMES "hipblaslt.dll"
#define HR_ROCBLAS_LOADED "rocblas"
#define HR_ROCBLAS_NEWEST "rocblas.dll"
#define HR_ROCBLAS_NAMES HR_ROCBLAS_NEWEST

#define HR_OPENBLAS_LOADED "openblas.dll"
#define HR_OPENBLAS_NAMES "openblas.dll"
#else
#define HR_CUDA_VARIABLE "CUDA_HOME"
#define HR_CUDA_ROOT "/usr/local/cuda"
#define HR_ROCM_VARIABLE "ROCM_PATH"
#define HR_ROCM_ROOT "/opt/rocm"
#define HR_KIT_NAME "lib"
#define HR_KIT_FOLDER "/lib/"
#define HR_KIT_FOLDER_64 "/lib64/"

#define HR_CUDA_DRIVER "libcuda.so.1"
#define HR_NVRTC_LOADED "libnvrtc.so"
#define HR_NVRTC_13 "libnvrtc.so.13"
#define HR_NVRTC_12 "libnvrtc.so.12"
#define HR_NVRTC_BUILTINS "libnvrtc-builtins.so.%d.%d"
#define HR_CUBLASLT_LOADED "libcublasLt.so"
#define HR_CUBLASLT_13 "libcublasLt.so.13"
#define HR_CUBLASLT_12 "libcublasLt.so.12"
#define HR_CUBLAS_LOADED "libcublas.so"
#define HR_CUBLAS_13 "libcublas.so.13"

#define HR_HIP_LOADED "libamdhip64"
#define HR_HIP_NEEDS "access to /dev/kfd"
#define HR_HIP_7 "libamdhip64.so.7"
#define HR_HIP_6 "libamdhip64.so.6"
#define HR_HIPRTC_LOADED "libhiprtc.so"
#define HR_HIPRTC_7 "libhiprtc.so.7"
#define HR_HIPRTC_6 "libhiprtc.so.6"
#define HR_HIPBLASLT_LOADED "libhipblaslt.so"
#define HR_HIPBLASLT_NAMES "libhipblaslt.so.1", "libhipblaslt.so.0"
#define HR_ROCBLAS_LOADED "librocblas.so"
#define HR_ROCBLAS_NEWEST "librocblas.so.5"
#define HR_ROCBLAS_NAMES HR_ROCBLAS_NEWEST, "librocblas.so.4"

#define HR_OPENBLAS_LOADED "libopenblas.so"
#define HR_OPENBLAS_NAMES "libopenblas.so.0", "libopenblas.so"
#endif

#endif
