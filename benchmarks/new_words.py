"""The time that 50 new words take, beside a folder of the same model that another version exported.

python benchmarks/new_words.py OTHER_FOLDER
"""

import os
import sys
from tempfile import TemporaryDirectory

from common import median_seconds, print_machine

from ovczsl.arrays import cosines
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.texts import TextEncoder
from ovczsl.inputs.vocabulary.vocabulary import everyday_vocabulary
from ovczsl.model.first_use import open_folder
from ovczsl.runtime.devices import CPU

if __name__ == "__main__":
    print_machine()
    folders = {"other": open_folder(sys.argv[1]), "this": open_folder(DEFAULT_MODEL)}
    words = everyday_vocabulary()
    rounds = [[f"{attribute} {thing}" for thing in words.objects[:50]] for attribute in words.attributes[:4]]
    with TemporaryDirectory() as os.environ["OVCZSL_CACHE"]:
        encoders = {name: TextEncoder(folder, "int8", CPU).encode for name, folder in folders.items()}
        theirs, ours = median_seconds(encoders, rounds).values()
        alike = cosines(*(encode([prompt for some in rounds for prompt in some]) for encode in encoders.values()))
    print(f"50 new words: {theirs:.2f} s against {ours:.2f} s, {theirs / ours:.2f}x")
    print(f"Their vectors' cosine: mean {alike.mean():.4f}, lowest {alike.min():.4f}")
