/* Uses the generated interface as firmware would. Prints each model's outputs in hex. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "first_model.h"
#include "second_model.h"

#define GUARD_BYTES 16

static uint8_t memory[FIRST_ARENA_BYTES + GUARD_BYTES] MCS_ALIGNED(FIRST_ARENA_ALIGNMENT);

static void count_yield(void *count) {
    ++*(int *)count;
}

static void infer(const mcs_model_t *model, int8_t value) {
    mcs_tensor_t tensor;
    assert(model->input(0, 0, &tensor) == MCS_OK);
    memset(tensor.data, value, tensor.bytes);
    assert(model->invoke(0) == MCS_OK);
    assert(model->output(0, 0, &tensor) == MCS_OK);
    for (uint32_t i = 0; i < tensor.bytes; ++i) {
        printf("%02x", ((uint8_t *)tensor.data)[i]);
    }
    printf("\n");
}

int main(void) {
    mcs_tensor_t tensor;
    assert(first_invoke(0) == MCS_ERROR_NOT_READY);
    assert(first_input(0, 0, &tensor) == MCS_ERROR_NOT_READY);
    assert(first_init_with_arena(memory, FIRST_ARENA_BYTES - 1) == MCS_ERROR_ARENA);
    assert(first_init_with_arena(memory + 4, FIRST_ARENA_BYTES) == MCS_ERROR_ARENA);
    assert(first_init_with_arena(NULL, FIRST_ARENA_BYTES) == MCS_ERROR_ARENA);
    assert(first_reset(0) == MCS_ERROR_NOT_READY);
    assert(first_init_with_arena(memory, FIRST_ARENA_BYTES) == MCS_OK);
    assert(second_init() == MCS_OK);

    assert(first_invoke(FIRST_GROUP_COUNT) == MCS_ERROR_ARGUMENT);
    assert(first_input(0, FIRST_GROUP_0_INPUT_COUNT, &tensor) == MCS_ERROR_ARGUMENT);
    assert(first_output(0, 0, NULL) == MCS_ERROR_ARGUMENT);
    assert(first_reset(FIRST_GROUP_0) == MCS_OK);
    assert(first_input(FIRST_GROUP_0, 0, &tensor) == MCS_OK);
    assert(tensor.type == MCS_INT8 && tensor.bytes == FIRST_GROUP_0_INPUT_0_BYTES);
    assert(tensor.rank == 4 && tensor.shape[1] == 6 && tensor.shape[2] == 7 && tensor.scale > 0);

    int yields = 0;
    first_set_yield(count_yield, &yields);
    const int8_t values[] = {-128, -128, 127, -128};
    for (int run = 0; run < 4; ++run) {
        const uint8_t pattern = (uint8_t)(0x55 * run);
        memset(memory, pattern, sizeof memory);
        infer(&first_model, values[run]);
        infer(&second_model, values[run]);
        for (size_t i = 0; i < GUARD_BYTES; ++i) {
            assert(memory[FIRST_ARENA_BYTES + i] == pattern);
        }
    }
    assert(yields >= 4 * 4 * 6); /* four layers have six rows each */
    return 0;
}
