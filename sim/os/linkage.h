/* What the system's compiler and loader call things. */
#ifndef SIM_OS_LINKAGE_H
#define SIM_OS_LINKAGE_H

#ifdef _WIN32
#define SIM_API __declspec(dllexport)
#define SIM_PRINTF __attribute__((format(gnu_printf, 1, 2)))
#define SIM_CORE_LIBRARY "headrace-sim.dll"
#else
#define SIM_API __attribute__((visibility("default")))
#define SIM_PRINTF __attribute__((format(printf, 1, 2)))
#define SIM_CORE_LIBRARY "libheadrace-sim.so"
#endif

#endif
