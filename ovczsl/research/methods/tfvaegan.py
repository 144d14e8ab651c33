"""TF-VAEGAN (Narayan et al. 2020): generate features for the unseen pairs, and fit a classifier of pairs to them."""

import math
from collections.abc import Callable, Iterable

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize, one_hot

from ovczsl.research.methods.base import OwnEpochs
from ovczsl.research.methods.task import Task
from ovczsl.research.methods.word_table import TableMethod
from ovczsl.runs.recipe import Section

_CRITIC_STEPS = 5
_FEEDBACK_RATE = 0.1
_CLASSIFIER_RATE, _CLASSIFIER_BATCH = 1e-3, 300


class TFVAEGANSettings(Section):
    width: PositiveInt = 4096
    critic_weight: PositiveFloat = 10.0
    decoder_weight: NonNegativeFloat = 0.01
    # The paper's epochs in each of ours. Each of ours ends by fitting a new classifier, which is slow.
    rounds: PositiveInt = 1
    # Features for each unseen pair.
    generated: PositiveInt = 300
    classifier_epochs: PositiveInt = 25


def _hidden(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LeakyReLU(0.2))


class TFVAEGAN(TableMethod, OwnEpochs):
    """Its classes are the seen pairs and then the held-out ones. A class's code is its words' sum, at unit length."""

    Settings = TFVAEGANSettings
    reads_new_words = "named beforehand"

    classes: Tensor
    class_at: Tensor
    codes: Tensor
    low: Tensor
    span: Tensor
    penalty_weight: Tensor
    rows: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = TFVAEGANSettings(**task.recipe.model)
        classes = self.positions(task.pairs + task.held_out)
        codes = normalize(self.attributes.vectors[classes[:, 0]] + self.objects.vectors[classes[:, 1]])
        class_at = torch.full((len(self.attributes), len(self.objects)), -1)
        class_at[classes.unbind(dim=1)] = torch.arange(len(classes))
        size, code, width = task.feature_width, codes.shape[1], self.settings.width
        # The last layer is the two heads, for the mean and the log-variance.
        self.encoder = nn.Sequential(
            _hidden(size + code, width), _hidden(width, 2 * code), nn.Linear(2 * code, 2 * code)
        )
        self.generator = nn.Sequential(_hidden(2 * code, width), nn.Linear(width, size))
        self.critic = nn.Sequential(_hidden(size + code, width), nn.Linear(width, 1))
        self.decoder = nn.Sequential(_hidden(size, width), nn.Linear(width, code))
        self.feedback = nn.Sequential(_hidden(width, width), _hidden(width, width))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)
        for name, value in {"classes": classes, "class_at": class_at, "codes": codes}.items():
            self.register_buffer(name, value, persistent=False)
        self.register_buffer("low", torch.zeros(size))
        self.register_buffer("span", torch.ones(size))
        self.register_buffer("penalty_weight", torch.tensor(10.0))
        self.register_buffer("rows", torch.zeros(len(classes), size + code + width + 1))

    def rate_factors(self) -> dict[nn.Parameter, float]:
        return dict.fromkeys(self.feedback.parameters(), _FEEDBACK_RATE)

    def measure(self, features: Iterable[Tensor]) -> None:
        low, high = torch.cat(list(features)).aminmax(dim=0)
        self.low.copy_(low)
        self.span.copy_(torch.where(high > low, high - low, 1))

    def generate(self, noise: Tensor, codes: Tensor, feedback: bool) -> Tensor:
        """Scaled features, before their sigmoid."""
        hidden = self.generator[0](torch.cat([noise, codes], dim=1))
        if feedback:
            with torch.no_grad():
                decoded = self.decoder[0](self.generator[1](hidden).sigmoid())
            hidden = hidden + self.feedback(decoded)
        logits: Tensor = self.generator[1](hidden)
        return logits

    def encode(self, real: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """A sample of the latent noise, and its distribution's divergence from the standard normal."""
        mean, log_variance = self.encoder(torch.cat([real, codes], dim=1)).chunk(2, dim=1)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(dim=1).mean() / 2
        return mean + torch.randn_like(mean) * (log_variance / 2).exp(), divergence

    def decoding_error(self, features: Tensor, codes: Tensor) -> Tensor:
        errors = normalize(self.decoder(features)) - codes
        return (errors.square() * normalize(errors).abs()).sum(dim=1).mean()

    def critic_loss(self, real: Tensor, fake: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
        """With the gradient penalty that it includes."""
        mixed = torch.lerp(fake, real, torch.rand_like(real[:, :1])).requires_grad_()
        (slopes,) = torch.autograd.grad(self._judged(mixed, codes).sum(), mixed, create_graph=True)
        penalty = (slopes.norm(dim=1) - 1).square().mean()
        gap = self._judged(fake, codes).mean() - self._judged(real, codes).mean()
        return self.settings.critic_weight * (gap + self.penalty_weight * penalty), penalty

    def generator_loss(self, real: Tensor, codes: Tensor, feedback: bool) -> Tensor:
        noise, divergence = self.encode(real, codes)
        logits = self.generate(noise, codes, feedback)
        fake = logits.sigmoid()
        return (
            binary_cross_entropy_with_logits(logits, real, reduction="sum") / len(real)
            + divergence
            - self.settings.critic_weight * self._judged(fake, codes).mean()
            + self.settings.decoder_weight * self.decoding_error(fake, codes)
        )

    def adjust_penalty(self, mean_penalty: float) -> None:
        self.penalty_weight *= 1.1 if mean_penalty > 1.05 else 1 / 1.1 if mean_penalty < 1.001 else 1

    def run_epoch(
        self, features_of: Callable[[Tensor], Tensor], optimiser: torch.optim.Optimizer, finished_epochs: int
    ) -> float:
        labels = self.task.labels.to(self.codes.device)
        size = self.task.recipe.batch_size
        # Another crop of a photo can pass the range that was measured.
        real = torch.cat([self._scaled(features_of(some)) for some in torch.arange(len(labels)).split(size)]).clamp(
            0, 1
        )

        def draw() -> tuple[Tensor, Tensor]:
            photos = torch.randperm(len(real))[:size]
            return real[photos], self.codes[labels[photos]]

        passes = [False, True] * self.settings.rounds
        losses = [
            self._step(draw, optimiser, feedback) for feedback in passes for _ in range(math.ceil(len(real) / size))
        ]
        self._fit_classifier(real, labels)
        return sum(losses) / len(losses)

    def image(self, features: Tensor) -> Tensor:
        return self._described(self._scaled(features))

    def pair(self, texts: Tensor) -> Tensor:
        """A combination that is no class gets the mean row of each of its words, less the mean of all rows."""
        attributes, objects = self.looked_up(texts)
        guess = -self.rows.mean(dim=0)
        for side, words in enumerate((attributes, objects)):
            members = one_hot(self.classes[:, side], self.class_at.shape[side]).T.float()
            guess = guess + (members @ self.rows / members.sum(dim=1, keepdim=True))[words]
        found = self.class_at[attributes, objects]
        return torch.where(found[:, None] >= 0, self.rows[found], guess)

    def _step(
        self, draw: Callable[[], tuple[Tensor, Tensor]], optimiser: torch.optim.Optimizer, feedback: bool
    ) -> float:
        penalties = []
        for _ in range(_CRITIC_STEPS):
            real, codes = draw()
            with torch.no_grad():
                fake = self.generate(self.encode(real, codes)[0], codes, feedback).sigmoid()
            loss, penalty = self.critic_loss(real, fake, codes)
            loss = loss + self.settings.decoder_weight * self.decoding_error(real, codes)
            self._descend(loss, [self.critic, self.decoder], optimiser)
            penalties.append(penalty.item())
        self.adjust_penalty(sum(penalties) / len(penalties))
        loss = self.generator_loss(real, codes, feedback)
        self._descend(loss, [self.encoder, self.generator, self.decoder, *[self.feedback] * feedback], optimiser)
        return loss.item()

    def _descend(self, loss: Tensor, parts: list[nn.Sequential], optimiser: torch.optim.Optimizer) -> None:
        """Adam passes over weights without a gradient, so the run's one optimiser serves as each part's own."""
        slopes = iter(torch.autograd.grad(loss, [weight for part in parts for weight in part.parameters()]))
        for part in parts:
            for weight in part.parameters():
                weight.grad = next(slopes).contiguous()
            for group in optimiser.param_groups:
                group["betas"] = (0.9 if part is self.encoder else 0.5, 0.999)
            optimiser.step()
            part.zero_grad()

    def _fit_classifier(self, real: Tensor, labels: Tensor) -> None:
        unseen = torch.arange(len(self.seen), len(self.classes)).to(labels).repeat_interleave(self.settings.generated)
        with torch.no_grad():
            batches = (self.codes[some] for some in unseen.split(_CLASSIFIER_BATCH))
            made = [self.generate(torch.randn_like(codes), codes, feedback=True).sigmoid() for codes in batches]
        features, labels = torch.cat([real, *made]), torch.cat([labels, unseen])
        rows = torch.zeros_like(self.rows, requires_grad=True)
        optimiser = torch.optim.Adam([rows], _CLASSIFIER_RATE, betas=(0.5, 0.999), fused=True)
        for _ in range(self.settings.classifier_epochs):
            for batch in torch.randperm(len(labels)).split(_CLASSIFIER_BATCH):
                with torch.no_grad():
                    described = self._described(features[batch])
                optimiser.zero_grad()
                torch.autograd.backward(cross_entropy(described @ rows.T, labels[batch]))
                optimiser.step()
        self.rows.copy_(rows.detach())

    def _scaled(self, features: Tensor) -> Tensor:
        return (features - self.low) / self.span

    def _described(self, scaled: Tensor) -> Tensor:
        """What the classifier reads. The last coordinate is for its bias."""
        hidden = self.decoder[0](scaled)
        return torch.cat([scaled, normalize(self.decoder[1](hidden)), hidden, torch.ones_like(scaled[:, :1])], dim=1)

    def _judged(self, features: Tensor, codes: Tensor) -> Tensor:
        scores: Tensor = self.critic(torch.cat([features, codes], dim=1))
        return scores
