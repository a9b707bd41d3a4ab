/* The few calls that the sketch makes, declared so that it compiles for cores with no Arduino here.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct Stream {
    virtual int available() = 0;
    virtual int read() = 0;
    virtual size_t write(const uint8_t *bytes, size_t count) = 0;
    void begin(unsigned long baud), end(), flush();
};

extern Stream &Serial;
unsigned long micros(), millis();
void yield(), delay(unsigned long milliseconds);
