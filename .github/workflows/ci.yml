name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # In Debian, whose packages the tests and the release unpack. The tests make namespaces, which takes privileges.
  linux:
    strategy:
      fail-fast: false
      matrix:
        command: ['.ci/run', 'npm run test:release', 'npm run platforms']
    runs-on: ubuntu-24.04
    container:
      image: node:20-bookworm
      options: --privileged --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install what the tests take from PATH
        run: |
          git config --system --add safe.directory "$PWD"
          apt-get update
          apt-get install --yes iproute2
      - run: ${{ matrix.command }}

  # The main job through the system's own sshd: all three forms, a saved plan, a kill and the commands.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_version: 1.15.5
          terraform_wrapper: false
      - name: Put Windows's own OpenSSH on PATH
        if: runner.os == 'Windows'
        shell: powershell
        run: |
          $folder = "$env:SystemRoot\System32\OpenSSH"
          if (-not (Test-Path "$folder\sshd.exe")) { Add-WindowsCapability -Online -Name OpenSSH.Server~~~~0.0.1.0 }
          Add-Content $env:GITHUB_PATH $folder
      - run: npm run demo
      - run: npm test -- test/unit/plugin test/unit/install test/unit/system/launch
      - name: Run the main job
        if: runner.os != 'Windows'
        run: npm run platforms -- here
      # Git's bash would put its own ssh-keygen first.
      - name: Run the main job on Windows
        if: runner.os == 'Windows'
        shell: cmd
        run: npm run platforms -- here

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [linux, other-systems]
    runs-on: ubuntu-24.04
    container: node:20-bookworm
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Check that the tag names the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node --print 'require("./package.json").version')"
      # Before the signing key is on the machine, since these run the packages' install scripts.
      - name: Install
        run: |
          git config --system --add safe.directory "$PWD"
          apt-get update
          apt-get install --yes gh
          npm ci
      - name: Build and sign
        env:
          SOURCE_ADDRESS: ${{ vars.SOURCE_ADDRESS || 'terraform.local/local/jumphost' }}
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        run: |
          options=(--official-node --library-sources --source "$SOURCE_ADDRESS")
          if [[ -n $GPG_PRIVATE_KEY ]]; then
            gpg --batch --import <<< "$GPG_PRIVATE_KEY"
            options+=(--gpg-key "$(gpg --list-secret-keys --with-colons | awk -F: '/^fpr/ { print $10; exit }')")
          fi
          unset GPG_PRIVATE_KEY
          npm run release -- "${options[@]}"
      - name: Check that no platform was left out
        run: ls build/release/*_{darwin_amd64,darwin_arm64,linux_amd64,linux_arm64,windows_amd64}.zip
      - name: Check that a second build gives the same bytes
        run: npm run reproduce -- --against build/release --official-node
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: find build/release -maxdepth 1 -type f -exec gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes {} +
