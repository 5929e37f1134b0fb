#!/bin/sh
# Usage: build-deb.sh VERSION DIRECTORY
# For `make deb`: builds a Debian package in DIRECTORY from the files that `make install` installs. It needs no root.
set -eu
umask 022
version=$1
directory=$2

if ! command -v dpkg-shlibdeps >/dev/null; then
	echo "make deb needs dpkg-shlibdeps (sudo apt install dpkg-dev)" >&2
	exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/spperf
libraries=/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)

"${MAKE:-make}" --silent install DESTDIR="$root" PREFIX=/usr LIBDIR="$libraries" ZSHDIR=/usr/share/zsh/vendor-completions
strip "$root/usr/bin/spperf" "$root$libraries"/libspperf.so.*
gzip -9n "$root"/usr/share/man/man1/*

# dpkg-shlibdeps runs only in a source package, so create a minimal debian/control.
mkdir "$root/DEBIAN"
printf 'Source: spperf\n\nPackage: spperf\nArchitecture: any\n' >"$work/debian/control"
depends=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/spperf" "$root$libraries"/libspperf.so.*)

echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
cat >"$root/DEBIAN/control" <<END
Package: spperf
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEB_MAINTAINER:-The spperf authors}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: ${depends#shlibs:Depends=}
Suggests: libc6-dbg, npm
Section: devel
Priority: optional
Description: sampling profiler that shows why one request or frame was slow
 spperf attaches to a running program, samples its stacks, and reads the spans
 that its authors marked. This package also has the markers' header and library.
END
mkdir -p "$directory"
dpkg-deb --root-owner-group --build "$root" "$directory"
