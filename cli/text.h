/* Names and quantities for people to read. */
#ifndef HR_CLI_TEXT_H
#define HR_CLI_TEXT_H

#include <string.h>

#include "headrace/headrace.h"

/* Use it within one expression: printf("%s", format_bytes(size).text). */
typedef struct phrase {
    char text[256];
} phrase;

static inline hr_text text_of(const char *string) { return (hr_text){string, strlen(string)}; }
static inline const char *plural(uint64_t count) { return count == 1 ? "" : "s"; }

/* Prints untrusted text of any length on stdout, escaped. */
void print_escaped(hr_text text);

/* The same for a message, cut with "..." so that it cannot push the cause out. */
phrase shorten(hr_text text);

/* In powers of 1000, as rates and models are counted: "7.21 GB". */
phrase format_bytes(double bytes);

/* In powers of 1024, as memory is counted: "64 MiB" when that is exact, else "64.1 MiB". */
phrase format_size(uint64_t bytes);

/* A path or an address without any password or signature. Use it within one expression. */
typedef struct shown_path {
    char text[4096];
} shown_path;

shown_path redact(const char *path);

#endif
