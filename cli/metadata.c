/* A file's metadata in JSON. */
#include "metadata.h"

#include "json.h"

void json_metadata(const hr_file_info *file) {
    if (!file->has_metadata) {
        json_null("metadata");
        return;
    }
    json_begin_object("metadata");
    for (size_t i = 0; i < file->metadata_count; i++) {
        json_key(file->metadata_keys[i]);
        json_text(NULL, file->metadata_values[i]);
    }
    json_end_object();
}

static void json_item(const char *key, const hr_metadata_value *value, size_t i) {
    switch (value->type) {
    case HR_METADATA_U8: json_integer(key, value->items.u8[i]); break;
    case HR_METADATA_U16: json_integer(key, value->items.u16[i]); break;
    case HR_METADATA_U32: json_integer(key, value->items.u32[i]); break;
    case HR_METADATA_U64: json_integer(key, value->items.u64[i]); break;
    case HR_METADATA_I8: json_signed(key, value->items.i8[i]); break;
    case HR_METADATA_I16: json_signed(key, value->items.i16[i]); break;
    case HR_METADATA_I32: json_signed(key, value->items.i32[i]); break;
    case HR_METADATA_I64: json_signed(key, value->items.i64[i]); break;
    case HR_METADATA_F32: json_exact(key, value->items.f32[i], true); break;
    case HR_METADATA_F64: json_exact(key, value->items.f64[i], false); break;
    case HR_METADATA_BOOL: json_bool(key, value->items.boolean[i]); break;
    case HR_METADATA_STRING: json_text(key, value->items.string[i]); break;
    case HR_METADATA_ARRAY: break;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): the library bounds the depth. */
static void json_value(const hr_metadata_value *value) {
    json_begin_object(NULL);
    json_string("type", hr_metadata_type_name(value->type));
    if (value->is_array) {
        json_begin_array("items");
        for (size_t i = 0; i < value->count; i++) {
            if (value->type == HR_METADATA_ARRAY) {
                json_value(&value->items.array[i]);
            } else {
                json_item(NULL, value, i);
            }
        }
        json_end_array();
    } else {
        json_item("value", value, 0);
    }
    json_end_object();
}

void json_typed_metadata(const hr_file_info *file) {
    json_begin_object("typed_metadata");
    for (size_t i = 0; i < file->metadata_count; i++) {
        json_key(file->metadata_keys[i]);
        json_value(&file->metadata_typed[i]);
    }
    json_end_object();
}
