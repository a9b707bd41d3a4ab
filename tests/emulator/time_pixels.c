/* Puts one camera frame into the model's input, and sends the ticks that this took when asked. */
#include "mcs_port.h"
#include "net_input.h"
#include "net_model.h"

uint8_t frame[240][320][2];

void mcs_serve_fault(uint32_t address, uint32_t cause) {
    (void)address;
    (void)cause;
}

int main(void) {
    mcs_tensor_t input;
    mcs_port_init();
    if (mcs_port_read() >= 0 && net_init() == MCS_OK && net_input(0, 0, &input) == MCS_OK) {
        (void)mcs_port_lap_ticks(NULL);
        const uint32_t clipped = net_put_pixels(&input, **frame, MCS_RGB565_BIG_ENDIAN, 320, 240);
        const uint32_t ticks = mcs_port_lap_ticks(NULL);
        mcs_port_write(NULL, (const uint8_t *)&ticks, clipped ? 0 : sizeof ticks);
    }
    return mcs_port_read();
}
