import pytest

import fastsim
from fastsim.recipes.settings import parse_setting


@pytest.mark.parametrize("name", fastsim.built_in_recipes())
def test_printed_recipes_load_back(tmp_path, name):
    recipe = fastsim.load_recipe(name, {"hours": 7})
    (tmp_path / "r.toml").write_text(fastsim.recipe_toml(recipe), encoding="utf-8-sig", newline="\r\n")
    assert fastsim.load_recipe(tmp_path / "r.toml") == recipe


def test_paths_count_from_the_recipe_and_stay_text(tmp_path):
    (tmp_path / "r.toml").write_text("PROBE = 'Forest'\nHours = 5\n[igm]\nsource = 'a \"b\" #c'\n")
    recipe = fastsim.load_recipe(tmp_path / "r.toml", {"hours": 6})
    assert (recipe.igm.source, recipe.hours) == (str(tmp_path / 'a "b" #c'), 6)
    (tmp_path / "again.toml").write_text(fastsim.recipe_toml(recipe))
    assert fastsim.load_recipe(tmp_path / "again.toml") == recipe


@pytest.mark.parametrize(
    ("name", "setting", "cause"),
    [
        ("global", "huors=5", "unknown key 'huors'; did you mean hours"),
        ("global", "hours=-1", "hours: input should be greater than 0"),
        ("global", "hours=nan", "hours"),
        ("global", "hours=true", "hours"),
        ("global", "channels=1e9", "channels"),
        ("global", "band_mhz=[5, 100]", "band_mhz .* 14.1 to 236.7"),
        ("global", "band_mhz=[100, 50]", "band_mhz"),
        ("global", "priors.J_dz=[0, 1]", "priors.J_dz"),
        ("global", "priors.x_hi=[0, 1]", "unknown parameter"),
        ("global", "arrays=power", "choose from"),
        ("global", "design=grid", "design"),
        ("global", "foreground=none", "noise = false"),
        ("global", "hours", "KEY=VALUE"),
        ("forest", "telescope=SKA1", "did you mean SKA"),
        ("forest", "igm.sorce=x", "igm: unknown key"),
        ("globl", "hours=1", "built-in recipes are"),
    ],
)
def test_a_mistake_is_named(name, setting, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.load_recipe(name, dict([parse_setting(setting)]))
