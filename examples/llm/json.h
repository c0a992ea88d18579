/* Just enough JSON for config.json. A value is a pointer to its first character in the text. */
#ifndef LLM_JSON_H
#define LLM_JSON_H

#include <stdbool.h>

/* Whether `text` is one object, whole and with nothing after it. */
bool json_is_object(const char *text);

/* The value of `key`. NULL if that is absent or null, or if `object` is NULL or no object. */
const char *json_find(const char *object, const char *key);

/* Whether the value is spelled exactly as `literal`, quotes included. */
bool json_equals(const char *value, const char *literal);

/* The length of a value's text, for printing. */
int json_length(const char *value);

/* NaN if the value is no number. */
double json_number(const char *value);

#endif
