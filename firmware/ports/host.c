/* The PC as a board: the link is standard input and output. In a chain, which needs POSIX, the
 * onward wire is the socket that MCS_ONWARD_FD numbers. */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <time.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "mcs_port.h"

static FILE *onward;

#if MCS_LINK_FORWARDS
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

int mcs_port_read(void) {
    static uint8_t bytes[MCS_LINK_WINDOW_BYTES];
    static ssize_t next, count;
    static struct pollfd wires[2] = {{STDIN_FILENO, POLLIN, 0}, {-1, POLLIN, 0}};
    static bool is_onward;
    while (next >= count) {
        wires[1].fd = onward ? fileno(onward) : -1;
        poll(wires, 2, -1);
        is_onward = wires[1].revents != 0;
        next = 0;
        count = read(wires[is_onward].fd, bytes, sizeof bytes);
        if (count <= 0 && !is_onward) {
            return -1;
        }
        onward = count > 0 ? onward : NULL;
    }
    return bytes[next++] | (is_onward ? MCS_FROM_ONWARD : 0);
}
#else
int mcs_port_read(void) {
    const int byte = getchar();
    return byte == EOF ? -1 : byte;
}
#endif

void mcs_port_init(void) {
#if MCS_LINK_FORWARDS
    onward = getenv("MCS_ONWARD_FD") ? fdopen(atoi(getenv("MCS_ONWARD_FD")), "wb") : NULL;
#endif
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
}

void mcs_port_write(void *context, const uint8_t *bytes, size_t count) {
    static bool is_in_frame;
    FILE *wire = context ? onward : stdout;
    if (wire == NULL || count == 0) {
        return;
    }
    fwrite(bytes, 1, count, wire);
    is_in_frame ^= bytes[count - 1] == 0;
    if (!is_in_frame) {
        fflush(wire);
    }
}

/* Microseconds of this process's own time. */
uint32_t mcs_port_lap_ticks(void *context) {
    static clock_t start;
    const clock_t elapsed = clock() - start;
    (void)context;
    start += elapsed;
    return (uint32_t)(1e6 * (double)elapsed / CLOCKS_PER_SEC);
}
