/* Hashes a file whose pieces arrive in any order, and puts it in a cache once it is whole and right.
 * A piece that comes before its turn waits in the draft of the cache's file, or without one in a bounded amount of
 * memory. Past that bound only its own hash is kept, and it is fetched again in its turn. Thread-safe. */
#ifndef HR_SOURCE_HTTP_LEDGER_H
#define HR_SOURCE_HTTP_LEDGER_H

#include "source/http/client.h"
#include "source/http/digest.h"

typedef struct hr_ledger hr_ledger;

typedef struct hr_ledger_terms {
    hr_digest digest;
    const char *folder; /* optional, lives as long as the client: where the file goes, named by its digest */
    /* Once it is there. `name` is the source's. */
    void (*cached)(hr_client *client, const char *name, const hr_digest *digest);
} hr_ledger_terms;

typedef hr_status hr_range_fetcher(const hr_reader *reader, uint64_t offset, void *to, size_t size);

/* `head` is the file's start, and is borrowed like the source and the client. If that is all of it, it is checked at
 * once. Destroy `*out` whatever this returns. */
hr_status hr_ledger_create(const hr_source *source, hr_client *client, const hr_ledger_terms *terms,
                           hr_range_fetcher *download, hr_bytes head, hr_ledger **out);
void hr_ledger_destroy(hr_ledger *ledger);

/* For bytes after the head. It fails if the file is whole and wrong. */
hr_status hr_ledger_read(hr_ledger *ledger, const hr_reader *reader, uint64_t offset, char *to, size_t size);

/* If nearly all of the file has been read, fetches the rest and gives the verdict. */
hr_status hr_ledger_settle(hr_ledger *ledger, const hr_reader *reader);

bool hr_ledger_is_cached(const hr_ledger *ledger);

#endif
