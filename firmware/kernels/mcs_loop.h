/* Several layers take turns in one loop, each computing a row when its inputs are ready. */
#ifndef MCS_LOOP_H
#define MCS_LOOP_H

#include "mcs_memory.h"
#include "mcs_trace.h"

/* A layer's row r is due at tick delay + r * period. */
MCS_INLINE bool mcs_is_due(uint32_t tick, uint32_t delay, uint32_t period, uint32_t rows,
                           mcs_index_t *row) {
    const uint32_t waited = tick - delay;
    *row = (mcs_index_t)(waited / period);
    return waited <= (rows - 1) * period && waited % period == 0;
}

#ifdef MCS_TRACE
/* Reports the rows that a call has completed, and returns the entries of the next call. An entry is
 * four words: the point, an offset, a count of bytes, and whether the call has another. */
MCS_SHARED mcs_source_t mcs_trace_rows(mcs_source_t entries, const uint8_t *hot, uint32_t hot_bytes,
                                       const uint8_t *rest) {
    for (bool has_more = true; has_more; entries += 16) {
        const uint32_t offset = MCS_READ_CONSTANT(uint32_t, entries, 1);
        mcs_trace_bytes((uint16_t)MCS_READ_CONSTANT(uint32_t, entries, 0),
                        offset < hot_bytes ? hot + offset : rest + (offset - hot_bytes),
                        MCS_READ_CONSTANT(uint32_t, entries, 2));
        has_more = MCS_READ_CONSTANT(uint32_t, entries, 3) != 0;
    }
    return entries;
}
#define MCS_TRACE_LOOP(entries) mcs_source_t mcs_entries = MCS_CONSTANT(entries)
#define MCS_TRACE_ROWS(...) mcs_entries = mcs_trace_rows(mcs_entries, __VA_ARGS__)
#else
#define MCS_TRACE_LOOP(entries) (void)0
#define MCS_TRACE_ROWS(...) (void)0
#endif

#endif
