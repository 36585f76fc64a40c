import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from posesweep.experiments.cli import app
from posesweep.experiments.inputs import checked_spec
from posesweep.experiments.spec import load_source
from posesweep.experiments.spec_files import apply_overrides, parse_overrides, preset_names
from posesweep.platform.search.simulation import first_proposals


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def spec_of(name, *overrides):
    return checked_spec(load_source(name, overrides, "sweep"), "sweep")


def refusal(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert (result.exit_code, result.stdout) == (2, ""), result.output
    return result.stderr


@pytest.mark.parametrize("preset", ["market-plus", "market-plus-cpu", "market-patn"])
def test_each_other_preset_is_valid_and_tries_its_own_settings_first(preset):
    spec = spec_of(preset, "data=x")
    first = spec.with_values(first_proposals(spec.study.search, 1)[0]).config
    own, tried = (one.loss.model_copy(update={"scales": "none"}).coefficients() for one in (spec.config, first))
    assert tried == pytest.approx(own, abs=1e-5) and first.optimizer == spec.config.optimizer


@pytest.mark.parametrize("preset", [name for name in preset_names() if name.startswith("text-")])
def test_each_text_preset_tries_its_own_weights_first(preset):
    spec = spec_of(preset, "data=x")
    assert spec.with_values(first_proposals(spec.study.search, 1)[0]).config == spec.config


@pytest.mark.parametrize(
    "preset", [name for name in preset_names() if not name.startswith(("reid-", "table-", "market-p", "text-"))]
)
def test_the_dsat_presets_try_the_papers_weights_first(preset):
    first = first_proposals(spec_of(preset, "data=x").study.search, 1)[0]
    paper = [0.166, 0.125, 0.042, 0.667] if preset == "deepfashion" else [0.083, 0.042, 0.042, 0.833]
    assert list(first["loss.weights"].values()) == pytest.approx(paper, abs=1e-3)
    assert first["generator.kernels"][:3] == [7, 5, 3]


@pytest.mark.parametrize(("preset", "size", "batch"), [("market", (128, 64), 16), ("deepfashion", (256, 176), 8)])
def test_the_paper_presets_hold_the_papers_settings(preset, size, batch):
    spec = spec_of(preset, "data=x")
    assert (spec.config.size, spec.config.batch_size, spec.config.steps) == (size, batch, 400 * 4000 // batch)
    assert (spec.config.loss.network, spec.study.search.objective) == ("vgg19.tv_in1k", "val/lpips")
    assert spec.config.optimizer.learning_rate == 2e-4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "sweep demo optimizer.lerning_rate=1",
            "optimizer.lerning_rate: unknown key. Did you mean optimizer.learning_rate?",
        ),
        ("sweep demo learning_rate=1", "Did you mean optimizer.learning_rate?"),
        ("sweep demo trails=3", "Did you mean trials?"),
        ("sweep market generator.widht=20", "Did you mean generator.width?"),
        ("sweep demo search.pruner.warmup=3", "Did you mean search.pruner.warmup_steps?"),
        ("sweep demo search.space.generator.kernels.size=[3]", "Did you mean search.space.generator.kernels.sizes?"),
        (["sweep", "demo", "search.space.step={type: int, low: 1, high: 2}"], "Did you mean steps?"),
        (
            "train demo generator.kernels=[7,4,3]",
            "generator.kernels: kernel sizes must be odd and positive, and 4 is not",
        ),
        ("sweep demo search.space.generator.kernels.sizes=[3,6]", "must be odd and positive, and 6 is not"),
        (
            "sweep demo search.space.loss.weights.bounds.l1=[0.6,1] search.space.loss.weights.bounds.style=[0.5,1]",
            "sum to 1.1",
        ),
        ("sweep market-cpu", "data: this spec needs prepared data"),
        ("sweep market-cpu data=nowhere", "nowhere does not exist"),
        ("sweep market-cpu data=.", "is not prepared data"),
        ("sweep market data=DATA weights=empty", "vgg19.tv_in1k cannot be had"),
        ("train demo resources.workers=3", "3 workers cannot share a batch of 8"),
        ("train demo resources.gpus=8", "set workers=8 and gpus=1"),
        ("train demo data=DATA init_from=nothing", "nothing is not a checkpoint"),
        ("train demo size=[30,16]", "multiples of 8"),
        ("sweep demo loss.weights.l1=1", "would be ignored: loss.weights is searched"),
        ("sweep demo search.objective=val/ssim search.direction=maximize", "is not one of val/feature_distance"),
        (["sweep", "demo", "search.space.validation.pairs={type: int, low: 4, high: 9}"], "could not be ranked"),
        ("sweep demo name=../up", "cannot be a name"),
        ("sweep demo trials=1000000", "trials: Input should be less than or equal to 100000"),
        ("sweep demo storage.url=s3://me:hunter2@bucket", "holds a URL with a password"),
        ("sweep demo task=absent:run", "cannot import absent:run"),
        ("sweep demo steps", "Write key=value"),
        ("sweep dmeo", "Did you mean demo?"),
        ("status nothing", "There is no study named nothing"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message, demo_data, tmp_path):
    words = arguments.split() if isinstance(arguments, str) else arguments
    assert message in refusal(*(word.replace("DATA", str(demo_data)) for word in words))
    assert not list(tmp_path.glob("**/ledger.log"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 1\nsteps: 2\n", "line 2: not valid YAML: found duplicate key"),
        ("loss:\n\tnetwork: x\n", "line 2: not valid YAML"),
        ("name: 2024-02-30", "not valid YAML: day 30 must be in range"),
        ("", "must hold `key: value` lines"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "over 100,000 values",
        ),
        ("a: " + "[" * 2000 + "]" * 2000, "levels"),
        ("#" * 300_000, "larger than 256 KB"),
    ],
    ids=range(8),
)
def test_bad_spec_files(tmp_path, text, message):
    (tmp_path / "spec.yaml").write_text(text)
    assert message in refusal("sweep", "spec.yaml")


def test_init_writes_a_spec_that_survives_windows_and_is_not_overwritten(tmp_path):
    assert CliRunner().invoke(app, ["init", "demo"]).exit_code == 0
    path = tmp_path / "demo.yaml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert spec_of("demo.yaml").content() == spec_of("demo").content()
    assert "exists already" in refusal("init", "demo")


def test_names_and_tags_in_a_file_stay_as_typed(tmp_path):
    (tmp_path / "spec.yaml").write_text(
        "name: 2024_01\ntags: {version: 1.10}\ndata: x\noptimizer: {learning_rate: 2e-4}"
    )
    spec = checked_spec(load_source("spec.yaml", [], "train"), "train")
    assert (spec.study.name, spec.study.tags, spec.config.optimizer.learning_rate) == (
        "2024_01",
        {"version": "1.10"},
        2e-4,
    )


def test_overrides():
    spec = spec_of(
        "demo", "name=007", "search.space.loss.weights=null", "loss.weights.l1=0", "size.0=64", "tags.a=1.10"
    )
    assert (spec.study.name, spec.config.size, spec.study.tags) == ("007", (64, 16), {"a": "1.10"})
    assert spec.config.loss.weights["l1"] == 0 and list(spec.study.search.space) == ["generator.kernels"]
    assert spec.study.search.prior == {"generator.kernels": [7, 5, 3]}


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), st.floats(allow_nan=False) | st.lists(st.integers()))
def test_an_override_sets_its_key_and_no_other(path, value):
    text = json.dumps(value).replace("Infinity", ".inf")
    result = apply_overrides({"other": 1}, parse_overrides([f"{'.'.join(path)}={text}"]))
    assert result.pop("other") == 1
    for part in path:
        (result,) = (inner for key, inner in result.items() if key == part)
    assert result == value


def test_a_dry_run_shows_trials_and_starts_nothing(demo_data, tmp_path):
    result = CliRunner().invoke(app, ["sweep", "demo", f"data={demo_data}", "trials=3", "--dry-run"])
    assert result.exit_code == 0 and result.stdout.count("PLANNED") == 3 and "7,5,3" in result.stdout
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    probe = "import sys, posesweep.experiments.cli; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in modules and not {"torch", "ray", "mlflow", "optuna", "numpy", "pydantic"} & set(modules)


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 6)}]}}\n" for n in range(1, 14)),
        "a: &a [*a]",
        "%YAML 1.3\n---\na: 1",
        "? [[1]]\n: 2",
    ],
)
def test_yaml_that_explodes_or_breaks_its_parser_gets_a_message(tmp_path, text):
    (tmp_path / "spec.yaml").write_text(text)
    with pytest.raises(ValueError, match=r"spec\.yaml"):
        load_source(tmp_path / "spec.yaml", (), "sweep")
