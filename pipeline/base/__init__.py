"""What every layer needs: errors, settings, progress and the words of a verdict."""
