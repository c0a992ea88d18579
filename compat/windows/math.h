/* mingw-w64's macros name the function for each floating type, so -Wconversion warns of those that are not called. */
#include_next <math.h>

#undef isfinite
#undef isinf
#undef isnan
#undef signbit
#define isfinite(value) __builtin_isfinite(value)
#define isinf(value) __builtin_isinf(value)
#define isnan(value) __builtin_isnan(value)
#define signbit(value) __builtin_signbit(value)
