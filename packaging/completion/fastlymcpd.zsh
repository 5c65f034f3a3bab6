#compdef fastlymcpd

local -a specs subcommands=(
@COMMANDS@
)

case $words[2] in
@CASES@
esac

if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _describe command subcommands
    return
elif [[ $words[2] != -* ]]; then
    shift words
    ((CURRENT--))
fi
_arguments $specs '*: :_default'
