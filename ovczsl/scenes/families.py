"""Common attributes, by family. They are what a thing may be when it is none of a group's words. Model-written."""

FAMILIES = {
    "colour": (
        *("black", "white", "grey", "brown", "beige", "red", "orange", "yellow", "green", "blue", "purple", "pink"),
    ),
    "material": (
        *("wood", "metal", "plastic", "glass", "ceramic", "stone", "paper", "fabric", "leather", "rubber", "wool"),
        *("denim", "wicker"),
    ),
    "pattern": ("plain", "striped", "checked", "dotted", "floral", "camouflage", "leopard print"),
    "cut": ("whole", "sliced", "diced", "halved", "peeled", "shredded", "mashed"),
    "freshness": ("fresh", "rotten", "unripe", "dried", "cooked"),
}
