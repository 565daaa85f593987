import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tokenflow import TokenflowError
from tokenflow.settings import yaml_file

CONFIG = "# café\ninputs: [a, é]\ntrain:\n  vocab_size: 50_304\n  sample: 0.5\n  capcode: yes\n"


@pytest.mark.parametrize(
    "data",
    [
        CONFIG,
        CONFIG.replace("\n", "\r\n").rstrip(),
        f"---\n{CONFIG}---\n",
        *(
            CONFIG.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        CONFIG.encode().replace(b"caf\xc3\xa9", b"caf\xe9"),
        CONFIG.encode().replace(b"yes", b"yes  # it's caf\xe9"),
        CONFIG.encode("utf-32-be"),
    ],
    ids=range(11),
)
def test_as_people_save_it(save, data):
    assert yaml_file.load(save("a.yaml", data)) == yaml.safe_load(CONFIG)


def test_values_that_yaml_would_misread_stay_text(save):
    loaded = yaml_file.load(save("a.yaml", "a: 0100\nb: 1:30\nc: 2024-01-02\nd: 0\ne: ="))
    assert loaded == {"a": "0100", "b": "1:30", "c": "2024-01-02", "d": 0, "e": "="}


def test_a_key_is_never_true_or_false(save):
    assert yaml_file.load(save("a.yaml", "dev: {no: a, on: no}")) == {
        "dev": {"no": "a", "on": False}
    }


def test_the_replacement_character_can_be_spelled_out(save):
    assert yaml_file.load(save("a.yaml", r'a: "\uFFFD"')) == {"a": "\ufffd"}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 30))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: 1\nb:\n  c: 1\n  c: 2\n", "line 4: c is set twice"),
        ("a:\n\tb: 1\n", "line 2: .*tabs"),
        ("a: 1\ninputs: *.txt\n", "line 2: .*needs quotes"),
        ('a: "\\p{L}"\n', "line 1: .*single quotes"),
        ('a: "open\nb: 1\n', "line 1: .*quoted"),
        ("a: 1\nb: \x01\n", "line 2"),
        (b"a: 1\nb: caf\xe9\n", "line 2: .*UTF-8"),
        (b"a: 1\nb: ['x # caf\xe9']\n", "line 2: .*UTF-8"),
        (b"a: 1\nb: |\n  # caf\xe9\n", "line 2: .*UTF-8"),
        ("a: !!python/object/apply:os.getcwd []\n", "line 1"),
        ("a: !!int x\n", "not valid YAML"),
        ("a: " + "[" * 10_000, "not valid YAML"),
        ("a: &a [*a]", "aliases"),
        (BOMB, "aliases"),
        ("", "name: value"),
        ("a:1", "name: value"),
        ("a: 1\n---\nb: 2\n", "one set"),
    ],
    ids=range(17),
)
def test_mistakes_are_explained(save, data, message):
    with pytest.raises(TokenflowError, match=rf"a\.yaml.*{message}"):
        yaml_file.load(save("a.yaml", data))


def test_a_missing_file(tmp_path):
    with pytest.raises(TokenflowError, match="No such file"):
        yaml_file.load(tmp_path / "a.yaml")


@given(
    st.integers(0, 80),
    st.integers(0, 4),
    st.binary(max_size=2) | st.sampled_from([b"!", b"&", b"{"]),
)
def test_damage_never_crashes(tmp_path_factory, at, size, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_bytes(CONFIG.encode()[:at] + junk + CONFIG.encode()[at + size :])
    try:
        assert isinstance(yaml_file.load(path), dict)
    except TokenflowError as error:
        assert "damaged.yaml" in str(error)
