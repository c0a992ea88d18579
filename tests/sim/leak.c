/* A program that links the simulator, returns 0 and leaks, which must fail in CTest. */
#include "either.h"

int main(void) { return hipMalloc((void **)&device, 1); }
