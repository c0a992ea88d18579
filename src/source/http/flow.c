/* When a flow tries again, when it races a slow attempt, and when it gives up.
 *
 * After a reset, a short body, a 408, a 429 or a 5xx, the request goes on from the byte where it stopped. A wait that
 * the server asks for is kept if it fits in the timeout. A slow request is raced by a second on a new connection. A
 * signed URL is reused until it is refused. A server that ignores Range is read in order, on one connection. */
#include "source/http/flow.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"

enum {
    MOST_TRIES = 12,      /* in a row that bring nothing */
    MOST_FIRST_TRIES = 4, /* of a server that has never answered */
    MOST_REDIRECTS = 10,
    MOST_CORRECTIONS = 2, /* of a signature or a region, in a row */
    MOST_RACES = 16,      /* at once, so that a slow network does not get twice the requests */
    MOST_DOUBLINGS = 20,  /* of the wait for a race: past any timeout, so that rivals cannot put that off for ever */
    LEAST_PROGRESS = 16 * 1024,
    POLL_MS = 25,
};
static const uint64_t first_pause_ns = HR_SECOND_NS / 10;
static const uint64_t longest_pause_ns = 5 * HR_SECOND_NS;
static const uint64_t least_patience_ns = HR_SECOND_NS * 15 / 100;

/* One call of hr_flow_run(). */
typedef struct run {
    hr_flow *flow;
    bool fetched;
    unsigned tries;
    unsigned corrections;
    uint64_t failed_at;  /* the flow's place at the last failure */
    uint64_t reads_seen; /* the client's, likewise */
    uint64_t resume_ns;
    uint64_t deadline_ns;
    uint64_t progress; /* bytes since the deadline last moved */
    uint64_t stepped_ns;
} run;

hr_flow *hr_flow_create(hr_client *client) {
    hr_flow *flow = calloc(1, sizeof *flow);

    if (!flow) return NULL;
    flow->client = client;
    flow->attempts[0].flow = flow->attempts[1].flow = flow;
    return flow;
}

static hr_attempt *rival_of(const hr_attempt *attempt) {
    hr_attempt *attempts = attempt->flow->attempts;

    return attempt == attempts ? attempts + 1 : attempts;
}

static hr_attempt *leader_of(hr_flow *flow) {
    return flow->racer ? rival_of(flow->racer) : &flow->attempts[flow->attempts[1].easy != NULL];
}

static void drop(hr_attempt *attempt) {
    hr_flow *flow = attempt->flow;

    hr_attempt_end(attempt);
    if (flow->racer) flow->client->races--;
    flow->racer = NULL;
}

void hr_flow_reset(hr_flow *flow) {
    drop(&flow->attempts[0]);
    drop(&flow->attempts[1]);
    flow->resource = NULL;
    flow->reader = NULL;
    flow->fetch = NULL;
    flow->started = false;
    flow->races = 0;
    flow->at = flow->end = flow->wanted = 0;
}

void hr_flow_destroy(hr_flow *flow) {
    hr_flow_reset(flow);
    if (flow->multi) (void)hr_curl.curl_multi_cleanup(flow->multi);
    free(flow);
}

static bool is_complete(const run *self) { return self->flow->fetch ? self->fetched : self->flow->wanted == 0; }

static uint64_t timeout_of(const hr_flow *flow) {
    return flow->fetch && flow->fetch->hurry_ns ? flow->fetch->hurry_ns : flow->client->timeout_ns;
}

static void extend_deadline(run *self) {
    self->deadline_ns = hr_now_ns() + timeout_of(self->flow);
    self->progress = 0;
}

static void open_window(run *self) {
    self->stepped_ns = hr_now_ns();
    self->flow->window_ns = self->flow->window_bytes = 0;
}

static hr_status complete_fetch(run *self, hr_attempt *attempt) {
    self->flow->fetch->reply = attempt->reply;
    self->flow->fetch->body = attempt->body;
    attempt->body = (hr_bytes){0};
    self->fetched = true;
    return HR_OK;
}

static void note_rate(const hr_attempt *attempt) {
    hr_client *client = attempt->flow->client;
    uint64_t rate = attempt->received * 1000 / hr_max((hr_now_ns() - attempt->started_ns) / 1000000, 1);

    if (attempt->received < HR_MIB) return;
    client->bytes_per_second = client->bytes_per_second ? (client->bytes_per_second * 7 + rate) / 8 : rate;
}

static const char *redirect_of(const hr_attempt *attempt) {
    const char *url = NULL;

    if (attempt->reply.status / 100 != 3 || attempt->redirects == MOST_REDIRECTS) return NULL;
    (void)hr_curl.curl_easy_getinfo(attempt->easy, HR_CURLINFO_REDIRECT_URL, &url);
    if (!url || !hr_url_is_web(url)) return NULL;
    return hr_url_has_scheme(attempt->url, "https://") && !hr_url_has_scheme(url, "https://") ? NULL : url;
}

