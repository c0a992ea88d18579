/* The rules of choice, on listings of names. */
#include <stdio.h>

#include "fixtures.h"
#include "format/choice.h"

typedef struct rule {
    const char *files;
    const char *result; /* the file chosen, or after a '!' words of the refusal */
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
    {"m.mmproj-Q8_0.gguf", "!side files"},
    {"imatrix.gguf m-IQ4-imatrix.gguf mmproj-m.gguf", "m-IQ4-imatrix.gguf"},
    {"adapter_model.safetensors " SHARDED("optimizer"), "!adapter_model.safetensors, optimizer.safetensors.index.json"},
    {SHARDED("optimizer") " pytorch_model.bin", "pytorch_model.bin"},
    {SHARDED("optimizer") " weights.safetensors", "weights.safetensors"},
    {SHARDS("optimizer") " " SHARDED("ema"), "ema.safetensors.index.json"},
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
    {SHARDED("ema") " ema.safetensors", "ema.safetensors.index.json"},
    {SHARDS("ema") " ema.safetensors", "ema.safetensors"},
    {SHARDS("ema.headrace-0123456789abcdef") " ema.safetensors", "ema.safetensors"},
    {"ema.safetensors.index.json odd.safetensors", "ema.safetensors.index.json"},
    {"x.safetensors x.gguf x.pt", "x.safetensors"},
    {"x.safetensors X.safetensors", "!several checkpoints"},
    {"x.safetensors step-1/x.safetensors", "x.safetensors"},
    {"step-1/x.safetensors", "!name a subfolder: step-1/"},

    /* Variants */
    {"x.safetensors x.fp16.safetensors", "x.safetensors"},
    {"x.safetensors " SHARDED("x.fp16"), "x.safetensors"},
    {SHARDED("x") " " SHARDED("x.fp16"), "x.safetensors.index.json"},
    {SHARDS("x") " x.fp16.safetensors", "!their index is missing"},
    {"x.bf16.safetensors x.fp16.safetensors", "!several checkpoints"},
    {"v1.safetensors v1.5.safetensors", "!several checkpoints"},
    {"x.safetensors.fp16.index.json x-00001-of-00001.fp16.safetensors", "x.safetensors.fp16.index.json"},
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
    {"m-00002-of-00002.GGUF m-00001-of-00002.gguf", "m-00001-of-00002.gguf"},
    {"m-00001-of-00002.gguf m-00001-of-00003.gguf", "!several checkpoints"},

    /* What is no checkpoint */
    {"model_index.json vae/" DIFFUSERS ".safetensors unet/" DIFFUSERS ".safetensors scheduler/a.json",
     "!diffusers pipeline, which is several models, so pass one of them: unet/, vae/"},
    {"model_index.json ae.safetensors unet/" DIFFUSERS ".safetensors", "!diffusers pipeline"},
    {".metadata __0_0.distcp __1_0.distcp", "!torch.distributed.checkpoint folder; convert it with"},
    {"x.gguf.part1of2 x.gguf.part2of2 mmproj.gguf", "!(x.gguf.part1of2, x.gguf.part2of2); join the pieces"},
    {"x.gguf.part1of2 x.gguf.part2of2 x.gguf", "x.gguf"},
};

static const rule *current;
static test_path fetched;

/* An index lists the odd names if the row has them, and else two shards of its own stem. */
static hr_status locate(hr_folder *folder, const char *name, const char **path) {
    const char *odd = strstr(current->files, "odd.") ? "odd"
                      : strstr(name, "fp16.index")   ? "x-00001-of-00001.fp16"
                                                     : NULL;
    const char *suffix = strstr(name, ".safetensors");
    char text[400];

    if (folder->unlisted && strcmp(current->files, name) != 0) return HR_NOT_FOUND;
    *path = name;
    if (!strstr(name, "index") || !suffix) return HR_OK;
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

static void check(const rule *row, bool listed) {
    hr_folder folder = {.path = "hf://o/n", .locate = locate, .unlisted = !listed};
    hr_checkpoint *warnings;
    char files[1024];
    char *rest = NULL;

    (void)snprintf(files, sizeof files, "%s", row->files);
    for (char *name = strtok_r(files, " ", &rest); listed && name; name = strtok_r(NULL, " ", &rest))
        assert_int_equal(hr_folder_add(&folder, name), HR_OK);
    current = row;
    assert_int_equal(hr_catalogue_create(folder.path, &warnings), HR_OK);

    hr_status status = hr_folder_decide(&folder, warnings);
    const char *got = status == HR_OK ? folder.name : hr_last_error();
    bool right =
        row->result[0] == '!' ? status != HR_OK && strstr(got, row->result + 1) : strcmp(got, row->result) == 0;
    if (!right) fail_msg("%s: expected %s, got %s", row->files, row->result, got);
    hr_folder_free(&folder);
    hr_checkpoint_close(warnings);
}

static void each_listing_gives_its_checkpoint_or_says_what_to_pass(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(rules); i++) check(&rules[i], true);
}

static void without_names_only_the_usual_ones_are_found(void **state) {
    (void)state;
    check(&(rule){"model.safetensors.index.json", "model.safetensors.index.json"}, false);
    check(&(rule){"model.fp16.safetensors", "!cannot be listed"}, false);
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
        cmocka_unit_test(a_local_folder_is_searched_one_level_down_for_advice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
