import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook.model.errors import InputError
from webhook.model.selectors import Requirement, parse_selector, selector_of

LABELS = {"tier": "db", "example.com/size": "10", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("tier", True),
        ("!tier", False),
        ("! spot", True),
        ("tier == db", True),
        ("tier=DB", False),
        ("tier!=db", False),
        ("absent!=db", True),
        ("empty=", True),
        ("absent=", False),
        ("empty in ()", True),
        ("tier in (web, db), empty", True),
        ("tier notin (web,db)", False),
        ("absent notin(a)", True),
        ("example.com/size>9", True),
        ("example.com/size<10", False),
        ("tier>1", False),
        ("absent<1", False),
        ("tier=db,tier=web", False),
    ],
)
def test_the_string_form(text, matches):
    assert parse_selector(text).matches(LABELS) is matches


@pytest.mark.parametrize(
    "text",
    ["a,", ",", "=b", "a=b=c", "a=b*", "a in b", "a in (b", "a in (b c)", "!a=b", "a>b", "a>", "A.com/b", "a" * 64],
)
def test_what_is_no_selector_is_refused(text):
    with pytest.raises(InputError, match="not a label selector"):
        parse_selector(text)


@pytest.mark.parametrize(
    ("operator", "values"), [("NotIn", ()), ("Exists", ("db",)), ("Gt", ("x",)), ("Lt", ("1", "2")), ("Is", ("db",))]
)
def test_an_invalid_requirement_makes_the_selector_match_nothing(operator, values):
    selector = selector_of({}, (Requirement("tier", operator, values),))
    assert not selector.matches(LABELS)
    assert not selector.matches({})


_KEYS, _VALUES = st.sampled_from(["a", "in", "x.io/b"]), st.sampled_from(["1", "v", "notin"])


@given(
    st.dictionaries(_KEYS, _VALUES),
    st.lists(st.tuples(_KEYS, st.booleans(), st.sets(_VALUES)), max_size=3),
    st.sampled_from([",", " , "]),
)
def test_a_selector_is_the_conjunction_of_its_clauses(labels, clauses, comma):
    written, holds = [], []
    for key, wanted, values in clauses:
        if values:
            written.append(f"{key} {'in' if wanted else 'notin'} ({comma.join(sorted(values))})")
            holds.append(any((key, value) in labels.items() for value in values) == wanted)
        else:
            written.append(key if wanted else f"!{key}")
            holds.append((key in labels) == wanted)
    assert parse_selector(comma.join(written)).matches(labels) == all(holds)


@given(st.dictionaries(_KEYS, _VALUES), st.dictionaries(_KEYS, _VALUES))
def test_match_labels_is_a_subset_test(wanted, labels):
    assert selector_of(wanted).matches(labels) == (wanted.items() <= labels.items())
