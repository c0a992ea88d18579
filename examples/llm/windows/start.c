/* On Windows, gives main() its arguments in UTF-8, as headrace takes paths, and an output that passes bytes unchanged.
 */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

int main(int count, char **arguments);
int wmain(int count, wchar_t **wide);

int wmain(int count, wchar_t **wide) {
    static char **arguments; /* kept to the end, as main()'s are */

    arguments = calloc((size_t)count + 1, sizeof *arguments);
    for (int i = 0; i < count; i++) {
        int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);

        if (!arguments || !(arguments[i] = malloc((size_t)size))) {
            fputs("llm: out of memory\n", stderr);
            return 1;
        }
        WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, arguments[i], size, NULL, NULL);
    }
    _setmode(_fileno(stdout), _O_BINARY);
    return main(count, arguments);
}
