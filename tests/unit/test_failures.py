"""Failed turns as the CLIs record them. The entries are cut down from real transcripts."""

import pytest

from controld.providers.claude import failures

FAILED = {"isApiErrorMessage": True, "error": "rate_limit"}


def quota(kind):
    return {"status": "rejected", "resetsAt": 2000, "rateLimitType": kind}


def limit(kind, limit_kind):
    details = {"rate_limit_info": quota(kind), "limit_kind": limit_kind}
    return FAILED | {"apiError": "usage_limit_reached", "apiErrorParams": details}


def retry(**error):
    return {"type": "system", "subtype": "api_error", "error": error}


@pytest.mark.parametrize(
    ("entry", "kind", "model"),
    [
        (limit("overage", "spend_cap"), "limit", None),
        (limit("seven_day_overage_included", "spend_cap"), "model_limit", "Fable"),
        (FAILED | {"quotaLimits": quota("five_hour")}, "limit", None),
        (FAILED | {"quotaLimits": quota("seven_day_opus")}, "model_limit", "Opus"),
        (retry(rateLimits=quota("five_hour"), usageLimitResetsAt=2000), "limit", None),
    ],
)
def test_claudes_limits(entry, kind, model):
    failed = failures.failed_turn(entry, 1000)
    assert (failed.kind, failed.reading.hit.model, failed.reading.hit.until) == (kind, model, 2000)


@pytest.mark.parametrize(
    "entry",
    [
        FAILED | {"apiErrorIsTransient": True},
        FAILED | {"apiErrorIsTransient": True, "quotaLimits": quota("five_hour")},
        FAILED | {"error": "authentication_failed", "apiError": "no_credential"},
    ],
)
def test_what_proves_nothing_about_a_claude_account(entry):
    failed = failures.failed_turn(entry, 1000)
    assert (failed.kind, failed.reading) == ("other", None)


def test_a_passing_429_that_claude_retries_is_no_failure():
    assert failures.failed_turn(retry(status=429, rateLimits=None), 1000) is None
