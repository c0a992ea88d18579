/* The JSON reader's automata. test_format_json.py compares the whole reader with Python's. */
#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "fixtures.h"
#include "format/json.h"

static void a_sequence_is_taken_if_it_is_utf8_and_refused_at_its_start_if_not(void **state) {
    static const unsigned char tails[] = {'a', 0x80, 0xBF, 0xC0};
    (void)state;

    for (unsigned n = 0; n < 128 * 256 * 16; n++) {
        char bytes[] = {(char)(0x80 | n >> 12), (char)(n >> 4), (char)tails[n >> 2 & 3], (char)tails[n & 3]};
        char text[8 + HR_JSON_PADDING] = "\"\\n";
        uint32_t code_point;
        size_t length = hr_utf8_decode(bytes, sizeof bytes, &code_point);
        size_t size = length > 0 ? length : sizeof bytes;
        hr_text read;

        memcpy(text + 3, bytes, size);
        text[3 + size] = '"';
        hr_json json = hr_json_begin(text, 4 + size, HR_JSON_STRICT);
        assert_int_equal(hr_json_string(&json, &read), length > 0);
        if (length > 0) {
            assert_int_equal(read.size, 1 + length);
            assert_memory_equal(read.data + 1, bytes, length);
        } else {
            assert_string_equal(json.fault, "a string is not valid UTF-8");
            assert_int_equal(json.fault_offset, 3);
        }
    }
}

static bool is_string_with(const char *form, size_t place, int byte) {
    char text[24 + HR_JSON_PADDING];
    hr_text read;

    memcpy(text, form, strlen(form) + 1);
    text[place] = (char)byte;
    hr_json json = hr_json_begin(text, strlen(form), HR_JSON_STRICT);
    return hr_json_string(&json, &read) && hr_json_finish(&json);
}

static void every_byte_is_judged_in_and_after_an_escape(void **state) {
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        assert_int_equal(is_string_with("\"\\? \"", 2, byte), byte != 0 && strchr("\"\\/bfnrt", byte));
        assert_int_equal(is_string_with("\"\\u00?0\"", 5, byte), isxdigit(byte) != 0);
        assert_int_equal(is_string_with("\"\\n? \"", 3, byte), byte >= ' ' && byte < 0x80 && !strchr("\"\\", byte));
    }
}

/* The one-digit values of "key" in the object, or the fault. */
static void assert_seeks(const char *object, const char *expected) {
    char text[512 + HR_JSON_PADDING];
    char found[16] = "";
    size_t size = strlen(object);
    uint64_t value;

    for (size_t i = 0; i < size; i++) text[i] = (char)(object[i] == '\'' ? '"' : object[i]);
    hr_json json = hr_json_begin(text, size, HR_JSON_PYTHON);
    assert_true(hr_json_enter_object(&json));
    for (size_t i = 0; hr_json_seek_key(&json, "key") && hr_json_unsigned(&json, &value); i++) {
        found[i] = (char)('0' + value);
    }
    assert_string_equal(json.fault ? json.fault : found, expected);
}

static void seeking_finds_each_spelling_of_a_key_and_nothing_else(void **state) {
    (void)state;
    assert_seeks("{'key':1,'ke':2,'keys':3,'kez':4,'key' : 5}", "15");
    assert_seeks("{'k\\u0065y':1,'\\u006b\\u0065\\u0079':2}", "12");
    assert_seeks("{'a':'key','b':{'key':1},'c':['key',[{'key':2}]],'key':3}", "3");
    assert_seeks("{'{':'[[','a':'\\'','b':'\\\\','c':['}]\\''],'key':1}", "1");
    assert_seeks("{}{'key':1} 'key':2", "");
    assert_seeks("{'a':['", "");
}

static void seeking_has_the_readers_limit_on_nesting(void **state) {
    char *at_limit = repeat("{'a':", "[", HR_JSON_MAX_DEPTH - 1, "");
    char *over = repeat("{'a':", "[", HR_JSON_MAX_DEPTH, "");
    (void)state;

    assert_seeks(at_limit, "");
    assert_seeks(over, hr_json_too_deep);
    free(at_limit);
    free(over);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sequence_is_taken_if_it_is_utf8_and_refused_at_its_start_if_not),
        cmocka_unit_test(every_byte_is_judged_in_and_after_an_escape),
        cmocka_unit_test(seeking_finds_each_spelling_of_a_key_and_nothing_else),
        cmocka_unit_test(seeking_has_the_readers_limit_on_nesting),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
