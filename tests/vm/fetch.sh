#!/bin/sh
# Usage: fetch.sh kernel ARCHITECTURE DIRECTORY SUITE FLAVOUR [SERIES]
#        fetch.sh root ARCHITECTURE DIRECTORY SUITE PACKAGE...
# Downloads Debian packages for the guests. `kernel` unpacks the suite's newest kernel of a flavour ("cloud" or "rt") as
# DIRECTORY/kernel, with the modules that the tests load. SERIES ("6.18") limits the choice to that series. `root`
# unpacks the packages and their dependencies into DIRECTORY.
# apt runs with its own sources and state, and verifies Debian's signatures. It needs no root and installs nothing.
set -eu
export LC_ALL=C
kind=$1
architecture=$2
directory=$3
suite=$4
shift 4
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

fail() {
	echo "$*" >&2
	exit 1
}

# Prints the mirror that this machine installs its packages from, or nothing if it does not run Debian.
own_mirror() {
	grep -qx ID=debian /etc/os-release || return 0
	# shellcheck disable=SC2016 # apt expands $(REPO_URI), not the shell.
	apt-get indextargets --no-release-info --format '$(REPO_URI)' \
		"Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "Component: main" | head -n 1
}

# Runs an apt program with the sources and state in $work.
private_apt() {
	program=$1
	shift
	"$program" -qq -o "Dir::State::Lists=$work/lists" -o "Dir::State::status=$work/status" \
		-o "Dir::Cache=$work/cache" -o "Dir::Etc::SourceList=$work/sources.list" \
		-o "Dir::Etc::SourceParts=$work/empty" -o "Dir::Etc::Preferences=$work/status" \
		-o "Dir::Etc::PreferencesParts=$work/empty" -o "APT::Default-Release=$suite" \
		-o "APT::Architecture=$architecture" -o "APT::Architectures::=$architecture" \
		-o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true -o APT::Get::AllowUnauthenticated=false \
		-o Acquire::AllowInsecureRepositories=false -o Acquire::Languages=none -o Acquire::Retries=3 "$@"
}

unpack_downloads() {
	for package in "$work"/cache/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink "$@"
	done
}

fetch_kernel() {
	flavour=$1
	series=${2:-}
	private_apt apt-cache pkgnames linux- >"$work/names"
	release=$(sed -n "s/^linux-image-\($series${series:+\.}[0-9].*-$flavour-$architecture\)$/\1/p" "$work/names" |
		sort -V | tail -n 1)
	[ -n "$release" ] || fail "$suite at $mirror has no $flavour kernel ${series:+$series }for $architecture"
	# From 6.19 the image and the modules are in packages of their own.
	packages=$(grep -Fx -e "linux-binary-$release" -e "linux-modules-$release" "$work/names") ||
		packages=linux-image-$release
	# shellcheck disable=SC2086 # $packages is a list of words.
	(cd "$work/cache/archives" && private_apt apt-get download $packages)
	mkdir "$work/unpacked"
	unpack_downloads -C "$work/unpacked"
	cp "$(find "$work/unpacked" -type f -name 'vmlinuz*' | head -n 1)" "$work/result/kernel"
	mkdir "$work/result/modules"
	for module in tun tap vhost_iotlb vhost vhost_net; do
		find "$work/unpacked" -name "$module.ko*" -exec xz -dcf {} + >"$work/result/modules/$module.ko"
	done
}

fetch_root() {
	private_apt apt-get install -y --download-only --no-install-recommends "$@"
	root=$work/result
	mkdir -p "$root/usr/bin" "$root/usr/lib"
	ln -s usr/bin usr/lib "$root"
	unpack_downloads -C "$root" --exclude=./usr/share/doc
	find "$root" -type l -lname '/*' | while read -r link; do
		ln -sfnr "$root$(readlink "$link")" "$link"
	done
}

mirror=${VM_MIRROR:-$(own_mirror)}
[ -n "$mirror" ] || fail "cannot find a Debian mirror in this machine's package sources (set VM_MIRROR to one)"
[ -r "$keyring" ] || fail "cannot verify Debian's packages without $keyring (run make setup test-vm)"
mkdir -p "$(dirname "$directory")"
work=$(mktemp -d "$directory.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/empty" "$work/result"
touch "$work/status"
echo "deb [arch=$architecture signed-by=$keyring] $mirror $suite main" >"$work/sources.list"

private_apt apt-get update --error-on=any
case $kind in
kernel) fetch_kernel "$@" ;;
root) fetch_root "$@" ;;
*) fail "cannot fetch a $kind: the choices are kernel and root" ;;
esac
# Another build may have created the directory in the meantime.
mv -T "$work/result" "$directory" || [ -d "$directory" ]
