#!/bin/sh
# Usage: check-libraries.sh PKG_CONFIG LIBRARY...
# Fails with one message if a library is missing or too old, where the compiler would print hundreds of errors.
set -eu
oldest_libbpf=1.1
pkg_config=$1
shift

# The command may begin with variables, as it does in a cross build.
ask() {
	eval "$pkg_config \"\$@\"" 2>/dev/null
}

fail() {
	echo "cannot build spperf: $1" >&2
	exit 1
}

advice="run 'make setup' on Debian or Ubuntu; docs/installing.md names the packages for other systems"
ask --version >/dev/null || fail "pkg-config is missing ($advice)"

if ask --exists libbpf && ! ask --atleast-version=$oldest_libbpf libbpf; then
	fail "it needs libbpf $oldest_libbpf or later, and this system has $(ask --modversion libbpf)\
 (build on Debian 12, Ubuntu 24.04 or later, or name a newer libbpf in PKG_CONFIG_PATH)"
fi

missing=
for library in "$@"; do
	ask --exists "$library" || missing="$missing $library"
done
[ -z "$missing" ] || fail "pkg-config does not find$missing ($advice)"
