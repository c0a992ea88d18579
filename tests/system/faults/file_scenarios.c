/* Opening, loading and saving checkpoints. */
#include <string.h>
#include <unistd.h>

#include "format/gguf/builder.h"
#include "sweep.h"

#define SNAPSHOT "models--a--b/snapshots/1234"

/* ---- Opening ---- */

/* Each folder has a second checkpoint, which no fault may make the choice. */
static void write_folders(world *self) {
    (void)self;
    if (access(scratch_path("split").text, F_OK) == 0) return;
    write_json("models--a--b/refs/main", "1234");
    write_letters("models--a--b/snapshots/5678/model.safetensors", "z");
    write_json(SNAPSHOT "/config.json", "{'transformers_weights': 'other.safetensors.index.json'}");
    write_letters(SNAPSHOT "/model.safetensors", "z");
    write_json(SNAPSHOT "/other.safetensors.index.json",
               "{'weight_map': {'a': 'one.safetensors', 'b': 'two.safetensors'}}");
    write_letters(SNAPSHOT "/one.safetensors", "ab");
    write_tensors(SNAPSHOT "/two.safetensors",
                  "{'__metadata__': {'k': 'v'}, 'c': {'dtype': 'U8', 'shape': [1], 'data_offsets': [1, 2]},"
                  " 'b': {'dtype': 'U8', 'shape': [1], 'data_offsets': [0, 1]}}",
                  2);

    save_part("split/m-00002-of-00003.gguf", (part){.number = 1, .count = 3, .total = 3, .tensor = "b"});
    save_part("split/m-00003-of-00003.gguf", (part){.number = 2, .count = 3, .total = 3, .tensor = "c"});
    begin_file(3, 1, 4);
    put_number("split.no", U16, 0, 2);
    put_number("split.count", U16, 3, 2);
    put_number("split.tensors.count", I32, 3, 4);
    put_key("tokens", ARRAY);
    put_array(STRING, 500);
    for (int i = 0; i < 500; i++) put_string("token");
    put_tensor("a", BYTES, 1, 1, 0);
    put_data(32, 32);
    save("split/m-00001-of-00003.gguf");
}

static hr_status open_three(world *self, const char *name, size_t files) {
    test_path path = scratch_path(name);
    size_t number = 0;

    STEP(hr_checkpoint_open(path.text, NULL, &self->checkpoint));
    STEP(hr_checkpoint_find(self->checkpoint, "c", 1, &number));
    EXPECT(number == 2 && hr_checkpoint_tensor_count(self->checkpoint) == 3);
    EXPECT(hr_checkpoint_file_count(self->checkpoint) == files);
    return HR_OK;
}

static hr_status open_cached_repository(world *self) {
    TRY(open_three(self, "models--a--b", 2));
    EXPECT(strcmp(hr_checkpoint_file(self->checkpoint, 1)->metadata_values[0].data, "v") == 0);
    EXPECT(hr_checkpoint_tensor(self->checkpoint, 2)->unlisted && hr_checkpoint_warning(self->checkpoint, 1));
    return HR_OK;
}

static hr_status open_split_gguf(world *self) {
    TRY(open_three(self, "split", 3));
    EXPECT(strcmp(hr_checkpoint_file(self->checkpoint, 0)->metadata_typed[3].items.string[499].data, "token") == 0);
    return HR_OK;
}

static hr_status read_nothing(void *user, uint64_t offset, void *to, size_t size) {
    (void)user, (void)offset, (void)to, (void)size;
    return HR_IO_ERROR;
}

/* A failed opening has closed its source, so each try makes another. */
static hr_status open_a_source(world *self, const char *path) {
    hr_source *source;

    TRY(CALL(hr_source_from_file(path, &source)));
    return CALL(hr_checkpoint_open_sources(&source, 1, NULL, &self->checkpoint));
}

static hr_status open_sources(world *self) {
    const hr_source_callbacks callbacks = {.struct_size = sizeof callbacks, .name = "nothing", .read = read_nothing};
    test_path path = scratch_path(SNAPSHOT "/one.safetensors");
    hr_source *source;
    uint64_t size = 0;
    char brace = 0;

    STEP(hr_source_from_memory("nothing", NULL, 0, &source));
    hr_source_close(source);
    STEP(hr_source_from_callbacks(&callbacks, &source));
    hr_source_close(source);
    STEP(hr_parse_size("an offset", "8B", &size));
    RETRY(open_a_source(self, path.text));
    STEP(hr_checkpoint_read(self->checkpoint, 0, size, &brace, 1));
    EXPECT(brace == '{');
    return HR_OK;
}

/* ---- Loading ---- */

static void open_model(world *self) {
    test_path folder = scratch_path("model");

    if (count_files(folder.text) == 0) assert_ok(model_save(folder.text, 1, TWO_SHARDS));
    assert_ok(hr_checkpoint_open(folder.text, NULL, &self->checkpoint));
}

