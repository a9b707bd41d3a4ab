/* A board whose UARTs have rates. On its standard streams and on the socket that its argument
 * numbers, each byte follows the rate that it was sent at. One at another rate is lost, or with
 * GARBLES arrives changed. */
#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "mcs_rates.h"
#include "mcs_server.h"
#include "net_model.h"

typedef struct {
    int from, to;
    uint32_t baud;
} uart_t;

static uart_t back = {0, 1, 115200}, onward = {-1, -1, 115200};

static void send_bytes(void *context, const uint8_t *bytes, size_t count) {
    const uart_t *uart = context;
    for (size_t i = 0; i < count; ++i) {
        const uint32_t marked = uart->baud << 8 | bytes[i];
        while (write(uart->to, &marked, sizeof marked) < 0) {
        }
    }
}

static int receive_byte(void *context) {
    const uart_t *uart = context;
    uint32_t marked;
    while (read(uart->from, &marked, sizeof marked) == sizeof marked) {
        if (marked >> 8 == uart->baud) {
            return marked & 0xFF;
        }
        if (getenv("GARBLES")) {
            return marked * 7 & 0xF8;
        }
    }
    return -1;
}

static uint32_t microseconds(void *context) {
    struct timespec now;
    (void)context;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)(now.tv_sec * 1000000 + now.tv_nsec / 1000);
}

static void set_back(uint32_t baud) {
    back.baud = baud;
}

static void set_onward(uint32_t baud) {
    onward.baud = baud;
}

int main(int count, char **arguments) {
    static mcs_server_t server;
    static uint8_t buffers[2 * NET_LINK_WINDOW_BYTES];
    const mcs_serial_t near = {send_bytes, receive_byte, microseconds, &back},
                       far = {send_bytes, receive_byte, microseconds, &onward};
    const struct timespec nap = {0, 200000};
    onward.from = onward.to = count > 1 ? atoi(arguments[1]) : -1;
    fcntl(back.from, F_SETFL, O_NONBLOCK);
    fcntl(onward.from, F_SETFL, O_NONBLOCK);
    mcs_server_begin(&server, &net_model, NET_LINK_ADDRESS, NET_LINK_WINDOW_BYTES, buffers, &near,
                     count > 1 ? &far : NULL);
    mcs_rates_allow(back.baud, set_back, count > 1 ? set_onward : NULL);
    if (net_init() != MCS_OK) {
        return 1;
    }
    for (;; nanosleep(&nap, NULL)) {
        mcs_server_poll(&server);
    }
}
