"""The causes that lie around a test: `clock`, `timezone`, `locale`, `file-order` and `row-order`."""
