/* Who may change a file or a folder. */
#include <wchar.h>

#include "base/checked.h"
#include "base/error.h"
#include "win32.h"

#include <aclapi.h>
#include <sddl.h>

static const ACCESS_MASK changing = FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_DELETE_CHILD | DELETE | WRITE_DAC |
                                    WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;

typedef union this_user {
    TOKEN_USER token;
    char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
} this_user;

static bool find_user(this_user *out) {
    HANDLE token = NULL;
    DWORD size = 0;
    bool found = OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) &&
                 GetTokenInformation(token, TokenUser, out, sizeof *out, &size);

    hr_win_close(token);
    return found;
}

bool hr_win_private_security(SECURITY_ATTRIBUTES *out) {
    wchar_t text[512] = L"D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;"; /* all rights, for what it holds too, and none inherited */
    wchar_t *name = NULL;
    this_user user;

    *out = (SECURITY_ATTRIBUTES){.nLength = sizeof *out};
    if (!find_user(&user) || !ConvertSidToStringSidW(user.token.User.Sid, &name)) return false;
    wcsncat(text, name, HR_COUNT(text) / 2);
    wcscat(text, L")");
    LocalFree(name);
    return ConvertStringSecurityDescriptorToSecurityDescriptorW(text, SDDL_REVISION_1, &out->lpSecurityDescriptor,
                                                                NULL);
}

static bool is_trusted(PSID who, const this_user *user) {
    return who && (EqualSid(who, user->token.User.Sid) || IsWellKnownSid(who, WinLocalSystemSid) ||
                   IsWellKnownSid(who, WinBuiltinAdministratorsSid));
}

/* With no list at all, everyone may do everything. */
static bool others_can_write(ACL *list, const this_user *user) {
    if (!list) return true;
    for (DWORD i = 0; i < list->AceCount; i++) {
        ACCESS_ALLOWED_ACE *entry = NULL;

        if (!GetAce(list, i, (void **)&entry)) return true;
        if (entry->Header.AceFlags & INHERIT_ONLY_ACE || entry->Header.AceType == ACCESS_DENIED_ACE_TYPE) continue;
        if (!(entry->Mask & changing)) continue;
        if (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE) return true;
        PSID who = &entry->SidStart;
        if (!is_trusted(who, user) && !IsWellKnownSid(who, WinCreatorOwnerSid) &&
            !IsWellKnownSid(who, WinCreatorOwnerRightsSid))
            return true;
    }
    return false;
}

hr_status hr_win_check_owner(HANDLE file, const char *path) {
    PSECURITY_DESCRIPTOR security = NULL;
    PSID owner = NULL;
    ACL *list = NULL;
    this_user user;

    if (!find_user(&user)) return hr_fail_system(path, "examine it");
    DWORD code = GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, &owner,
                                 NULL, &list, NULL, &security);
    SetLastError(code);
    if (code != ERROR_SUCCESS) return hr_fail_system(path, "examine it");

    const char *fault = !is_trusted(owner, &user)       ? "it belongs to another user"
                        : others_can_write(list, &user) ? "other users can write to it"
                                                        : NULL;
    LocalFree(security);
    return fault ? hr_fail(HR_IO_ERROR, "%s: %s", path, fault) : HR_OK;
}
