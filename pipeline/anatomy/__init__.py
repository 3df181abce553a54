"""The lungs, the thorax crop and the cardiothoracic ratio."""
