/* The rules of choice, on listings of names. */
#include <stdio.h>

#include "fixtures.h"
#include "headrace/listing.h"

typedef struct rule {
    const char *files;  /* after "WITHIN: ", if it is not the root that is asked for */
    const char *result; /* the files taken, or after a '!' words of the refusal */
} rule;

#define SHARDS(stem) stem "-00001-of-00002.safetensors " stem "-00002-of-00002.safetensors"
#define SHARDED(stem) stem ".safetensors.index.json " SHARDS(stem)
#define DIFFUSERS "diffusion_pytorch_model"

static const rule rules[] = {
    /* Side files */
    {"mmproj-F16.gguf Q4/m.gguf Q8/m.gguf", "!side files such as a projector"},
    {"mmproj-F16.gguf Q4/m.gguf Q8/m.gguf", "!name what to load: mmproj-F16.gguf, Q4/, Q8/"},
    {"mtp-m.gguf Q4/m.gguf Q8/m.gguf", "!name one of them: mtp-m.gguf, Q4/, Q8/"},
    {"m.gguf vision/mmproj.gguf original/model.safetensors", "m.gguf"},
    {"model_index.json offset.safetensors unet/" DIFFUSERS ".safetensors", "!diffusers pipeline"},
    {"Q4: mmproj-F16.gguf Q4/m.gguf", "Q4/m.gguf"},
    {"m.mmproj-Q8_0.gguf", "!side files"},
    {"mmproj-F16.gguf: mmproj-F16.gguf", "mmproj-F16.gguf"},
    {"imatrix.gguf m-IQ4-imatrix.gguf mmproj-m.gguf", "m-IQ4-imatrix.gguf"},
    {"adapter_model.safetensors " SHARDED("optimizer"), "!adapter_model.safetensors, optimizer.safetensors.index.json"},
    {SHARDED("optimizer") " pytorch_model.bin", "pytorch_model.bin"},
    {SHARDED("optimizer") " weights.safetensors", "weights.safetensors"},
    {SHARDS("optimizer") " " SHARDED("ema"), SHARDED("ema")},
    {"optimizer.safetensors.index.json odd.safetensors", "!side files"},
    {"adapter_model.safetensors optimizer.pt training_args.bin step-5/adapter_model.safetensors",
     "adapter_model.safetensors"},
    {"adapter_model.safetensors pytorch_model.bin", "pytorch_model.bin"},
    {"adapter_model.safetensors merged/model.safetensors", "!adapter_model.safetensors, merged/"},
    {"adapter_model.safetensors model.safetensors", "model.safetensors"},
    {"vae.safetensors flux-Q4.gguf", "!name one of them: flux-Q4.gguf, vae.safetensors"},
    {"model_optimized.safetensors other.pt", "model_optimized.safetensors"},
    {"run_optimizer_5.safetensors run_5.pt", "!name one of them: run_5.pt"},
    {"llama-lora-merged.safetensors other.safetensors", "!several checkpoints"},

    /* Several checkpoints, and several forms of one */
    {SHARDED("ema") " weights.safetensors", "!name one of them: ema.safetensors.index.json, weights.safetensors"},
    {SHARDED("ema") " " DIFFUSERS ".safetensors", "!several checkpoints"},
    {SHARDED("ema") " ema.safetensors", SHARDED("ema")},
    {SHARDS("ema") " ema.safetensors", "ema.safetensors"},
    {SHARDS("ema.headrace-0123456789abcdef") " ema.safetensors", "ema.safetensors"},
    {"ema.safetensors.index.json odd.safetensors", "ema.safetensors.index.json odd.safetensors"},
    {"ema.safetensors.index.json ema-00001-of-00002.safetensors", "!it lacks ema-00002-of-00002.safetensors"},
    {"x.safetensors x.gguf x.pt", "x.safetensors"},
    {"x.safetensors X.safetensors", "!several checkpoints"},
    {"x.safetensors ._x.safetensors .cache/y.safetensors step-1/x.safetensors", "x.safetensors"},
    {"step-1/x.safetensors", "!name a subfolder: step-1/"},

    /* Variants */
    {"x.safetensors x.fp16.safetensors", "x.safetensors"},
    {"x.safetensors " SHARDED("x.fp16"), "x.safetensors"},
    {SHARDED("x") " " SHARDED("x.fp16"), SHARDED("x")},
    {SHARDS("x") " x.fp16.safetensors", "!their index is missing"},
    {"x.bf16.safetensors x.fp16.safetensors", "!several checkpoints"},
    {"v1.safetensors v1.5.safetensors", "!several checkpoints"},
    {"x.safetensors.fp16.index.json x-00001-of-00001.fp16.safetensors",
     "x.safetensors.fp16.index.json x-00001-of-00001.fp16.safetensors"},
    {"x.safetensors.fp16.index.json x-00001-of-00001.fp16.safetensors x.safetensors", "x.safetensors"},

    /* PyTorch's files */
    {"pytorch_model.bin model.safetensors", "model.safetensors"},
    {"pytorch_model.bin pytorch_model.fp16.bin other.pt", "pytorch_model.bin"},
    {"pytorch_model.bin x.gguf", "x.gguf"},
    {DIFFUSERS ".bin " DIFFUSERS ".safetensors", DIFFUSERS ".safetensors"},
    {"weights.pth optimizer.pt training_args.bin rng_state.pth", "weights.pth"},
    {"adapter_model.bin optimizer.pt", "adapter_model.bin"},
    {"adapter_model.safetensors other.pt", "!name one of them: adapter_model.safetensors, other.pt"},
    {"consolidated.00.pth consolidated.01.pth", "!several checkpoints"},
    {"x.pt x.ckpt", "!several checkpoints"},
    {"optimizer.pt", "!side files"},
    {"pytorch_model-00001-of-00002.bin", "!their index is missing"},
    {"model_index.json x.ckpt unet/" DIFFUSERS ".bin", "!pass one of them: x.ckpt, unet/"},

    /* GGUF in parts */
    {"m-00002-of-00002.GGUF m-00001-of-00002.gguf", "m-00001-of-00002.gguf m-00002-of-00002.GGUF"},
    {"m-00002-of-00002.gguf: m-00001-of-00002.gguf m-00002-of-00002.gguf q.gguf",
     "m-00002-of-00002.gguf m-00001-of-00002.gguf"},
    {"m-00001-of-00002.gguf m-00001-of-00003.gguf", "!several checkpoints"},

    /* What is no checkpoint */
    {"model_index.json vae/" DIFFUSERS ".safetensors unet/" DIFFUSERS ".safetensors scheduler/a.json",
     "!diffusers pipeline, which is several models, so pass one of them: unet/, vae/"},
    {"model_index.json ae.safetensors unet/" DIFFUSERS ".safetensors", "!diffusers pipeline"},
    {"unet/: model_index.json unet/" DIFFUSERS ".safetensors", "unet/" DIFFUSERS ".safetensors"},
    {".metadata __0_0.distcp __1_0.distcp", "!torch.distributed.checkpoint folder; convert it with"},
    {"x.gguf.part1of2 x.gguf.part2of2 mmproj.gguf", "!(x.gguf.part1of2, x.gguf.part2of2); join the pieces"},
    {"x.gguf.part1of2: x.gguf.part1of2 x.gguf.part2of2", "!join the pieces"},
    {"x.gguf.part1of2 x.gguf.part2of2 x.gguf", "x.gguf"},
    {"unet: model.safetensors", "!hf://o/n/unet: there is no such file or folder"},
};

