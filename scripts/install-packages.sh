#!/bin/sh
# Usage: install-packages.sh LIST...
# Installs the Debian or Ubuntu packages in each packages/LIST.txt that are not installed yet. A line "a|b" installs the
# first of these packages that the distribution has. A line "a@command" is skipped if that command is on the PATH.
set -eu
cd "$(dirname "$0")/.."

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

installed() {
	for name in $(echo "$1" | tr '|' ' '); do
		if [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ]; then return 0; fi
	done
	return 1
}

first_available() {
	for name in $(echo "$1" | tr '|' ' '); do
		# apt translates its output, except in the C locale.
		if LC_ALL=C apt-cache policy "$name" | grep -q 'Candidate: [0-9]'; then break; fi
	done
	echo "$name"
}

if ! command -v apt-get >/dev/null; then
	echo "setup needs Debian or Ubuntu; docs/installing.md names the packages for other systems" >&2
	exit 1
fi

wanted=$(for list in "$@"; do sed 's/#.*//' "packages/$list.txt"; done)
missing=
for choice in $wanted; do
	case $choice in
	*@*) command -v "${choice#*@}" >/dev/null || missing="$missing ${choice%@*}" ;;
	*) installed "$choice" || missing="$missing $choice" ;;
	esac
done
[ -n "$missing" ] || exit 0

as_root apt-get update
set --
for choice in $missing; do
	set -- "$@" "$(first_available "$choice")"
done
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
