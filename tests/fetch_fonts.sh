#!/bin/sh
# Makes the folder $1, with Noto Sans CJK in it unless the system has that. Needs no root.
set -eu
if ! fc-list 2>/dev/null | grep -q "Noto Sans CJK"; then
    if ! command -v apt-get >/dev/null; then
        echo "The plot tests need the font Noto Sans CJK; please install it." >&2
        exit 1
    fi
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    mkdir -p "$scratch/lists/partial"
    options="-qq -o Dir::State::Lists=$scratch/lists -o Dir::Cache=$scratch -o APT::Sandbox::User=root"
    (cd "$scratch" && apt-get $options update && apt-get $options download fonts-noto-cjk)
    dpkg-deb --extract "$scratch"/fonts-noto-cjk_*.deb "$scratch"
    mkdir -p "$1"
    cp "$scratch/usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc" "$1"
fi
mkdir -p "$1"
