import os
import subprocess
import sys
import textwrap
from dataclasses import field, make_dataclass
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

from karmic_sim.base.errors import SpecificationError
from karmic_sim.identity.fingerprint import fingerprint

STUDY = """
import dataclasses, enum, functools, typing
import numpy as np
import helper

SCALE = 2.5
UNUSED = 10
NAMES = {"a", "b", "c"}

class Mode(enum.Enum):
    FAST = 11

class Pair(typing.NamedTuple):
    left: int = 12

@functools.lru_cache
def cached(x):
    return x * SCALE + 13

def even(k):
    return k == 0 or odd(k - 1)

def odd(k):
    return k != 0 and even(k - 14)

def shifted(by):
    return lambda x, gain=15: gain * x + by

first, second = (lambda x: x + 16), (lambda x: x + 17)

class Base:
    __slots__ = ()
    level = 18

    def __call__(self):
        return 19

@dataclasses.dataclass(frozen=True)
class Model(Base):
    width: float = 20

    @functools.cached_property
    def table(self):
        return np.arange(21)

    @staticmethod
    def lazy():
        import late
        return late.VALUE

    def fit(self, x):
        "Documentation."
        known = [name in NAMES and name in {"p", "q"} for name in x]
        return cached(1), even(2), helper.used(x), np.sin(x), second, Mode.FAST, Pair(), known

@functools.singledispatch
def generic(x):
    return x

@generic.register
def _(x: int):
    return 28

subject = [Model(), shifted(22), functools.partial(max, 23)]
subject += [np.vectorize(lambda x: x + 24), generic]
"""
FILES = {
    "study": STUDY,
    "helper": "def used(x):\n    return x + 25\n\ndef spare(x):\n    return x + 26\n",
    "late": "VALUE = 27\n",
}


@pytest.fixture
def subject(tmp_path_factory, monkeypatch):
    """Load the study from a new folder, with one piece of its text replaced."""

    def load(old="", new="", *, source=True):
        folder = tmp_path_factory.mktemp("study")
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        monkeypatch.syspath_prepend(folder)
        module = ModuleType(f"_karmic_study_{folder.name}")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        file = folder / "study.py"
        exec(compile(file.read_text(), file if source else "<cell>", "exec"), vars(module))
        return module.subject

    yield load
    for name in FILES:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("source", [True, False])
@pytest.mark.parametrize(
    "old, new",
    [
        ("2.5", "2.6"),
        ("= 20", "= 20.0"),
        ('"c"', '"d"'),
        ('"q"', '"r"'),
        ("np.sin", "np.cos"),
        *((str(number), "99") for number in (11, 12, 13, 14, 15, *range(17, 26), 27, 28)),
    ],
)
def test_an_edit_to_anything_that_is_read_is_noticed(subject, old, new, source):
    assert fingerprint(subject(source=source)) != fingerprint(subject(old, new, source=source))


@pytest.mark.parametrize("source", [True, False])
@pytest.mark.parametrize(
    "old, new",
    [
        ("", ""),
        ("UNUSED = 10", "UNUSED = 99"),
        ("x + 16", "x + 9999"),
        ("26", "99"),
        ("\ndef even(k):", "\n\n# A comment.\ndef even(k):  # Another.\n"),
    ],
)
def test_location_comments_and_unread_code_do_not_count(subject, old, new, source):
    assert fingerprint(subject(source=source)) == fingerprint(subject(old, new, source=source))


def test_docstrings_and_annotations_do_not_count(subject):
    plain = fingerprint(subject())
    assert fingerprint(subject("Documentation.", "Other words.")) == plain
    assert fingerprint(subject("odd(k):", "odd(k: int) -> bool:")) == plain


def test_use_does_not_change_a_fingerprint(subject):
    loaded = subject()
    before = fingerprint(loaded)
    assert len(loaded[0].table) == 21
    loaded[3]([1, 2])
    assert fingerprint(loaded) == before


def test_a_file_edited_after_loading_does_not_speak_for_the_loaded_code(subject):
    edited = fingerprint(subject("+ 13", "+ 99"))
    loaded = subject()
    with open(loaded[1].__code__.co_filename, "w") as file:  # noqa: PTH123
        file.write(STUDY.replace("+ 13", "+ 99"))
    assert fingerprint(loaded) != edited


