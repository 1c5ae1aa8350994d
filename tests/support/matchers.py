"""Random labels and matchers, from so few words that they often match."""

from protocols.matchers import Matcher

NAMES = ("team", "env", "job", "zone")
VALUES = ("db", "db1", "web", "DB", "é", "a\nb", 'say "x", \\d')
REGEXES = (
    *("db", "db.*", "db|web", "", ".*", ".+", "(?i)db", r"db\d?", "[[:alpha:]]+", r"\pL", ".", "(?s)a.b", "a.b"),
    *(r"\w+", "^web$", "b", "|web", r'\Qsay "x"\E.*', "[^d].*", r"a$\nb", r"(?P<n>db)\b", r"\x{e9}|d{1,2}b"),
)


def random_labels(chance):
    return {name: chance.choice(VALUES[: chance.choice((3, 7))]) for name in NAMES if chance.random() < 0.7}


def random_matchers(chance, least=1, most=3):
    operators = chance.choices(("=", "!=", "=~", "!~"), (3, 1, 3, 1), k=chance.randint(least, most))
    return tuple(
        Matcher(chance.choice(NAMES), operator, chance.choice(REGEXES if "~" in operator else ("", "db", *VALUES)))
        for operator in operators
    )
