/* Runs half of a layer on a second core, for a board with cores=2. See docs/esp32.md.
 *
 * The definitions are weak, so that all the models of a program share one worker. They must then
 * take turns. Define MCS_OWN_CORES to supply the three functions yourself. */
#ifndef MCS_CORES_H
#define MCS_CORES_H

#include "mcs_memory.h"

#if defined(MCS_OWN_CORES)
#elif defined(ESP_PLATFORM)
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"
#include "freertos/task.h"
#elif defined(ARDUINO_ARCH_RP2040) || defined(LIB_PICO_MULTICORE)
#include "pico/multicore.h"
#elif defined(__unix__) || defined(__APPLE__) || defined(_WIN32)
#include <pthread.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*mcs_work_t)(void *argument);

/* Every `init` calls it. Returns whether there is a second core to work on. */
bool mcs_cores_start(void);
/* Starts the work there. It sees all that the caller has written. */
void mcs_cores_fork(mcs_work_t work, void *argument);
/* Waits for its end. The caller then sees all that it has written. */
void mcs_cores_join(void);

#define MCS_ONE_COPY __attribute__((weak, noinline))
#define MCS_WORKER_STACK_BYTES 2048

#if defined(MCS_OWN_CORES)

#elif defined(ESP_PLATFORM)
typedef struct {
    TaskHandle_t task;
    SemaphoreHandle_t done; /* not a notification, which the caller's task may use itself */
    mcs_work_t work;
    void *argument;
} mcs_worker_t;

__attribute__((weak)) mcs_worker_t mcs_worker;

static void mcs_serve_work(void *unused) {
    for ((void)unused;; xSemaphoreGive(mcs_worker.done)) {
        ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
        mcs_worker.work(mcs_worker.argument);
    }
}

/* The worker gets the caller's priority, and the core that the caller is not on. */
MCS_ONE_COPY bool mcs_cores_start(void) {
    if (portNUM_PROCESSORS > 1 && mcs_worker.task == NULL) {
        mcs_worker.done = mcs_worker.done ? mcs_worker.done : xSemaphoreCreateBinary();
        if (mcs_worker.done != NULL) { /* The stack holds the saved vector registers too. */
            xTaskCreatePinnedToCore(mcs_serve_work, "mcusplit", MCS_WORKER_STACK_BYTES + 1024, NULL,
                                    uxTaskPriorityGet(NULL), &mcs_worker.task,
                                    1 - xPortGetCoreID());
        }
    }
    return mcs_worker.task != NULL;
}

MCS_ONE_COPY void mcs_cores_fork(mcs_work_t work, void *argument) {
    mcs_worker.work = work;
    mcs_worker.argument = argument;
    xTaskNotifyGive(mcs_worker.task);
}

MCS_ONE_COPY void mcs_cores_join(void) {
    xSemaphoreTake(mcs_worker.done, portMAX_DELAY);
}

#elif defined(ARDUINO_ARCH_RP2040) || defined(LIB_PICO_MULTICORE)
/* The cores meet in memory, as the SDK and Arduino's cores have uses of their own for the FIFO. */
typedef struct {
    uint32_t stack[MCS_WORKER_STACK_BYTES / 4] MCS_ALIGNED(8);
    bool has_started;
    mcs_work_t volatile work; /* null once it is done */
    void *volatile argument;
} mcs_worker_t;

__attribute__((weak)) mcs_worker_t mcs_worker;

MCS_INLINE void mcs_announce(mcs_work_t work) {
    __asm__ volatile("dmb" ::: "memory");
    mcs_worker.work = work;
    __asm__ volatile("dsb\n sev" ::: "memory");
}

MCS_INLINE void mcs_await(bool has_work) {
    while ((mcs_worker.work != NULL) != has_work) {
        __asm__ volatile("wfe");
    }
    __asm__ volatile("dmb" ::: "memory");
}

static void mcs_serve_work(void) {
    for (;; mcs_announce(NULL)) {
        mcs_await(true);
        mcs_worker.work(mcs_worker.argument);
    }
}

MCS_ONE_COPY bool mcs_cores_start(void) {
    if (!mcs_worker.has_started) {
        multicore_reset_core1();
        multicore_launch_core1_with_stack(mcs_serve_work, mcs_worker.stack,
                                          sizeof mcs_worker.stack);
    }
    return mcs_worker.has_started = true;
}

MCS_ONE_COPY void mcs_cores_fork(mcs_work_t work, void *argument) {
    mcs_worker.argument = argument;
    mcs_announce(work);
}

MCS_ONE_COPY void mcs_cores_join(void) {
    mcs_await(false);
}

#elif defined(__unix__) || defined(__APPLE__) || defined(_WIN32)
typedef struct {
    pthread_t thread;
    bool is_running;
    mcs_work_t work;
    void *argument;
} mcs_worker_t;

__attribute__((weak)) mcs_worker_t mcs_worker;

static void *mcs_serve_work(void *unused) {
    mcs_worker.work(mcs_worker.argument);
    return unused;
}

MCS_ONE_COPY bool mcs_cores_start(void) {
    return true;
}

MCS_ONE_COPY void mcs_cores_fork(mcs_work_t work, void *argument) {
    mcs_worker.work = work;
    mcs_worker.argument = argument;
    mcs_worker.is_running = pthread_create(&mcs_worker.thread, NULL, mcs_serve_work, NULL) == 0;
}

MCS_ONE_COPY void mcs_cores_join(void) {
    if (mcs_worker.is_running) {
        pthread_join(mcs_worker.thread, NULL);
    } else {
        mcs_serve_work(NULL);
    }
}

#elif defined(MCS_EMULATED)
/* An emulated board runs one half after the other, and mcs_start.h leaves the shorter out of its
 * count. The cycle counter knows these functions by name, and does the same. */
__attribute__((weak)) uint32_t (*mcs_cores_counter)(void);
__attribute__((weak)) uint32_t mcs_cores_overlap_ticks, mcs_cores_fork_ticks, mcs_cores_turn_ticks;

MCS_INLINE uint32_t mcs_cores_now(void) {
    return mcs_cores_counter ? mcs_cores_counter() : 0;
}

MCS_ONE_COPY bool mcs_cores_start(void) {
    return true;
}

void mcs_cores_turn(void);
MCS_ONE_COPY void mcs_cores_turn(void) {
    mcs_cores_turn_ticks = mcs_cores_now();
}

MCS_ONE_COPY void mcs_cores_fork(mcs_work_t work, void *argument) {
    mcs_cores_fork_ticks = mcs_cores_now();
    work(argument);
    mcs_cores_turn();
}

MCS_ONE_COPY void mcs_cores_join(void) {
    const uint32_t own = mcs_cores_now() - mcs_cores_turn_ticks;
    const uint32_t other = mcs_cores_turn_ticks - mcs_cores_fork_ticks;
    mcs_cores_overlap_ticks += own < other ? own : other;
}

#else
#error "This model uses two cores. Define MCS_OWN_CORES and supply the functions of mcs_cores.h"
#endif

#ifdef __cplusplus
}
#endif

#endif
