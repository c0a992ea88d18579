/* Opening and closing the engine. */
#include "engine.h"

#include <stdlib.h>

static hr_status settle_limits(engine_limits *limits, const model_config *config) {
    if (limits->context == 0) limits->context = smaller(2048, config->positions);
    if (limits->context > config->positions)
        return REFUSE("a context of %zu passes the model's %zu positions", limits->context, config->positions);
    if (limits->slots < 1 || limits->slots > MOST_SLOTS) return REFUSE("there can be 1 to %d slots", MOST_SLOTS);
    if (limits->micro_batch < limits->slots)
        return REFUSE("a micro-batch of %zu has no row for each of %zu slots", limits->micro_batch, limits->slots);
    return HR_OK;
}

hr_status engine_open(llm_engine *engine, const char *folder, const char *device, engine_limits limits) {
    *engine = (llm_engine){.limits = limits};
    TRY(config_read(folder, &engine->config));
    TRY(settle_limits(&engine->limits, &engine->config));
    engine->rows = calloc(limits.micro_batch, sizeof *engine->rows);
    engine->predictions = calloc(limits.micro_batch, sizeof *engine->predictions);
    if (!engine->rows || !engine->predictions) return REFUSE("out of memory");

    TRY(hr_device_open(device, NULL, &engine->device));
    TRY(hr_stream_create(engine->device, &engine->stream));
    TRY(model_load(&engine->model, folder, &engine->config, engine->device, engine->stream));
    TRY(forward_create(&engine->config, &engine->model, engine->limits, engine->device, engine->stream, &engine->pass));
    return feed_create(engine->pass, engine->limits, engine->device, engine->stream, &engine->feed);
}

void engine_close(llm_engine *engine) {
    feed_destroy(engine->feed);
    hr_stream_destroy(engine->stream); /* waits for its work, so the memory can go */
    forward_destroy(engine->pass);
    model_free(&engine->model);
    hr_device_close(engine->device);
    free(engine->rows);
    free(engine->predictions);
}
