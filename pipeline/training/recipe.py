"""A recipe: everything that decides what `atcxr train` makes of a set of images."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from pipeline.base.errors import SettingsError
from pipeline.base.settings import Strict, explain, read_toml
from pipeline.models.manifest import MEMBER_NAME, Finding
from pipeline.training.network_recipe import Backbone, LungRecipe, MemberRecipe, SegmenterRecipe

BUILT_IN = Path(__file__).with_name("recipes")


class Recipe(Strict):
    name: str = Field(pattern=MEMBER_NAME)
    seed: int = Field(default=0, ge=0)
    finding: Finding
    radiomics_size: int = Field(default=256, ge=16, le=1024)
    thresholds: Literal["calibrated", "paper"] = "calibrated"
    controller_steps: int = Field(default=1200, ge=8)
    """Of reinforcement learning. Cloning takes a quarter as many, and path ranking an eighth."""
    members: tuple[MemberRecipe, ...] = Field(min_length=1)
    gate: Backbone
    lungs: LungRecipe
    devices: SegmenterRecipe

    @model_validator(mode="after")
    def _can_be_served(self) -> Self:
        if self.members[0].is_transformer:
            raise ValueError("members: the first is the base classifier, and must be a CNN")
        if len({member.name for member in self.members}) < len(self.members):
            raise ValueError("members: two have the same name")
        if not self.gate.is_transformer:
            raise ValueError("gate: the backbone must be a DINOv2")
        return self


def load_recipe(name: str, steps: int | None = None, seed: int | None = None) -> Recipe:
    """A built-in recipe, or a TOML file. `extends` takes missing top-level keys from a built-in."""
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = built_in.get(name, Path(name))
    choices = f"the built-in recipes are {', '.join(sorted(built_in))}"
    if not path.is_file():
        raise SettingsError(f"{name}: is no recipe file; {choices}")
    content = read_toml(path)
    while (parent := content.pop("extends", None)) is not None:
        if str(parent) not in built_in:
            raise SettingsError(f"{path}: extends: {parent!r} is unknown; {choices}")
        content = read_toml(built_in[parent]) | content
    try:
        recipe = Recipe.model_validate(content if seed is None else content | {"seed": seed})
    except ValidationError as error:
        raise explain(error, Recipe, path) from error
    members = tuple(m.model_copy(update={"steps": steps or m.steps}) for m in recipe.members)
    return recipe.model_copy(
        update={
            "members": members,
            "controller_steps": min(8 * steps, recipe.controller_steps)
            if steps
            else recipe.controller_steps,
        }
    )
