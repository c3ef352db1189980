"""Sources for TFRecord, WebDataset, RecordIO and LibSVM."""
