# For .github/workflows/ in a firmware repository that has model.tflite, golden.npz from
# `mcusplit record model.tflite -o golden.npz`, and mcusplit pinned in requirements.txt.
name: model

on:
  push:
    branches: [main]
  pull_request:

jobs:
  emulated:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: sudo apt-get update && sudo apt-get install -y gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
      - run: pip install -r requirements.txt
      - run: mcusplit run model.tflite --board pico -o out --emulate --golden golden.npz --repeat 3 --junit results.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: emulated
          path: |
            results.xml
            out/reproducer-*.npz

  hardware:
    # A runner of your own, with the board plugged in. Pull requests from forks must not reach it.
    if: github.event_name == 'push'
    needs: emulated
    runs-on: [self-hosted, pico]
    concurrency: pico
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - run: .venv/bin/mcusplit run model.tflite --board pico -o out --port /dev/ttyACM0 --require-hardware --golden golden.npz --max-latency 200ms --junit results.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: hardware
          path: |
            results.xml
            out/reproducer-*.npz
