"""The random forest of Tripathi et al., section 5.4: trees that predict all parameters at once."""

from fastsim.errors import OverBudgetError
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.progress import Progress, format_bytes
from fastsim.recipes.settings import Settings
from learners.data.examples import Examples
from learners.models.random_forests import NODE_BYTES, SEED_STRIDE, Forest
from learners.parts import Size, Training, settled

# The paper's settings for each case.
_SIGNAL_ALONE = {"trees": 180, "split": 7, "leaf": 3, "depth": 17}
_WITH_FOREGROUND = {"trees": 876, "split": 3, "leaf": 2, "depth": 69}
_TREES_AT_A_TIME = 16


class PaperForestSettings(Settings):
    trees: Size | None = None
    split: Size | None = None  # the fewest rows that are split
    leaf: Size | None = None  # the fewest rows in a leaf
    depth: Size | None = None


class PaperForest(Forest):
    recipe: GlobalRecipe
    settings: PaperForestSettings
    search = {"trees": (50, 400), "split": (2, 10), "leaf": (1, 6), "depth": (10, 80)}

    def _settle_as_published(self) -> None:
        self.settle(**(_SIGNAL_ALONE if self.recipe.foreground == "none" else _WITH_FOREGROUND))

    def check(self, rows: int, memory_bytes: int) -> None:
        self._settle_as_published()
        leaves = settled(self.settings.trees) * rows // settled(self.settings.leaf)
        needed = 2 * leaves * (NODE_BYTES + 4 * len(self.prior.free_names)) + 8 * rows * self.recipe.channels
        if needed > memory_bytes:
            raise OverBudgetError(
                f"the paper's forest on {rows:,} rows needs {format_bytes(needed)}, and the memory budget is "
                f"{format_bytes(memory_bytes)}; use --model random-forest, which streams, or raise --memory"
            )

    def fit(self, examples: Examples, training: Training) -> None:
        self._settle_as_published()
        (features, truth), settings, wanted, trees = examples.read(), self.settings, settled(self.settings.trees), []
        options = {
            "min_samples_split": max(settled(settings.split), 2),
            "min_samples_leaf": settings.leaf,
            "max_depth": settings.depth,
            "max_features": "sqrt",
            "bootstrap": self.recipe.foreground != "none",
        }
        with Progress("Growing", wanted, "trees", quiet=training.quiet) as progress:
            for done in range(0, wanted, _TREES_AT_A_TIME):
                count = min(_TREES_AT_A_TIME, wanted - done)
                trees += self._grow(features, truth, count, SEED_STRIDE * training.seed + done, **options)
                progress.advance(count)
        self._keep([trees])