static bool may_pass(const hr_attempt *attempt, hr_curl_code result) {
    long status = attempt->reply.status;

    if (attempt->verdict == HR_REFUSED) return status == 408 || status == 429 || (status >= 500 && status != 501);
    if (attempt->verdict > HR_REFUSED) return false;
    return !hr_is_of_trust(result) && result != HR_CURLE_URL_MALFORMAT && result != HR_CURLE_UNSUPPORTED_PROTOCOL;
}

/* A URL or a token that has worked may have expired. */
static bool may_have_expired(const hr_attempt *attempt) {
    long status = attempt->reply.status;

    if (attempt->verdict != HR_REFUSED || !(attempt->reused || attempt->flow->resource->known)) return false;
    return status == 400 || status == 401 || status == 403 || (attempt->reused && (status == 404 || status == 410));
}

/* Doubles with each try, and is spread so that many flows do not come back together. */
static uint64_t pause_after(const run *self, const hr_attempt *attempt) {
    uint64_t pause = hr_min(first_pause_ns / 2 << self->tries, longest_pause_ns);
    uint64_t asked = hr_min(attempt->reply.wait, UINT32_MAX) * HR_SECOND_NS;

    return hr_max(asked, pause / 2) + hr_now_ns() * 2654435761U % (pause / 2);
}

static hr_status plan_retry(run *self, const hr_attempt *attempt, hr_curl_code result) {
    hr_flow *flow = self->flow;
    hr_client *client = flow->client;
    bool throttled = attempt->reply.status == 429 || attempt->reply.status == 503;

    if (flow->at != self->failed_at) {
        self->failed_at = flow->at;
        self->tries = self->corrections = 0;
        if (attempt->verdict == HR_ACCEPTED) return HR_OK;
    }
    /* A server that takes only so many requests at once gets to this one when the others are done. */
    if (throttled && client->reads != self->reads_seen) {
        self->tries = (unsigned)hr_min(self->tries, MOST_FIRST_TRIES);
        extend_deadline(self);
    }
    self->reads_seen = client->reads;
    if (may_have_expired(attempt) && self->corrections++ < MOST_CORRECTIONS) {
        hr_resource_set_location(flow->resource, NULL);
        return HR_OK;
    }
    unsigned most = flow->fetch && flow->fetch->hurry_ns ? 1 : client->reads > 0 ? MOST_TRIES : MOST_FIRST_TRIES;
    if (++self->tries < most && may_pass(attempt, result)) {
        self->resume_ns = hr_now_ns() + pause_after(self, attempt);
        if (self->tries == MOST_FIRST_TRIES && !throttled) hr_resource_set_location(flow->resource, NULL);
        if (self->resume_ns < self->deadline_ns) return HR_OK;
    }
    return hr_attempt_explain(attempt, result, self->tries);
}

static hr_status take_refusal(run *self, hr_attempt *attempt, bool *handled) {
    hr_flow *flow = self->flow;
    const hr_service *service = flow->client->service;
    const char *redirect = redirect_of(attempt);

    *handled = true;
    hr_reply_take_refusal(&attempt->reply, attempt->body.data);
    if (service->learn && self->corrections < MOST_CORRECTIONS && service->learn(flow->client, &attempt->reply)) {
        self->corrections++;
        hr_resource_set_location(flow->resource, NULL);
        return hr_attempt_start(attempt, NULL, false);
    }
    if (redirect && flow->fetch && flow->fetch->kind == HR_FETCH_HEADERS &&
        (attempt->reply.linked_size != HR_UNKNOWN_SIZE || !hr_url_same_origin(redirect, attempt->url))) {
        hr_resource_set_location(flow->resource, redirect);
        return complete_fetch(self, attempt);
    }
    if (redirect) return hr_attempt_start(attempt, redirect, false);
    /* An empty object has no range to give. */
    if (attempt->reply.status == 416 && flow->fetch && flow->fetch->kind == HR_FETCH_START) {
        attempt->reply.size = attempt->body.size = 0;
        return complete_fetch(self, attempt);
    }
    *handled = false;
    return HR_OK;
}

static hr_status conclude(run *self, hr_attempt *attempt, hr_curl_code result) {
    hr_status status = HR_OK;
    bool handled = false;

    if (attempt->lacks_bundle && hr_is_of_trust(result)) {
        self->flow->client->tries_folder = false;
        return hr_attempt_start(attempt, NULL, false);
    }
    if (result == HR_CURLE_OK) hr_attempt_judge(attempt);
    if (attempt->verdict == HR_REFUSED) status = take_refusal(self, attempt, &handled);
    if (handled) return status;
    if (attempt->verdict == HR_ACCEPTED) {
        if (self->flow->fetch && (result == HR_CURLE_OK || attempt->full)) return complete_fetch(self, attempt);
        note_rate(attempt);
    }
    if (!is_complete(self) && (!rival_of(attempt)->easy || attempt->verdict == HR_CHANGED))
        status = plan_retry(self, attempt, result);
    drop(attempt);
    return status;
}

