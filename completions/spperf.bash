# shellcheck shell=bash
# Completion for bash. `spperf __complete` computes the candidates: see src/cli/complete.h.

_spperf() {
	local program=${1/#\~/$HOME} current=$2 kind typed quote candidate rest
	COMPREPLY=()
	{
		IFS= read -r kind && IFS= read -r typed && IFS= read -r quote || return
		case $kind in
		files) compopt -o default ;;
		folders) compopt -o dirnames ;;
		programs)
			compopt -o default
			[[ $typed == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$typed")
			;;
		esac
		# Bash replaces only the text after the last = or :, and does not quote what it inserts. Candidates can be
		# untrusted names from a recording, so they are quoted here.
		while IFS=$'\t' read -r candidate _; do
			rest=${candidate#"$typed"}
			case $quote in
			\') rest=${rest//\'/\'\\\'\'} ;;
			\") [[ $rest != *[\"\\\$\`!]* ]] || continue ;;
			*) [[ -z $rest ]] || printf -v rest %q "$rest" ;;
			esac
			COMPREPLY+=("$current$rest")
		done
	} < <("$program" __complete "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
}

complete -F _spperf spperf
