/* Writing a file from many threads, and naming it once it is whole, on Windows. A draft always has a hidden name, but
 * while it is open it is marked for removal, so that a killed process leaves nothing. */
#include <io.h>
#include <stdio.h>

#include "base/error.h"
#include "base/output.h"
#include "win32.h"

static hr_status fail(const hr_draft *draft, const char *action) {
    return hr_output_fail(draft->folder, draft->target, action);
}

/* Some servers refuse to write to a marked file. */
static bool can_mark(const hr_draft *draft) { return draft->folder->route.text[1] == ':'; }

static bool mark_for_removal(const hr_draft *draft, bool marked) {
    FILE_DISPOSITION_INFO request = {marked};

    return SetFileInformationByHandle(hr_win_handle(draft->descriptor), FileDispositionInfo, &request, sizeof request);
}

/* A disk then refuses at once what it has no room for. */
static hr_status reserve(const hr_draft *draft) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)draft->size};

    if (SetFileInformationByHandle(hr_win_handle(draft->descriptor), FileEndOfFileInfo, &end, sizeof end)) return HR_OK;
    return fail(draft, "write it");
}

hr_status hr_draft_create(hr_output_folder *folder, const char *target, uint64_t size, const hr_access *access,
                          hr_draft *out) {
    *out = (hr_draft){.folder = folder, .target = target, .descriptor = -1, .size = size};
    (void)snprintf(out->hidden, sizeof out->hidden, ".headrace-%s.part", hr_token_make().text);

    /* No one can open it for reading before it has its list. */
    HANDLE file =
        hr_win_open(hr_output_route(folder, out->hidden).text, GENERIC_WRITE | DELETE | (access->known ? WRITE_DAC : 0),
                    FILE_SHARE_DELETE | (access->known ? 0 : FILE_SHARE_READ), CREATE_NEW, FILE_FLAG_OVERLAPPED);
    if (!file) out->hidden[0] = '\0';
    out->descriptor = hr_win_descriptor(file);
    if (out->descriptor < 0) return fail(out, "create it");
    if (can_mark(out) && !mark_for_removal(out, true)) return fail(out, "create it");
    if (access->known && !SetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, (void *)access->list) &&
        GetLastError() != ERROR_NOT_SUPPORTED && GetLastError() != ERROR_INVALID_FUNCTION) {
        return fail(out, "keep its permissions");
    }
    return reserve(out);
}

hr_status hr_draft_write(hr_draft *draft, uint64_t offset, hr_io_part *parts, size_t count) {
    if (hr_win_transfer_parts(hr_win_handle(draft->descriptor), true, &offset, parts, count)) return HR_OK;
    return fail(draft, "write it");
}

hr_status hr_draft_sync(hr_draft *draft) {
    if (FlushFileBuffers(hr_win_handle(draft->descriptor))) return HR_OK;
    return GetLastError() == ERROR_INVALID_FUNCTION ? HR_OK : fail(draft, "sync it");
}

hr_status hr_draft_close(hr_draft *draft) {
    int descriptor = draft->descriptor;

    if (descriptor < 0) return HR_OK;
    if (can_mark(draft)) {
        if (!mark_for_removal(draft, false)) return fail(draft, "create it");
        HR_TRY(hr_draft_sync(draft)); /* nothing promises that a marked file is stored */
    }
    draft->descriptor = -1;
    return _close(descriptor) == 0 ? HR_OK : fail(draft, "write it");
}

hr_status hr_draft_place(hr_draft *draft, const char *name) {
    HR_TRY(hr_draft_close(draft));
    if (!hr_win_replace(hr_output_route(draft->folder, draft->hidden).text,
                        hr_output_route(draft->folder, name).text)) {
        bool held = GetLastError() == ERROR_ACCESS_DENIED || GetLastError() == ERROR_SHARING_VIOLATION;

        return fail(draft, held ? "replace it, as it is in use or protected" : "replace it");
    }
    draft->hidden[0] = '\0';
    return HR_OK;
}

void hr_draft_discard(hr_draft *draft) {
    if (!draft->folder) return;
    hr_file_close(draft->descriptor);
    if (draft->hidden[0]) (void)hr_win_remove(hr_output_route(draft->folder, draft->hidden).text);
    draft->folder = NULL;
}
