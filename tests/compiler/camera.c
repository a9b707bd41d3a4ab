/* A user's program that streams one image from standard input, and then finds that it has ended. */
#include <stdio.h>

#include "net_input.h"
#include "net_selftest.h"

static mcs_status_t read_line(void *rows_read, uint32_t index, const mcs_tensor_t *row) {
    uint8_t line[NET_STREAMED_ROW_BYTES];
    if (index != (*(uint32_t *)rows_read)++ || fread(line, sizeof line, 1, stdin) != 1) {
        return MCS_ERROR_LINK;
    }
    (void)net_put_image(row, line, sizeof line / 3, 1);
    return MCS_OK;
}

int main(void) {
    mcs_tensor_t tensor;
    uint32_t rows_read = 0;
    if (net_invoke_streamed(read_line, &rows_read) != MCS_ERROR_NOT_READY || net_init() != MCS_OK ||
        net_invoke_streamed(NULL, NULL) != MCS_ERROR_ARGUMENT ||
        net_invoke(0) != MCS_ERROR_STREAMED || net_input(0, 0, &tensor) != MCS_ERROR_STREAMED ||
        tensor.data != NULL || net_selftest() != MCS_OK) {
        return 1;
    }
    if (net_invoke_streamed(read_line, &rows_read) != MCS_OK || rows_read != NET_STREAMED_ROWS ||
        net_output(0, 0, &tensor) != MCS_OK) {
        return 2;
    }
    fwrite(tensor.data, tensor.bytes, 1, stdout);
    rows_read = 0;
    return net_invoke_streamed(read_line, &rows_read) == MCS_ERROR_LINK && rows_read == 1 ? 0 : 3;
}
