/* Prints the box of each coin that the camera of a XIAO ESP32S3 Sense sees. */
#include <esp_camera.h>

#include "coins_results.h"

static bool start_camera() {
    camera_config_t config = {};
    config.pin_pwdn = config.pin_reset = -1;
    config.pin_xclk = 10;
    config.pin_sccb_sda = 40;
    config.pin_sccb_scl = 39;
    config.pin_d0 = 15;
    config.pin_d1 = 17;
    config.pin_d2 = 18;
    config.pin_d3 = 16;
    config.pin_d4 = 14;
    config.pin_d5 = 12;
    config.pin_d6 = 11;
    config.pin_d7 = 48;
    config.pin_vsync = 38;
    config.pin_href = 47;
    config.pin_pclk = 13;
    config.xclk_freq_hz = 20000000;
    config.pixel_format = PIXFORMAT_GRAYSCALE;
    config.frame_size = FRAMESIZE_QVGA;
    config.fb_count = 1;
    config.fb_location = CAMERA_FB_IN_PSRAM;
    return esp_camera_init(&config) == ESP_OK;
}

static mcs_status_t read_row(void *frame, uint32_t index, const mcs_tensor_t *row) {
    memcpy(row->data, static_cast<camera_fb_t *>(frame)->buf + index * row->bytes, row->bytes);
    return MCS_OK;
}

void setup() {
    Serial.begin(115200);
    while (coins_init() != MCS_OK || !start_camera()) {
        Serial.println("The model or the camera did not start");
        delay(1000);
    }
}

void loop() {
    camera_fb_t *frame = esp_camera_fb_get();
    const bool is_whole = frame && frame->len == COINS_STREAMED_ROWS * COINS_STREAMED_ROW_BYTES;
    if (is_whole && coins_invoke_streamed(read_row, frame) == MCS_OK) {
        Serial.printf("%lu coins\n", (unsigned long)coins_box_count());
        mcs_box_t box;
        for (uint32_t rank = 0; coins_box(rank, &box); ++rank) {
            Serial.printf("  %.2f from %.0f, %.0f to %.0f, %.0f\n", box.score, box.left, box.top,
                          box.right, box.bottom);
        }
    } else {
        Serial.println("No frame came, or the inference failed");
    }
    if (frame) {
        esp_camera_fb_return(frame);
    }
}
