/* The engine's kernels: one text for CUDA, HIP and the CPU. They use no barriers and no shared memory, and are written
 * to be read rather than to be fast. No sum depends on the order in which threads run, so every run gives the same
 * bits. A layer's cache is laid out as [slot][key-value head][position][HEAD_SIZE]. */
#include <headrace/device_code.h>

#ifndef LLM_STEP_H /* Only a tool that reads this file by itself needs these. */
#include "step.h"
#define HEAD_SIZE 64
#endif

/* The only kernel that reads the step's input, which may lie in host memory. */
HR_KERNEL(take_input, (token_row *, rows), (const token_row *, input), (const int *, choices), (hr_u64, count)) {
    HR_FOR_EACH(i, count) {
        token_row row = input[i];

        if (row.token == LAST_CHOICE) row.token = choices[row.slot];
        rows[i] = row;
    }
}

HR_KERNEL(embed, (float *, out), (const float *, table), (const token_row *, rows), (dimensions, sizes),
          (hr_u64, count)) {
    HR_FOR_EACH(i, count) out[i] = table[(hr_u64)rows[i / sizes.hidden].token * sizes.hidden + i % sizes.hidden];
}

/* RMS norm, with a thread for each row. */
HR_KERNEL(normalize, (float *, out), (const float *, in), (const float *, gain), (dimensions, sizes), (hr_u64, count)) {
    HR_FOR_EACH(row, count) {
        const float *HR_RESTRICT from = in + row * sizes.hidden;
        float *HR_RESTRICT to = out + row * sizes.hidden;
        float squares = 0;

        for (hr_u64 i = 0; i < sizes.hidden; i++) squares += from[i] * from[i];
        float scale = hr_rsqrtf(squares / (float)sizes.hidden + sizes.norm_epsilon);
        for (hr_u64 i = 0; i < sizes.hidden; i++) to[i] = gain[i] * (from[i] * scale);
    }
}

/* Rotary position embedding, with a thread for each pair of values. */
HR_KERNEL(rotate, (float *, vectors), (const token_row *, rows), (hr_u64, heads), (dimensions, sizes),
          (hr_u64, count)) {
    HR_FOR_EACH(i, count) {
        hr_u64 head = i / (HEAD_SIZE / 2);
        hr_u64 pair = i % (HEAD_SIZE / 2);
        int position = rows[head / heads].position;
        float frequency = 1 / hr_powf(sizes.rope_theta, (float)(2 * pair) / HEAD_SIZE);
        float angle = (float)position * frequency;
        float *first = vectors + head * HEAD_SIZE + pair;
        float x = first[0];
        float y = first[HEAD_SIZE / 2];

        first[0] = x * hr_cosf(angle) - y * hr_sinf(angle);
        first[HEAD_SIZE / 2] = y * hr_cosf(angle) + x * hr_sinf(angle);
    }
}

HR_FUNCTION hr_u64 cache_start(dimensions sizes, int slot, hr_u64 kv_head) {
    return ((hr_u64)slot * sizes.kv_heads + kv_head) * sizes.context * HEAD_SIZE;
}

HR_KERNEL(remember, (float *, cache), (const float *, vectors), (const token_row *, rows), (dimensions, sizes),
          (hr_u64, count)) {
    HR_FOR_EACH(i, count) {
        token_row row = rows[i / HEAD_SIZE / sizes.kv_heads];
        hr_u64 start = cache_start(sizes, row.slot, i / HEAD_SIZE % sizes.kv_heads);

        cache[start + (hr_u64)row.position * HEAD_SIZE + i % HEAD_SIZE] = vectors[i];
    }
}

/* Replaces a query with its mix of `length` values. The softmax is kept relative to the highest score so far. */
HR_FUNCTION void attend_one(float *vector, const float *keys, const float *values, int length) {
    float query[HEAD_SIZE];
    float mix[HEAD_SIZE] = {0};
    float top = -HR_INFINITY;
    float total = 0;

    HR_UNROLL for (int i = 0; i < HEAD_SIZE; i++) query[i] = vector[i] * hr_rsqrtf(HEAD_SIZE);
    for (; length > 0; length--, keys += HEAD_SIZE, values += HEAD_SIZE) {
        float score = 0;

        HR_UNROLL for (int i = 0; i < HEAD_SIZE; i++) score += query[i] * keys[i];
        float fade = score > top ? hr_expf(top - score) : 1;
        float share = score > top ? 1 : hr_expf(score - top);
        HR_UNROLL for (int i = 0; i < HEAD_SIZE; i++) mix[i] = mix[i] * fade + share * values[i];
        total = total * fade + share;
        if (score > top) top = score;
    }
    HR_UNROLL for (int i = 0; i < HEAD_SIZE; i++) vector[i] = mix[i] / total;
}

/* A thread for each head of each row. Neighbours take the same head, so they read the same keys. */
HR_KERNEL(attend, (float *, queries), (const float *, keys), (const float *, values), (const token_row *, rows),
          (dimensions, sizes), (hr_u64, count)) {
    HR_FOR_EACH(i, count) {
        hr_u64 row = i % (count / sizes.heads);
        hr_u64 head = i / (count / sizes.heads);
        hr_u64 start = cache_start(sizes, rows[row].slot, head / (sizes.heads / sizes.kv_heads));
        float *query = queries + (row * sizes.heads + head) * HEAD_SIZE;

        attend_one(query, keys + start, values + start, rows[row].position + 1);
    }
}

HR_KERNEL(swiglu, (float *, gate), (const float *, up), (hr_u64, count)) {
    HR_FOR_EACH(i, count) gate[i] = gate[i] / (1 + hr_expf(-gate[i])) * up[i];
}

/* A reduction with no barrier takes two launches: this one for each piece of a row, and predict for each row. */
HR_KERNEL(reduce_pieces, (logit_piece *, pieces), (const float *, logits), (dimensions, sizes), (hr_u64, count)) {
    HR_FOR_EACH(i, count) {
        const float *row = logits + i / sizes.pieces * sizes.vocabulary;
        hr_u64 first = i % sizes.pieces * LOGITS_IN_A_PIECE;
        hr_u64 end = first + LOGITS_IN_A_PIECE < sizes.vocabulary ? first + LOGITS_IN_A_PIECE : sizes.vocabulary;
        logit_piece piece = {(int)first, row[first], 0};

        for (hr_u64 token = first; token < end; token++) {
            if (row[token] > piece.top) piece.token = (int)token, piece.top = row[token];
        }
        for (hr_u64 token = first; token < end; token++) piece.sum += hr_expf(row[token] - piece.top);
        pieces[i] = piece;
    }
}

/* The only kernel that writes the step's result. */
HR_KERNEL(predict, (prediction *, result), (int *, choices), (const logit_piece *, pieces), (const float *, logits),
          (const token_row *, rows), (dimensions, sizes), (hr_u64, count)) {
    HR_FOR_EACH(i, count) {
        const logit_piece *own = pieces + i * sizes.pieces;
        logit_piece best = own[0];
        float sum = 0;

        for (hr_u64 piece = 0; piece < sizes.pieces; piece++) {
            if (own[piece].top > best.top) best = own[piece];
        }
        for (hr_u64 piece = 0; piece < sizes.pieces; piece++)
            sum += own[piece].sum * hr_expf(own[piece].top - best.top);

        prediction made = {best.token, 0};
        if (rows[i].target == CHOOSE) {
            choices[rows[i].slot] = best.token;
        } else {
            made.log_probability = logits[i * sizes.vocabulary + (hr_u64)rows[i].target] - best.top - hr_logf(sum);
        }
        result[i] = made;
    }
}
