"""All that users bring: photos, tables, vocabularies, data sets and questions."""
