"""Every constant that was chosen by its results on photos. `python -m benchmarks.fit_constants` fits them again.

That command sets the fields of the values at the end, so code must read a field where it uses it, and not on import.
"""

from __future__ import annotations

from dataclasses import dataclass

# The kind of a constant tells the search how to step: between 0 and 1, by factors, or by sums.
Share = float
Positive = float
Logit = float


@dataclass(slots=True)
class PatchConstants:
    """How alike two patches are. These are built into the graph that encodes a photo."""

    key_depth: Share = 0.25  # How far into the encoder the keys are taken.
    sharpness: Positive = 5  # How strongly a patch prefers the patches most like it.


@dataclass(slots=True)
class SceneConstants:
    """Finding things, and drawing their boxes. A *share* is how much of a patch goes to one word."""

    share_scale: Positive = 100  # What a cosine is multiplied by, for a share.
    box_scale: Positive = 60  # The same for the softer shares from which boxes are drawn.
    look_weight: Share = 0.3  # In a share, likeness in look beside likeness in meaning.
    kind_weight: Share = 0.8  # What the cosines of broad background words, such as "clothing", are multiplied by.
    synonym_cosine: Share = 0.94  # A background word this close to an object is another name for it.
    whole_photo_weight: Positive = 0.2  # Of the whole photo's log share, in the logit that a thing is there.
    presence_bias: Logit = 1.5  # Added to that logit.
    least_logit_for_heads: Logit = -3  # Trained heads judge the things with this logit: they cannot find any.
    steering_gain: Positive = 4  # How strongly a thing's own patches decide its vector.
    subject_share: Share = 0.9  # A lone thing with this share of the whole photo takes the photo's own vector,
    subject_cover: Share = 0.4  # if its box holds this much of what stands on the backdrop.
    apart: Share = 0.3  # Of an object's highest share: where two of its areas part.
    second_weight: Share = 0.35  # A second area is a second thing if it has this much of the first one's weight,
    second_logit: Logit = 2  # and is this sure.
    edge: Share = 0.55  # Of a thing's highest share: where its box ends.
    spread: Positive = 0.8  # How far a patch's share spreads, in patches.
    colour_spread: Positive = 60  # Colours, from 0 to 255, that are this far apart count as unlike.
    backdrop_spread: Positive = 16  # A backdrop's colour varies this little,
    backdrop_rim: Share = 0.5  # over at least this much of the photo's rim.
    backdrop_weight: Share = 0.05  # What the shares on a backdrop are multiplied by.


@dataclass(slots=True)
class CropConstants:
    """The second look at a small thing."""

    crop_margin: Share = 0.15  # Added on each side of its box, as a share of the box.
    crop_weight: Share = 0.5  # Of the crop's vector, beside the one from the photo's patches.
    large_area: Share = 0.1  # From this share of the photo on, a thing gets no crop. Up to half of it, the full weight.


@dataclass(slots=True)
class MatchingConstants:
    """Saying that no word of a group fits a thing."""

    least_nearness: Share = 0.3  # A word this near to a common word is of its family.
    synonym_share: Share = 0.8  # It stands for the common words that have this share of the nearest one's nearness.
    lead_scale: Positive = 150  # What the lead in cosine of the group's words over the others is multiplied by,
    match_bias: Logit = 1.5  # and what is then added, for the logit of `match`.


@dataclass(slots=True)
class ChangingConstants:
    """Searching for a photo with an attribute changed or absent."""

    absence_weight: Positive = 3  # Of the log probability that a whole photo lacks a word, beside its logit.
    changed_weight: Positive = 0.16  # Of the new attribute's log probability, beside the cosine with the photo.
    kinship_weight: Positive = 0.3  # The same for the log overlap of two photos' shares of the everyday objects.
    kind_scale: Positive = 100  # What a cosine is multiplied by, for those shares.


@dataclass(slots=True)
class BindingConstants:
    """When `predict` takes a second pass, over the patches."""

    sure_match: Share = 0.995  # A photo whose match is this high shows one thing, or one kind of thing.
    hopeless_match: Share = 0.01  # Below this, a lone piece on a plain backdrop holds none of the objects.
    least_piece: Share = 0.2  # On a plain backdrop, a piece with this much of the largest is a second thing.
    sure_object: Share = 0.95  # A photo without a plain backdrop shows one thing if an object has this score.


@dataclass(slots=True)
class MergingConstants:
    """The adaptive precisions. A threshold is the cosine of two tokens' keys from which they merge at the cut."""

    shared_depth: Share = 0.6  # How far into the encoder the cut is. Nothing merges before it.
    stored_threshold: Share = 0.91  # For vectors that are kept or handed out.
    quick_threshold: Share = 0.87  # For the first pass of `predict`.
    logit_error: Positive = 0.5  # That pass is taken to move one pair's logit against another's by up to this much.


