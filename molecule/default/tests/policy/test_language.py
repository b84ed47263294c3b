"""Larkpool's idea of HTCondor's two languages, against HTCondor's own parsers."""

import json
import random
import re

from ansible_collections.larkpool.htcondor.plugins.module_utils import classad_syntax
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import classad_string, literal, render
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import knob_names
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.knob_check import check_knobs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SEEDED = settings(
    derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
SEPARATOR = "=== next ==="
PIECES = [*"ab1 \t#\\\"'$()@=:,[]{}%é中", "@end", "@end1", "$(A)", "$$(B)", "$ENV(HOME)", "if ", "use ", "@=", "\\\\"]
LINES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).map(str.strip).filter(bool)
# Among several lines, a comment or a final backslash means what it does in any HTCondor file.
PLAIN_LINES = LINES.filter(lambda line: line[0] != "#" and line[-1] != "\\")


def read_back(host, knobs, *names, options=""):
    """What the real condor_config_val makes of a file with nothing but these knobs."""
    host.write("/tmp/knobs.conf", render(knobs))
    script = f"for name; do condor_config_val {options} $name; echo '{SEPARATOR}'; done"
    output = host.run(["env", "CONDOR_CONFIG=/tmp/knobs.conf", "sh", "-c", script, "sh", *(names or knobs)]).stdout
    return [value.removesuffix("\n") for value in output.split(f"{SEPARATOR}\n")[:-1]]


def numbered(values):
    return {f"KNOB_{number}": value for number, value in enumerate(values)}


@SEEDED
@given(st.lists(LINES, min_size=10, max_size=10))
def test_one_line_reads_back_as_it_stands(host, lines):
    assert read_back(host, numbered(map(literal, lines))) == lines


@SEEDED
@given(st.lists(st.lists(PLAIN_LINES, min_size=2, max_size=4), min_size=6, max_size=6), st.sampled_from(["\n", "\r\n"]))
def test_several_lines_read_back_and_set_nothing_else(host, blocks, newline):
    knobs = numbered(literal(newline.join(lines) + newline) for lines in blocks)
    assert read_back(host, knobs) == ["\n".join(lines) for lines in blocks]


@SEEDED
@given(st.lists(PLAIN_LINES, min_size=6, max_size=6))
def test_a_quoted_string_evaluates_to_its_text(host, texts):
    knobs = numbered(literal(classad_string(text)) for text in texts)
    host.write("/tmp/strings.ad", "".join(f"A = {{{value}}}\n\n" for value in read_back(host, knobs)))
    found = json.loads(host.out("condor_status -ads:long /tmp/strings.ad -sort no -json"))
    assert [ad["A"] for ad in found] == [[text] for text in texts]


def test_yaml_values_mean_the_same_to_htcondor(host):
    cases = {
        "FLAG": (False, "False"),
        "WHOLE": (2**40, "1099511627776"),
        "FRACTION": (0.25, "0.25"),
        "SEVERAL": (["a", 2, True], "a, 2, True"),
        "lower_Case": ("a # not a comment", "a # not a comment"),
        "SLASH": ("C:\\temp\\", "C:\\temp\\"),
        "MACRO": ("$(LOWER_CASE)/$(SLASH)/$(ABSENT:x)", "a # not a comment/C:\\temp\\/x"),
        "PASTED": ("a && \\\r\n  # why\r\n  b ||\r\n\r\n  c\r\n", "a && b ||\nc"),
        "LAST_LINE": ("a\nb\\", "a\nb\\"),
        "NOTHING": (None, None),
    }
    found = read_back(host, {name: value for name, (value, _) in cases.items()})
    assert found == [expected or "" for _, expected in cases.values()]


def test_prefixes_and_templates(host):
    knobs = {"A": 1, "schedd.A": 2, "use role": ["Submit", "Execute"], "use feature:PartitionableSlot(1, 50%)": True}
    assert read_back(host, knobs, "A", options="-subsystem SCHEDD") == ["2"]
    a, daemons, slot = read_back(host, knobs, "A", "DAEMON_LIST", "SLOT_TYPE_1")
    assert (a, daemons.split(), slot) == ("1", ["MASTER", "SCHEDD", "STARTD"], "50%")


