/* Prints the wake word whenever it is heard. */
#include "okay_nabu_audio.h"

static const size_t CHUNK_SAMPLES = 256;

#ifdef ARDUINO_ARCH_ESP32
#include <driver/i2s.h>

static const int CLOCK_PIN = 26, WORD_PIN = 25, DATA_PIN = 33;

static bool start_microphone() {
    i2s_config_t config = {};
    config.mode = (i2s_mode_t)(I2S_MODE_MASTER | I2S_MODE_RX);
    config.sample_rate = OKAY_NABU_SAMPLE_RATE_HZ;
    config.bits_per_sample = I2S_BITS_PER_SAMPLE_32BIT;
    config.channel_format = I2S_CHANNEL_FMT_ONLY_LEFT;
    config.communication_format = I2S_COMM_FORMAT_STAND_I2S;
    config.dma_buf_count = 4;
    config.dma_buf_len = CHUNK_SAMPLES;
    const i2s_pin_config_t pins = {I2S_PIN_NO_CHANGE, CLOCK_PIN, WORD_PIN, I2S_PIN_NO_CHANGE, DATA_PIN};
    return i2s_driver_install(I2S_NUM_0, &config, 0, nullptr) == ESP_OK &&
           i2s_set_pin(I2S_NUM_0, &pins) == ESP_OK;
}

/* The microphone sends 24 bits at the top of 32. */
static size_t read_microphone(int16_t *samples) {
    static int32_t words[CHUNK_SAMPLES];
    size_t bytes = 0;
    i2s_read(I2S_NUM_0, words, sizeof words, &bytes, portMAX_DELAY);
    for (size_t i = 0; i < bytes / sizeof *words; ++i) {
        samples[i] = (int16_t)(words[i] >> 16);
    }
    return bytes / sizeof *words;
}
#else
#include <PDM.h>

static bool start_microphone() { return PDM.begin(1, OKAY_NABU_SAMPLE_RATE_HZ); }

static size_t read_microphone(int16_t *samples) {
    return PDM.read(samples, CHUNK_SAMPLES * sizeof *samples) / sizeof *samples;
}
#endif

static void print_event(void *, const mcs_event_t *event) {
    Serial.print(event->seconds);
    Serial.print(" s: ");
    Serial.println(event->label);
}

void setup() {
    Serial.begin(115200);
    okay_nabu_on_event(print_event, nullptr);
    while (okay_nabu_init() != MCS_OK || !start_microphone()) {
        Serial.println("The model or the microphone did not start");
        delay(1000);
    }
}

void loop() {
    static int16_t samples[CHUNK_SAMPLES];
    if (okay_nabu_push_audio(samples, read_microphone(samples)) != MCS_OK) {
        Serial.println("An inference failed");
    }
}
