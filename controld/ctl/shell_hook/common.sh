# The shell hook, as far as it is the same in bash and zsh. `ctl enable` fills in the @WORDS@.
# The names begin with two underscores because Claude Code copies a shell's functions for its
# tools, and leaves out those that begin with one.

__turnout_put_first() {
@PUT_FIRST@
}

__turnout_undo() {
@UNDO@
    __turnout_stamp=
}

# Sets __turnout_now to everything in this shell that the answer depends on.
__turnout_describe() {
    __turnout_now="${__turnout_by_directory:+$PWD}|@VARIABLES@"
}

# Starts no process unless the directory, a variable or the config has changed.
# Its argument is "cd" in the middle of a command, and nothing at a prompt.
__turnout_update() {
    [[ $- == *i* ]] || return 0
    if [[ ! -x @SCRIPT@ ]]; then
        __turnout_undo
        __turnout_was_off=yes
        return 0
    fi
    [[ ${PATH-} == @SHIMS@:* ]] || __turnout_put_first
    __turnout_describe
    if [[ $__turnout_now == "${__turnout_asked-}" && -e ${__turnout_stamp-} && @UNCHANGED@ ]]; then
        return 0
    fi
    # While turnout was off, the shell may have remembered where the real CLI is.
    [[ -z ${__turnout_was_off-} ]] || hash -r
    __turnout_stamp= __turnout_was_off=
    local code
    # If the script fails, the last directory's accounts must not stay.
    code=$(exec @SCRIPT@ sh "${__turnout_said-}" "$@") || code=__turnout_undo
    eval "$code"
    __turnout_describe
    __turnout_asked=$__turnout_now
}
