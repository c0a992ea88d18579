/* Keeps the DLL that this is linked into loaded until the process ends. */
#include "win32.h"

__attribute__((constructor)) static void stay(void) {
    static const wchar_t here;
    HMODULE self;

    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, &here, &self);
}
