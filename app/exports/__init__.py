"""What users take home: models, masks, ratings, results and predictions."""
