#compdef fastlymcpd

local -a options commands=(
@COMMANDS@
)

case $words[2] in
@CASES@
esac

if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _describe command commands
    return
elif [[ $words[2] != -* ]]; then
    shift words
    ((CURRENT--))
fi
_arguments $options '*: :'
