"""Random forests. scikit-learn grows the trees, which are kept as plain arrays that any later release can read."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fastsim.progress import Progress
from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.parts import Learner, Positive, Size, State, Training, threads

NODE_BYTES = 16  # beside its values
SEED_STRIDE = 10_000  # between the seeds of two fits, each of which takes some of those between
_BLOCK_ROWS = 50_000


class Forest(Learner):
    """State: per node `feature`, `threshold`, `children` and `value`; `roots` is (groups of outputs, trees)."""

    def _grow(self, features: np.ndarray, truth: np.ndarray, trees: int, seed: int, **options: Any) -> list[State]:
        from sklearn.ensemble import RandomForestRegressor

        forest = RandomForestRegressor(trees, random_state=seed % 2**32, n_jobs=threads(), **options)
        grown = []
        for estimator in forest.fit(features, truth.squeeze()).estimators_:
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


class StreamingForestSettings(Settings):
    trees: Size = 16
    leaf: Size = 4  # the fewest rows in a leaf
    feature_share: Annotated[Positive, Field(le=1)] = 0.3  # that each split may choose from


class StreamingForest(Forest):
    """One forest for each parameter. Each block of rows grows its share of the trees."""

    settings: StreamingForestSettings
    search = {"trees": (8, 48), "leaf": (1, 20), "feature_share": (0.1, 0.8)}

    def fit(self, examples: Examples, training: Training) -> None:
        blocks = -(-len(examples) // min(_BLOCK_ROWS, max(100, training.memory_bytes // 8 // examples.row_bytes)))
        each, groups = -(-self.settings.trees // blocks), [list[State]() for _ in range(examples.targets)]
        nodes = training.memory_bytes // 4 // (NODE_BYTES + 4) // (blocks * each * len(groups))
        options: dict[str, float] = {"min_samples_leaf": self.settings.leaf, "max_leaf_nodes": max(2, nodes // 2)}
        options["max_features"] = self.settings.feature_share
        with Progress("Growing", blocks * each * len(groups), "trees", quiet=training.quiet) as progress:
            for number, (features, truth) in enumerate(examples.blocks(-(-len(examples) // blocks))):
                for group, column in zip(groups, truth.T, strict=True):
                    group += self._grow(features, column, each, SEED_STRIDE * training.seed + number, **options)
                    progress.advance(each)
        self._keep(groups)
