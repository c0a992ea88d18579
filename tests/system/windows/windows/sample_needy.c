/* A DLL that needs sample_leaf.dll. */
__declspec(dllimport) int leaf(void);
__declspec(dllexport) int needy(void);

int needy(void) { return leaf() + 1; }