static const rule *current;
static char taken[1024];
static test_path fetched;

/* An index lists the odd names if the row has them, and else two shards of its own stem. */
static hr_status fetch(void *user, const char *name, const char **path) {
    const char *odd = strstr(current->files, "odd.") ? "odd"
                      : strstr(name, "fp16.index")   ? "x-00001-of-00001.fp16"
                                                     : NULL;
    const char *suffix = strstr(name, ".safetensors");
    char text[400];

    (void)user;
    if (!strstr(name, "index") || !strstr(current->files, name)) return HR_NOT_FOUND;
    if (odd) {
        (void)snprintf(text, sizeof text, "{'weight_map':{'a':'%s.safetensors'}}", odd);
    } else {
        (void)snprintf(text, sizeof text,
                       "{'weight_map':{'a':'%.*s-00001-of-00002.safetensors','b':'%.*s-00002-of-00002.safetensors'}}",
                       (int)(suffix - name), name, (int)(suffix - name), name);
    }
    fetched = write_json("fetched", text);
    *path = fetched.text;
    return HR_OK;
}

static hr_status take(void *user, const char *name) {
    size_t at = strlen(taken);

    (void)user;
    (void)snprintf(taken + at, sizeof taken - at, "%s%s", at > 0 ? " " : "", name);
    return HR_OK;
}

