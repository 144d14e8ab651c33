"""One loaded model: its encoders and its indexes. The library, the evaluation and the server all run on it."""

from functools import cached_property
from numbers import Integral

import numpy as np

from ovczsl.errors import ImageError, ModelError, OvczslError
from ovczsl.inference.corrections import Corrections, seen_words
from ovczsl.inference.cross_scorer import CrossIndex, CrossScorer
from ovczsl.inference.heat_maps import LONG_SIDE, HeatMaps, draw_heat_maps
from ovczsl.inference.images import DECODER_VERSION, MAX_PIXELS, ImageSource, Pixels, decode, load_pixels
from ovczsl.inference.index import DotProductIndex, IndexPool, PairIndex
from ovczsl.inference.pair_network import PairEncoder
from ovczsl.inference.results import Result
from ovczsl.inference.runtime import CPU, Vectors, choose_device, embed, open_session
from ovczsl.inference.search import FactorisedSearch, ListedSearch, Positions
from ovczsl.inference.shortlist import MAX_EXACT_PAIRS, AllPairs, Shortlist
from ovczsl.inference.store import ModelName, open_model
from ovczsl.inference.tuning import CUDA_BATCH, choose_precision
from ovczsl.inference.vector_index import VectorIndex
from ovczsl.inference.vocabulary import Vocabulary, everyday_vocabulary
from ovczsl.inference.words import TextEncoder, compose, count_new_words, encode_words, phrases_of

MAX_TOP_K = 1000
# A pair network encodes each pair, so past this a model's own words are just its training pairs.
_MAX_OWN_PAIRS = 10_000
_ENCODINGS = ("auto", "words", "phrases")


def check_top_k(top_k: object) -> None:
    if isinstance(top_k, bool) or not isinstance(top_k, Integral) or not 1 <= int(top_k) <= MAX_TOP_K:
        raise OvczslError(f"top_k is {top_k!r}. Give a whole number from 1 to {MAX_TOP_K:,}.")


