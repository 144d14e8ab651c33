"""`Recognizer` and its results. It wires the packages below it, and adds no method of its own."""
