/* A client's flows between reads. One that is part-way through a range waits here for the read that goes on from
 * there, and one that has finished keeps its connection for the next range. */
#include "source/http/flow.h"

/* Connections that stay open while nothing is being read. */
enum { MOST_IDLE = 32 };

static void lock_flows(hr_client *client) {
    hr_lock(hr_state_lock());
    /* A parent's connections are not ours to use or to close. */
    if (client->generation != hr_fork_generation()) client->parked = NULL;
    client->generation = hr_fork_generation();
}

static hr_flow *unlink_flow(hr_flow **link) {
    hr_flow *flow = link ? *link : NULL;

    if (flow) *link = flow->next;
    return flow;
}

static void park(hr_client *client, hr_flow *flow) {
    lock_flows(client);
    flow->next = client->parked;
    client->parked = flow;
    hr_unlock(hr_state_lock());
}

static bool leads_to(const hr_flow *flow, const hr_resource *resource, const hr_reader *reader, uint64_t begin,
                     uint64_t end) {
    if (!resource || flow->resource != resource || begin < flow->at || end > flow->end) return false;
    if (!resource->ranged) return true;
    return flow->reader == reader && (!flow->started || begin - flow->at <= HR_NETWORK_GAP);
}

/* The flow that leads to the range; else one with no range; else, where that keeps their number down, the oldest. */
static hr_flow *lease(hr_client *client, const hr_resource *resource, const hr_reader *reader, uint64_t begin,
                      uint64_t end) {
    hr_flow **idle = NULL;
    hr_flow **oldest = NULL;
    hr_flow **link = &client->parked;
    size_t count = 0;

    lock_flows(client);
    for (; *link && !leads_to(*link, resource, reader, begin, end); link = &(*link)->next, count++) {
        if (!idle && !(*link)->resource) idle = link;
        oldest = link;
    }
    bool found = *link != NULL;
    bool crowded = count >= 2 * client->connections || (oldest && (*oldest)->resource && !(*oldest)->resource->ranged);
    hr_flow *flow = unlink_flow(found ? link : crowded ? oldest : idle);
    if (flow && !found) flow->resource = NULL;
    hr_unlock(hr_state_lock());

    if (flow && !found) hr_flow_reset(flow);
    return flow ? flow : hr_flow_create(client);
}

static hr_flow *lease_range(hr_client *client, hr_resource *resource, const hr_reader *reader, uint64_t begin,
                            uint64_t end) {
    hr_flow *flow = lease(client, resource, reader, begin, end);

    if (!flow || flow->resource) return flow;
    flow->resource = resource;
    flow->reader = resource->ranged ? reader : NULL;
    flow->at = begin;
    flow->end = resource->ranged ? end : resource->size;
    return flow;
}

hr_status hr_client_fetch(hr_client *client, hr_resource *resource, hr_fetch *fetch, hr_stop stop) {
    hr_flow *flow = lease(client, NULL, NULL, 0, 0);

    if (!flow) return hr_fail_memory(resource->name);
    flow->resource = resource;
    flow->fetch = fetch;
    hr_status status = hr_flow_run(flow, stop);
    hr_flow_reset(flow);
    park(client, flow);
    return status;
}

void hr_client_announce(hr_client *client, hr_resource *resource, const hr_reader *reader, uint64_t begin,
                        uint64_t end) {
    hr_flow *flow = begin < end ? lease_range(client, resource, reader, begin, end) : NULL;

    if (flow) park(client, flow);
}

hr_status hr_client_read(hr_client *client, hr_resource *resource, const hr_reader *reader, uint64_t offset, void *to,
                         size_t size) {
    hr_flow *flow = lease_range(client, resource, reader, offset, offset + size);

    if (!flow) return hr_fail_memory(resource->name);
    flow->at = offset;
    flow->to = to;
    flow->wanted = size;
    hr_status status = hr_flow_run(flow, reader->stop);
    if (status != HR_OK || flow->at == flow->end) hr_flow_reset(flow);
    park(client, flow);
    return status;
}

void hr_client_forget(hr_client *client, const hr_resource *resource, const hr_reader *reader) {
    hr_flow *ended = NULL;
    size_t idle = 0;

    lock_flows(client);
    for (hr_flow **link = &client->parked; *link;) {
        hr_flow *flow = *link;
        bool ends = flow->resource ? flow->resource == resource && (!reader || flow->reader == reader)
                                   : client->readers == 0 && ++idle > MOST_IDLE;

        if (ends) {
            unlink_flow(link)->next = ended;
            ended = flow;
        } else {
            link = &flow->next;
        }
    }
    hr_unlock(hr_state_lock());
    while (ended) hr_flow_destroy(unlink_flow(&ended));
}

hr_client *hr_client_retain(hr_client *client) {
    client->references++;
    return client;
}

void hr_client_release(hr_client *client) {
    if (!client || --client->references > 0) return;
    while (client->generation == hr_fork_generation() && client->parked) hr_flow_destroy(unlink_flow(&client->parked));
    client->service->close(client);
}
