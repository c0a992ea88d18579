/* Sends a sentence to the best device and back, and prints the version, the device and the sentence. */
#include <stdio.h>

#include <headrace/headrace.h>

int main(void) {
    static const char sent[] = "there and back";
    char received[sizeof sent] = "";
    hr_device *device = NULL;
    hr_buffer *buffer = NULL;

    hr_status status = hr_device_open("auto", NULL, &device);
    if (status == HR_OK) status = hr_buffer_create(device, sizeof sent, &buffer);
    if (status == HR_OK) status = hr_upload(hr_buffer_span(buffer), sent, sizeof sent);
    if (status == HR_OK) status = hr_download(received, hr_buffer_span(buffer), sizeof received);
    if (status == HR_OK) {
        printf("%s\n%s\n%s\n", hr_version(), hr_device_describe(device)->name, received);
    } else {
        fprintf(stderr, "%s\n", hr_last_error());
    }
    hr_buffer_destroy(buffer);
    hr_device_close(device);
    return status != HR_OK;
}
