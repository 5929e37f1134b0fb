#!/bin/sh
# Usage: assemble-page.sh PAGE STYLE MODULE...
# Prints the HTML page with the style sheet and the JavaScript modules inlined, and with their hashes filled into its
# content security policy. The modules are concatenated into one script. Each must therefore come after the modules that
# it imports, and no two may define the same top-level name.
set -eu

page=$1
style=$(cat "$2")
shift 2
script=$(sed -e '/^import .*;$/d' -e 's/^export //' "$@")

hash_of() {
	printf 'sha256-%s' "$(printf %s "$1" | sha256sum | cut -c 1-64 | tr a-f A-F | basenc --base16 -d | base64)"
}

sed -e "s|@STYLE_HASH@|$(hash_of "$style")|" -e "s|@SCRIPT_HASH@|$(hash_of "$script")|" "$page" |
	while IFS= read -r line; do
		case $line in
		@STYLE@) printf '<style>%s</style>\n' "$style" ;;
		@SCRIPT@) printf '<script type="module">%s</script>\n' "$script" ;;
		*) printf '%s\n' "$line" ;;
		esac
	done
