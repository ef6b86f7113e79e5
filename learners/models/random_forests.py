"""Random forests. scikit-learn grows the trees, which are kept as plain arrays that any later release can read."""

from typing import Any

import numpy as np

import fastsim
from learners.examples import Examples
from learners.parts import Learner, State, Training, threads

_NODE_BYTES = 16  # beside its values
_BLOCK_ROWS = 50_000


class _Forest(Learner):
    """State: per node `feature`, `threshold`, `children` and `value`; `roots` is (groups of outputs, trees)."""

    def _grow(self, features: np.ndarray, unit: np.ndarray, trees: int, seed: int, **options: Any) -> list[State]:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(trees, random_state=seed % 2**32, n_jobs=threads(), **options)
        grown = []
        for estimator in forest.fit(features, unit.squeeze()).estimators_:
            tree = estimator.tree_
            threshold = tree.threshold.astype(np.float32)
            children = np.stack([tree.children_left, tree.children_right], axis=1)
            grown.append(
                {
                    "feature": tree.feature.clip(min=0).astype(np.int32),
                    "threshold": np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold),
                    # Steps from the node, so that a leaf leads to itself and trees can be laid end to end.
                    "children": np.where(children < 0, 0, children - np.arange(len(children))[:, None]).astype(
                        np.int32
                    ),
                    "value": tree.value[:, :, 0].astype(np.float32),
                }
            )
        return grown

    def _keep(self, groups: list[list[State]]) -> None:
        trees = [tree for group in groups for tree in group]
        sizes = [len(tree["feature"]) for tree in trees]
        self.state = {name: np.concatenate([tree.pop(name) for tree in trees]) for name in list(trees[0])}
        self.state["roots"] = (np.cumsum(sizes) - sizes).reshape(len(groups), -1)

    def predict(self, features: np.ndarray) -> np.ndarray:
        state, features, columns = self.state, features.astype(np.float32), []
        for roots in state["roots"]:
            node, row = np.tile(roots, len(features)), np.repeat(np.arange(len(features)), len(roots))
            moving = np.arange(len(node))
            while moving.size:
                at = node[moving]
                right = features[row[moving], state["feature"][at]] > state["threshold"][at]
                step = state["children"][at, right.view(np.int8)]
                node[moving] += step
                moving = moving[step > 0]
            columns.append(state["value"][node].reshape(len(features), len(roots), -1).mean(axis=1))
        return np.hstack(columns)


class PaperForest(_Forest):
    """Section 5.4 of Tripathi et al.: trees that predict all parameters at once."""

    defaults = {"trees": None, "split": None, "leaf": None, "depth": None}
    search = {"trees": (50, 400), "split": (2, 10), "leaf": (1, 6), "depth": (10, 80)}

    def _fill_settings(self) -> None:
        paper = (180, 7, 3, 17) if self.recipe.foreground == "none" else (876, 3, 2, 69)
        self.settings = {
            key: value or default for (key, value), default in zip(self.settings.items(), paper, strict=True)
        }

    def check(self, rows: int, memory_bytes: int) -> None:
        self._fill_settings()
        nodes = self.settings["trees"] * rows // self.settings["leaf"]
        needed = 2 * nodes * (_NODE_BYTES + 4 * len(self.parameter_names)) + 8 * rows * len(self.axes["frequency_mhz"])
        if needed > memory_bytes:
            raise fastsim.OverBudgetError(
                f"the paper's forest on {rows:,} rows needs {fastsim.format_bytes(needed)}, and the memory budget is "
                f"{fastsim.format_bytes(memory_bytes)}; use --model random-forest, which streams, or raise --memory"
            )

    def fit(self, examples: Examples, training: Training) -> None:
        self._fill_settings()
        (features, unit), settings, trees = examples.read(), self.settings, []
        options = {"min_samples_split": max(settings["split"], 2), "min_samples_leaf": settings["leaf"]}
        options |= {
            "max_depth": settings["depth"],
            "max_features": "sqrt",
            "bootstrap": self.recipe.foreground != "none",
        }
        with fastsim.Progress("Growing", settings["trees"], "trees", quiet=training.quiet) as progress:
            for done in range(0, settings["trees"], 16):
                count = min(16, settings["trees"] - done)
                trees += self._grow(features, unit, count, 10_000 * training.seed + done, **options)
                progress.advance(count)
        self._keep([trees])


class StreamingForest(_Forest):
    """One forest for each parameter. Each block of rows grows its share of the trees."""

    defaults = {"trees": 16, "leaf": 4, "feature_share": 0.3}
    search = {"trees": (8, 48), "leaf": (1, 20), "feature_share": (0.1, 0.8)}

    def fit(self, examples: Examples, training: Training) -> None:
        blocks = -(-len(examples) // min(_BLOCK_ROWS, max(100, training.memory_bytes // 8 // examples.row_bytes)))
        each, groups = -(-self.settings["trees"] // blocks), [list[State]() for _ in range(examples.targets)]
        nodes = training.memory_bytes // 4 // (_NODE_BYTES + 4) // (blocks * each * len(groups))
        options = {"min_samples_leaf": self.settings["leaf"], "max_leaf_nodes": max(2, nodes // 2)}
        options["max_features"] = float(np.clip(self.settings["feature_share"], 1e-3, 1))
        with fastsim.Progress("Growing", blocks * each * len(groups), "trees", quiet=training.quiet) as progress:
            for number, (features, unit) in enumerate(examples.blocks(-(-len(examples) // blocks))):
                for group, column in zip(groups, unit.T, strict=True):
                    group += self._grow(features, column, each, 10_000 * training.seed + number, **options)
                    progress.advance(each)
        self._keep(groups)
