/* The PC as a board: the link is standard input and output. */
#include <stdio.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "mcs_port.h"

void mcs_port_init(void) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
}

int mcs_port_read(void) {
    const int byte = getchar();
    return byte == EOF ? -1 : byte;
}

void mcs_port_write(void *context, const uint8_t *bytes, size_t count) {
    (void)context;
    fwrite(bytes, 1, count, stdout);
    if (count > 0 && bytes[count - 1] == 0) { /* the end of a frame */
        fflush(stdout);
    }
}

uint32_t mcs_port_lap_ticks(void *context) {
    (void)context;
    return 0;
}
