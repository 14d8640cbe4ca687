import subprocess
import sys
from types import ModuleType

import pytest

from karmic_sim.base.errors import SpecificationError
from karmic_sim.engine.packing import pack

FILES = {
    "study.py": """
import dataclasses, enum, functools, threading
import packed_helper
from packed_helper import square

LOCK = threading.Lock()

class Mode(enum.Enum):
    FAST = 1

@functools.lru_cache(maxsize=None)
def fibonacci(k):
    return k if k < 2 else fibonacci(k - 1) + fibonacci(k - 2)

@dataclasses.dataclass(frozen=True)
class Own:
    shift: object

    @functools.cached_property
    def table(self):
        return fibonacci(80)

    def __call__(self):
        from packed_package.inner import late
        with LOCK:
            return self.table, self.shift(1), square(3), packed_helper.cube(2), late(), Mode(1).name

@functools.singledispatch
def following(x):
    return x + 1

@following.register
def _(x: str):
    return following(int(x))

job = Own(lambda x: following(str(x)))
""",
    "packed_helper.py": """
import functools, packed_cycle
STREAM = (k for k in range(3))
square = lambda x: x * x

@functools.cache
def cube(x):
    return x ** packed_cycle.POWER
""",
    "packed_cycle.py": "import packed_helper\nPOWER = 3\n",
    "packed_package/__init__.py": "",
    "packed_package/inner.py": "def late():\n    from .deeper import WORD\n    return WORD\n",
    "packed_package/deeper.py": "WORD = 'late'\n",
}


def test_the_users_code_runs_where_none_of_its_files_are(tmp_path, monkeypatch):
    (tmp_path / "packed_package").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    module = ModuleType("_karmic_study_packed")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(FILES["study.py"], vars(module))
    program = (
        "import sys; from karmic_sim.engine.packing import unpack; "
        "print(*unpack(sys.stdin.buffer.read())[0]())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], input=pack({0: module.job}))
    assert printed.split() == [b"23416728348467685", b"2", b"9", b"8", b"late", b"FAST"]


def test_an_object_that_cannot_travel_is_named_with_its_cell(toy):
    jobs, _ = toy.study()
    jobs[1].hook = (k for k in range(3))
    with pytest.raises(SpecificationError, match=r"'generator' object.*n=2, cell 0"):
        pack(dict(enumerate(jobs)))
