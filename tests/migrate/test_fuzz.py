"""Damaged sources are converted or reported, and what is written is always a spec that loads."""

import ast
import contextlib
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from opgen.commands._progress import progress_bar
from opgen.cxx.tokens import tokenize_text
from opgen.diagnostics import OpgenError
from opgen.migrate.output import apply_changes, plan_changes
from opgen.migrate.run import migrate
from opgen.spec.load import load_specs

# Set it higher to fuzz for longer.
ROUNDS = int(os.environ.get("OPGEN_FUZZ_ROUNDS", "40"))
SOURCES = ["damp_op", "curve_op", "pile_op", "stamp_op", "affine_op", "executor_ops", "../custom/custom_ops"]
STRAYS = [*"(){}[]<>,;:*&=.\"'#\\\0é", "::", "->", "template", "class", "operator", "else", "\n#if 1\n", "_0"]


def damaged(text, rng):
    words = [token.space + token.text for token in tokenize_text(text)]
    for _ in range(rng.choice([1, 1, 2, 5])):
        place, other = rng.randrange(len(words)), rng.randrange(len(words))
        words[place : place + rng.choice([0, 1, 1, 2, 4])] = rng.choice(
            [[], [" " + rng.choice(STRAYS)], [words[other]], words[other : other + 6]]
        )
    return "".join(words)


@pytest.mark.parametrize("seed", sorted({*range(ROUNDS), 758, 1998, 4224, 4674}))
def test_damaged_cpp(seed, fixtures, tmp_path):
    rng = random.Random(seed)
    name = rng.choice(SOURCES)
    originals = sorted((fixtures / "operators" / name).parent.glob(Path(name).name + ".*"))
    shutil.copytree(fixtures / "operators" / "math", tmp_path / "math")
    copies = [Path(shutil.copy(path, tmp_path)) for path in originals]
    victim = rng.choice(copies)
    victim.write_text(damaged(victim.read_text(), rng), encoding="utf-8")
    try:
        migration = migrate(copies, (), None, progress_bar)
    except OpgenError as error:
        assert "register no operator" in str(error)
        return
    assert not any("__opgen" in text for op in migration.ops for text in op.files.values())
    apply_changes(plan_changes(migration, tmp_path / "specs", force=False, remove=False))
    assert not load_specs([tmp_path]).diagnostics


@pytest.mark.parametrize("seed", range(ROUNDS // 4))
def test_damaged_rules(seed, fixtures, tmp_path):
    rng = random.Random(seed)
    text = (fixtures / "rules/rules.py").read_text()
    words = re.findall(r"\s*(?:\w+|\S)", text)
    for _ in range(100):  # until the damage leaves valid Python
        changed = list(words)
        place = rng.randrange(len(words))
        changed[place : place + rng.randrange(3)] = rng.choices(words, k=rng.randrange(3))
        with contextlib.suppress(SyntaxError):
            ast.parse("".join(changed))
            break
    path = tmp_path / "rules.py"
    path.write_text("".join(changed))
    migration = migrate([path], (), fixtures / "rules/ops", progress_bar)
    apply_changes(plan_changes(migration, tmp_path / "specs", force=False, remove=True))
    assert not load_specs([tmp_path]).diagnostics
    left = path.read_text()
    assert left.count("\n@") == "".join(changed).count("\n@") - migration.count("converted")
    assert migration.problems or ast.parse(left)