class Engine:
    def __init__(self, model: ModelName, device: str = "auto", precision: str = "auto", encoding: str = "auto") -> None:
        if encoding not in _ENCODINGS:
            raise OvczslError(f"Unknown encoding {encoding!r}. Use {', '.join(_ENCODINGS)}.")
        self.device = choose_device(device)
        self.folder = open_model(model)
        self.manifest = self.folder.manifest
        network = self.manifest.pair_network
        self.encoding = encoding if encoding != "auto" else network.reads if network else "words"
        if network and self.encoding != network.reads:
            raise OvczslError(f"{model} was trained on {network.reads}, not {encoding}. Use the encoding 'auto'.")
        self.precision = choose_precision(self.folder, self.device, precision)
        # On a CPU, one image already fills the cores.
        self.batch_size = CUDA_BATCH if self.device.is_cuda else 1
        self._image_graph = self.manifest.variants[self.precision].image
        self._session = open_session(self.folder.verified(self._image_graph), self.device)
        self.text = TextEncoder(self.folder, self.precision, self.device)
        self.pair_encoder = PairEncoder(self.folder, network, self.text, self.device) if network else None
        cross = self.manifest.cross_scorer
        self.cross_scorer = CrossScorer(self.folder, cross, self.device) if cross else None
        head = self.manifest.image_head
        self._head = open_session(self.folder.verified(head), CPU) if head else None
        self.indexes = IndexPool()

    @cached_property
    def own_vocabulary(self) -> Vocabulary:
        """The words that the model was trained on, or the everyday list."""
        if not (seen := self.manifest.seen_pairs):
            return everyday_vocabulary()
        every_pair = Vocabulary(*seen_words(seen))
        return Vocabulary(pairs=seen) if self.pair_encoder and len(every_pair) > _MAX_OWN_PAIRS else every_pair

    @property
    def image_fingerprint(self) -> str:
        """Equal for engines that give a file the same embedding."""
        return self.folder.fingerprint([self._image_graph], self.manifest.preprocessing.model_dump(), DECODER_VERSION)

    def word_vectors(self, words: list[str]) -> Vectors:
        return encode_words(self.text, self.manifest.prompts, words)

    def open_text_encoder(self) -> None:
        """Otherwise the first new word opens it, and finds any damage."""
        self.text.open()

    def stop_encoding(self) -> None:
        """Make threads that are encoding words give up, so that the process can end."""
        self.text.stopped.set()

    def count_new_words(self, vocabulary: Vocabulary) -> int:
        """How many words, or phrases in that encoding, the text encoder has yet to meet."""
        if self.pair_encoder:
            return len(self.text.uncached(self.pair_encoder.prompts(vocabulary)))
        if self.encoding == "phrases":
            return len(self.text.uncached(phrases_of(self.manifest.prompts, vocabulary)))
        return count_new_words(self.text, self.manifest.prompts, vocabulary)

    def pixels(self, image: ImageSource, max_pixels: int = MAX_PIXELS) -> Pixels:
        return load_pixels(image, self.manifest.preprocessing, max_pixels)

    def pixels_or_error(self, image: ImageSource) -> Pixels | ImageError:
        try:
            return self.pixels(image)
        except ImageError as error:
            return error

    def rank_batch(self, batch: list[Pixels | ImageError], index: PairIndex, top_k: int) -> list[Result | ImageError]:
        good = [item for item in batch if not isinstance(item, ImageError)]
        vectors = iter(list(self.embed(good)) if good else [])
        return [item if isinstance(item, ImageError) else index.rank(next(vectors), top_k) for item in batch]

    def embed(self, pictures: list[Pixels]) -> Vectors:
        return embed(self._session, {"pixels": np.stack(pictures)})

    def index(self, vocabulary: Vocabulary | None) -> PairIndex:
        return self.indexes.get(self.own_vocabulary if vocabulary is None else vocabulary, self.build_index)

    def build_index(self, vocabulary: Vocabulary) -> PairIndex:
        calibration, corrections = self.manifest.calibration, self.corrections(vocabulary)
        if self.cross_scorer and (encoder := self.pair_encoder):
            is_small = len(vocabulary) <= MAX_EXACT_PAIRS
            candidates = AllPairs(encoder, vocabulary) if is_small else Shortlist(encoder, vocabulary, self.device)
            return CrossIndex(vocabulary, candidates, self.cross_scorer, calibration, corrections)
        search: ListedSearch | FactorisedSearch
        if not self.pair_encoder and self.encoding == "words" and vocabulary._listed is None:
            vectors, composition = compose(self.text, self.manifest.prompts, vocabulary)
            search = FactorisedSearch(composition, vocabulary._excluded)
        else:
            vectors, rows = self.pair_vectors(vocabulary)
            search = ListedSearch(vocabulary, vocabulary._pair_positions(), rows)
        return DotProductIndex(vocabulary, VectorIndex(vectors, self.device), search, calibration, corrections)

    def attending_scorer(self) -> CrossScorer:
        if not self.cross_scorer or not self.cross_scorer.has_attention:
            raise ModelError("This model has no attention to show. Heat maps need EpiCA, with its cross-attention.")
        return self.cross_scorer

    def heat_maps(self, image: ImageSource, attribute: str, thing: str, max_pixels: int = MAX_PIXELS) -> HeatMaps:
        scorer, pair = self.attending_scorer(), Vocabulary([attribute], [thing])
        photo = decode(image, self.manifest.preprocessing.short_side or LONG_SIDE, max_pixels)
        weights = scorer.attention(self.embed([self.pixels(photo)])[0], self.pair_vectors(pair)[0][0])
        return draw_heat_maps(photo, weights, self.manifest.preprocessing)

    def corrections(self, vocabulary: Vocabulary) -> Corrections | None:
        return Corrections(self.folder, vocabulary, self._head) if self.manifest.seen_pairs else None

    def pair_vectors(self, vocabulary: Vocabulary) -> tuple[Vectors, Positions]:
        """Vectors, and for each pair of the vocabulary the rows of them whose sum is that pair's vector."""
        if self.pair_encoder:
            return self.pair_encoder.encode(vocabulary), np.arange(len(vocabulary))[:, None]
        if self.encoding == "phrases":
            return self.text.encode(phrases_of(self.manifest.prompts, vocabulary)), np.arange(len(vocabulary))[:, None]
        vectors, composition = compose(self.text, self.manifest.prompts, vocabulary)
        return vectors, composition.rows(vocabulary._pair_positions())
