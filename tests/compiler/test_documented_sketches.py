"""The ESP32's Arduino.h includes POSIX's headers, so a sketch may not reuse their names."""

import re
import subprocess

import pytest

import mcusplit
from support.builder import Builder
from support.environment import CHECKOUT, require_tools

ON_AN_ESP32 = """
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
struct Stream {
    int available(), read();
    size_t write(const unsigned char *bytes, size_t count);
    void begin(long baud), println(const char *text);
} Serial;
unsigned long micros(), millis();
void yield();
int analogRead(int pin), A0, A1, A2;
"""


@pytest.mark.parametrize(
    ("path", "name"),
    [("docs/hardware-tests.md", "net"), ("examples/sensor/gestures/gestures.ino", "gesture")],
)
def test_a_sketch_compiles_beside_posix(path, name, tmp_path):
    require_tools("c++")
    text = (CHECKOUT / path).read_text()
    (sketch,) = re.findall(r"```cpp\n(.*?)```", text, re.DOTALL) or [text]
    net = Builder()
    net.dense(net.reshape(net.input(1, 4, 3), 1, 12), 2)
    library = tmp_path / "library"
    mcusplit.generate(
        net.save(tmp_path), [], library, form="arduino", name=name, class_labels=["a", "b"]
    )
    (tmp_path / "Arduino.h").write_text("#pragma once" + ON_AN_ESP32)
    (tmp_path / "sketch.cpp").write_text("#include <Arduino.h>\n" + sketch)
    command = ["c++", "-fsyntax-only", "-DARDUINO", "-I.", "-Ilibrary/src", "sketch.cpp"]
    subprocess.run(command, cwd=tmp_path, check=True)