static hr_status load(world *self) {
    hr_span span;

    STEP(hr_load(self->checkpoint, self->device, NULL, &self->weights));
    STEP(hr_weights_span(self->weights, 0, &span));
    EXPECT(version_of_weights(self->weights) == 1);
    return HR_OK;
}

static bool holds_model(const world *self) {
    hr_span spans[TENSORS];

    for (size_t i = 0; i < TENSORS; i++) spans[i] = tensor_span(self, i);
    return version_of(spans) == 1;
}

static hr_status load_into(world *self) {
    hr_span spans[TENSORS];

    for (size_t i = 0; i < TENSORS; i++) spans[i] = tensor_span(self, i);
    STEP(hr_load_into(self->checkpoint, self->device, spans, NULL));
    EXPECT(holds_model(self));
    return HR_OK;
}

static bool place(void *self, size_t tensor, hr_span *out) {
    *out = tensor_span(self, tensor);
    return true;
}

static hr_status load_placed(world *self) {
    const hr_load_options options = {.struct_size = sizeof options, .stream = self->stream, .progress = note_progress};

    STEP(hr_load_placed(self->checkpoint, self->device, place, self, &options));
    EXPECT(holds_model(self));
    return HR_OK;
}

static bool allocate_nothing(void *user) {
    (void)user;
    return true;
}

static hr_status run_a_loader(world *self) {
    hr_move moves[TENSORS];
    size_t chosen[TENSORS], count = 0;
    hr_loader *loader;

    TRY(CALL(hr_load_choose(self->checkpoint, NULL, chosen, &count)));
    for (size_t i = 0; i < count; i++) moves[i] = (hr_move){.view.tensor = chosen[i], .span = tensor_span(self, i)};
    TRY(CALL(hr_loader_start(self->checkpoint, self->device, NULL, &loader)));
    hr_status status = CALL(hr_loader_allocate(loader, allocate_nothing, NULL));
    if (status == HR_OK) status = CALL(hr_loader_add(loader, moves, count, self->stream));
    if (status == HR_OK) status = CALL(hr_loader_fence(loader, 0, HR_FOREVER, self->stream));
    if (status == HR_OK) status = CALL(hr_loader_wait(loader, HR_ALL_TENSORS, HR_FOREVER));
    hr_status finished = CALL(hr_loader_finish(loader));
    return finished != HR_OK ? finished : status;
}

/* Its workers run between the calls too, so all of them are judged as one. */
static hr_status load_by_handle(world *self) {
    STEP(run_a_loader(self));
    EXPECT(holds_model(self));
    return HR_OK;
}

static hr_status prepare_for_a_load(world *self) {
    const hr_settings settings = small_settings((hr_settings){0});
    const char *path = hr_checkpoint_file(self->checkpoint, 0)->path;
    uint64_t bytes_read;
    bool checked = true;

    STEP(hr_host_check_room(WORLD_SIZE));
    STEP(hr_check_cached_file(path, NULL, NULL, &checked));
    STEP(hr_load_open_device(self->checkpoint, NULL, device_name, &settings, &bytes_read, &self->device));
    EXPECT(!checked && self->device);
    return HR_OK;
}

static hr_status load_ranges(world *self) {
    hr_range ranges[TENSORS];

    for (size_t i = 0; i < TENSORS; i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(self->checkpoint, i);

        ranges[i] = (hr_range){.path = hr_checkpoint_file(self->checkpoint, tensor->file)->path,
                               .offset = tensor->offset,
                               .size = tensor->size,
                               .span = tensor_span(self, i)};
    }
    STEP(hr_load_ranges(self->device, ranges, TENSORS, NULL));
    EXPECT(holds_model(self));
    return HR_OK;
}

/* One column of the first tensor, widened to F32. */
static hr_status load_a_view(world *self) {
    const hr_slice column = {.dimension = 1, .begin = 3, .end = 4};
    const hr_view view = {.slices = &column, .slice_count = 1, .dtype = HR_DTYPE_F32};
    const hr_load_options options = {
        .struct_size = sizeof options, .tensors = &view.tensor, .tensor_count = 1, .views = &view, .view_count = 1};
    hr_span spans[TENSORS] = {hr_buffer_span(self->buffer)};
    uint64_t size = 0;

    STEP(hr_view_size(self->checkpoint, &view, &size));
    STEP(hr_load_into(self->checkpoint, self->device, spans, &options));
    EXPECT(size == tensor_size(0) / ROW_BYTES * sizeof(float));
    for (size_t row = 0; row < size / sizeof(float); row++) {
        uint16_t stored;
        uint32_t wide;

        fill_pattern(&stored, sizeof stored, tensor_seed(0, 1), row * ROW_BYTES + column.begin * sizeof stored);
        peek(&wide, span_at(self, row * sizeof wide, sizeof wide));
        EXPECT(wide == (uint32_t)stored << 16 || (stored & 0x7fff) > 0x7f80); /* a NaN may change */
    }
    return HR_OK;
}

/* ---- Saving ---- */

