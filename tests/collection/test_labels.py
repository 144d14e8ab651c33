def test_first(collection, photos):
    collection.update(photos)
    a = str(photos / "0.png")
    collection.label({a: {"Object": "Ice", "colour": "RED"}, (a, "coal"): {"colour": "red"}}, {"attributes": {"Colour": ["red"]}, "objects": ["ice", "coal"]})
    assert collection.labels() == {a: {"object": "ice", "Colour": "red"}, (a, "coal"): {"Colour": "red"}}
    collection.skip([a])
    collection.update([photos / "1.png"], prune=True)
    assert len(collection.labels()) == 2
