/* The loop in which matmul.py times our calls, so that the cost of ctypes is not counted as ours. */
#include "headrace/matmul.h"

HR_API hr_status repeat_matmul(const hr_span spans[3], const hr_product *product, hr_stream *stream, size_t times);

hr_status repeat_matmul(const hr_span spans[3], const hr_product *product, hr_stream *stream, size_t times) {
    hr_status status = HR_OK;

    for (size_t i = 0; i < times && status == HR_OK; i++)
        status = hr_matmul(spans[0], spans[1], spans[2], product, stream);
    return status;
}
