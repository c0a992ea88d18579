/* Writes one JSON value to stdout, in ASCII, so that it is safe on a terminal too. */
#ifndef HR_CLI_JSON_H
#define HR_CLI_JSON_H

#include "headrace/headrace.h"

/* `key` is NULL for the outermost value, in an array, and after json_key(). */
void json_begin_object(const char *key);
void json_end_object(void);
void json_begin_array(const char *key);
void json_end_array(void);

/* A key that comes from a file. */
void json_key(hr_text key);

/* Text is kept exactly, but for bytes that are not UTF-8, which become the four characters \xNN. */
void json_text(const char *key, hr_text value);

/* NULL and NAN are written as null. */
void json_string(const char *key, const char *value);
void json_number(const char *key, double value);

/* With every digit that a float, if `single`, or a double needs. Others are "NaN", "Infinity" and "-Infinity". */
void json_exact(const char *key, double value, bool single);

void json_signed(const char *key, int64_t value);
void json_integer(const char *key, uint64_t value);
void json_bool(const char *key, bool value);
void json_null(const char *key);

#endif
