/* A user's program that prints what the model finds in a picture from standard input. */
#include <assert.h>
#include <stdio.h>

#include "net_results.h"

int main(void) {
    static uint8_t pixels[WIDTH * HEIGHT * 3];
    mcs_tensor_t input;
    mcs_box_t box;
    assert(net_init() == MCS_OK && net_input(0, 0, &input) == MCS_OK);
    assert(fread(pixels, sizeof pixels, 1, stdin) == 1);
    assert(net_put_image(&input, pixels, WIDTH, HEIGHT) != MCS_PICTURE_REFUSED);
    assert(net_invoke(0) == MCS_OK);
    for (uint32_t rank = 0; net_box(rank, &box); ++rank) {
        net_box_to_picture(&box, WIDTH, HEIGHT);
        printf("%s %f %f %f %f %f\n", box.label, box.score, box.left, box.top, box.right,
               box.bottom);
    }
    return 0;
}
