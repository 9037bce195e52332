"""From a user's files to labelled pictures. Nothing here needs torch."""
