/* Settings. Each is a field here and a HEADRACE_* variable of the same name in capitals. */
#ifndef HEADRACE_SETTINGS_H
#define HEADRACE_SETTINGS_H

#include "headrace/status.h"

HR_BEGIN_DECLS

typedef enum hr_switch {
    HR_DEFAULT = 0,
    HR_ON = 1,
    HR_OFF = 2,
} hr_switch;

/** Read once, when a device is opened. A field that is not zero wins over its variable. */
typedef struct hr_settings {
    size_t struct_size;

    hr_switch no_pinned;        /**< Pin no host memory, for any purpose. */
    hr_switch unified_memory;   /**< Allocate buffers as managed memory. */
    hr_switch log;              /**< Print routes and fallbacks on stderr. */
    uint64_t threads;           /**< Threads that copy in one operation. Reads that wait for storage get more. */
    uint64_t pinned_limit;      /**< Most bytes that the device pins for staging and bounces together. */
    uint64_t chunk_size;        /**< Bytes in one staging slot or bounce: a multiple of 64 KiB, up to 64 MiB. */
    uint64_t staging_threshold; /**< Pageable copies of at least this many bytes take the staged route. */

    /* Overrides of the traits that the driver reports. See hr_traits. */
    hr_switch integrated;
    hr_switch can_map_host;
    hr_switch managed_memory;
    hr_switch host_page_tables;
    uint64_t multiprocessors;
    uint64_t warp_size;
    uint64_t max_block_threads;
    uint64_t max_grid_x;
    uint64_t max_grid_y;
    uint64_t max_grid_z;
    uint64_t max_launch_threads;

    hr_switch unified_workspace; /**< BLAS and BLASLt share a workspace. See hr_workspace_get(). */
    hr_switch ring_copy;         /**< Rings copy their slots to the device even where kernels could read them. */
    uint64_t workspace_size;     /**< Bytes in each matmul workspace: a multiple of 256, from 64 KiB. */
    const char *cache_dir;       /**< Where compiled kernels are kept. It is copied, and "" counts as not set. */
    hr_switch no_batches;        /**< A load gives the driver its copies one by one. */
    hr_switch misses_pages;      /**< Overrides that trait. */
    hr_switch no_page_cache;     /**< A load leaves nothing in the page cache that was not there. */
} hr_settings;

typedef enum hr_setting_source {
    HR_FROM_DEFAULT = 0,
    HR_FROM_ENVIRONMENT = 1,
    HR_FROM_OPTION = 2,
} hr_setting_source;

/** One setting as it is in force on a device. */
typedef struct hr_setting_info {
    const char *name; /**< The variable, such as "HEADRACE_THREADS". */
    uint64_t value;   /**< 0 or 1 for a switch. */
    bool is_switch;
    hr_setting_source source;
    const char *text; /**< The value of a setting that is text, "" if it has none; NULL for all others. */
} hr_setting_info;

/** Reads a size as every setting and option writes it: "4096", "64M" or "64MiB" in units of 1,024, and "1.5GB" in units
 *  of 1,000, in any case. A fraction of a byte is dropped. Failure: HR_INVALID_ARGUMENT, and the message calls the text
 *  `name`. Thread-safe. Does not block. */
HR_API hr_status hr_parse_size(const char *name, const char *text, uint64_t *out);

HR_END_DECLS

#endif
