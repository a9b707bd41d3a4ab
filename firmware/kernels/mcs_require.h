/* Fails the inference where integers are outside the next operator's domain. It has one row. */
#ifndef MCS_REQUIRE_H
#define MCS_REQUIRE_H

#include "mcs_memory.h"

typedef struct {
    mcs_type_t type;
    mcs_index_t elements;
    int32_t low, high;
    bool excludes; /* whether the values must lie outside the bounds instead */
} mcs_require_t;

MCS_INLINE bool mcs_require_row(const mcs_require_t *require, mcs_index_t row, mcs_source_t input) {
    const mcs_operand_t operand = {require->type, 0, false, false};
    (void)row;
    for (mcs_index_t i = 0; i < require->elements; ++i) {
        const int64_t value = mcs_load_wide(&operand, input, i);
        if ((value >= require->low && value <= require->high) == require->excludes) {
            return false;
        }
    }
    return true;
}

#endif