static void check(const rule *row, bool listed) {
    const char *names[16];
    hr_listing given = {sizeof given, "hf://o/n", listed ? names : NULL, 0, fetch, take, NULL};
    char files[1024];
    char *rest = NULL;

    (void)snprintf(files, sizeof files, "%s", row->files);
    char *colon = strchr(files, ':');
    if (colon) *colon = '\0';
    for (char *name = strtok_r(colon ? colon + 1 : files, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        names[given.count++] = name;
    current = row;
    taken[0] = '\0';

    hr_status status = hr_listing_choose(&given, colon ? files : "");
    bool right = row->result[0] == '!' ? status != HR_OK && strstr(hr_last_error(), row->result + 1)
                                       : status == HR_OK && strcmp(taken, row->result) == 0;
    if (!right) fail_msg("%s: expected %s, got %s", row->files, row->result, status == HR_OK ? taken : hr_last_error());
}

static void each_listing_gives_its_checkpoint_or_says_what_to_pass(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(rules); i++) check(&rules[i], true);
}

static void without_names_only_the_usual_ones_are_found(void **state) {
    (void)state;
    check(&(rule){SHARDED("model"), SHARDED("model")}, false);
    check(&(rule){"model.fp16.safetensors", "!cannot be listed"}, false);
    check(&(rule){"model.fp16.safetensors: model.fp16.safetensors", "model.fp16.safetensors"}, false);
}

static void bad_arguments_are_refused(void **state) {
    hr_listing given = {sizeof given, "a", (const char *[]){NULL}, 0, fetch, take, NULL};

    (void)state;
    assert_fails(hr_listing_choose(NULL, ""), HR_INVALID_ARGUMENT, "listing is NULL");
    assert_fails(hr_listing_choose(&given, "../b"), HR_INVALID_ARGUMENT, "'..'");
    given.count = 1;
    assert_fails(hr_listing_choose(&given, ""), HR_INVALID_ARGUMENT, "one of the names is NULL");
}

static void a_local_folder_is_searched_one_level_down_for_advice(void **state) {
    (void)state;
    write_letters("pipeline/unet/" DIFFUSERS ".safetensors", "u");
    write_letters("pipeline/adapter_model.safetensors", "a");
    assert_refused("pipeline", HR_BAD_FILE, "name what to load: adapter_model.safetensors, unet/");
    write_json("pipeline/model_index.json", "{}");
    assert_refused("pipeline", HR_BAD_FILE, "it is a diffusers pipeline");
    assert_refused("pipeline/model_index.json", HR_BAD_FILE, "it describes a diffusers pipeline");
    write_json("x.gguf.part1of2", "GGUF");
    assert_refused("x.gguf.part1of2", HR_BAD_FILE, "join the pieces in order");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_listing_gives_its_checkpoint_or_says_what_to_pass),
        cmocka_unit_test(without_names_only_the_usual_ones_are_found),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(a_local_folder_is_searched_one_level_down_for_advice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
