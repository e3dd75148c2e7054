# bash has no hook for a change of directory, so the commands that make one are wrapped.
# A function that another tool has put there goes on running, before ours.
__turnout_wrap() {
    local name inner definition
    for name in cd pushd popd; do
        inner="builtin $name" definition=
        if declare -F $name >/dev/null; then
            inner=$(declare -f $name)
            [[ $inner == *__turnout_after_cd* ]] && continue
            # Numbered, since that function may itself call one that was wrapped earlier.
            __turnout_wrapped=$((${__turnout_wrapped-0} + 1))
            definition="__turnout_${__turnout_wrapped}_$inner;"
            inner=__turnout_${__turnout_wrapped}_$name
        fi
        # It needs no other function, because `export -f` hands it to scripts on its own.
        eval "function $name {
            $definition $inner \"\$@\" || return
            ! declare -F __turnout_after_cd >/dev/null || __turnout_after_cd
        }"
    done
}

__turnout_after_cd() {
    __turnout_directory=$PWD
    # Completion scripts change directory too, and must stay quick and silent.
    [[ -n ${COMP_LINE-} ]] || __turnout_update cd
}

# In an array, ours stays after whatever is later added to PROMPT_COMMAND as a string. That needs
# bash 5.1, and bash-preexec needs the last place for itself.
__turnout_can_be_last() {
    ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)) &&
        [[ -z ${bash_preexec_imported-}${__bp_imported-} ]]
}

__turnout_go_last() {
    local command others=()
    for command in "${PROMPT_COMMAND[@]}"; do
        [[ $command == __turnout_prompt ]] || others+=("$command")
    done
    PROMPT_COMMAND=("${others[@]:-}" __turnout_prompt)
}

__turnout_prompt() {
    local last_status=$?
    # If the directory changed unseen, another tool may have replaced our cd.
    if [[ $PWD != "${__turnout_directory-}" ]]; then
        __turnout_directory=$PWD
        __turnout_wrap
    fi
    if __turnout_can_be_last && [[ ${PROMPT_COMMAND[-1]} != __turnout_prompt ]]; then
        __turnout_go_last
    fi
    __turnout_update
    return $last_status
}

if __turnout_can_be_last; then
    __turnout_go_last
elif [[ ${PROMPT_COMMAND[*]-} != *__turnout_prompt* ]]; then
    PROMPT_COMMAND="${PROMPT_COMMAND:+$PROMPT_COMMAND
}__turnout_prompt"
    # Shells that inherit PROMPT_COMMAND would not have the function.
    export -n PROMPT_COMMAND
fi
__turnout_wrap
__turnout_update