def test_no_default_is_called_a_mistake_and_each_is_in_the_catalogue(host):
    dump = host.out("CONDOR_CONFIG=/dev/null condor_config_val -dump")
    defaults = dict(re.findall(r"^(\w+) = ?(.*)$", dump, re.M))
    assert len(defaults) > 1000
    assert [found for found in check_knobs(defaults) if not found.warning] == []
    assert [name for name in defaults if not knob_names.is_known(name.upper())] == []


VALUES = ["a", "MY.b", "1", "2.5", "1e3", ".5", "-1", '"s"', '"a\\"b"', "'q r'", "true", "undefined", "[a = 1; b = a]"]
OPERATORS = ["&&", "||", "==", "=?=", "=!=", "is", "isnt", "<", ">=", "+", "-", "*", "/", "%", "<<", ">>>", "^"]
STRAYS = [
    *"()[]{},;.?:=!~\"'#$@\\",
    "1.",
    "010",
    "0x1F",
    "4G",
    "and",
    "=<",
    "?:",
    "/* c */",
    "// c",
    "/*",
    *OPERATORS,
    *VALUES,
]


def expression(rng, depth):
    def one():
        return expression(rng, depth - 1)

    forms = [
        lambda: [*one(), rng.choice(OPERATORS), *one()],
        lambda: [*one(), rng.choice(OPERATORS), *one()],
        lambda: ["(", *one(), "?", *one(), ":", *one(), ")"],
        lambda: [rng.choice("-!~+"), *one()],
        lambda: [*one(), "?:", *rng.choice([["(", *one(), ")"], [rng.choice(VALUES)]])],
        lambda: ["f", "(", *one(), ",", *one(), ")"],
        lambda: ["{", *one(), ",", *one(), "}", "[", *one(), "]"],
        lambda: ["[", "x", "=", *one(), "]", ".", "x"],
    ]
    return rng.choice(forms)() if depth and rng.random() < 0.8 else [rng.choice(VALUES)]


def parses(text):
    try:
        classad_syntax.parse(text)
    except classad_syntax.ExpressionError:
        return False
    return True


# The function that daemons call on a knob. No tool or binding gives its verdict on thousands of texts.
REAL_PARSER = """
import ctypes, glob, json, sys
library = ctypes.CDLL(glob.glob("/usr/lib/libcondor_utils_*.so")[0])
parse = library._Z20ParseClassAdRvalExprPKcRPN7classad8ExprTreeE
library._Z15ClassAdReconfigv()
print(json.dumps([not parse(text.encode(), ctypes.byref(ctypes.c_void_p())) for text in json.load(sys.stdin)]))
"""


def real_verdicts(host, texts):
    return dict(zip(texts, json.loads(host.out(["python3", "-c", REAL_PARSER], input=json.dumps(texts))), strict=True))


def test_both_parsers_take_well_formed_expressions(host):
    rng = random.Random(1)
    verdicts = real_verdicts(host, [" ".join(expression(rng, 3)) for _ in range(5000)])
    assert [text for text, fine in verdicts.items() if not (fine and parses(text))] == []


def test_no_damaged_expression_gets_past_the_checker(host):
    rng = random.Random(2)
    texts = []
    for _ in range(20_000):
        tokens = expression(rng, 2)
        for _ in range(rng.choice([1, 2])):
            at = rng.randrange(len(tokens) + 1)
            tokens[at : at + rng.randrange(2)] = rng.sample(STRAYS, rng.randrange(2))
        texts.append("(" + rng.choice([" ", " ", ""]).join(tokens) + "\n)")
    verdicts = real_verdicts(host, texts)
    assert [text for text, fine in verdicts.items() if not fine and parses(text)] == []
    # The real parser lets a little nonsense through, such as `a ? + : b` and `-0x1F`. The checker refuses that too.
    taken = [text for text, fine in verdicts.items() if fine]
    assert len(taken) > 2000
    assert sum(map(parses, taken)) > 0.97 * len(taken)
