/* What the host and the kernels both know. It includes nothing, because its text goes in front of theirs. */
#ifndef LLM_STEP_H
#define LLM_STEP_H

enum {
    LAST_CHOICE = -1,       /* as a token: the one that the device chose last for this slot */
    CHOOSE = -1,            /* as a target: there is none, so remember the choice */
    LOGITS_IN_A_PIECE = 256 /* that one thread reduces */
};

/* A step's input is one of these for each token. */
typedef struct token_row {
    int token;
    int slot; /* whose keys and values it attends to */
    int position;
    int target; /* the token that follows, if its probability is wanted */
} token_row;

/* A step's result is one of these for each of its last rows. */
typedef struct prediction {
    int token;             /* the likeliest */
    float log_probability; /* of the row's target */
} prediction;

typedef struct logit_piece {
    int token; /* the likeliest */
    float top; /* its logit */
    float sum; /* of exp(logit - top) */
} logit_piece;

typedef struct dimensions {
    unsigned long long vocabulary, pieces, hidden, heads, kv_heads, context;
    float norm_epsilon, rope_theta;
} dimensions;

#endif
