"""Labels from the text of radiology reports. `labeller` is the way in."""
