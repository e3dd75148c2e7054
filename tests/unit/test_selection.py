import random

import pytest
from msgspec.structs import replace

from controld.model import Account, Binding, Override, Pool
from controld.rules import names
from controld.rules.selection import Facts, Rule, overridden, select
from shim import Refusal

ACCOUNTS = {
    name: Account("x", name, f"/{name}", f"/{name}", f"/{name}") for name in ("main", *"abcdefg")
}
BARE = Facts("x", "X", ACCOUNTS, {"team": Pool("team", {"x": ("f", "g")})})


def rule(name, strict=False):
    return Rule(Binding({"x": name}, strict), "a rule")


# In the order in which they win.
ROWS = [
    ("named", "a", {"named": "A"}),
    ("environment", "b", {"environment": "VAR", "environment_account": ACCOUNTS["b"]}),
    ("directory", "c", {"binding": rule("c")}),
    ("parent", "d", {"parent": ACCOUNTS["d"]}),
    ("default", "e", {"soft_default": rule("e")}),
    ("default", "f", {"default": rule("f")}),
    ("standard", "main", {}),
]


@pytest.mark.parametrize("first", range(len(ROWS)))
def test_the_first_origin_that_applies_wins(first):
    choice = select(
        replace(BARE, **{key: value for *_, facts in ROWS[first:] for key, value in facts.items()})
    )
    assert (choice.origin, choice.account.name) == ROWS[first][:2]


@pytest.mark.parametrize(
    ("facts", "origin", "name", "chosen"),
    [
        ({"session_account": ACCOUNTS["a"], "binding": rule("c")}, "session", "a", False),
        (
            {"parent": ACCOUNTS["d"], "parent_chosen": True, "binding": rule("c")},
            "parent",
            "d",
            True,
        ),
        ({"named": "team"}, "named", "f", False),
        ({"named": "team", "session_account": ACCOUNTS["g"]}, "named", "g", False),
        ({"named": "default", "default": rule("e"), "binding": rule("c")}, "named", "e", True),
    ],
)
def test_special_rows(facts, origin, name, chosen):
    choice = select(replace(BARE, **facts))
    assert (choice.origin, choice.account.name, choice.chosen) == (origin, name, chosen)


def test_no_facts_get_past_a_name_a_session_or_a_strict_rule():
    rng, admitted = random.Random(1), 0
    for _ in range(5000):
        pick = lambda: rng.choice(["a", "b", None])  # noqa: E731
        rules = {
            key: (name := pick()) and rule(name, rng.random() < 0.3)
            for key in ("binding", "default", "soft_default")
        }
        owners = {
            key: ACCOUNTS.get(pick())
            for key in ("session_account", "parent", "environment_account")
        }
        facts = replace(
            BARE,
            named=pick(),
            environment=pick(),
            parent_chosen=rng.random() < 0.5,
            **rules,
            **owners,
        )
        try:
            account = select(facts).account
        except Refusal:
            continue
        admitted += 1
        required = [
            each.binding.accounts["x"] for each in rules.values() if each and each.binding.strict
        ]
        required += [facts.named, account and facts.session_account and facts.session_account.name]
        assert all(account is ACCOUNTS[name] for name in required if name)
    assert admitted > 1000


@pytest.mark.parametrize(
    ("facts", "pooled", "elsewhere", "origin"),
    [
        ({}, False, False, "override"),
        ({"default": rule("a")}, False, False, "override"),
        ({}, True, False, "standard"),
        ({"binding": rule("a")}, False, False, "directory"),
        ({"named": "a"}, False, False, "named"),
        ({"binding": rule("a")}, True, True, "override"),
    ],
)
def test_overrides(facts, pooled, elsewhere, origin):
    choice = overridden(
        select(replace(BARE, **facts)), Override(("KEY",), elsewhere), pooled, bound=False
    )
    assert (choice.origin, choice.drop) == (
        origin,
        () if origin == "override" else ("KEY",),
    ) and "KEY" in choice.note


def test_a_name_on_the_command_line():
    listed = {
        p: [Account(p, name, "", name, None) for name in own]
        for p, own in {"x": ["main", "work", "workshop"], "y": ["main", "Work"]}.items()
    }

    def meant(text):
        return [
            (account.provider, account.name)
            for account in names.resolve(text, listed, {"x": "work", "y": "main"})
        ]

    assert meant("WORK") == [("x", "work"), ("y", "Work")] and meant("Y:w") == [("y", "Work")]
    assert meant("works") == [("x", "workshop")] and meant("default") == [
        ("x", "work"),
        ("y", "main"),
    ]
    for text in "wo", "", "z:work":
        with pytest.raises(Refusal):
            meant(text)
