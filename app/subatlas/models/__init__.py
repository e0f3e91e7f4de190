"""The models that are trained on the data: recommenders, embeddings, keywords and safety flags."""
