"""The pretrained model that the adapter and `finetune` start from."""

from ovczsl.errors import ModelError
from ovczsl.inference.model import ModelParts, load_parts
from ovczsl.training.recipes.recipe import Recipe


def load_base(recipe: Recipe, device: str) -> ModelParts:
    model = load_parts(recipe.images.backbone, device)
    if model.folder.manifest.seen_pairs:
        raise ModelError(
            f"{recipe.images.backbone} is trained already. Start from a pretrained model, with all your photos."
        )
    return model
