/* What a sketch needs around a model, on any Arduino core. */
#ifndef MCS_ARDUINO_H
#define MCS_ARDUINO_H

#include <Arduino.h>

#ifdef ARDUINO_ARCH_ESP32
#include <esp_heap_caps.h>
#endif

/* For NAME_set_yield. */
static inline void mcs_arduino_yield(void *) {
#ifdef ARDUINO_ARCH_ESP32
    /* Only sleeping lets the idle task run, and feed the task watchdog. */
    static uint32_t slept_at_ms;
    if (millis() - slept_at_ms >= 200) {
        delay(1);
        slept_at_ms = millis();
    }
#else
    yield();
#endif
}

/* For a UART that is open. */
template <class Port> static void mcs_arduino_set_baud(Port &port, uint32_t baud) {
    port.flush();
    delay(5); /* Mbed's flush returns while the last bytes are still going out. */
#ifdef ARDUINO_ARCH_ESP32
    port.updateBaudRate(baud);
#else
    port.end();
    port.begin(baud);
#endif
}

/* Memory for NAME_init_with_arena that is never freed; null where there is no PSRAM. */
static inline void *mcs_arduino_psram(size_t bytes, size_t alignment) {
#if defined(ARDUINO_ARCH_ESP32)
    return heap_caps_aligned_alloc(alignment, bytes, MALLOC_CAP_SPIRAM);
#elif defined(ARDUINO_TEENSY41)
    void *memory = extmem_malloc(bytes + alignment - 1);
    const uintptr_t start = (uintptr_t)memory, psram_origin = 0x70000000;
    if (start < psram_origin) { /* With no PSRAM, that call takes from the heap. */
        extmem_free(memory);
        return nullptr;
    }
    return (void *)((start + alignment - 1) / alignment * alignment);
#else
    (void)bytes;
    (void)alignment;
    return nullptr;
#endif
}

#endif
