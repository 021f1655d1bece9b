"""Word-level tokenizers and word vectors, for the BiLSTM and Ridge families."""
