#!/usr/bin/env bash
# Builds the Debian package into the folder given (default: target/debian) and prints its path. Needs dpkg-dev.
# It packs a new release build, or the binary that GOLDEYE names.
set -euo pipefail
umask 022

root=$(realpath "$(dirname "$0")/../..")
out=$(realpath -m "${1:-$root/target/debian}")
if [[ -z ${GOLDEYE:-} ]]; then
    (cd "$root" && cargo build --release --locked)
    GOLDEYE=$(cd "$root" && realpath "${CARGO_TARGET_DIR:-target}/release/goldeye")
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/debian/goldeye
share=$tree/usr/share

install -D --strip "$GOLDEYE" "$tree/usr/bin/goldeye"
goldeye=$tree/usr/bin/goldeye
cd "$root"
install -Dm644 -t "$tree/lib/systemd/system" systemd/goldeye.service
install -Dm644 -t "$tree/lib/udev/rules.d" systemd/70-goldeye.rules
install -Dm644 systemd/goldeye.sysusers "$tree/usr/lib/sysusers.d/goldeye.conf"
install -Dm644 -t "$tree/etc/goldeye" systemd/goldeye.toml
systemd/debian/manual.sh "$share/doc/goldeye"
install -Dm644 -t "$share/doc/goldeye/clients/python" clients/python/{goldeye_client.py,pyproject.toml}
install -Dm755 -t "$tree/DEBIAN" systemd/debian/{postinst,prerm,postrm}
# The licences of goldeye, and of what it embeds.
tail -n +1 LICENSE-* daemon/web/vendor/*.LICENSE optics/data/README.md >"$share/doc/goldeye/copyright"
gzip -9n <CHANGELOG.md >"$share/doc/goldeye/changelog.gz"

"$goldeye" manual --out "$share/man/man1"
gzip -9n "$share"/man/man1/*
mkdir -p "$share"/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
"$goldeye" completions bash >"$share/bash-completion/completions/goldeye"
"$goldeye" completions zsh >"$share/zsh/vendor-completions/_goldeye"
"$goldeye" completions fish >"$share/fish/vendor_completions.d/goldeye.fish"

# dpkg's tools work out the libraries needed, the architecture and the size. They read debian/ in the current folder.
cd "$work"
cp "$root/systemd/debian/control" debian/
version=$("$goldeye" --version | cut -d ' ' -f 2)
printf 'goldeye (%s) stable; urgency=low\n\n  * See changelog.gz.\n\n -- %s  %s\n' \
    "$version" "$(sed -n 's/^Maintainer: //p' debian/control)" "$(date -R)" >debian/changelog
dpkg-shlibdeps "$goldeye"
dpkg-gencontrol -P"$tree"
echo /etc/goldeye/goldeye.toml >"$tree/DEBIAN/conffiles"
(cd "$tree" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

mkdir -p "$out"
package=$out/goldeye_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group -Zgzip --build "$tree" "$package" >&2
echo "$package"
