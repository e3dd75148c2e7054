# The shell hook for fish. `ctl enable` fills in the @WORDS@.

function __turnout_put_first
@PUT_FIRST@
end

function __turnout_undo
@UNDO@
    set -g __turnout_stamp ''
end

# Sets __turnout_now to everything in this shell that the answer depends on.
function __turnout_describe
    set -q @KEYS@ # The status is how many of them are not set.
    set -g __turnout_now "$status|@VARIABLES@"
    if test -n "$__turnout_by_directory"
        set -g __turnout_now "$PWD|$__turnout_now"
    end
end

# Starts no process unless the directory, a variable or the config has changed.
function __turnout_update --on-event fish_prompt --on-event fish_preexec
    if not test -x @SCRIPT@
        __turnout_undo
        return 0
    end
    test "$PATH[1]" = @SHIMS@; or __turnout_put_first
    __turnout_describe
    # Before 3.6, fish cannot compare files' times. The test then fails, and it asks every time.
    if test "$__turnout_now" = "$__turnout_asked"; and test -e "$__turnout_stamp"
        and test @UNCHANGED@ 2>/dev/null
        return 0
    end
    set -g __turnout_stamp ''
    @SCRIPT@ fish "$__turnout_said" $__turnout_at_cd | source
    # If the script fails, the last directory's accounts must not stay.
    test $pipestatus[1] = 0; or __turnout_undo
    __turnout_describe
    set -g __turnout_asked $__turnout_now
end

# Handlers run in the order in which they were defined, and mise defines its own anew at each
# prompt. So ours for a cd is defined anew before each command.
function __turnout_watch_directory --on-event fish_preexec
    function __turnout_after_cd --on-variable PWD
        set -g __turnout_at_cd cd
        __turnout_update
        set -e __turnout_at_cd
    end
end

__turnout_watch_directory
__turnout_update
