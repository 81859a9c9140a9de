name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # The tests know Debian 12's drivers and loaders. Some mount a small disk or trace a process,
    # which an ordinary container forbids.
    container:
      image: debian:12
      options: --privileged --init --shm-size=2g
    steps:
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/setup
      - run: scripts/build-wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ runner.arch }}
          path: target/wheels/*.whl
          if-no-files-found: error

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cargo build --locked --package warpglass
      - name: Record a known program through Metal
        shell: bash
        # `doctor` passes over an API that is not ready, so Metal's line is checked too.
        run: |
          target/debug/warpglass doctor --self-test | tee doctor.txt
          grep -x 'metal: ready' doctor.txt
