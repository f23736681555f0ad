"""The frozen, validated problem and the passes that analyse it."""