def test_processes_with_different_hash_seeds_agree(tmp_path):
    extra = """
        import pandas as pd
        from scipy import stats
        from sklearn.ensemble import RandomForestClassifier
        from karmic_sim.identity.fingerprint import fingerprint
        forest = RandomForestClassifier(2, random_state=0).fit([[0], [1], [2]], [0, 1, 1])
        laws = stats.norm(1, 2), stats.t, stats.multivariate_normal([0, 0])
        print(fingerprint(subject, laws, forest, pd.DataFrame({"a": ["x", None]})))
    """
    for name, text in (FILES | {"study": STUDY + textwrap.dedent(extra)}).items():
        (tmp_path / f"{name}.py").write_text(text)
    printed = {
        subprocess.check_output(
            [sys.executable, tmp_path / "study.py"], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert [len(text.strip()) for text in printed] == [32]


def built_in(*fields, module="karmic_sim.laws", revision=1):
    kind = make_dataclass("Law", fields, namespace={"revision": revision}, frozen=True)
    kind.__module__ = module
    return kind


def test_a_built_in_counts_by_name_revision_and_changed_parameters():
    prior = ("prior", float, 0.5)
    plain = fingerprint(built_in(prior)(0.3))
    assert fingerprint(built_in(prior, module="karmic_sim.moved")(0.3)) == plain
    assert fingerprint(built_in(prior, ("added", int, 2))(0.3, 2)) == plain
    assert (
        fingerprint(built_in(prior, ("note", str, field(compare=False, default="")))(0.3, "x"))
        == plain
    )
    assert fingerprint(built_in(prior)(0.4)) != plain
    assert fingerprint(built_in(prior, revision=2)(0.3)) != plain


def test_different_values_differ():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]})
    values = [
        *(None, True, 1, "1", b"1", 0.3, 0.1 + 0.2, [1], [[1]], [1, [2]], [[1], 2], {1}, {1: 1}),
        *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.ma.masked_equal([0, 1], 0)),
        *(frame, frame[::-1], frame.rename(columns={"a": "c"}), frame.assign(b=["x", "z"])),
        *(frame.astype({"b": "category"}), np.sin, np.cos, np.mean, np.ma.mean, np, pd),
        *(np.random.default_rng(0), np.random.default_rng(1), range(2), range(3)),
    ]
    assert len({fingerprint(value) for value in values}) == len(values)


def test_equal_values_are_alike():
    grid, row = np.arange(6.0).reshape(2, 3), [1, 2]
    assert fingerprint(2, 0.5, "a") == fingerprint(np.int64(2), np.float32(0.5), np.str_("a"))
    assert fingerprint(1) != fingerprint(1.0)
    assert fingerprint(grid) == fingerprint(np.asfortranarray(grid))
    assert fingerprint([row, row]) == fingerprint([[1, 2], [1, 2]])


def test_scikit_learn_estimators_count_by_parameters_and_by_what_they_learnt():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    def model(c=1.0):
        return make_pipeline(LogisticRegression(C=c))

    x = [[0], [1], [2]]
    assert fingerprint(model()) == fingerprint(model(1.0)) != fingerprint(model(2.0))
    assert fingerprint(model().fit(x, [0, 1, 1])) != fingerprint(model().fit(x, [0, 0, 1]))


def test_predicting_does_not_change_a_fitted_model():
    from sklearn.neighbors import KNeighborsClassifier

    x = np.arange(100.0)[:, None]
    model = KNeighborsClassifier().fit(x, x[:, 0] > 30)
    before = fingerprint(model)
    model.predict_proba(x)
    assert fingerprint(model) == before


def test_cyclic_data_is_hashed():
    def clique(size):
        nodes = [[] for _ in range(size)]
        for node in nodes:
            node.extend(nodes)
        return nodes

    assert fingerprint(clique(30)) == fingerprint(clique(30)) != fingerprint(clique(31))


def test_something_without_a_state_is_named():
    stream = (k for k in range(3))

    def draw():
        return next(stream)

    with pytest.raises(SpecificationError, match=r"type generator.*draw\(\) → stream"):
        fingerprint(draw)


def test_a_second_mention_says_which_function_is_meant():
    one, two = (lambda: 1), (lambda: 2)
    assert fingerprint([one], two, one) != fingerprint([one], two, two)
