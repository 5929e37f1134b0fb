#!/bin/sh
# Usage: build.sh DOTNET SOURCE DIRECTORY
# Compiles one C# file into DIRECTORY, for the newest runtime that the program DOTNET has. It calls the SDK's compiler
# directly, because `dotnet build` would look for packages on the network.
set -eu
dotnet=$1 source=$2 directory=$3
name=$(basename "$source" .cs)
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_LTTNG=0

# Both lists have lines that end in "VERSION [DIRECTORY]", with the newest version last.
sdk=$("$dotnet" --list-sdks | sed -n '$s/\(.*\) \[\(.*\)\]/\2\/\1/p')
find_framework() {
	"$dotnet" --list-runtimes | sed -n "s/^$1 \(.*\) \[\(.*\)\]/\2\/\1/p" | tail -n 1
}
framework=Microsoft.NETCore.App
if grep -q '^using Microsoft.AspNetCore' "$source"; then
	framework=Microsoft.AspNetCore.App
fi
runtime=$(find_framework $framework)

set --
for library in "$(find_framework Microsoft.NETCore.App)"/System*.dll "$runtime"/Microsoft*.dll; do
	set -- "$@" "-reference:$library"
done
"$dotnet" "$sdk/Roslyn/bincore/csc.dll" -nologo -optimize -warnaserror "-out:$directory/$name.dll" "$@" "$source"
cat >"$directory/$name.runtimeconfig.json" <<END
{
	"runtimeOptions": {
		"framework": { "name": "$framework", "version": "$(basename "$runtime")" },
		"configProperties": { "System.Globalization.Invariant": true }
	}
}
END
