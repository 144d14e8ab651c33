"""What a patch may show when it shows none of the caller's objects. The list is model-written."""

PLACES_AND_BODIES = (
    *("background", "white background", "black background", "shadow", "light", "blur", "text", "pattern"),
    *("wall", "floor", "ground", "sky", "street", "road", "pavement", "building", "window", "room", "crowd"),
    *("grass", "trees", "water", "table", "plate", "wood", "paper"),
    *("person", "face", "hair", "skin", "neck", "hand", "arm", "legs"),
)
# They catch things that the caller did not list. They count for less, or "clothing" would beat a plain "shirt".
KINDS = ("animal", "food", "plant", "vehicle", "furniture", "clothing", "tool", "container", "device")

BACKGROUND = PLACES_AND_BODIES + KINDS