static test_path folder;
static hr_named_tensor tensors[TENSORS];

/* Version 2, with one tensor on the host, is to replace version 1. */
static void lay_out(world *self, uint64_t old_shard_size) {
    folder = scratch_path("saved");
    remove_files(folder.text);
    if (old_shard_size) assert_ok(model_save(folder.text, 1, old_shard_size));
    for (size_t i = 0; i < TENSORS; i++) {
        tensors[i] = tensor_at(i, i == 1 ? (hr_span){self->host, tensor_size(i), NULL} : tensor_span(self, i));
        span_fill(tensors[i].span, tensor_seed(i, 2));
    }
}

static void with_nothing(world *self) { lay_out(self, 0); }
static void with_one_file(world *self) { lay_out(self, ONE_SHARD); }
static void with_two_shards(world *self) { lay_out(self, TWO_SHARDS); }

/* With a `shard_size` of 0 it saves the folder's one file. */
static hr_status try_saving(world *self, uint64_t shard_size, size_t files) {
    const hr_save_options options = {.struct_size = sizeof options,
                                     .streams = &self->stream,
                                     .stream_count = 1,
                                     .progress = note_progress,
                                     .max_shard_size = shard_size};
    test_path file = scratch_path("saved/model.safetensors");
    unsigned old_version = version_on_disk(folder.text);
    size_t old_files = count_files(folder.text);
    static bool untidy; /* a failure after the change may leave files for good */

    if (faults_met() == 0) untidy = suffers(FAULT_NAME);
    hr_status status = shard_size ? CALL(hr_save_sharded(folder.text, tensors, TENSORS, &options))
                                  : CALL(hr_save(file.text, tensors, TENSORS, &options));
    bool in_place = status != HR_OK && strstr(hr_last_error(), "the new checkpoint is in place");
    untidy |= in_place;
    EXPECT(version_on_disk(folder.text) == (status == HR_OK || in_place ? 2 : old_version));
    EXPECT(untidy || count_files(folder.text) == (status == HR_OK ? files : old_files));
    return status;
}

static hr_status save_as(world *self, uint64_t shard_size, size_t files) {
    RETRY(try_saving(self, shard_size, files));
    return HR_OK;
}

static hr_status save_file(world *self) { return save_as(self, 0, 1); }
static hr_status save_one_shard(world *self) { return save_as(self, ONE_SHARD, 1); }
static hr_status save_two_shards(world *self) { return save_as(self, TWO_SHARDS, 3); }
static hr_status save_four_shards(world *self) { return save_as(self, FOUR_SHARDS, 5); }

static hr_status save_to_memory(world *self) {
    static char bytes[WORLD_SIZE];
    const hr_save_options options = {.struct_size = sizeof options,
                                     .metadata_keys = &(hr_text){"k", 1},
                                     .metadata_values = &(hr_text){"v", 1},
                                     .metadata_count = 1};
    uint64_t size = 0;

    (void)self;
    memset(bytes, 0, sizeof bytes);
    STEP(hr_save_size(tensors, TENSORS, &options, &size));
    STEP(hr_save_to_memory(bytes, size, tensors, TENSORS, &options));
    EXPECT(version_on_disk(write_scratch("saved/copy.safetensors", bytes, size).text) == 2);
    return HR_OK;
}

#define SAVING .blocks = true, .needs_pin = true

const scenario file_scenarios[] = {
    {"opening a cached repository", open_cached_repository, write_folders, .bare = true},
    {"opening a split GGUF model", open_split_gguf, write_folders, .bare = true},
    {"opening sources", open_sources, write_folders, .bare = true},
    {"a load", load, open_model, .size = KIB, .blocks = true},
    {"a load with nothing pinned", load, open_model, {.no_pinned = HR_ON}, .blocks = true, .thorough = true},
    {"a load into spans", load_into, open_model, .blocks = true, .thorough = true},
    {"a placed load", load_placed, open_model, .blocks = true},
    {"a load by its handle", load_by_handle, open_model, .blocks = false},
    {"preparing for a load", prepare_for_a_load, open_model, .bare = true},
    {"a load of ranges", load_ranges, open_model, {.threads = 1, .chunk_size = WORLD_SIZE}, .blocks = true},
    {"a load of a view", load_a_view, open_model, .size = KIB, .blocks = true},
    {"a save over a file", save_file, with_one_file, {.chunk_size = WORLD_SIZE}, SAVING},
    {"a save to memory", save_to_memory, with_nothing, SAVING},
    {"shards over shards", save_two_shards, with_two_shards, {.chunk_size = WORLD_SIZE}, SAVING},
    {"shards in a new folder", save_two_shards, with_nothing, SAVING, .thorough = true},
    {"shards over a file", save_two_shards, with_one_file, SAVING, .thorough = true},
    {"more shards over shards", save_four_shards, with_two_shards, SAVING, .thorough = true},
    {"a file over shards", save_one_shard, with_two_shards, SAVING, .thorough = true},
    {0},
};
