/* Uses all that the first release documented of the C interface. Filters one image to its scores.
 */
#include "net_model.h"
#include <stdio.h>

static void count(void *context) {
    ++*(int *)context;
}

int main(void) {
    static uint8_t arena[NET_ARENA_BYTES] __attribute__((aligned(NET_ARENA_ALIGNMENT)));
    const mcs_model_t *model = &net_model;
    mcs_tensor_t input, output;
    int yields = 0;
    if (MCS_API_VERSION < 1 || net_invoke(NET_GROUP_0) != MCS_ERROR_NOT_READY ||
        net_init_with_arena(arena, 1) != MCS_ERROR_ARENA || net_init() != MCS_OK ||
        net_init_with_arena(arena, sizeof arena) != MCS_OK ||
        net_input(NET_GROUP_0, 9, &input) != MCS_ERROR_ARGUMENT ||
        model->input(NET_GROUP_0, 0, &input) != MCS_OK || input.rank != 4 || input.shape[1] != 28) {
        return 1;
    }
    net_set_yield(count, &yields);
    if (fread(input.data, 1, input.bytes, stdin) != input.bytes ||
        net_reset(NET_GROUP_0) != MCS_OK || net_invoke(NET_GROUP_0) != MCS_OK || yields == 0 ||
        net_output(NET_GROUP_0, 0, &output) != MCS_OK || output.scale <= 0 ||
        output.zero_point != -128 || output.type != input.type) {
        return 2;
    }
    return fwrite(output.data, 1, output.bytes, stdout) != output.bytes;
}
