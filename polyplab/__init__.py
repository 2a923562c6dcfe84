"""A study kit for polyp segmentation in colonoscopy."""
