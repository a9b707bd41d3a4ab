/* Serves the model from an arena between guard bytes, and traps if an inference changes one. All
 * beyond the running group's own bytes counts as guard. */
#include <string.h>

#include "group_bytes.h"
#include "mcs_port.h"
#include "net_model.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, count) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, count) (void)0
#endif

#define GUARD_BYTES 64
#define GUARD 0xC3

static uint8_t memory[NET_ARENA_BYTES + 2 * GUARD_BYTES] MCS_ALIGNED(NET_ARENA_ALIGNMENT);

static mcs_status_t guarded_invoke(uint16_t group) {
    const size_t end = GUARD_BYTES + group_bytes[group];
    memset(memory, GUARD, GUARD_BYTES);
    memset(memory + end, GUARD, sizeof memory - end);
    ASAN_POISON_MEMORY_REGION(memory, GUARD_BYTES);
    ASAN_POISON_MEMORY_REGION(memory + end, sizeof memory - end);
    const mcs_status_t status = net_invoke(group);
    ASAN_UNPOISON_MEMORY_REGION(memory, sizeof memory);
    for (size_t i = 0; i < sizeof memory; ++i) {
        if ((i < GUARD_BYTES || i >= end) && memory[i] != GUARD) {
            __builtin_trap();
        }
    }
    return status;
}

int main(void) {
    mcs_model_t model = net_model;
    model.invoke = guarded_invoke;
    const mcs_status_t status = net_init_with_arena(memory + GUARD_BYTES, NET_ARENA_BYTES);
    mcs_serve(&model, NET_LINK_ADDRESS);
    return (int)status;
}
