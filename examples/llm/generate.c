/* Serving prompts, several at once. A prompt fills a free slot's cache in micro-batches, and then one graph decodes a
 * token for all slots. The chosen tokens stay on the device, so the host sends steps without waiting to see them. */
#include "engine.h"

typedef struct slot_state {
    sequence *answer; /* NULL until the slot is first used */
    size_t position;  /* of the token that it chose last */
    size_t left;      /* tokens that are still to be asked for */
} slot_state;

/* The answer to which each of a step's predictions belongs, or NULL. By the time they come, the slot may have moved on.
 */
typedef struct ticket {
    sequence *answers[MOST_SLOTS];
} ticket;

typedef struct server {
    llm_engine *engine;
    int stop;
    slot_state slots[MOST_SLOTS];
    ticket tickets[FEED_DEPTH];
    size_t sent, received;
} server;

static bool has_stopped(const server *state, const sequence *answer) {
    return answer->length > 0 && answer->tokens[answer->length - 1] == state->stop;
}

static bool is_busy(const server *state, const slot_state *slot) {
    return slot->left > 0 && !has_stopped(state, slot->answer);
}

/* A stop is seen a few steps late, and the tokens after it are dropped here. */
static hr_status receive(server *state) {
    const ticket *owners = &state->tickets[state->received++ % FEED_DEPTH];
    llm_engine *engine = state->engine;

    TRY(feed_receive(engine->feed, engine->predictions));
    for (size_t i = 0; i < engine->limits.slots; i++) {
        sequence *answer = owners->answers[i];

        if (answer && !has_stopped(state, answer)) answer->tokens[answer->length++] = engine->predictions[i].token;
    }
    return HR_OK;
}

static hr_status send(server *state, step_shape shape, bool replayed, const ticket *owners) {
    if (state->sent - state->received == FEED_DEPTH) TRY(receive(state));
    state->tickets[state->sent++ % FEED_DEPTH] = *owners;
    return feed_send(state->engine->feed, state->engine->rows, shape, replayed);
}

/* Only the prompt's last row predicts, which gives the answer's first token. */
static hr_status prefill(server *state, size_t slot, const sequence *prompt, sequence *answer, size_t most_new) {
    llm_engine *engine = state->engine;

    for (size_t done = 0; done < prompt->length;) {
        size_t rows = smaller(prompt->length - done, engine->limits.micro_batch);
        bool last = done + rows == prompt->length;

        for (size_t i = 0; i < rows; i++, done++)
            engine->rows[i] = (token_row){prompt->tokens[done], (int)slot, (int)done, CHOOSE};
        TRY(send(state, (step_shape){rows, last ? 1 : 0}, false, &(ticket){{last ? answer : NULL}}));
    }
    state->slots[slot] = (slot_state){.answer = answer, .position = prompt->length, .left = most_new - 1};
    return HR_OK;
}

/* A graph has one shape, so an idle slot gets a row too. It lands in a cache that nobody needs. */
static hr_status decode(server *state) {
    llm_engine *engine = state->engine;
    size_t slots = engine->limits.slots;
    ticket owners = {0};

    for (size_t i = 0; i < slots; i++) {
        slot_state *slot = &state->slots[i];

        engine->rows[i] = (token_row){.token = LAST_CHOICE, .slot = (int)i, .target = CHOOSE};
        if (!is_busy(state, slot)) continue;
        engine->rows[i].position = (int)slot->position++;
        owners.answers[i] = slot->answer;
        slot->left--;
    }
    return send(state, (step_shape){slots, slots}, true, &owners);
}

static hr_status serve(server *state, const sequence_list *prompts, size_t most_new, sequence_list *answers) {
    for (size_t next = 0, busy = 0; next < prompts->count || busy > 0;) {
        if (busy > 0) TRY(decode(state));
        busy = 0;
        for (size_t i = 0; i < state->engine->limits.slots; i++) {
            if (!is_busy(state, &state->slots[i]) && next < prompts->count) {
                TRY(prefill(state, i, &prompts->items[next], &answers->items[next], most_new));
                next++;
            }
            busy += is_busy(state, &state->slots[i]);
        }
    }
    while (state->received < state->sent) TRY(receive(state));
    return HR_OK;
}

hr_status engine_generate(llm_engine *engine, const sequence_list *prompts, size_t most_new, int stop,
                          sequence_list *answers) {
    server state = {.engine = engine, .stop = stop};

    *answers = (sequence_list){0};
    if (most_new == 0) return REFUSE("an answer needs at least 1 new token");
    if (stop >= (int)engine->config.vocabulary) return REFUSE("the stop token %d is no token of this model", stop);
    for (size_t i = 0; i < prompts->count; i++) {
        if (prompts->items[i].length + most_new <= engine->limits.context) continue;
        return REFUSE("line %zu: a prompt of %zu tokens and %zu new ones do not fit in a context of %zu", i + 1,
                      prompts->items[i].length, most_new, engine->limits.context);
    }
    TRY(sequences_create(prompts->count, most_new, answers));
    return serve(&state, prompts, most_new, answers);
}
