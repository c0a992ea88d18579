/* An entry is one file: a head, the whole key, the log and the image. Its name is only a hint, as the key is compared.
 */
#include "compute/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

typedef struct head {
    uint64_t checksum; /* of all that follows it */
    uint64_t key_size;
    uint64_t log_size;
} head;

typedef struct entry_name {
    char text[32];
} entry_name;

/* FNV-1a: it tells damage, and the folder's permissions keep out everything else. */
static uint64_t hash(const char *data, size_t size) {
    uint64_t value = 0xcbf29ce484222325;

    for (size_t i = 0; i < size; i++) value = (value ^ (unsigned char)data[i]) * 0x100000001b3;
    return value;
}

static uint64_t checksum_of(const hr_bytes *entry) {
    return hash(entry->data + sizeof(uint64_t), entry->size - sizeof(uint64_t));
}

static entry_name name_of(const hr_bytes *key) {
    entry_name name;

    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 ".kernels", hash(key->data, key->size));
    return name;
}

static bool is_sound(const hr_bytes *entry, const hr_bytes *key, head *out) {
    if (entry->size <= sizeof *out + key->size) return false;
    memcpy(out, entry->data, sizeof *out);
    return out->key_size == key->size && out->log_size < entry->size - sizeof *out - key->size &&
           memcmp(entry->data + sizeof *out, key->data, key->size) == 0 && out->checksum == checksum_of(entry);
}

/* The entry's memory becomes the image's. */
static hr_status unpack(hr_bytes entry, const hr_bytes *key, hr_compiled *out) {
    head first;

    if (!is_sound(&entry, key, &first)) return hr_fail(HR_BAD_FILE, "the entry %s is damaged", name_of(key).text);
    const char *log = entry.data + sizeof first + key->size;
    size_t image_size = entry.size - sizeof first - key->size - first.log_size;

    out->log.data = strndup(log, first.log_size);
    if (!out->log.data) return hr_fail_memory("a compiler's log");
    out->log.size = strlen(out->log.data);
    memmove(entry.data, log + first.log_size, image_size + 1);
    out->image = (hr_bytes){entry.data, image_size};
    return HR_OK;
}

hr_status hr_cache_read(const char *folder, const hr_bytes *key, hr_compiled *out) {
    hr_private_folder cache;
    hr_bytes entry;

    HR_TRY(hr_private_open(folder, &cache));
    hr_status status = hr_private_read(&cache, name_of(key).text, &entry);
    hr_private_close(&cache);
    if (status == HR_OK) status = unpack(entry, key, out);
    if (status != HR_OK) free(entry.data);
    return status;
}

static hr_status pack(const hr_bytes *key, const hr_compiled *compiled, hr_bytes *out) {
    head first = {.key_size = key->size, .log_size = compiled->log.size};

    out->size = sizeof first + key->size + compiled->log.size + compiled->image.size;
    out->data = malloc(out->size);
    if (!out->data) return hr_fail_memory("a cache entry");
    char *next = mempcpy(out->data, &first, sizeof first);
    next = mempcpy(next, key->data, key->size);
    next = mempcpy(next, compiled->log.data, compiled->log.size);
    memcpy(next, compiled->image.data, compiled->image.size);
    first.checksum = checksum_of(out);
    memcpy(out->data, &first, sizeof first);
    return HR_OK;
}

hr_status hr_cache_write(const char *folder, const hr_bytes *key, const hr_compiled *compiled) {
    hr_private_folder cache;
    hr_bytes entry;

    HR_TRY(hr_private_open(folder, &cache));
    hr_status status = pack(key, compiled, &entry);
    if (status == HR_OK) status = hr_private_write(&cache, name_of(key).text, entry.data, entry.size);
    free(entry.data);
    hr_private_close(&cache);
    return status;
}
