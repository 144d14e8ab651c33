"""The words of `fruit` in other languages, model-written: fresh, rotten; apple, banana, orange."""

LANGUAGES = {
    "German": "frisch,verfault,Apfel,Banane,Orange",
    "Italian": "fresco,marcio,mela,banana,arancia",
    "Russian": "свежий,гнилой,яблоко,банан,апельсин",
    "Turkish": "taze,çürük,elma,muz,portakal",
    "Japanese": "新鮮な,腐った,りんご,バナナ,オレンジ",
}
