/* Replaces a device's own sources in the image that measures the firmware without a model. */
#include "mcs_port.h"

int main(void) {
    mcs_serve(NULL, 1);
    return 0;
}
