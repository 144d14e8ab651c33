"""What a patch may show when it shows none of the caller's objects. The list is model-written."""

BACKGROUND = (
    *("background", "white background", "black background", "shadow", "light", "blur", "text", "pattern"),
    *("wall", "floor", "ground", "sky", "street", "road", "pavement", "building", "window", "room", "crowd"),
    *("grass", "trees", "water", "table", "plate", "wood", "paper"),
    *("person", "face", "hair", "skin", "neck", "hand", "arm", "legs"),
    *("animal", "food", "plant", "vehicle", "furniture", "clothing", "tool", "container", "device"),
)
