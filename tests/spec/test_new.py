import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from opgen.spec.keys import BACKEND_KEYS, ENTRY_KEYS, INFER_META_KEYS, KERNEL_KEYS


@pytest.fixture
def validator(run):
    schema = json.loads(run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_a_new_spec_passes_and_links_the_schema(spec, run, validator):
    assert run("new", "my_op").exit_code == 0
    text = spec.with_name("my_op.yaml").read_text()
    linked = spec.parent / text.splitlines()[0].partition("$schema=")[2]
    assert json.loads(linked.read_text()) == validator.schema
    validator.validate(yaml.safe_load(text))
    assert run("check", "--specs-only", "--all").exit_code == 0


def test_new_overwrites_nothing(spec, run):
    spec.write_text(text := "- {op: b, args: (Tensor x), output: Tensor}\n")
    spec.with_name("opgen.schema.json").write_text("mine")
    assert "exists already" in run("new", "a").stderr
    assert "defined already" in run("new", "b").stderr
    assert run("new", "c").exit_code == 0
    assert (spec.read_text(), spec.with_name("opgen.schema.json").read_text()) == (text, "mine")


@pytest.mark.parametrize("name", ["../up", "my-op", "class", "é", "", "op_compat"])
def test_new_refuses_bad_names(spec, run, name):
    assert run("new", name).exit_code == 2
    assert list(spec.parent.parent.rglob("*")) == [spec.parent]


def test_the_schema_has_hover_text_for_every_key(validator):
    schema = validator.schema
    for keys, node in ((ENTRY_KEYS, schema["items"]), (BACKEND_KEYS, schema["definitions"]["backend"])):
        assert {name: each["description"] for name, each in node["properties"].items()} == {
            name: key.doc for name, key in keys.items()
        }


@pytest.mark.parametrize(
    ("more", "valid"),
    [
        ("kernel: {dtypes: [Float32], backends: {cpu: , npu: {dtypes: [int8]}}}", True),
        ("kernel: {dtypes: [float32], backends: [cpu: {any_backend: x}, gpu]}", True),
        ("kernel: {backends: {gpu: [{dtypes: [int8], register_as: KPS}]}}", True),
        ("kernel: {dtypes: [half]}", False),
        ("kernel: {backends: {cpu: {dtype: [int8]}}}", False),
        ("kernel: a", False),
        ("optinal: x", False),
        ("backward_op: b", False),
    ],
)
def test_the_schema_agrees_with_the_loader(load, validator, more, valid):
    text = f"- op: a\n  args: (Tensor x)\n  output: Tensor\n  {more}\n"
    assert validator.is_valid(yaml.safe_load(text)) == (not load(text).diagnostics) == valid


def test_the_library_fits_the_schema(validator):
    files = list((Path(__file__).parents[2] / "op_specs").rglob("*.yaml"))
    assert files
    for file in files:
        validator.validate(yaml.safe_load(file.read_bytes()))


def test_the_manual_has_every_key_and_a_sound_example(spec, run):
    pages = [
        (Path(__file__).parents[2] / "docs" / name).read_text("utf-8") for name in ("spec.md", "import.md")
    ]
    added = [name for keys in (ENTRY_KEYS, KERNEL_KEYS, INFER_META_KEYS) for name in keys if keys[name].added]
    assert [name for name in (*added, *BACKEND_KEYS) if f"{name}`" not in "".join(pages)] == []
    spec.write_text(pages[0].split("```yaml\n")[1].split("```")[0])
    assert run("check", "--specs-only").stderr.endswith("read 1 entry in 1 file\nno findings\n")
