// A sketch of the kind that uses groups.h, with just enough of Arduino and TFLM to compile.
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <cstring>

struct String {
    const char *text;
    bool equals(const char *other) const {
        return std::strcmp(text, other) == 0;
    }
};

namespace tflite {
const unsigned char *GetModel(const unsigned char *bytes) {
    return bytes;
}
} // namespace tflite

extern const char one_byte_ahead = 1;
#include "groups.h"

int main() {
    const unsigned char *model = group_0;
    String group_name{"group_99"};
    LOAD_GROUP();
    assert(model == nullptr);
    group_name = String{"group_10"};
    LOAD_GROUP()
    assert(reinterpret_cast<std::uintptr_t>(model) % 16 == 0);
    std::fwrite(model, group_10_len, 1, stdout);
}
