# shellcheck shell=bash disable=SC2154 # _init_completion sets words, cword, prev and split.
# Completion of perfguard(1) for bash. It needs the package bash-completion.

# Describes the command $1, such as "perfguard detect train". It sets subcommands; operand, the kind
# of value that it takes besides options; and flags, which maps each to the kind of its value.
_perfguard_describe() {
    case $1 in
    # @COMMANDS@
    esac
}

_perfguard_offer() {
    mapfile -t COMPREPLY < <(compgen -W '"$@"' -- "$cur")
}

_perfguard_events() {
    local names earlier=${cur%"${cur##*,}"}
    mapfile -t names < <("${words[0]}" stat --list 2>/dev/null)
    _perfguard_offer "${names[@]/#/"$earlier"}"
    __ltrim_colon_completions "$cur"
}

# Completes a value of the kind $1.
_perfguard_value() {
    local choices
    case $1 in
    file) _filedir ;;
    folder) _filedir -d ;;
    pid) _pids ;;
    events) _perfguard_events ;;
    *'|'*)
        IFS='|' read -ra choices <<<"$1"
        _perfguard_offer "${choices[@]}"
        ;;
    esac
}

# Hands the line, from words[$1] on, to that program's own completion.
_perfguard_program() {
    # COMP_WORDS is also split at each = and :, so the place in it must be counted afresh.
    local word offset=0
    for word in "${words[@]:0:$1}"; do
        while [[ $word ]] && ((offset < COMP_CWORD)); do
            word=${word#"${COMP_WORDS[offset]}"}
            ((++offset))
        done
    done
    _command_offset "$offset"
}

# Sets awaited to the kind of value that must follow $1: an option, or a run of them such as -qo.
_perfguard_await() {
    local letters=${1#-}
    awaited=${flags[$1]-none}
    [[ $1 == --* ]] && return
    while [[ $letters && ${flags[-${letters:0:1}]-} == none ]]; do
        letters=${letters:1}
    done
    awaited=${flags[-$letters]-none}
}

_perfguard() {
    local cur prev words cword split
    _init_completion -s -n : || return

    local command=perfguard operand subcommands awaited=none first=1 i
    local -A flags
    _perfguard_describe "$command"
    [[ ${words[1]} == help ]] && ((cword > 1)) && first=2
    while ((first < cword)) && [[ " ${subcommands[*]} " == *" ${words[first]} "* ]]; do
        command+=" ${words[first++]}"
        _perfguard_describe "$command"
    done

    for ((i = first; i < cword; i++)); do
        if [[ $awaited != none ]]; then
            awaited=none
        elif [[ ${words[i]} == -- ]]; then
            if [[ $operand == @(program|file-or-program) ]]; then
                _perfguard_program $((i + 1))
            else
                _perfguard_value "$operand"
            fi
            return
        elif [[ ${words[i]} == -?* ]]; then
            _perfguard_await "${words[i]}"
        elif [[ $operand == program ]]; then
            _perfguard_program "$i"
            return
        fi
    done

    if [[ $awaited != none ]]; then
        _perfguard_value "$awaited"
    elif $split; then
        _perfguard_value "${flags[$prev]-}"
    elif [[ $cur == -* ]]; then
        _perfguard_offer "${!flags[@]}"
    elif ((first == cword && ${#subcommands[@]})); then
        _perfguard_offer "${subcommands[@]}"
    elif [[ $operand == program ]]; then
        _perfguard_program "$cword"
    else
        _perfguard_value "${operand%-or-program}"
    fi
}

complete -F _perfguard perfguard
