/* Reduces some axes to one value. One walk goes over the outputs, another over each one's inputs.
 */
#ifndef MCS_REDUCE_H
#define MCS_REDUCE_H

#include "mcs_sum.h"
#include "mcs_walk.h"

typedef enum {
    MCS_SUM,
    MCS_MEAN,
    MCS_REDUCE_MAX,
    MCS_ARG_MAX
} mcs_reduce_function_t;

typedef struct {
    mcs_reduce_function_t function;
    mcs_index_t sizes[MCS_WALK_AXES], reduced_sizes[MCS_WALK_AXES];
    mcs_strided_t input, reduced, output;
    mcs_scaling_t scaling; /* of an integer sum; for a mean it includes the division */
    mcs_clamp_t clamp;
} mcs_reduce_t;

MCS_INLINE mcs_value_t mcs_reduce_value(const mcs_reduce_t *reduce, mcs_source_t input,
                                        mcs_index_t first) {
    const mcs_operand_t *source = &reduce->input.operand;
    const bool adds = reduce->function == MCS_SUM || reduce->function == MCS_MEAN;
    mcs_value_t result = {0, 0};
    int32_t count = 0, best = 0;
    MCS_WALK(at, reduce->reduced_sizes) {
        const mcs_value_t value =
            mcs_fetch(source, input, first + MCS_WALK_INDEX(at, reduce->reduced));
        if (adds) {
            result.integer = mcs_add_wrapping(result.integer, value.integer);
            result.real += value.real;
        } else if (count == 0 || (source->type == MCS_FLOAT32 ? value.real > result.real
                                                              : value.integer > result.integer)) {
            result = value;
            best = count;
        }
        ++count;
    }
    if (reduce->function == MCS_ARG_MAX) {
        result.integer = best;
    } else if (source->type != MCS_FLOAT32) {
        const int32_t steps = adds ? mcs_scale(result.integer, reduce->scaling) : result.integer;
        result.integer = mcs_place(steps, reduce->output.operand.zero_point, &reduce->clamp);
    } else if (reduce->function == MCS_MEAN) {
        result.real /= (float)count;
    }
    return result;
}

MCS_INLINE void mcs_reduce_row(const mcs_reduce_t *reduce, mcs_index_t row, uint8_t *output,
                               mcs_source_t input) {
    output += mcs_walk_row(reduce->sizes, &reduce->output, row);
    input += mcs_walk_row(reduce->sizes, &reduce->input, row);
    MCS_WALK(at, reduce->sizes) {
        mcs_put(reduce->output.operand.type, output, MCS_WALK_INDEX(at, reduce->output),
                mcs_reduce_value(reduce, input, MCS_WALK_INDEX(at, reduce->input)));
    }
}

#endif
