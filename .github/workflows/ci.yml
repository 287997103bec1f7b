name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.100"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes gdb
      - uses: Swatinem/rust-cache@v2
      - run: python scripts/test

  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 --profile minimal
      - run: cargo package --locked --workspace --exclude miniptx-python --exclude miniptx-exam --exclude miniptx-fuzz
      - name: Build for a program that has its own version of cudarc
        run: cargo check --locked -p miniptx --no-default-features --features cudarc/cuda-13000

  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.100"
          manylinux: "2_28"
          # One job builds its wheel from the source distribution, which tests that too.
          args: --release --locked --out dist ${{ matrix.os == 'ubuntu-24.04' && '--sdist' || '' }}
      - name: Run the README's examples on the oldest Python
        shell: bash
        run: |
          pip install dist/*.whl
          python -m doctest README.md
          miniptx eval "(nir - red) / (nir + red)" nir=examples/nir.npy red=examples/red.npy
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist
