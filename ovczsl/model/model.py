"""`Model`: it makes `Embeddings` of photos, and answers from them. Every way into the package goes through it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic, TypeVar

from ovczsl.arrays import Vectors, unit
from ovczsl.embeddings.adaptive import Passes, precision_to_use, variant_of
from ovczsl.embeddings.cells import open_cell_encoder
from ovczsl.embeddings.detector import Detector
from ovczsl.embeddings.images import ImageEncoder, open_image_encoder
from ovczsl.embeddings.patches import PatchEncoder, has_patches, open_patch_encoder
from ovczsl.embeddings.prompts import text_prompt
from ovczsl.embeddings.texts import TextEncoder, encode_words
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import OvczslError, QuestionError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.names import ModelName, is_hub_name
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read
from ovczsl.inputs.vocabulary.word_lists import as_list
from ovczsl.installs import is_installed
from ovczsl.keeping import kept
from ovczsl.model.binding import Binder
from ovczsl.model.detectors import open_detector
from ovczsl.model.first_use import open_folder
from ovczsl.model.options import AUTO, LoadOptions
from ovczsl.model.results import Result, result_of
from ovczsl.progress import log
from ovczsl.runtime.devices import CPU, Device
from ovczsl.runtime.session import OPENVINO_PRECISION, choose_device
from ovczsl.runtime.tuning import CUDA_PRECISIONS, precisions_for
from ovczsl.scenes.index import SceneIndex
from ovczsl.scenes.locators import Locator
from ovczsl.scoring.choice import check_encoding, scorer_for
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.scorer import Scorer

Index = TypeVar("Index")
_INDEXES_KEPT = 64
_INDEX_BYTES = 512 * 2**20


class Encoders:
    """A folder's graphs, on one device and in one precision. `name` loads the same folder in another process."""

    def __init__(self, model: ModelName, options: LoadOptions) -> None:
        self.device = choose_device(options.device)
        wanted = str(options.precision).strip().lower()
        self.folder = _open_for(model, self.device, variant_of(wanted))
        self.name = str(model) if is_hub_name(model) else str(self.folder.path)
        if options.device.strip().lower() == "auto" and not precisions_for(self.folder, self.device):
            self.device = CPU
        self.precision = precision_to_use(self.folder, self.device, wanted)
        variant = variant_of(self.precision)
        self.text = TextEncoder(self.folder, variant, self.device, is_careful=self.precision != variant)
        if head := self.folder.manifest.cell_head:
            self.passes = Passes.alike(open_cell_encoder(self.folder, head, variant, self.device))
        elif self.precision != variant:
            self.passes = Passes.adaptive(self.folder, variant)
        else:
            self.passes = Passes.alike(open_image_encoder(self.folder, variant, self.device))
        # Opened on first use, and None for a model whose patches cannot be compared with words.
        self.patches = kept(partial(_open_patches, self.folder, variant, self.device))
        self.later_patches = kept(partial(open_patch_encoder, self.folder, variant, self.device, True))
        self.detector = kept(partial(open_detector, options))


class Indexes(Generic[Index]):
    """The vocabularies that were last made ready. Without a vocabulary, it is the model's own."""

    def __init__(self, scorer: Scorer, build: Callable[[Vocabulary], Index]) -> None:
        self._scorer = scorer
        self._build = build
        self._lasting = kept(build, _INDEXES_KEPT, _INDEX_BYTES)
        self._passing = kept(self._admitted, _INDEXES_KEPT, _INDEX_BYTES)

    def __call__(self, vocabulary: Vocabulary | None, admit: Callable[[int], None] | None = None) -> Index:
        """`admit` may refuse words by how many are new. Those are kept apart, so they push no lasting ones out."""
        if vocabulary is None or admit is None:
            return self._lasting(vocabulary or self._scorer.own_vocabulary)
        return self._passing(vocabulary, admit)

    def _admitted(self, vocabulary: Vocabulary, admit: Callable[[int], None]) -> Index:
        admit(self._scorer.count_new_words(as_read(vocabulary).vocabulary))
        return self._build(vocabulary)


class Model:
    """Encoders, with the `Heads` that were learnt on top of them. It is safe to share between threads."""

    def __init__(self, encoders: Encoders, options: LoadOptions, heads: Heads | None) -> None:
        self._encoders = encoders
        self.options = options
        self.name = encoders.name
        self.folder = encoders.folder
        self.device = encoders.device
        self.precision = encoders.precision
        # For vectors that are kept or handed out, and for those that merge no patches.
        self.images, self.full_images = encoders.passes.stored, encoders.passes.full
        # For `predictor` and `binder`. Training magnifies small errors by an unknown factor, which no margin fits.
        is_trained = heads is not None or self.folder.manifest.method != "pretrained"
        self.quick_images = self.full_images if is_trained else encoders.passes.quick
        self.text = encoders.text
        self.scorer = scorer_for(self.folder, self.text, self.device, options.encoding, heads)
        self.pairs = Indexes(self.scorer, self.scorer.ranker)
        self.scenes = Indexes(self.scorer, lambda words: SceneIndex(words, self.scorer, partial(self.locator, words)))

    @classmethod
    def load(cls, model: ModelName, options: LoadOptions = AUTO) -> "Model":
        check_encoding(options.encoding)
        encoders = Encoders(model, options)
        return cls(encoders, options, Heads.of_folder(encoders.folder))

    def with_heads(self, heads: Heads | None) -> "Model":
        """It shares the encoders, so it costs next to nothing."""
        return Model(self._encoders, self.options, heads)

    def detector(self) -> Detector | None:
        """It is opened, and if need be downloaded, by the first call. None if there is none to be had."""
        return self._encoders.detector()

    @property
    def can_localise(self) -> bool:
        return self._encoders.patches() is not None

    @property
    def scene_images(self) -> ImageEncoder:
        """The encoder for describing: its embeddings have patches, if the model can localise."""
        return self._encoders.patches() or self.images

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
        return unit(self.text.encode(prompts or ["nothing"], quickly=True))[: len(prompts)]

    def predictor(
        self, vocabulary: Vocabulary | None, top_k: int, admit: Callable[[int], None] | None = None
    ) -> Callable[[Embeddings], list[Result]]:
        """The words are made ready at once, so that a bad one is refused before any photo is encoded."""
        binder = self.binder(vocabulary, admit)
        words = vocabulary or self.scorer.own_vocabulary
        return lambda photos: [result_of(ranking, words, top_k) for ranking in binder.rank(photos, top_k)]

    def binder(self, vocabulary: Vocabulary | None, admit: Callable[[int], None] | None = None) -> Binder:
        """It ranks as `predict` does, while `pairs` ranks by the whole photo alone."""
        may_bind = self.has_joint_space and has_patches(self.folder, variant_of(self.precision))
        encoders = self._encoders
        return Binder(
            self.pairs(vocabulary, admit),
            vocabulary or self.scorer.own_vocabulary,
            lambda resumes: (encoders.later_patches if resumes else encoders.patches)() if may_bind else None,
            partial(encode_words, self.text, self.folder.manifest.prompts),
            None if self.quick_images is self.full_images else self.full_images,
        )

    def locator(self, vocabulary: Vocabulary) -> Locator | None:
        patches = self._encoders.patches()
        if patches is None:
            return None
        return Locator((patches, self.text, self.detector), self.folder.manifest.prompts, self.scorer, vocabulary)


def _open_patches(folder: ModelFolder, precision: str, device: Device) -> PatchEncoder | None:
    """A cell head scores whole photos, and not the vectors of their things."""
    return None if folder.manifest.cell_head else open_patch_encoder(folder, precision, device)


def _open_for(model: ModelName, device: Device, precision: str) -> ModelFolder:
    if device.is_cuda or precision != "auto":
        return open_folder(model, CUDA_PRECISIONS if device.is_cuda else [precision])
    folder = open_folder(model)
    if OPENVINO_PRECISION in folder.manifest.variants or not is_installed("openvino"):
        return folder
    try:
        return open_folder(model, [OPENVINO_PRECISION])
    except OvczslError as error:
        log.warning(f"Leaving out {OPENVINO_PRECISION}: {error}")
        return folder
