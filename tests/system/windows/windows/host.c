/* A program for `headrace simulate` to run.
 * usage: host echo WORD... | exit CODE | call DLL FUNCTION */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

enum { EXIT_USAGE = 2 };

static char *narrow(const wchar_t *word) {
    static char text[1024];

    WideCharToMultiByte(CP_UTF8, 0, word, -1, text, sizeof text, NULL, NULL);
    return text;
}

int wmain(int argc, wchar_t **argv);

int wmain(int argc, wchar_t **argv) {
    (void)_setmode(_fileno(stdout), _O_BINARY);
    if (argc == 3 && wcscmp(argv[1], L"exit") == 0) return (int)wcstoul(argv[2], NULL, 0);
    if (argc == 4 && wcscmp(argv[1], L"call") == 0) {
        HMODULE library = LoadLibraryW(argv[2]);
        FARPROC function = library ? GetProcAddress(library, narrow(argv[3])) : NULL;

        return function ? ((int (*)(void))(void (*)(void))function)() : EXIT_USAGE;
    }
    if (argc < 2 || wcscmp(argv[1], L"echo") != 0) return EXIT_USAGE;
    for (int i = 2; i < argc; i++) printf("<%s>", narrow(argv[i]));
    return EXIT_SUCCESS;
}
