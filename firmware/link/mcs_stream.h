/* The link over any Arduino Stream. */
#ifndef MCS_STREAM_H
#define MCS_STREAM_H

#include <Arduino.h>

#include "mcs_network.h"
#include "mcs_server.h"

static inline void mcs_stream_write(void *stream, const uint8_t *bytes, size_t count) {
    if (count > 0) { /* An empty write is an empty packet, or an error, on some USB stacks. */
        static_cast<Stream *>(stream)->write(bytes, count);
    }
}

static inline int mcs_stream_read(void *stream) {
    return static_cast<Stream *>(stream)->read();
}

/* For mcs_network_init. A WiFiClient is a Stream too. */
static inline mcs_channel_t mcs_stream_channel(Stream &stream) {
    return {mcs_stream_write, mcs_stream_read, [](void *) { return (uint32_t)millis(); }, &stream};
}

static inline mcs_serial_t mcs_stream_serial(Stream &stream) {
    return {mcs_stream_write, mcs_stream_read, [](void *) { return (uint32_t)micros(); }, &stream};
}

/* `Forwards` gives it a second buffer, for a board that has another behind it. */
template <uint16_t WindowBytes, bool Forwards = false> class McsStreamLink {
  public:
    void begin(Stream &back, const mcs_model_t *model, uint8_t address, Stream *onward = nullptr) {
        const mcs_serial_t near = mcs_stream_serial(back),
                           far = mcs_stream_serial(onward ? *onward : back);
        mcs_server_begin(&server_, model, address, WindowBytes, buffers_[0], &near,
                         Forwards && onward ? &far : nullptr);
    }

    /* Answers whatever has arrived, and never waits for more. Returns whether a host has a session.
     */
    bool poll() {
        return mcs_server_poll(&server_);
    }

  private:
    mcs_server_t server_;
    uint8_t buffers_[1 + Forwards][WindowBytes];
};

#endif
