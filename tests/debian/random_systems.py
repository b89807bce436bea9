"""Small finite systems: roles that agree on a conversation, and then perhaps one that does not."""

from random import Random

ROLES = ["A", "B", "C"]
SENT = [
    "x >= 0 && x <= 2",
    "x == n",
    "x in [0, 2]",
    "x == (n + 1) % 3",
    "x >= 0 && x < 3 && x != n",
]
UPDATES = ["n = x", "n = max(n, x)", "n = 2 - x", "n = x > n ? 1 : 0", "n = x, m = n", "m = n / 2"]
INVARIANTS = ["A.n + B.n <= 3", "B.n != 2 || C.m != 1", "old(B.n) <= B.n", "C.n < 2", "A.m <= B.n"]

# By role, its statements.
Script = dict[str, list[str]]


def conversation(dice: Random, name: str, chooser: str) -> Script:
    """It goes from the chooser to both other roles and back, so that no role runs ahead."""
    others = dice.sample([role for role in ROLES if role != chooser], 2)
    hops = [(chooser, other) for other in others] + [(other, chooser) for other in others]
    hops.insert(dice.randint(2, 4), (others[0], others[1]))
    script: Script = {role: [] for role in ROLES}
    for number, (sender, receiver) in enumerate(hops):
        label = f"{name}{number}"
        if dice.random() < 0.5:
            script[sender].append(f"{label}() to {receiver};")
            script[receiver].append(f"{label}() from {sender};")
            continue
        guard = dice.choice(["x != 1", "2 / x > 0"]) if dice.random() < 0.06 else "x >= 0"
        script[sender].append(f"{label}(x: int) to {receiver} where {dice.choice(SENT)};")
        script[receiver].append(
            f"{label}(x: int) from {sender} where {guard} set {dice.choice(UPDATES)};"
        )
    return script


def random_system(dice: Random) -> str:
    chooser = dice.choice(ROLES)
    again, last = (conversation(dice, name, chooser) for name in ("a", "b"))
    if dice.random() < 0.5:
        # The chooser waits for an answer before it has asked.
        statements = dice.choice([again, last])[chooser]
        statements.insert(1, statements.pop(dice.randint(2, 3)))
    delivery = "delivery unordered;" if dice.random() < 0.25 else ""
    text = f"system S {{ invariant low: {dice.choice(INVARIANTS)}; {delivery} }}\n"
    for role in ROLES:
        text += f"""
            local protocol S at {role}(role A, role B, role C) {{
              var n: int = 0; var m: int = 0;
              rec X {{
                choice at {chooser} {{ {" ".join(again[role])} continue X; }}
                or {{ {" ".join(last[role])} }}
              }}
            }}"""
    return text
