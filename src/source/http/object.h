/* A source on a server. */
#ifndef HR_SOURCE_HTTP_OBJECT_H
#define HR_SOURCE_HTTP_OBJECT_H

#include "source/http/client.h"
#include "source/http/ledger.h"

/* Takes its size and version from the first reply. `*is_page` says that the server calls it HTML. */
hr_status hr_object_open(hr_client *client, const char *name, const char *key, hr_stop stop, bool *is_page,
                         hr_source **out);

/* For one whose key pins its version, and whose hash is known. It takes the resource's `location`. */
hr_status hr_object_open_hashed(hr_client *client, hr_resource *resource, const hr_ledger_terms *terms, hr_stop stop,
                                hr_source **out);

#endif
