/* The stand-in for libnvrtc.so.13 or, with SIM_HIPRTC, for libhiprtc.so.7. It needs no device. */
#include "vendor/rtc.h"

#include <stdlib.h>

#include "cc.h"
#include "front.h"

#ifdef SIM_HIPRTC
HR_HIPRTC_FUNCTIONS(SIM_EXPORT)
#define RTC(name) hiprtc##name
#define GET_IMAGE hiprtcGetCode
#define GET_IMAGE_SIZE hiprtcGetCodeSize
static const char architecture_flag[] = "--offload-arch=";
static const char others_flag[] = "--fmad";
static const char linking_flag[] = "-fgpu-rdc";
static const char *const architectures[] = {"gfx942", "gfx1151"};
static const int version = 9;
#else
HR_NVRTC_FUNCTIONS(SIM_EXPORT)
#define RTC(name) nvrtc##name
#define GET_IMAGE nvrtcGetCUBIN
#define GET_IMAGE_SIZE nvrtcGetCUBINSize
static const char architecture_flag[] = "--gpu-architecture=";
static const char others_flag[] = "-ffp-contract";
static const char linking_flag[] = "-dlto"; /* gives no machine code, and no word of it */
static const char *const architectures[] = {"sm_90", "sm_121"};
static const int version = 13;
#endif

enum { MOST_FLAGS = 512 };

typedef struct unit {
    sim_text image, log;
    size_t count;
    sim_source sources[];
} unit;

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

hr_rtc_result RTC(Version)(int *major, int *minor) {
    if (!major || !minor) return HR_NVRTC_ERROR_INVALID_INPUT;
    *major = version;
    *minor = 0;
    return HR_NVRTC_SUCCESS;
}

const char *RTC(GetErrorString)(hr_rtc_result result) {
    static const sim_constant constants[] = {HR_NVRTC_CONSTANTS(SIM_CONSTANT){0}};
    const char *name = sim_constant_name(constants, "NVRTC_", result);

    return name ? name + strlen("NVRTC_") : "an unknown error";
}

hr_rtc_result RTC(DestroyProgram)(hr_rtc_program *program) {
    unit *gone = program ? *program : NULL;

    if (!gone) return HR_NVRTC_ERROR_INVALID_PROGRAM;
    for (size_t i = 0; i < gone->count; i++) {
        free(gone->sources[i].name);
        free(gone->sources[i].text);
    }
    free(gone->image.data);
    free(gone->log.data);
    free(gone);
    *program = NULL;
    return HR_NVRTC_SUCCESS;
}

static bool add_source(unit *to, const char *name, const char *text) {
    sim_source *source = &to->sources[to->count++];

    *source = (sim_source){strdup(name), strdup(text)};
    return source->name && source->text;
}

hr_rtc_result RTC(CreateProgram)(hr_rtc_program *program, const char *source, const char *name, int header_count,
                                 hr_rtc_texts headers, hr_rtc_texts header_names) {
    if (!program) return HR_NVRTC_ERROR_INVALID_PROGRAM;
    if (!source || header_count < 0 || (header_count > 0 && (!headers || !header_names)))
        return HR_NVRTC_ERROR_INVALID_INPUT;

    unit *made = calloc(1, sizeof *made + ((size_t)header_count + 1) * sizeof(sim_source));
    bool whole = made && add_source(made, name && *name ? name : "default_program", source);
    for (int i = 0; whole && i < header_count; i++) whole = add_source(made, header_names[i], headers[i]);
    *program = made;
    if (!whole) RTC(DestroyProgram)(program);
    return whole ? HR_NVRTC_SUCCESS : HR_NVRTC_ERROR_OUT_OF_MEMORY;
}

static const char *known_architecture(const char *name) {
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++)
        if (strcmp(name, architectures[i]) == 0) return architectures[i];
    return NULL;
}

static hr_rtc_result refuse_option(unit *compiled, const char *option) {
    int length =
        asprintf(&compiled->log.data, "error: the option '%s' is not known, or names no simulated device", option);

    if (length < 0) compiled->log.data = NULL;
    compiled->log.size = length < 0 ? 0 : (size_t)length;
    return HR_NVRTC_ERROR_INVALID_OPTION;
}

/* Flags for the preprocessor are passed on. The rest tune code for a GPU, and are left out. */
hr_rtc_result RTC(CompileProgram)(hr_rtc_program program, int count, hr_rtc_texts options) {
    unit *compiled = program;
    const char *architecture = NULL;
    const char *flags[MOST_FLAGS];
    size_t flag_count = 0;
    bool for_linking = false;

    if (!compiled) return HR_NVRTC_ERROR_INVALID_PROGRAM;
    if (count < 0 || count > MOST_FLAGS || (count > 0 && !options)) return HR_NVRTC_ERROR_INVALID_INPUT;
    free(compiled->image.data);
    free(compiled->log.data);
    compiled->image = compiled->log = (sim_text){0};
    for (int i = 0; i < count; i++) {
        const char *option = options[i];
        bool names_one = starts_with(option, architecture_flag);

        for_linking |= strcmp(option, linking_flag) == 0;
        if (names_one) architecture = known_architecture(option + strlen(architecture_flag));
        if ((names_one && !architecture) || starts_with(option, others_flag)) return refuse_option(compiled, option);
        if (starts_with(option, "-D") || starts_with(option, "-U") || starts_with(option, "-I"))
            flags[flag_count++] = option;
    }
    if (!architecture) return refuse_option(compiled, architecture_flag);
    if (for_linking) return HR_NVRTC_SUCCESS;
    sim_cc(compiled->sources, compiled->count, architecture, flags, flag_count, &compiled->image, &compiled->log);
    return compiled->image.size > 0 ? HR_NVRTC_SUCCESS : HR_NVRTC_ERROR_COMPILATION;
}

static hr_rtc_result give_size(size_t value, size_t *out) {
    if (!out) return HR_NVRTC_ERROR_INVALID_INPUT;
    *out = value;
    return HR_NVRTC_SUCCESS;
}

static hr_rtc_result give_bytes(const sim_text *text, size_t size, char *out) {
    if (!out) return HR_NVRTC_ERROR_INVALID_INPUT;
    memcpy(out, text->data ? text->data : "", size);
    return HR_NVRTC_SUCCESS;
}

hr_rtc_result RTC(GetProgramLogSize)(hr_rtc_program program, size_t *size) {
    const unit *compiled = program;

    return compiled ? give_size(compiled->log.size + 1, size) : HR_NVRTC_ERROR_INVALID_PROGRAM;
}

hr_rtc_result RTC(GetProgramLog)(hr_rtc_program program, char *log) {
    const unit *compiled = program;

    return compiled ? give_bytes(&compiled->log, compiled->log.size + 1, log) : HR_NVRTC_ERROR_INVALID_PROGRAM;
}

hr_rtc_result GET_IMAGE_SIZE(hr_rtc_program program, size_t *size) {
    const unit *compiled = program;

    return compiled ? give_size(compiled->image.size, size) : HR_NVRTC_ERROR_INVALID_PROGRAM;
}

hr_rtc_result GET_IMAGE(hr_rtc_program program, char *image) {
    const unit *compiled = program;

    return compiled ? give_bytes(&compiled->image, compiled->image.size, image) : HR_NVRTC_ERROR_INVALID_PROGRAM;
}