static hr_status pump(run *self) {
    hr_flow *flow = self->flow;
    hr_attempt *leader = leader_of(flow);
    uint64_t before[2] = {flow->attempts[0].received, flow->attempts[1].received};
    const hr_curl_message *message;
    int count = 0;

    for (hr_attempt *attempt = flow->attempts; attempt < flow->attempts + 2; attempt++) {
        if (!attempt->paused || is_complete(self)) continue;
        attempt->paused = false;
        (void)hr_curl.curl_easy_pause(attempt->easy, HR_CURLPAUSE_CONT);
    }
    if (hr_curl.curl_multi_perform(flow->multi, &count) != HR_CURLM_OK) return hr_fail_memory(flow->resource->name);
    flow->window_bytes += leader->received - before[leader - flow->attempts];
    self->progress += flow->attempts[0].received - before[0] + flow->attempts[1].received - before[1];
    if (self->progress >= LEAST_PROGRESS && !(flow->fetch && flow->fetch->hurry_ns)) extend_deadline(self);

    while (!self->fetched && (message = hr_curl.curl_multi_info_read(flow->multi, &count))) {
        if (message->kind != HR_CURLMSG_DONE) continue;
        HR_TRY(conclude(self, &flow->attempts[message->easy == flow->attempts[1].easy], message->data.result));
    }
    if (flow->racer && flow->racer->delivered) {
        drop(leader);
        open_window(self);
    }
    return HR_OK;
}

/* An attempt is slow if, for several times the usual wait for a reply, it gets under an eighth of the usual rate. A
 * rival then asks for the same bytes on a new connection, and takes over once it brings one first. */
static hr_status race_if_slow(run *self) {
    hr_flow *flow = self->flow;
    hr_client *client = flow->client;
    uint64_t usual = client->first_byte_ns;
    uint64_t patience = (usual ? hr_max(4 * usual, least_patience_ns) : HR_SECOND_NS)
                        << hr_min(flow->races, MOST_DOUBLINGS);
    uint64_t elapsed = flow->window_ns;

    if (elapsed < patience) return HR_OK;
    uint64_t expected = flow->fetch ? 0 : client->bytes_per_second / 1000 * (elapsed / 1000000);
    bool slow = flow->window_bytes <= expected / 8;
    bool is_catching_up = flow->racer && flow->racer->received > 0;

    open_window(self);
    if (flow->racer && !(slow && is_catching_up)) drop(flow->racer);
    if (!slow || flow->racer || client->races >= MOST_RACES) return HR_OK;
    flow->racer = rival_of(leader_of(flow));
    client->races++;
    flow->races++;
    return hr_attempt_start(flow->racer, NULL, true);
}

static hr_status step(run *self) {
    hr_flow *flow = self->flow;
    hr_attempt *leader = leader_of(flow);

    if (!leader->easy && hr_now_ns() < self->resume_ns) {
        hr_sleep(POLL_MS / 5);
        return HR_OK;
    }
    if (!leader->easy) {
        flow->started = true;
        HR_TRY(hr_attempt_start(leader, NULL, false));
        open_window(self);
    }
    HR_TRY(pump(self));

    uint64_t now = hr_now_ns();
    flow->window_ns += now - self->stepped_ns;
    self->stepped_ns = now;
    if (is_complete(self) || !leader_of(flow)->easy) return HR_OK;
    HR_TRY(race_if_slow(self));
    (void)hr_curl.curl_multi_poll(flow->multi, NULL, 0, POLL_MS, NULL);
    return HR_OK;
}

hr_status hr_flow_run(hr_flow *flow, hr_stop stop) {
    run self = {.flow = flow, .failed_at = flow->at, .reads_seen = flow->client->reads};

    extend_deadline(&self);
    self.stepped_ns = hr_now_ns();
    while (!is_complete(&self)) {
        HR_TRY(hr_stop_check(stop, flow->resource->name));
        HR_TRY(step(&self));
        if (is_complete(&self) || hr_now_ns() < self.deadline_ns) continue;
        return hr_fail_errno(HR_IO_ERROR, ETIMEDOUT,
                             "%s: the server sent next to nothing for %" PRIu64
                             " s; check the network, or raise HEADRACE_NETWORK_TIMEOUT",
                             flow->resource->name, hr_divide_up(timeout_of(flow), HR_SECOND_NS));
    }
    flow->client->reads++;
    return HR_OK;
}
