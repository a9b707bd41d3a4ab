/* Reduces some axes to one value. One walk goes over the outputs, another over each one's inputs.
 */
#ifndef MCS_REDUCE_H
#define MCS_REDUCE_H

#include "mcs_sum.h"
#include "mcs_walk.h"

typedef enum {
    MCS_SUM,
    MCS_MEAN,
    MCS_REDUCE_PROD,
    MCS_REDUCE_MAX,
    MCS_REDUCE_MIN,
    MCS_REDUCE_ANY,
    MCS_REDUCE_ALL,
    MCS_ARG_MAX,
    MCS_ARG_MIN
} mcs_reduce_function_t;

typedef struct {
    mcs_reduce_function_t function;
    mcs_index_t sizes[MCS_WALK_AXES], reduced_sizes[MCS_WALK_AXES];
    mcs_strided_t input, reduced, output;
    mcs_scaling_t scaling; /* of an integer sum; for a mean it includes the division */
    mcs_clamp_t clamp;
} mcs_reduce_t;

MCS_INLINE mcs_value_t mcs_reduce_sum(const mcs_reduce_t *reduce, mcs_source_t input,
                                      mcs_index_t first) {
    const mcs_index_t *sizes = reduce->reduced_sizes;
    const int32_t count = sizes[2] * sizes[3] * sizes[4] * sizes[5];
    mcs_operand_t stored = reduce->input.operand;
    mcs_value_t sum = {(int32_t)((uint32_t)-stored.zero_point * (uint32_t)count), 0};
    stored.zero_point = 0;
    MCS_WALK_RUNS(at, sizes) {
        MCS_WALK_RUN(at, sizes) {
            const mcs_value_t value =
                mcs_fetch(&stored, input, first + MCS_WALK_INDEX(at, reduce->reduced));
            sum.integer = mcs_add_wrapping(sum.integer, value.integer);
            sum.real += value.real;
        }
    }
    if (stored.type != MCS_FLOAT32) {
        sum.integer = mcs_place(mcs_scale(sum.integer, reduce->scaling),
                                reduce->output.operand.zero_point, &reduce->clamp);
    } else if (reduce->function == MCS_MEAN) {
        sum.real /= (float)count;
    }
    return sum;
}

MCS_INLINE mcs_value_t mcs_reduce_product(const mcs_reduce_t *reduce, mcs_source_t input,
                                          mcs_index_t first) {
    mcs_value_t product = {0, 1};
    MCS_WALK(at, reduce->reduced_sizes) {
        product.real *= mcs_load_real(&reduce->input.operand, input,
                                      first + MCS_WALK_INDEX(at, reduce->reduced));
    }
    return product;
}

MCS_INLINE mcs_value_t mcs_reduce_extreme(const mcs_reduce_t *reduce, mcs_source_t input,
                                          mcs_index_t first) {
    const mcs_operand_t *source = &reduce->input.operand;
    const mcs_reduce_function_t function = reduce->function;
    const bool seeks_least =
        function == MCS_REDUCE_MIN || function == MCS_REDUCE_ALL || function == MCS_ARG_MIN;
    mcs_value_t result = {0, 0};
    int32_t count = 0, best = 0;
    MCS_WALK(at, reduce->reduced_sizes) {
        const mcs_value_t value =
            mcs_fetch(source, input, first + MCS_WALK_INDEX(at, reduce->reduced));
        const mcs_value_t high = seeks_least ? result : value, low = seeks_least ? value : result;
        if (count == 0 ||
            (source->type == MCS_FLOAT32 ? high.real > low.real : high.integer > low.integer)) {
            result = value;
            best = count;
        }
        ++count;
    }
    if (function == MCS_ARG_MAX || function == MCS_ARG_MIN) {
        result.integer = best;
    } else if (function == MCS_REDUCE_ANY || function == MCS_REDUCE_ALL) {
        result.integer = result.integer != 0;
    } else if (source->type != MCS_FLOAT32) {
        result.integer =
            mcs_place(result.integer, reduce->output.operand.zero_point, &reduce->clamp);
    }
    return result;
}

MCS_INLINE void mcs_reduce_row(const mcs_reduce_t *reduce, mcs_index_t row, uint8_t *output,
                               mcs_source_t input) {
    const bool adds = reduce->function == MCS_SUM || reduce->function == MCS_MEAN;
    output += mcs_walk_row(reduce->sizes, &reduce->output, row);
    input += mcs_walk_row(reduce->sizes, &reduce->input, row);
    MCS_WALK(at, reduce->sizes) {
        const mcs_index_t first = MCS_WALK_INDEX(at, reduce->input);
        mcs_put(reduce->output.operand.type, output, MCS_WALK_INDEX(at, reduce->output),
                adds                                  ? mcs_reduce_sum(reduce, input, first)
                : reduce->function == MCS_REDUCE_PROD ? mcs_reduce_product(reduce, input, first)
                                                      : mcs_reduce_extreme(reduce, input, first));
    }
}

#endif