@dataclass(slots=True)
class ContextConstants:
    """Reading words beside the caller's own. A model folder stores the five weights when it is exported."""

    object_weight: Share = 0.5  # Of what the caller's attributes add to an object.
    english_attribute_weight: Share = 0.25  # Of an attribute as said of the caller's objects, against the carrier.
    foreign_attribute_weight: Share = 0.75  # The same for words that are not English.
    english_photo_weight: Share = 0  # How much of what all photos share is taken out of an attribute.
    foreign_photo_weight: Share = 0.5  # The same for words that are not English.
    english_up_to: Share = 0.35  # From English examples at 0 to foreign ones at 1, English lists lie below this,
    foreign_from: Share = 0.7  # and foreign lists past this.
    steady_objects: int = 3  # The mean of fewer objects is noisy, and counts for less.


@dataclass(slots=True)
class AbsenceConstants:
    """Reading "not black" as the absence of black."""

    rival_weight: Share = 0.5  # The neutral point lies this far from the bare object towards the other colours' mean.


@dataclass(slots=True)
class EstimatorConstants:
    """Fitting the adapter's heads."""

    ridge: Positive = 0.5  # Pulls each word's effect towards zero.
    noise_floor: Share = 0.2  # The noise is taken as at least this much of all variance.
    shrinkage: Positive = 2  # Of the discriminant's noise. Cross-validation also tries it divided and multiplied
    shrinkage_factor: Positive = 4  # by this.
    chance_count: Positive = 4  # Counts this small say little about how common a pair is.
    least_to_descend: int = 2000  # The softmax regression gains nothing on fewer things.
    penalty: Positive = 5  # On that regression's squared weights.
    whitening_shrinkage: Positive = 2  # Added to each variance of its inputs, in mean variances.
    unseen_count: Positive = 0.5  # The count that it gives a pair without photos.


@dataclass(slots=True)
class MixConstants:
    """Weighing the adapter's terms by their held-out answers."""

    unseen_share: Share = 0.4  # The weight of the answers on unseen pairs.
    least_of_a_kind: int = 10  # The seen-unseen bias needs this many answers of each kind.
    prior_spread: Positive = 6  # A term is expected to move the logits by about this much,
    enough_answers: int = 200  # and by less while the answers are fewer than this.
    least_spread: Positive = 0.5  # The heads move them at least this much, as a pair's only photo cannot be held out.
    forgiven: Share = 0.05  # Added to the true pair's probability, so that a few wrong labels cannot decide.
    caution: Share = 0.5  # What the likeliest weights are multiplied by, if they do not beat the zero-shot model.
    chance_deviations: Positive = 2  # A lead of this many standard deviations is more than chance.
    few_answers: int = 100  # With fewer answers, and none on a seen pair, only such a lead counts.


@dataclass(slots=True)
class TeachingConstants:
    """Learning from a collection's few labels and its unlabelled photos, and choosing the photos to label."""

    components: int = 192  # The main directions of the vectors that are learnt on.
    rounds: int = 3  # Of guessing the unlabelled photos' words.
    unlabelled_weight: Positive = 1  # All unlabelled photos together weigh this many times the labelled ones,
    extra_labels: Positive = 20  # and this many labels more.
    most_guess_weight: Share = 0.25  # One of them weighs at most this, or its own guess would confirm itself.
    effect_ridge: Positive = 0.5  # Pulls each word's effect towards zero.
    noise_shrinkage: Positive = 0.4  # Added to the noise in every direction, in mean variances.
    other_spread: Share = 0.5  # How much of the other columns' effects counts as noise.
    word_count: Positive = 2  # Added to each word's count, before its share is taken,
    pair_count: Positive = 0.5  # and to each pair's.
    text_weight: Positive = 0.6  # The usual weight of the untaught logits,
    discriminant_weight: Positive = 0.4  # of the learnt heads,
    centring_weight: Positive = 0.15  # of minus each word's mean logit,
    word_share_weight: Positive = 0.5  # of the log of each word's share,
    overlap_weight: Positive = 0.3  # of what one word's head answers to the other's effect,
    pair_share_weight: Positive = 0.7  # and of how much commoner a pair is than its words suggest.
    half_way_labels: Positive = 5  # With this many labels, the weights are half way from the untaught model's.
    mix_spread: Positive = 0.8  # How far the labels are expected to move a weight.
    label_forgiven: Share = 0.02  # Added to the true pair's probability, so that wrong labels cannot decide.
    least_mistakes: int = 3  # The untaught model stays until it has answered this many labelled items wrongly,
    few_labels: int = 30  # and with fewer labels than this,
    least_gain: int = 4  # until the heads answer this many more of them right.
    promise_caution: Positive = 0.5  # Standard errors that a promise takes off the chance of a right answer.
    early_labels: int = 100  # Up to this many labels,
    early_random: Share = 0.2  # this share is drawn at random,
    late_random: Share = 0.6  # and after them this share.
    varied_labels: int = 30  # From this many labels on, doubt counts in full.
    own_doubt: Positive = 2  # The power of a photo's own doubt, beside that of the photos like it.
    likeness_fall: Positive = 2  # How fast likeness falls with the cosine.


PATCHES = PatchConstants()
SCENES = SceneConstants()
CROPS = CropConstants()
MATCHING = MatchingConstants()
CHANGING = ChangingConstants()
BINDING = BindingConstants()
MERGING = MergingConstants()
CONTEXT = ContextConstants()
ABSENCE = AbsenceConstants()
ESTIMATORS = EstimatorConstants()
MIX = MixConstants()
TEACHING = TeachingConstants()
