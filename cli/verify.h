/* Reads loaded tensors back and compares them with the files. The files are read by plain pread(), so that a fault in
 * the library's readers cannot hide itself. Memory stays bounded whatever the checkpoint's size. */
#ifndef HR_CLI_VERIFY_H
#define HR_CLI_VERIFY_H

#include "headrace/headrace.h"

/* Some of a checkpoint's tensors, by rising number. */
typedef struct selection {
    size_t *tensors;
    size_t count;
    uint64_t bytes;
} selection;

typedef struct verdict {
    const char *code; /* NULL if every byte is right. */
    char message[3072];
    bool differs; /* The fields below then give the first byte that does. */
    size_t tensor;
    uint64_t byte;
} verdict;

void verify_weights(const hr_checkpoint *checkpoint, const selection *chosen, const hr_weights *weights,
                    const hr_device *device, verdict *out);

#endif
