/* Prints the gesture in each window of an analogue accelerometer's readings. */
#include "gesture_input.h"
#include "gesture_labels.h"
#include "gesture_link.h"

static const unsigned long READING_MS = 20;
static gesture_link_t test_link;
static gesture_window_t window;
static unsigned long read_at_ms;

static const char *classify() {
    mcs_tensor_t input, scores;
    if (gesture_input(GESTURE_GROUP_0, 0, &input) != MCS_OK) {
        return "The model did not start";
    }
    gesture_put_window(&input, &window);
    if (gesture_invoke(GESTURE_GROUP_0) != MCS_OK ||
        gesture_output(GESTURE_GROUP_0, 0, &scores) != MCS_OK) {
        return "The inference failed";
    }
    return gesture_label(mcs_top_index(&scores));
}

void setup() {
    Serial.begin(115200);
    gesture_link_begin(&test_link, Serial);
    if (gesture_init() != MCS_OK) {
        Serial.println("The model did not start");
    }
}

void loop() {
    /* While `mcusplit verify` is connected, the model is its to use. */
    if (gesture_link_poll(&test_link) || millis() - read_at_ms < READING_MS) {
        return;
    }
    read_at_ms = millis();
    const float reading[] = {(float)analogRead(A0), (float)analogRead(A1), (float)analogRead(A2)};
    if (gesture_push_reading(&window, reading)) {
        Serial.println(classify());
    }
}
