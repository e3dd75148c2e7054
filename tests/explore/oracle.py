"""The four checks. Each compares what the mock saw under turnout with what it should have seen."""

import collections

from .homes import Violation
from .requests import BY_HAND, CONTINUE, number_of


def check_payer(requests, allowed):
    for seen in requests:
        if seen.account not in allowed:
            expected = " or ".join(sorted(allowed))
            raise Violation("payer", f"{seen.account} got a request that belongs to {expected}")


def comparable(seen, cut):
    """The marks that a limit must not change.

    A limit delays the answer to a prompt that it cut, perhaps until after a queued prompt. How
    much a CLI keeps beside a summary depends on the number of messages, "Continue." included.
    """
    summarized = seen.numbers("sum")
    kept = []
    for mark in seen.marks:
        number = number_of(mark)
        delayed = mark.startswith("re-") and number in cut
        repeated = not mark.startswith("sum-") and number in summarized
        if mark != CONTINUE and not delayed and not repeated:
            kept.append(mark)
    return kept


def check_conversation(seen, expected, cut):
    got, wanted = comparable(seen, cut), comparable(expected, cut)
    if got != wanted:
        missing = collections.Counter(wanted) - collections.Counter(got)
        extra = collections.Counter(got) - collections.Counter(wanted)
        raise Violation(
            "conversation",
            f"missing: {' '.join(missing) or 'nothing'}; extra: {' '.join(extra) or 'nothing'}\n"
            f"  with turnout: {' '.join(seen.marks)}\n  without:      {' '.join(expected.marks)}",
        )


def check_nothing_added(log, reference_log, cut):
    """Allows one "Continue." after a prompt that was cut, and what the CLI also adds by itself."""
    usual = {text[:20] for seen in reference_log for text in seen.unmarked} | {BY_HAND, ""}
    for seen in log:
        if seen.purpose not in ("turn", "subagent"):
            continue
        for text in seen.unmarked:
            if text[:20] not in usual:
                raise Violation("untyped", f"nobody typed {text[:200]!r}")
        may_continue = False
        for mark in seen.marks:
            if mark.startswith(("ask-", "sum-")):
                may_continue = number_of(mark) in cut or mark.startswith("sum-")
            elif mark == CONTINUE and not may_continue:
                raise Violation("untyped", f"no limit cut this turn: {' '.join(seen.marks)}")
            elif mark == CONTINUE or mark.startswith("re-"):
                may_continue = False


def check_done_once(log, effects, expected):
    answers = collections.Counter((seen.purpose, n) for seen in log for n in seen.answers)
    for (_, number), times in answers.items():
        if times > 1:
            raise Violation("effects", f"ask-{number} was answered {times} times")
    if sorted(effects) != sorted(expected):
        raise Violation("effects", f"the tools did {effects}, and without turnout {expected}")


def check_settings(settings, expected):
    for key, wanted in expected.items():
        got = settings[key]
        if got == wanted:
            continue
        if key == "tools":
            gained, lost = sorted({*got} - {*wanted}), sorted({*wanted} - {*got})
            raise Violation("settings", f"tools gained: {gained}; tools lost: {lost}")
        raise Violation("settings", f"{key} is {got}, and without turnout {wanted}")
