"""The page of a sweep."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from itertools import pairwise
from typing import Any

from posesweep.experiments.display import cell
from posesweep.experiments.report import figures
from posesweep.experiments.report.figures import BLUE, GREY, ORANGE, Scored, axis, figure, plain
from posesweep.experiments.report.page import Figure, Page, Section, new_page, table
from posesweep.experiments.report.runs import last_sheet, stored_file
from posesweep.experiments.spec_files import to_yaml
from posesweep.experiments.verdict import test_run, with_interval
from posesweep.model.formats import SCORES
from posesweep.platform.dotted import flatten
from posesweep.platform.search import analysis
from posesweep.platform.search.confirmation import STAGE
from posesweep.platform.search.forecast import forecasts
from posesweep.platform.search.space import Choice, KernelSchedule, Simplex
from posesweep.platform.secrets import MASK, is_secret
from posesweep.platform.status import Status, pareto_front

_RANKED_ROWS, _SHEETS, _COMPARED_STEPS = 1000, 4, 6


def sweep_page(status: Status, result: Mapping[str, Any], curves: Mapping[int, Mapping[int, float]]) -> Page:
    sweep = _Sweep(status, result, curves)
    parts = [sweep.confirmation(), sweep.test(), sweep.ranking()]
    if sweep.scored:
        parts += [sweep.landscape(), sweep.importance(), sweep.front(), sweep.learning(), sweep.foresight()]
    return new_page(result, result["verdict"], [*parts, sweep.sheets(), sweep.compute(), sweep.reproduction()])


def _holds_secret(key: str, values: list[Any]) -> bool:
    return any(is_secret(name, one) for value in values for name, one in flatten({key: value}).items())


class _Sweep:
    """Each method gives a section, or None where the sweep has nothing for it."""

    def __init__(self, status: Status, result: Mapping[str, Any], curves: Mapping[int, Mapping[int, float]]) -> None:
        assert status.stage.search
        self.status, self.result, self.search = status, result, status.stage.search
        self.objective, self.sign = next(iter(self.search.signs.items()))
        self.trials = {trial.number: trial for trial in status.trials}
        self.curves = {number: curve for number, curve in curves.items() if curve and number in self.trials}
        self.winner = status.winner.number if status.winner else None
        known = sorted(forecasts(self.search, status.trials).items(), key=lambda entry: entry[1].costs[0])
        self.scored = [
            Scored(
                number, self.trials[number].params, self.sign * one.costs[0], one.progress == 1, number == self.winner
            )
            for number, one in known
        ]
        self.space = {key: kind for key, kind in self.search.space.items() if not _holds_secret(key, kind.examples())}

    def _values(self, params: Mapping[str, Any]) -> Iterator[Any]:
        """A column for each weight, and one for every other key."""
        for key, kind in self.search.space.items():
            if isinstance(kind, Simplex):
                yield from (f"{params[key][name]:.3f}" if key in params else "" for name in kind.names)
            else:
                yield params.get(key) if key in self.space else MASK

    def _value_headings(self) -> list[str]:
        return [
            n for key, kind in self.search.space.items() for n in (kind.names if isinstance(kind, Simplex) else [key])
        ]

    def confirmation(self) -> Section | None:
        if not (found := self.result["confirmation"]):
            return None
        rows = (
            [
                one["label"],
                one["search_value"],
                (with_interval(one) if one["seeds"] else "") + f" ({one['failed']} failed)" * bool(one["failed"]),
                *self._values(one["params"]),
            ]
            for one in found["candidates"]
        )
        notes = [
            "The best of many scores is partly luck, so the best trials were trained again on seeds that the search "
            "never saw, and their mean chose the winner. Intervals are Student's, over those seeds."
        ]
        if lead := found["from_runner_up"]:
            notes.append(f"The winner minus the runner-up: {with_interval(lead, '+')}; {lead['verdict']}.")
        headings = ["", "in the search", "on fresh seeds", *self._value_headings()]
        return {"title": "How sure it is", "notes": notes, "tables": [table(headings, rows)]}

    def test(self) -> Section | None:
        run = test_run(self.status)
        if not (self.result["test"] and run and (stored := stored_file(f"{run.checkpoint}/{SCORES}"))):
            return None
        document = json.loads(stored)
        scores, floors, protocol = document["scores"], document["floors"], document["protocol"]
        rows = (
            [name, value, " to ".join(map(cell, scores["intervals"].get(name) or ()))]
            + [floor["metrics"].get(name) for floor in floors.values()]
            for name, value in scores["metrics"].items()
        )
        height, width = protocol["size"]
        headings = ["", f"trial {self.winner}", "95% interval", *(name.replace("_", " ") for name in floors)]
        note = (
            f"Scored after the winner was chosen, on {protocol['pairs']:,} test pairs at {height}x{width}, "
            "beside outputs that need no training. Intervals resample the people, and need ten of them."
        )
        return {"title": "On the test set", "notes": [note], "tables": [table(headings, rows)]}

    def ranking(self) -> Section:
        order = [*(one.number for one in self.scored), *self.trials]
        order = sorted(dict.fromkeys(order), key=lambda n: (self.trials[n].state == "FAILED", -self.trials[n].progress))
        floors = self.status.plan.baselines
        metrics = list(dict.fromkeys([*self.search.signs, *list(next(iter(floors.values()), ()))[:2]]))
        rows = [
            [
                trial.number,
                trial.state.lower(),
                f"{trial.step:,}",
                *map(trial.metrics.get, metrics),
                *self._values(trial.params),
            ]
            for trial in (self.trials[number] for number in order[:_RANKED_ROWS])
        ]
        tables = [table(["trial", "state", "step", *metrics, *self._value_headings()], rows)]
        if floors:
            lines = ([name.replace("_", " "), *map(scores.get, metrics)] for name, scores in floors.items())
            tables.append(table(["without training", *metrics], lines))
        states = Counter(trial.state.lower() for trial in self.trials.values())
        notes = [
            f"{', '.join(f'{count:,} {state}' for state, count in states.items()) or 'No trials'}. One seed each, "
            f"furthest first; {'lower' if self.sign > 0 else 'higher'} {self.objective} is better."
            + f" The first {_RANKED_ROWS:,} are listed."
            * (len(order) > _RANKED_ROWS),
            *[f"Trial {t.number} failed: {t.reason}" for t in self.trials.values() if t.state == "FAILED"][:5],
        ]
        return {"title": "Ranking", "notes": notes, "tables": tables}

    def landscape(self) -> Section:
        note = (
            f"Colour or height is {self.objective}; in a triangle, dark is better. A trial that stopped early is small "
            "or hollow, and shows a forecast: its last score plus what the others gained from there on."
        )
        return {"title": "The objective over the space", "notes": [note], "figures": list(self._landscapes())}

    def _landscapes(self) -> Iterator[Figure]:
        for key, kind in self.space.items():
            values = [trial.params[key] for trial in self.scored]
            if isinstance(kind, Simplex) and (count := len(kind.names)) > 2:
                for start in range(0, count if count > 3 else 1, 2):
                    yield figures.ternary(self.scored, key, kind.names[min(start, count - 2) :][:2], self.sign)
            elif isinstance(kind, Simplex):
                shares = [weights[kind.names[0]] for weights in values]
                yield figures.against(self.scored, shares, f"{key}.{kind.names[0]}", self.objective)
            elif isinstance(kind, Choice | KernelSchedule):
                yield figures.by_label(self.scored, [cell(value) or "null" for value in values], key, self.objective)
            else:
                yield figures.against(self.scored, values, key, self.objective, type="log" if kind.log else "linear")

    def importance(self) -> Section:
        title, costs = "What mattered", [self.sign * trial.value for trial in self.scored]
        shares = analysis.importances([self.search.quantities(trial.params) for trial in self.scored], costs)
        if not shares:
            return {"title": title, "notes": [f"This needs at least {analysis.MIN_TRIALS} trials whose scores differ."]}
        note = (
            f"How much the best quarter of {len(costs):,} trials differs from all of them in each quantity, as shares "
            "of 1 (PED-ANOVA)." + " With so few trials, chance decides much of this." * (len(costs) < 30)
        )
        bars = {"type": "bar", "orientation": "h", "x": list(shares.values()), "y": list(map(plain, shares))}
        names = axis("", type="category", autorange="reversed", ticksuffix=" ")
        shown = figure([bars | {"marker": {"color": BLUE}}], xaxis=axis("importance"), yaxis=names)
        return {"title": title, "notes": [note], "figures": [shown]}

    def front(self) -> Section | None:
        """Without a second objective, against the model's cost, if that varies."""
        complete, cost = [one for one in self.scored if one.complete], "model/gflop"
        varies = len({self.trials[one.number].metrics.get(cost) for one in complete} - {None}) > 1
        if not (complete and (others := self.search.other_objectives or ({cost: "minimize"} if varies else {}))):
            return None
        best = pareto_front(self.search.model_copy(update={"other_objectives": others}), self.status.ranking)
        shown = []
        for name in others:
            traces = figures.dots(
                complete,
                [self.trials[one.number].metrics.get(name) for one in complete],
                [one.value for one in complete],
            )
            x, y = zip(*sorted((trial.metrics[name], trial.value) for trial in best), strict=True)
            ring = {"symbol": "circle-open", "size": 20, "color": ORANGE}
            mode = "lines+markers" if len(others) == 1 else "markers"
            edge = {"x": x, "y": y, "mode": mode, "name": "front", "marker": ring, "line": {"width": 1, "dash": "dot"}}
            shown.append(figure([edge | {"hoverinfo": "skip"}, *traces], xaxis=axis(name), yaxis=axis(self.objective)))
        metrics = [self.objective, *others]
        rows = ([trial.number, *map(trial.metrics.get, metrics), *self._values(trial.params)] for trial in best)
        return {
            "title": "Pareto front",
            "notes": ["The complete trials that no other beats on every one of these, on one seed."],
            "tables": [table(["trial", *metrics, *self._value_headings()], rows)],
            "figures": shown,
        }

    def learning(self) -> Section:
        def of(wanted: Any) -> dict[str, Mapping[int, float]]:
            return {f"trial {number}": curve for number, curve in self.curves.items() if wanted(self.trials[number])}

        pruned = of(lambda trial: trial.state == "PRUNED")
        ends = {label: dict([max(curve.items())]) for label, curve in pruned.items()}
        crosses = {"mode": "markers", "marker": {"symbol": "x-thin-open", "size": 7, "color": "#566173"}}
        traces = [
            figures.lines("stopped early", of(lambda trial: trial.state != "COMPLETE"), GREY, 0.8),
            figures.lines("pruned here", ends, GREY, 1) | crosses,
            figures.lines("complete", of(lambda trial: trial.state == "COMPLETE"), BLUE, 1.2),
            figures.lines("winner", of(lambda trial: trial.number == self.winner), ORANGE, 3),
        ]
        shown = figure([trace for trace in traces if trace["x"]], xaxis=axis("step"), yaxis=axis(self.objective))
        return {"title": "Learning curves", "figures": [shown]}

    def foresight(self) -> Section | None:
        curves = list(self.curves.values())
        steps = sorted({step for curve in curves for step in curve})
        if len(steps) < 2:
            return None
        rungs = sorted({int(rung[0]) for trial in self.trials.values() for rung in trial.rungs})[:_COMPARED_STEPS]
        early = sorted({*rungs, *steps[: -1 : -(-len(steps) // _COMPARED_STEPS)]})
        pairs = [*((step, steps[-1]) for step in early), *pairwise(sorted({steps[0], *rungs}))]
        found = [(*pair, *analysis.agreement(curves, *pair)) for pair in pairs]
        found = [row for row in found if row[3] is not None or row[0] in rungs] or found
        rows = ([f"{a:,}", f"{b:,}", count, "too few" if rho is None else f"{rho:.2f}"] for a, b, count, rho in found)
        first = (rungs or steps)[0]
        both = [one for one in self.scored if one.complete and first in self.curves.get(one.number, ())]
        traces = figures.dots(both, [self.curves[one.number][first] for one in both], [one.value for one in both])
        note = (
            "Near 1, stopping trials at that step loses little; near 0, raise search.pruner.warmup_steps. Only trials "
            "that reached both steps count, and they were picked for being alike, so this errs low."
        )
        return {
            "title": "Do early scores predict final ones?",
            "notes": [note],
            "tables": [table(["step", "against step", "trials", "rank correlation"], rows)],
            "figures": [figure(traces, xaxis=axis(f"score at step {first:,}"), yaxis=axis("final score"))]
            if both
            else [],
        }

    def sheets(self) -> Section | None:
        status = self.status
        best = sorted(status.ranking, key=lambda trial: trial.number != self.winner)[:_SHEETS]
        shown = {f"trial {t.number}{' (winner)' * (t.number == self.winner)}: {t.value:.4g}": t for t in best}
        references = (t for t in status.other_trials if t.stage == STAGE and str(t.label).startswith("reference"))
        if (run := next(references, None)) and self.result["confirmation"]:
            shown = dict(list(shown.items())[: _SHEETS - 1]) | {self.result["confirmation"]["reference"]: run}
        pictures = [sheet for caption, trial in shown.items() if (sheet := last_sheet(caption, status.plan, trial))]
        return {"title": "Samples", "pictures": pictures} if pictures else None

    def compute(self) -> Section:
        status, resources = self.status, self.status.stage.resources
        groups = {
            stage.name: [t for t in (*status.trials, *status.other_trials) if t.stage == stage.name]
            for stage in status.plan.stages
        }
        rows = [
            [
                name,
                len(runs),
                f"{sum(run.step for run in runs):,}",
                sum(run.device_seconds for run in runs) / 3600 or None,
            ]
            for name, runs in groups.items()
        ]
        used = sum(trial.step for trial in status.trials)
        whole = sum(trial.total_steps if trial.state == "PRUNED" else trial.step for trial in status.trials)
        notes = [f"Pruning saved {whole - used:,} of {whole:,} steps ({1 - used / whole:.0%})."] if whole else []
        notes += [f"Wall time: {timedelta(seconds=round(status.wall_seconds))}."] * bool(status.wall_seconds)
        headings = ["stage", "runs", "steps", f"{'GPU' if resources.gpus else 'core'} hours"]
        return {"title": "Compute", "notes": notes, "tables": [table(headings, rows)]}

    def reproduction(self) -> Section | None:
        if not (winner := self.result["winner"]):
            return None
        command = f"posesweep train {shlex.quote(self.result['winner_spec'] or 'winner.yaml')}"
        note = f"The command, and the spec that it reads. Made by posesweep {self.status.plan.code_version}."
        return {"title": "Reproduce the winner", "notes": [note], "code": [command, to_yaml(winner)]}
