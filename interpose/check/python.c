/* Frameworks call the driver without Python's lock, and taking it here could deadlock against a lock of theirs. A
 * thread's own frames stand still while it is in this call, so they are read in place, by each version's layout. */
#include "check/python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/types.h>

#include "base/checked.h"

/* Offsets in bytes. */
typedef struct frame_layout {
    unsigned long version;
    size_t thread_link; /* in the thread's state: its frame, or before 3.13 a record that has the frame */
    int frame_in_record;
    size_t code, previous; /* in a frame */
    size_t instructions;   /* in a code object */
} frame_layout;

enum {
    NO_RECORD = -1,
    TYPE_IN_OBJECT = 8,
    INSTRUCTION_IN_FRAME = 56,
    FILE_IN_CODE = 112,
    NAME_IN_CODE = 120,
    TAG_BITS = 3
};

static const frame_layout layouts[] = {
    {0x030b, 56, 8, 32, 48, 184},
    {0x030c, 56, 0, 0, 8, 192},
    {0x030d, 72, NO_RECORD, 0, 8, 200},
    {0x030e, 72, NO_RECORD, 0, 8, 208},
};

/* None of these changes an object or a count of references. */
static struct {
    const frame_layout *layout; /* NULL if there is no Python that we know */
    const void *code_type;
    int (*is_running)(void);
    const char *(*this_thread)(void);
    int (*line_at)(const void *code, int offset);
    ssize_t (*length)(const void *text);
    uint32_t (*character)(const void *text, ssize_t index);
} python;

#define FIND(field, name) (python.field = (__typeof__(python.field))dlsym(RTLD_DEFAULT, name))

static void find_python(void) {
    const unsigned long *version = dlsym(RTLD_DEFAULT, "Py_Version");
    /* A free-threaded build lays objects out otherwise. */
    bool usable = version && !dlsym(RTLD_DEFAULT, "_Py_DecRefShared") && FIND(code_type, "PyCode_Type") &&
                  FIND(is_running, "Py_IsInitialized") && FIND(this_thread, "PyGILState_GetThisThreadState") &&
                  FIND(line_at, "PyCode_Addr2Line") && FIND(length, "PyUnicode_GetLength") &&
                  FIND(character, "PyUnicode_ReadChar");

    for (size_t i = 0; usable && i < HR_COUNT(layouts); i++)
        if (layouts[i].version == *version >> 16) python.layout = &layouts[i];
    (void)dlerror();
}

static const char *field(const char *object, size_t offset) {
    const char *value;

    memcpy((void *)&value, object + offset, sizeof value);
    return value;
}

/* Python keeps a file name's undecodable byte as a surrogate. */
static size_t encode(uint32_t character, unsigned char *bytes) {
    size_t size = 1U + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    if (size == 1 || (character >= 0xdc80 && character <= 0xdcff)) {
        *bytes = (unsigned char)character;
        return 1;
    }
    for (size_t i = size - 1; i > 0; i--, character >>= 6) bytes[i] = (unsigned char)(0x80 | (character & 0x3f));
    *bytes = (unsigned char)(0xff00U >> size | character);
    return size;
}

static void copy_text(const void *text, char *to, size_t capacity) {
    ssize_t length = python.length(text);
    size_t used = 0;

    for (ssize_t i = 0; i < length && used + 4 < capacity; i++)
        used += encode(python.character(text, i), (unsigned char *)to + used);
}

/* False for a frame that the interpreter keeps for itself. */
static bool describe(const char *frame, hr_python_line *out) {
    const char *code = field(frame, python.layout->code);

    code -= (uintptr_t)code & TAG_BITS;
    if (!code || field(code, TYPE_IN_OBJECT) != python.code_type) return false;
    ptrdiff_t offset = field(frame, INSTRUCTION_IN_FRAME) - (code + python.layout->instructions);
    int line = python.line_at(code, (int)offset);
    *out = (hr_python_line){.line = line > 0 ? (uint32_t)line : 0};
    copy_text(field(code, FILE_IN_CODE), out->file, sizeof out->file);
    copy_text(field(code, NAME_IN_CODE), out->function, sizeof out->function);
    return true;
}

static bool is_installed(const char *file) {
    return strstr(file, "-packages/") || strstr(file, "/lib/python3") ||
           (*file == '<' && strcmp(file, "<string>") != 0);
}

void hr_name_python_lines(hr_place *place) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_python);
    const frame_layout *layout = python.layout;
    const char *thread = layout && python.is_running() ? python.this_thread() : NULL;
    const char *frame = thread ? field(thread, layout->thread_link) : NULL;
    if (frame && layout->frame_in_record != NO_RECORD) frame = field(frame, (size_t)layout->frame_in_record);

    for (hr_python_line line; frame; frame = field(frame, layout->previous)) {
        if (!describe(frame, &line)) continue;
        bool is_script = !is_installed(line.file);
        if (!*place->python.file) {
            place->python = line;
        } else if (is_script) {
            place->script = line;
        }
        if (is_script) return;
    }
}
