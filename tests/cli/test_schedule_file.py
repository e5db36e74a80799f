import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from timekept.adapters.cli.schedule_file import SCHEDULE, ScheduleFile, dump
from timekept.adapters.cli.yaml_nodes import InvalidFile

CLEAN = """\
workspace: default
schedules:
  - name: Köln
    agent: reporter
    calendar:
      kind: weekly
      day: monday
      hour: 6
    ends_at: "2099-01-01T00:00:00Z"
    spread_seconds: 900
    suite: {name: smoke, version: "1.10"}
    exclude: {dates: ["2098-12-27"], holidays: "NO"}
    input:
      prompt: |
        Two
        lines
"""


def read(text):
    return ScheduleFile(text.encode()).schedules


def input_of(value):
    return read(f"schedules:\n- input:\n    value: {value}\n")[0]["input"]["value"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace('"', "").encode(),
        f"---\n# Ours\n{CLEAN}---\n".encode(),
        CLEAN.replace("monday", "Mon").replace("hour: 6", "Hour:\t06:00 ").replace("900", "15m").encode(),
        CLEAN.replace("    input:", "    max_runs:\n    input:").encode(),
        json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
        CLEAN.replace("Köln", "Ko\u0308ln\xa0").encode(),
    ],
    ids=["clean", "bom", "utf-16", "crlf", "unquoted", "markers", "typed", "empty field", "json", "nfd"],
)
def test_a_file_as_people_save_it_equals_the_clean_one(content):
    assert ScheduleFile(content).schedules == yaml.safe_load(CLEAN)["schedules"]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("hour: 6", "hour: 06:30", 8, "calendar.hour: '06:30' is not a whole hour; use a cron"),
        ("hour: 6", "huor: 6", 8, "did you mean hour?"),
        ("hour: 6", "hour: 6\n      hour: 7", 9, "already on line 8"),
        ("hour: 6", "hour: 6\n      Hour: 7", 9, "already on line 8"),
        ("hour: 6", "expression: */5 * * * *", 8, "put quotes around"),
        ("hour: 6", "hour: [6, 18]", 8, "a single value"),
        ("      day", "\tday", 7, "spaces, not tabs"),
        ("kind: weekly", "kind:\xa0weekly", 6, "no-break"),
        ("workspace", "```yaml\nworkspace", 1, "Markdown"),
        ("Köln", "Report: Köln", 3, "holds a colon"),
        ("Köln", "“Köln”", 3, "typographic quotes"),
        ("Köln", "!!python/name:os.system", 3, "tags"),
        ("T00:00:00Z", "", 9, "date and time with its zone"),
        ("2098-12-27", "01/02/2098", 12, "year first"),
        ("lines\n", "lines\n---\nschedules: []", 18, "second document"),
        ("lines\n", "lines\n      to: {{ user }}", 17, "put quotes around"),
        ("lines\n", "lines\n      to: &loop [*loop]", 17, "no complete anchor"),
        ("lines\n", f"lines\n      to: {'[' * 100_000}", 17, "limit of 64 levels"),
        (CLEAN, "# Nothing\n", 1, "empty"),
        (CLEAN, "workspace: default\nschedules:\n", 1, "write `schedules: []`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_error_names_its_line_and_cause(old, new, line, cause):
    with pytest.raises(InvalidFile) as caught:
        read(CLEAN.replace(old, new))
    assert cause in str(caught.value)
    assert caught.value.line == line


def test_a_file_in_a_legacy_encoding_is_refused():
    with pytest.raises(InvalidFile, match="save the file as UTF-8") as caught:
        ScheduleFile(CLEAN.encode("cp1252"))
    assert caught.value.line == 3


def test_aliases_and_merges_are_written_out():
    first, second = read("schedules:\n- &base {name: a, agent: x, input: {n: 1}}\n- {name: b, <<: *base}")
    assert second == first | {"name": "b"}


def test_aliases_cannot_blow_a_small_file_up():
    levels = "".join(f"    k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(60))
    with pytest.raises(InvalidFile, match="limit of 1 MiB"):
        read(f"schedules:\n- input:\n    k0: &k0 x\n{levels}")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("06:00", '"06:00"'),
        ("12:30", '"12:30"'),
        ("2027-12-27", '"2027-12-27"'),
        ("1.2.3", '"1.2.3"'),
        ("Monday", '"Monday"'),
        ("'007'", '"007"'),
        ('" padded "', '" padded "'),
        ("1.0", "1.0"),
        ("1e-5", "1e-05"),
        ("123456789012345678901234567890", "123456789012345678901234567890"),
        ("True", "true"),
        ("", "null"),
        ("{on: 1, 2: y, Key-Name: ~}", '{"on": 1, "2": "y", "Key-Name": null}'),
    ],
)
def test_job_input_keeps_its_meaning(written, meant):
    assert json.dumps(input_of(written)) == meant


@pytest.mark.parametrize(
    "written",
    [
        "NO",
        "off",
        "007",
        "1.10",
        "+4930123",
        "0x1F",
        "1_000",
        "12e3",
        ".inf",
        "0.12345678901234567891",
        "1e+999",
    ],
)
def test_job_input_that_could_mean_two_things_is_refused(written):
    with pytest.raises(InvalidFile, match=r"input\.value: .* in quotes"):
        input_of(written)


_TEXTS = (
    st.text()
    | st.text("01.e+-_:xX \n\t#'\"\\\u202e\x85\xa0\ufeff😀")
    | st.sampled_from(["NO", "<<", "~", "1e3", "="])
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXTS, inner),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(_TEXTS, _VALUES, min_size=1, max_size=3))
def test_an_exported_input_reads_back_the_same_here_and_in_other_readers(input):
    text = dump("default", [dict.fromkeys(SCHEDULE) | {"name": "a", "input": input}])
    assert json.dumps(read(text)[0]["input"]) == json.dumps(input)
    assert yaml.safe_load(text)["schedules"][0]["input"] == input
    assert not set(text) & set("\x1b\u202e\x85")
