#!/bin/sh
# Makes the folder $1, with Debian's Chromium in it unless one is on the PATH. Needs no root.
set -eu
for name in chromium chromium-browser google-chrome; do
    if command -v "$name" >/dev/null; then
        mkdir -p "$1"
        exit 0
    fi
done
if ! command -v apt-get >/dev/null; then
    echo "The explorer's tests need chromium on the PATH; please install it." >&2
    exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/lists/partial" "$scratch/archives/partial" "$scratch/root"
options="-qq -o Dir::State::Lists=$scratch/lists -o Dir::Cache=$scratch -o APT::Sandbox::User=root -o Debug::NoLocking=1"
apt-get $options update
apt-get $options install --download-only --no-install-recommends --yes chromium
for package in "$scratch"/archives/*.deb; do
    dpkg-deb --extract "$package" "$scratch/root"
done
cat > "$scratch/root/chromium" <<'END'
#!/bin/sh
here=$(dirname "$0")
libraries=$(echo "$here"/usr/lib/*-linux-gnu)
export LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio:$here/lib/$(basename "$libraries")"
exec "$here/usr/lib/chromium/chromium" "$@"
END
chmod +x "$scratch/root/chromium"
mkdir -p "$(dirname "$1")"
mv "$scratch/root" "$1"
