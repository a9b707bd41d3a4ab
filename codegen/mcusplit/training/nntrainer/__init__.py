"""The golden files of nntrainer's own tests."""
