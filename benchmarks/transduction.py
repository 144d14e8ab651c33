"""The adapter's test AUC without and with `--transductive`, seed by seed.

    python -m benchmarks.transduction DATASET SEEDS [key=value ...]

For the methods that train by epochs, give `benchmarks.training_results` the variation transductive.enabled=true.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import ovczsl
from benchmarks.common import print_machine


def main(source: str, seeds: str, *settings: str) -> None:
    print_machine()
    for seed in range(int(seeds)):
        for transductive in (False, True):
            with TemporaryDirectory() as scratch:
                out = Path(scratch) / "model"
                summary = ovczsl.train(source, out, seed=seed, transductive=transductive, settings=settings, thin=True)
                test = ovczsl.evaluate(source, out, validation_bias=False).to_dict()
            assert summary
            figures = f"AUC {100 * test['auc']:.1f}, served {100 * test['at_bias_0']['pair']:.1f}"
            print(
                f"seed {seed}, {'with' if transductive else 'without'} the flag: {summary.title} | {figures}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
