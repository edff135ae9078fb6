name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    # The project supports Debian. The tests make namespaces and mounts of their own.
    container:
      image: debian:12
      options: --privileged --shm-size 8g --init
    timeout-minutes: 90
    env:
      XDG_CACHE_HOME: /var/cache/tests
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - name: Keep the guest kernel between runs
        uses: actions/cache@v4
        with:
          path: |
            /var/cache/tests/fabriclab/*
            !/var/cache/tests/fabriclab/runs
          key: kernel-${{ hashFiles('testbed/engines/**', 'testbed/kernel/**') }}
          restore-keys: kernel-
      - run: scripts/test

  wheel:
    runs-on: ubuntu-24.04
    container: debian:12 # the oldest C library that the wheel is to run on
    timeout-minutes: 45
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: scripts/wheel
      - name: Publish the wheel together with its kernel's source, as the GPL requires
        uses: actions/upload-artifact@v4
        with:
          name: wheel-and-source
          path: dist/*
          compression-level: 0
          if-no-files-found: error
