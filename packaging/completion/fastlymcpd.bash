# bash completion for fastlymcpd(8)

_fastlymcpd() {
    local current=$2 previous=$3 flags valued paths
    case ${COMP_WORDS[1]} in
@CASES@
    esac
    # bash splits --flag=value into three words.
    if [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    COMPREPLY=()
    if [[ " $paths " == *" $previous "* ]]; then
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -f -- "$current")
    elif [[ " $valued " == *" $previous "* ]]; then
        return
    elif [[ $COMP_CWORD == 1 && $current != -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W '@COMMANDS@' -- "$current")
    else
        mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$current")
    fi
}

complete -F _fastlymcpd fastlymcpd
