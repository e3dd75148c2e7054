# Runs after a cd, before a prompt and before a command, each time after every other tool's hook.
__turnout_hook() {
    emulate -L zsh
    local last="${chpwd_functions[-1]} ${precmd_functions[-1]} ${preexec_functions[-1]}"
    if [[ $last != "__turnout_after_cd __turnout_hook __turnout_hook" ]]; then
        typeset -ga chpwd_functions precmd_functions preexec_functions
        chpwd_functions=(${chpwd_functions:#__turnout_after_cd} __turnout_after_cd)
        precmd_functions=(${precmd_functions:#__turnout_hook} __turnout_hook)
        preexec_functions=(${preexec_functions:#__turnout_hook} __turnout_hook)
    fi
    __turnout_update ${__turnout_at_cd-}
}

__turnout_after_cd() {
    local __turnout_at_cd=cd
    __turnout_hook
}

__turnout_hook
