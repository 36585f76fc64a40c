from PIL import Image

from commands import Shell
from tiny import tiny_benchmark

TERMS = ["l1", "adversarial", "perceptual", "style", "smooth"]
GENERATOR = "toy_lab.parts:PainterConfig"


def test_an_outside_generator_and_fifth_term_go_through_sweep_evaluate_generate_and_reid(shell, tiny, tmp_path):
    loss = tiny["loss"] | {"weights": dict.fromkeys(TERMS, 1)}
    loss["terms"] = loss["terms"] | {"smooth": {"name": "toy_lab.parts:Smoothness"}}
    space = {
        "loss.weights": {"type": "simplex", "names": TERMS},
        "generator.kernel": {"type": "choice", "values": [5, 7]},
    }
    spec = tiny | {"generator": {"name": GENERATOR}, "loss": loss, "trials": 2, "search": {"space": space}}
    best = shell.json("sweep", shell.write("mine.yaml", spec))["best"]
    assert set(best["params"]["loss.weights"]) == set(TERMS) and best["metrics"]["loss/smooth"] > 0

    # Somebody who has the workspace, but not the package.
    stranger = Shell(tmp_path / "stranger", with_code=False, POSESWEEP_WORKSPACE=str(shell.workspace))
    evaluate = ["evaluate", "mine", "--metrics", "colour_error,identity_retrieval", "pairs=8"]
    generate = ["generate", "mine", "--pairs", "test", "--limit", 2]
    for command in (evaluate, generate):
        assert f"outside code, {GENERATOR}" in stranger.refused(*command)
    scored = stranger.json(*evaluate, "--trust-code")
    assert scored["model"]["parameters"] == 3 * 18 * best["params"]["generator.kernel"] ** 2 + 3
    assert scored["metrics"]["colour_error"] > scored["floors"]["copied_source"]["colour_error"] > 0
    paths = stranger.json(*generate, "--trust-code")["paths"]
    assert [Image.open(stranger.folder / path).size for path in paths] == [(16, 32)] * 2

    grid = tiny_benchmark(tiny) | {
        "shares": [60],
        "seeds": [0],
        "arms": {"none": {}, "mine": {"generator": "sweep:mine"}},
    }
    _, cell = shell.json("reid", shell.write("grid.yaml", grid))["cells"]
    assert cell["arm"] == "mine" and cell["metrics"]["map"] > 0
