/* A DLL that needs no other. */
__declspec(dllexport) int leaf(void);

int leaf(void) { return 41; }
