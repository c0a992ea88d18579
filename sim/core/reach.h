/* How running work gets at memory. A device address stays unreadable: its bytes are at another, which is given here. */
#ifndef SIM_CORE_REACH_H
#define SIM_CORE_REACH_H

#include "internal.h"

/* Both need the lock. What they give is good until the allocation is freed, which waits for running work. */
char *sim_store_expose(sim_store *store);

/* NULL if the device would fault there. An allocation's end counts as inside it. */
char *sim_reach(const void *address);

#endif
