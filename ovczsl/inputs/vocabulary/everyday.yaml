# The words used when the caller gives none. The list is model-written.
# No colour, material or age may apply to a person, or to a part of one.
attributes:
  colour: [red, orange, yellow, green, blue, purple, pink, brown, beige, black, white, grey, golden, silver, colourful]
  pattern: [plain, striped, polka-dot, plaid, floral]
  fabric: [cotton, leather, denim, knitted, woollen, silk, synthetic]
  material: [wooden, metal, plastic, glass, ceramic, paper]
  masonry: [stone, brick, concrete, wooden, glass, metal]
  condition: [new, old, broken, rusty, dirty]
  style: [modern, traditional, ancient]
  freshness: [fresh, rotten, dried]
  cut: [whole, sliced, chopped, peeled]
  cooking: [raw, cooked, fried, grilled, burnt, frozen]
  fill: [full, empty]
  pose: [standing, sitting, lying, walking, running, sleeping]
  activity: [standing, sitting, walking, running, smiling, talking, playing, sleeping]
  movement: [flying, swimming, resting]
  gesture: [open, closed, pointing, holding]
  weather: [sunny, cloudy, snowy, foggy, rainy, dark]
  season: [blooming, leafy, bare, withered]
objects: [
  man, woman, child, baby,
  hand,
  dog, cat, horse, cow, sheep, pig, rabbit, bear, deer, elephant, giraffe, lion, tiger, cheetah, monkey, zebra,
  squirrel,
  bird, duck, chicken, fish, frog, snake, turtle, butterfly, bee, spider,
  apple, banana, orange, lemon, pear, peach, grapes, strawberry, melon, pineapple, mango, kiwi, tomato, potato, carrot,
  onion, cucumber, bell pepper, broccoli, mushroom, corn, pumpkin,
  bread, cake, cheese, pizza, sandwich,
  cookie, chocolate, candy, ice cream, coffee, wine, beer,
  egg, meat, burger, pasta, rice, salad, soup,
  shirt, t-shirt, sweater, jacket, coat, dress, skirt, trousers, jeans, shorts, socks, hat, scarf, tie, pillow, towel,
  rug, sofa,
  belt, shoes, sneakers, boots, sandals, handbag, backpack, wallet,
  suitcase, watch, glasses, ring, necklace, coin, umbrella, chair, table, bed, shelf, cabinet, lamp, mirror, door,
  window, plate, knife, spoon, vase, clock, key, pen, scissors, hammer, bench, fence,
  cup, bottle, bowl, pan, basket, box,
  fridge, oven, sink, toilet, candle, book, phone, laptop, keyboard, television, camera, headphones, guitar, piano,
  ball, balloon, teddy bear, painting, sign, flag, tent,
  car, truck, bus, train, bicycle, motorcycle, boat, airplane, rocket, tractor,
  kitchen, bathroom, living room, office,
  house, building, church, castle, tower, bridge, wall, stairs, statue,
  tree, flower, leaf, plant, grass,
  road, street, city, garden, field, forest, mountain, desert, beach, sea, lake, river, waterfall, sky,
  rock, moon, fire,
]
applies_to:
  colour: [
    dog, cat, horse, cow, sheep, pig, rabbit, bear, deer, elephant, giraffe, lion, tiger, cheetah, monkey, zebra,
    squirrel,
    bird, duck, chicken, fish, frog, snake, turtle, butterfly, bee, spider,
    apple, banana, orange, lemon, pear, peach, grapes, strawberry, melon, pineapple, mango, kiwi, tomato, potato,
    carrot, onion, cucumber, bell pepper, broccoli, mushroom, corn, pumpkin,
    cookie, chocolate, candy, ice cream, coffee, wine, beer,
    shirt, t-shirt, sweater, jacket, coat, dress, skirt, trousers, jeans, shorts, socks, hat, scarf, tie, pillow, towel,
    rug, sofa,
    belt, shoes, sneakers, boots, sandals, handbag, backpack, wallet,
    suitcase, watch, glasses, ring, necklace, coin, umbrella, chair, table, bed, shelf, cabinet, lamp, mirror, door,
    window, plate, knife, spoon, vase, clock, key, pen, scissors, hammer, bench, fence,
    cup, bottle, bowl, pan, basket, box,
    fridge, oven, sink, toilet, candle, book, phone, laptop, keyboard, television, camera, headphones, guitar, piano,
    ball, balloon, teddy bear, painting, sign, flag, tent,
    car, truck, bus, train, bicycle, motorcycle, boat, airplane, rocket, tractor,
    tree, flower, leaf, plant, grass,
    rock, moon, fire,
  ]
  pattern: [
    shirt, t-shirt, sweater, jacket, coat, dress, skirt, trousers, jeans, shorts, socks, hat, scarf, tie, pillow, towel,
    rug, sofa,
  ]
  fabric: [
    shirt, t-shirt, sweater, jacket, coat, dress, skirt, trousers, jeans, shorts, socks, hat, scarf, tie, pillow, towel,
    rug, sofa,
    belt, shoes, sneakers, boots, sandals, handbag, backpack, wallet,
  ]
  material: [
    suitcase, watch, glasses, ring, necklace, coin, umbrella, chair, table, bed, shelf, cabinet, lamp, mirror, door,
    window, plate, knife, spoon, vase, clock, key, pen, scissors, hammer, bench, fence,
    cup, bottle, bowl, pan, basket, box,
  ]
  masonry: [house, building, church, castle, tower, bridge, wall, stairs, statue]
  condition: [car, truck, bus, train, bicycle, motorcycle, boat, airplane, rocket, tractor]
  style: [
    kitchen, bathroom, living room, office,
    house, building, church, castle, tower, bridge, wall, stairs, statue,
  ]
  freshness: [
    apple, banana, orange, lemon, pear, peach, grapes, strawberry, melon, pineapple, mango, kiwi, tomato, potato,
    carrot, onion, cucumber, bell pepper, broccoli, mushroom, corn, pumpkin,
  ]
  cut: [
    apple, banana, orange, lemon, pear, peach, grapes, strawberry, melon, pineapple, mango, kiwi, tomato, potato,
    carrot, onion, cucumber, bell pepper, broccoli, mushroom, corn, pumpkin,
    bread, cake, cheese, pizza, sandwich,
  ]
  cooking: [egg, meat, burger, pasta, rice, salad, soup]
  fill: [cup, bottle, bowl, pan, basket, box]
  pose: [
    dog, cat, horse, cow, sheep, pig, rabbit, bear, deer, elephant, giraffe, lion, tiger, cheetah, monkey, zebra,
    squirrel,
  ]
  activity: [man, woman, child, baby]
  movement: [bird, duck, chicken, fish, frog, snake, turtle, butterfly, bee, spider]
  gesture: [hand]
  weather: [
    road, street, city, garden, field, forest, mountain, desert, beach, sea, lake, river, waterfall, sky,
  ]
  season: [tree, flower, leaf, plant, grass]
