#!/bin/sh
# Usage: check-libraries.sh PKG_CONFIG 'LIBRARY...' COMPILER [FLAG...]
# Fails with one message if a library is missing or too old, where the compiler would print hundreds of errors.
# Each LIBRARY is a name for pkg-config. The libraries that have no pkg-config file are listed below, and are found by
# linking a small program with COMPILER, so that a cross build checks the other architecture's libraries.
set -eu
oldest_libbpf=1.1
oldest_zydis=4
pkg_config=$1
libraries=$2
shift 2

# Each word is LIBRARY:HEADER.
without_pkg_config="Zydis:Zydis/Zydis.h iberty:libiberty/demangle.h pfm:perfmon/pfmlib.h unistring:unistr.h"

# PKG_CONFIG may begin with variable assignments, as it does in a cross build.
ask() {
	eval "$pkg_config \"\$@\"" 2>/dev/null
}

fail() {
	echo "cannot build spperf: $1" >&2
	exit 1
}

# Usage: links 'LIBRARY:HEADER...' DECLARATION COMPILER [FLAG...]
links() {
	needed=$1
	printf '%s\n' "$2" 'int main(void) { return 0; }' >"$scratch/check.c"
	shift 2
	set -- "$@" -w -o "$scratch/check" "$scratch/check.c"
	for pair in $needed; do
		set -- "$@" -include "${pair#*:}" "-l${pair%:*}"
	done
	"$@" >/dev/null 2>&1
}

advice="run 'make setup' on Debian or Ubuntu; docs/installing.md names the packages for other systems"
ask --version >/dev/null || fail "pkg-config is missing ($advice)"

if ask --exists libbpf && ! ask --atleast-version=$oldest_libbpf libbpf; then
	fail "it needs libbpf $oldest_libbpf or later, and this system has $(ask --modversion libbpf)\
 (build on Debian 12, Ubuntu 24.04 or later, or name a newer libbpf in PKG_CONFIG_PATH)"
fi

missing=
for library in $libraries; do
	ask --exists "$library" || missing="$missing $library"
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
zydis_is_new="_Static_assert(ZYDIS_VERSION_MAJOR(ZYDIS_VERSION) >= $oldest_zydis, \"\");"

# One link is enough when all is well. The further ones only find out what is wrong.
if ! links "$without_pkg_config" "$zydis_is_new" "$@"; then
	links "" "" "$@" || fail "'$*' cannot link a C program ($advice)"
	for library in $without_pkg_config; do
		links "$library" "" "$@" || missing="$missing lib${library%:*}"
	done
	[ -n "$missing" ] || fail "it needs Zydis $oldest_zydis or later, and this system has an older version\
 (build on Debian 12, Ubuntu 24.04 or later, or name a newer Zydis in CPPFLAGS and LDFLAGS)"
fi
[ -z "$missing" ] || fail "these libraries are missing:$missing ($advice)"
