"""What users take home: weights, ONNX, masks, ratings and results."""
