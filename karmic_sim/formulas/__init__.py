"""R's formula language: from text and a frame to a model matrix."""
