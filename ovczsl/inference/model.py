"""The parts of a loaded model, which the library, the evaluation, tagging and the server all take from here."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ovczsl.arrays import Vectors, unit
from ovczsl.encoding.images import ImageEncoder
from ovczsl.encoding.patches import open_patch_encoder
from ovczsl.encoding.prompts import text_prompt
from ovczsl.encoding.texts import TextEncoder
from ovczsl.errors import OvczslError, QuestionError
from ovczsl.folder.files import ModelFolder
from ovczsl.folder.names import ModelName
from ovczsl.inference.first_use import open_folder
from ovczsl.installs import is_installed
from ovczsl.pool import Pool
from ovczsl.progress import note
from ovczsl.runtime.devices import CPU, Device
from ovczsl.runtime.session import OPENVINO_PRECISION, choose_device
from ovczsl.runtime.tuning import CUDA_PRECISIONS, choose_precision, precisions_for
from ovczsl.scenes.describer import Describer
from ovczsl.scoring.choice import check_encoding, scorer_for
from ovczsl.scoring.scorer import Scorer
from ovczsl.vocabulary.word_lists import as_list


@dataclass(frozen=True)
class ModelParts:
    folder: ModelFolder
    device: Device
    precision: str
    images: ImageEncoder
    text: TextEncoder
    scorer: Scorer
    _describer: Pool[None, Describer] = field(default_factory=lambda: Pool(entries=1))

    @property
    def has_joint_space(self) -> bool:
        """Whether the two encoders' vectors can be compared as they are, as those of CLIP and SigLIP can."""
        return self.folder.manifest.pair_network is None or self.folder.manifest.image_head is not None

    def embed_texts(self, texts: Iterable[object]) -> Vectors:
        if not self.has_joint_space:
            raise QuestionError(
                f"{self.folder.path.name} reads only pairs, and no free text. Use a pretrained model or an adapter."
            )
        prompts = list(map(text_prompt, as_list("texts", texts)))
        return unit(self.text.encode(prompts or ["nothing"]))[: len(prompts)]

    @property
    def describer(self) -> Describer:
        """Opened on first use."""

        def build(_: None) -> Describer:
            patches = open_patch_encoder(self.folder, self.precision, self.device)
            return Describer(self.folder, self.images, self.text, self.scorer, patches)

        return self._describer.get(None, build)


def load_parts(model: ModelName, device: str = "auto", precision: str = "auto", encoding: str = "auto") -> ModelParts:
    check_encoding(encoding)
    place = choose_device(device)
    folder = _open_for(model, place, str(precision).strip().lower())
    if device.strip().lower() == "auto" and not precisions_for(folder, place):
        place = CPU
    chosen = choose_precision(folder, place, precision)
    text = TextEncoder(folder, chosen, place)
    scorer = scorer_for(folder, text, place, encoding)
    return ModelParts(folder, place, chosen, ImageEncoder(folder, chosen, place), text, scorer)


def _open_for(model: ModelName, device: Device, precision: str) -> ModelFolder:
    if device.is_cuda or precision != "auto":
        return open_folder(model, CUDA_PRECISIONS if device.is_cuda else [precision])
    folder = open_folder(model)
    if OPENVINO_PRECISION in folder.manifest.variants or not is_installed("openvino"):
        return folder
    try:
        return open_folder(model, [OPENVINO_PRECISION])
    except OvczslError as error:
        note(f"Leaving out {OPENVINO_PRECISION}: {error}")
        return folder
