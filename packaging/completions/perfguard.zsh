#compdef perfguard
# Completion of perfguard(1) for zsh.

# Describes the command $1, such as "perfguard detect train". It sets subcommands, for _describe;
# operand, the kind of value that it takes besides options; and flags, for _arguments.
_perfguard_describe() {
    case $1 in
    # @COMMANDS@
    esac
}

_perfguard_events() {
    local -a names expl
    names=(${(f)"$(_call_program events $perfguard stat --list 2>/dev/null)"})
    compset -P '*,'
    _wanted events expl event compadd -q -S , -a names
}

_perfguard() {
    local perfguard=$words[1] command=perfguard operand curcontext=$curcontext
    local -a subcommands flags operands
    _perfguard_describe $command
    if [[ $words[2] == help ]] && (( CURRENT > 2 )); then
        shift words
        (( CURRENT-- ))
    fi
    while (( CURRENT > 2 && $subcommands[(I)${(b)words[2]}:*] )); do
        command+=" $words[2]"
        shift words
        (( CURRENT-- ))
        _perfguard_describe $command
    done
    curcontext=${curcontext%:*:*}:${command// /-}:

    if (( CURRENT == 2 && $#subcommands )) && [[ $PREFIX != -* ]]; then
        _describe -t commands command subcommands
        return
    fi

    local dashes=$words[(ie)--]
    if [[ $operand == *program ]] && (( dashes < CURRENT )); then
        shift $dashes words
        (( CURRENT -= dashes ))
        _normal -p perfguard
        return
    fi

    case $operand in
    file*) operands=('*:file:_files') ;;
    pid) operands=(':process:_pids') ;;
    program) operands=('(-):program:_command_names -e' '*::argument:_normal') ;;
    esac
    _arguments -s -S : $flags $operands
}

_perfguard "$@"
