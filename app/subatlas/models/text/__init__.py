"""The `text` build step: TF-IDF keywords and word vectors from the text of comments."""
