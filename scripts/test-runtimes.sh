#!/bin/sh
# Usage: test-runtimes.sh CACHE PATTERNS
# Runs the tests of language runtimes for each version whose name matches one of the space-separated PATTERNS. Each
# version is installed from conda-forge into a directory of CACHE, unless it is there already. The script goes on after
# a failure, ends with a line for each version, and fails if any of them failed or could not be installed.
set -uf
mkdir -p "$1" && cache=$(cd "$1" && pwd) || exit 1
patterns=$2
cd "$(dirname "$0")/.." || exit 1

versions="python-3.9 python-3.10 python-3.11 python-3.12 python-3.13 python-3.14 python-3.15 python-3.13t python-3.14t
	java-11 java-17 java-21 java-25 node-18 node-20 node-22 node-24 node-26 go-1.22 go-1.26 dotnet-8 dotnet-10"

# Sets the package of a version, the path of its program in the package, the variable that tells the tests where that
# program is, and the tests.
describe() {
	number=${1#*-}
	case $1 in
	python-*t)
		number=${number%t}
		package="python=$number.*=*cp$(echo "$number" | tr -d .)t"
		program=bin/python3 variable=PYTHON tests=python
		;;
	python-*) package=python=$number program=bin/python3 variable=PYTHON tests=python ;;
	java-*) package=openjdk=$number program=bin/java variable=JAVA tests=hotspot ;;
	node-*) package=nodejs=$number program=bin/node variable=NODE tests="node node_collections" ;;
	go-*) package=go-nocgo=$number program=bin/go variable=GO tests=goroutines ;;
	dotnet-*) package=dotnet-sdk=$number program=lib/dotnet/dotnet variable=DOTNET tests=dotnet ;;
	esac
}

is_selected() {
	for pattern in $patterns; do
		# shellcheck disable=SC2254 # The pattern is meant to match as a pattern.
		case $1 in $pattern) return 0 ;; esac
	done
	return 1
}

# An installation that was interrupted lacks the mark, and is made again.
install() {
	[ -e "$1/.installed" ] && return
	rm -rf "$1"
	micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$package" &&
		touch "$1/.installed"
}

# With CI set, a test that cannot run fails instead of being skipped.
run_tests() {
	path=$1/$program
	set --
	for name in $tests; do
		set -- "$@" "$SPPERF_BUILD/tests/e2e/test_$name"
	done
	env CI=1 "SPPERF_TEST_$variable=$path" scripts/run-tests.sh --privileged "$@"
}

if ! command -v micromamba >/dev/null; then
	echo "make test-runtimes needs micromamba on the PATH, to install the runtimes from conda-forge" >&2
	exit 1
fi

summary='' status=0
for version in $versions; do
	is_selected "$version" || continue
	echo "== $version"
	describe "$version"
	if ! install "$cache/$version"; then
		result="FAILED: cannot install $package" status=1
	elif run_tests "$cache/$version"; then
		result=passed
	else
		result=FAILED status=1
	fi
	summary=$(printf '%s\n%-14s%s' "$summary" "$version" "$result")
done
if [ -z "$summary" ]; then
	# shellcheck disable=SC2086 # The list is split to put it on one line.
	echo "RUNTIMES='$patterns' matches none of:" $versions >&2
	exit 1
fi
echo "$summary"
exit $status
