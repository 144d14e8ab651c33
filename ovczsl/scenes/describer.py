"""From a photo to its things, for any model."""

from collections.abc import Generator, Iterable
from typing import TypeVar

from ovczsl.encoding.images import BATCHES_AHEAD, ImageEncoder, Pace
from ovczsl.encoding.patches import PatchEncoder
from ovczsl.encoding.texts import TextEncoder, encode_words
from ovczsl.errors import ImageError, QuestionError
from ovczsl.folder.files import ModelFolder
from ovczsl.images.batches import encoded_batches
from ovczsl.images.decoder import MAX_PIXELS, ImageSource, Pixels, load_pixels
from ovczsl.scenes.attributes import GroupRanker
from ovczsl.scenes.background import BACKGROUND
from ovczsl.scenes.finding import Finder
from ovczsl.scenes.locators import Encoded, Located, Locator, PatchLocator, WholePhotoLocator
from ovczsl.scenes.questions import Question, check_limits
from ovczsl.scenes.results import Thing
from ovczsl.scoring.scorer import Scorer
from ovczsl.vocabulary.vocabulary import Vocabulary, as_read
from ovczsl.vocabulary.word_lists import WordList

Source = TypeVar("Source", bound=ImageSource)


class Describer:
    def __init__(
        self, folder: ModelFolder, images: ImageEncoder, text: TextEncoder, scorer: Scorer, patches: PatchEncoder | None
    ) -> None:
        self._prompts, self._images, self._text, self._scorer, self._patches = (
            folder.manifest.prompts,
            images,
            text,
            scorer,
            patches,
        )
        self.can_localise, self.batch_size = patches is not None, images.batch_size
        # Never cropped, because a thing may be anywhere.
        self.preprocessing = images.preprocessing.model_copy(update={"short_side": None} if patches else {})
        self._background = encode_words(text, self._prompts, list(BACKGROUND)) if patches else None

    def pixels(self, image: ImageSource, max_pixels: int = MAX_PIXELS) -> Pixels:
        return load_pixels(image, self.preprocessing, max_pixels)

    def encode(self, pictures: list[Pixels]) -> Iterable[Encoded]:
        return self._patches.encode(pictures) if self._patches else self._images.embed(pictures)

    def encode_batches(
        self, sources: Iterable[Source], pace: Pace | None = None
    ) -> Generator[list[tuple[Source, Encoded | ImageError]], None, None]:
        return encoded_batches(sources, self.pixels, self.encode, *(pace or (self.batch_size, BATCHES_AHEAD)))

    def index(self, vocabulary: Vocabulary, whole_photo: bool = False) -> "SceneIndex":
        """With `whole_photo`, it takes a photo's vector in place of its patches."""
        check_limits(vocabulary)
        # This also encodes every word, so that no photo has to wait for one.
        pairs, read = self._scorer.index(vocabulary), as_read(vocabulary)
        locator: Locator = WholePhotoLocator(pairs)
        if self._patches and self._background is not None and not whole_photo:
            objects = encode_words(self._text, self._prompts, read.objects.words)
            finder = Finder(self._patches, objects, read.objects.owners, self._background)
            locator = PatchLocator(self._patches, finder, self._scorer, vocabulary)
        return SceneIndex(vocabulary, locator, GroupRanker(self._scorer, vocabulary, read))


class SceneIndex:
    """A vocabulary made ready for describing."""

    def __init__(self, vocabulary: Vocabulary, locator: Locator, ranker: GroupRanker) -> None:
        self.vocabulary, self._locator, self._ranker = vocabulary, locator, ranker
        self._objects = WordList("objects", vocabulary.objects)
        self.size_in_bytes = locator.size_in_bytes + ranker.size_in_bytes

    def check(self, question: Question) -> list[int] | None:
        """The positions of the known objects."""
        if question.boxes and not self._locator.takes_boxes:
            raise QuestionError("This model sees only the whole photo, so it takes no boxes. Crop the photo instead.")
        return None if question.known is None else [self._objects.find(word, "known") for word in question.known]

    def locate(self, encoded: Encoded, question: Question) -> list[Located]:
        known = self.check(question)
        return [] if () in (question.known, question.boxes) else self._locator.locate(encoded, known, question)

    def describe(self, encoded: Encoded, question: Question) -> tuple[Thing, ...]:
        return self.things_of(self.locate(encoded, question))

    def things_of(self, located: Iterable[Located]) -> tuple[Thing, ...]:
        return tuple(
            Thing(self.vocabulary.objects[thing], score, box, self._ranker.rank(thing, vector))
            for thing, score, box, vector in located
        )
